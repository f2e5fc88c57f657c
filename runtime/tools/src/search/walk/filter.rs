//! The glob patterns of a search.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::strip_base;
use crate::error::ToolError;

/// A set of glob patterns. A pattern that starts with `!` excludes.
pub(crate) struct Filter {
    /// The folders that a pattern may be relative to: the search's start, and the project.
    bases: Vec<PathBuf>,
    include: GlobSet,
    exclude: GlobSet,
    /// The folders in which every file is excluded.
    excluded_folders: GlobSet,
    extents: Vec<PatternExtent>,
}

/// Where the files that match one pattern can be.
struct PatternExtent {
    /// The part of the pattern before any wildcard.
    literal_prefix: PathBuf,
    /// The most components that a matching path can have.
    max_depth: usize,
}

impl Filter {
    pub(crate) fn new(
        patterns: impl IntoIterator<Item = String>,
        start: &Path,
        project: &Path,
    ) -> Result<Self, ToolError> {
        let mut bases = vec![start.to_owned(), project.to_owned()];
        bases.dedup();

        let mut include = Vec::new();
        let mut exclude = Vec::new();
        for pattern in patterns {
            match pattern.strip_prefix('!') {
                Some(rest) => exclude.push(normalized(rest)),
                None => include.push(normalized(&pattern)),
            }
        }

        let mut extents = Vec::new();
        for pattern in &include {
            if pattern.starts_with('/')
                || pattern.starts_with("~/")
                || pattern.split('/').any(|part| part == "..")
            {
                return Err(ToolError::Input(format!(
                    "`{pattern}` must be relative; give the folder as Glob's `folder` or Grep's `path`"
                )));
            }
            extents.extend(bases.iter().map(|base| PatternExtent::new(pattern, base)));
        }

        Ok(Self {
            bases,
            include: glob_set(include.iter().map(String::as_str))?,
            exclude: glob_set(exclude.iter().map(String::as_str))?,
            excluded_folders: glob_set(
                exclude.iter().filter_map(|pattern| pattern.strip_suffix("/**")),
            )?,
            extents,
        })
    }

    pub(super) fn allows(&self, file: &Path) -> bool {
        (self.include.is_empty() || self.includes(file)) && !self.matches_any(&self.exclude, file)
    }

    /// Whether an including pattern matches `path`.
    pub(super) fn includes(&self, path: &Path) -> bool {
        self.matches_any(&self.include, path)
    }

    /// Whether `folder` could contain a file that the filter allows.
    pub(super) fn may_allow_within(&self, folder: &Path) -> bool {
        let depth = folder.components().count();
        let reaches = |extent: &PatternExtent| {
            depth < extent.max_depth
                && (folder.starts_with(&extent.literal_prefix)
                    || extent.literal_prefix.starts_with(folder))
        };
        (self.extents.is_empty() || self.extents.iter().any(reaches))
            && !self.matches_any(&self.excluded_folders, folder)
    }

    /// Whether `path` is exactly the literal prefix of a pattern.
    pub(super) fn names(&self, path: &Path) -> bool {
        self.extents.iter().any(|extent| extent.literal_prefix == path)
    }

    /// Whether the literal prefix of a pattern is `path`, or lies inside it.
    pub(super) fn leads_through(&self, path: &Path) -> bool {
        self.extents.iter().any(|extent| extent.literal_prefix.starts_with(path))
    }

    fn matches_any(&self, set: &GlobSet, path: &Path) -> bool {
        let mut spellings = self.bases.iter().filter_map(|base| strip_base(base, path));
        !set.is_empty() && spellings.any(|spelling| set.is_match(spelling))
    }
}

impl PatternExtent {
    fn new(pattern: &str, base: &Path) -> Self {
        let literal =
            pattern.split('/').take_while(|part| !part.contains(['*', '?', '[', '{', '\\']));
        let mut literal_prefix = base.to_owned();
        literal_prefix.extend(literal);
        let depth = base.components().count() + pattern.split('/').count();
        Self { literal_prefix, max_depth: if pattern.contains("**") { usize::MAX } else { depth } }
    }
}

/// Drops a leading `./`, and turns `src/` into `src/**`.
fn normalized(pattern: &str) -> String {
    let rest = if pattern.ends_with('/') { "**" } else { "" };
    format!("{}{rest}", pattern.trim_start_matches("./"))
}

fn glob_set<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet, ToolError> {
    let invalid = |error: globset::Error| ToolError::Input(error.to_string());
    let glob =
        |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build().map_err(invalid);

    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(glob(pattern)?);
        // Brackets may be a class, or part of a name such as `app/[id]/page.tsx`.
        if pattern.contains(['[', ']']) {
            set.add(glob(&pattern.replace('[', "\\[").replace(']', "\\]"))?);
        }
    }
    set.build().map_err(invalid)
}
