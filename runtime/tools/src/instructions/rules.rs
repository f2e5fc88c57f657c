//! A rule in `.claude/rules` that holds only for the files that its `paths` match.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Owner;
use crate::front_matter::Field;

#[derive(Clone)]
pub(crate) struct ScopedRule {
    pub(crate) path: PathBuf,
    pub(super) owner: Owner,
    /// The folder that its patterns start from.
    base: PathBuf,
    patterns: Vec<String>,
    /// Made at the first touch of a file, which many runs never come to.
    matchers: std::sync::OnceLock<Option<Vec<GlobMatcher>>>,
}

impl ScopedRule {
    /// The rule at `path`, if its `fields` limit it to some files.
    pub(super) fn new(path: &Path, base: &Path, owner: Owner, fields: &[Field]) -> Option<Self> {
        let patterns = fields.iter().find(|field| field.key == "paths")?.items();
        let is_limited = !patterns.is_empty() && !patterns.iter().any(|pattern| pattern == "**");
        is_limited.then(|| Self {
            path: path.into(),
            owner,
            base: base.into(),
            patterns,
            matchers: Default::default(),
        })
    }

    /// Whether it holds for `file`. A rule with a pattern that cannot be read holds for all, so that
    /// it is not lost.
    pub(crate) fn covers(&self, file: &Path) -> bool {
        let Ok(relative) = file.strip_prefix(&self.base) else { return false };
        let matchers =
            self.matchers.get_or_init(|| self.patterns.iter().map(|text| matcher(text)).collect());
        // `src/*` is about the files in that folder, but `src/api` about all below it.
        matchers.as_ref().is_none_or(|matchers| {
            matchers.iter().any(|matcher| {
                matcher.is_match(relative)
                    || !matcher.glob().glob().ends_with('*')
                        && relative.ancestors().any(|folder| matcher.is_match(folder))
            })
        })
    }
}

fn matcher(pattern: &str) -> Option<GlobMatcher> {
    let pattern = pattern.trim_start_matches("./").trim_matches('/');
    Some(GlobBuilder::new(pattern).literal_separator(true).build().ok()?.compile_matcher())
}
