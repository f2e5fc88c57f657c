//! Visiting a project's files as ripgrep would.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::{WalkBuilder, WalkState};

use crate::{Context, ToolError};

/// Visits every file under `start` that no ignore file names, on several threads, each with its
/// own visitor. Hidden files count, since `.github` and the like are part of a project.
pub(crate) fn files<V: FnMut(&Path) + Send>(
    context: &Context,
    start: &Path,
    mut visitor: impl FnMut() -> V,
) -> Result<(), ToolError> {
    let mut walk = WalkBuilder::new(start);
    walk.hidden(false).require_git(false).current_dir(&context.workspace.root);
    let (rights, top) = (context.workspace.rights.clone(), start.to_owned());
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && rights.may_search(entry.path(), &top)
    });
    walk.build_parallel().run(|| {
        let mut visit = visitor();
        Box::new(move |entry| {
            match entry {
                _ if context.cancel.is_cancelled() => return WalkState::Quit,
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    visit(entry.path());
                }
                _ => {}
            }
            WalkState::Continue
        })
    });
    context.check_cancelled()
}

/// Glob patterns, of which those that start with `!` exclude.
pub(crate) struct Filter {
    include: GlobSet,
    exclude: GlobSet,
}

impl Filter {
    pub(crate) fn new(patterns: impl IntoIterator<Item = String>) -> Result<Self, ToolError> {
        let invalid = |error: globset::Error| ToolError::Input(error.to_string());
        let (mut include, mut exclude) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for pattern in patterns {
            let (set, pattern) = match pattern.strip_prefix('!') {
                Some(rest) => (&mut exclude, rest),
                None => (&mut include, pattern.as_str()),
            };
            // Brackets may be a class, or part of a name such as `app/[id]/page.tsx`.
            let literal: String = pattern
                .chars()
                .flat_map(|it| "[]".contains(it).then_some('\\').into_iter().chain([it]))
                .collect();
            for spelling in
                [pattern, &literal].into_iter().take(if literal == pattern { 1 } else { 2 })
            {
                let mut glob = GlobBuilder::new(spelling.trim_start_matches("./"));
                set.add(glob.literal_separator(true).build().map_err(invalid)?);
            }
        }
        let (include, exclude) = (include.build(), exclude.build());
        Ok(Self { include: include.map_err(invalid)?, exclude: exclude.map_err(invalid)? })
    }

    /// Whether `path` passes, taken as relative to `start` or to the project.
    pub(crate) fn allows(&self, path: &Path, start: &Path, project: &Path) -> bool {
        let mut spellings = [start, project].map(|base| under(base, path));
        spellings[1].take_if(|_| start.as_os_str() == project.as_os_str());
        let matches = |set: &GlobSet| spellings.iter().flatten().any(|it| set.is_match(it));
        (self.include.is_empty() || matches(&self.include))
            && (self.exclude.is_empty() || !matches(&self.exclude))
    }
}

/// How a visited `file` is named to the model.
pub(crate) fn name(file: &Path, project: &Path) -> String {
    under(project, file).unwrap_or(file).to_string_lossy().into_owned()
}

/// `Path::strip_prefix` for two canonical paths. That parses them, which costs as much as the walk.
fn under<'a>(base: &Path, path: &'a Path) -> Option<&'a Path> {
    let base = base.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(base.strip_suffix(b"/").unwrap_or(base))?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? };
    Some(OsStr::from_bytes(rest).as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_paths_lose_their_base_as_any_would() {
        let paths = ["/", "/a", "/ab", "/a/b", "/a/b/c", "/b/a"].map(Path::new);
        for (base, path) in paths.iter().flat_map(|base| paths.map(|path| (base, path))) {
            assert_eq!(under(base, path), path.strip_prefix(base).ok(), "{path:?} in {base:?}");
        }
    }
}
