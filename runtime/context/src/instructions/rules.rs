//! A rule in `.claude/rules` that applies only to the files that its `paths` match.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Owner;
use crate::markdown::front_matter::Field;

#[derive(Clone)]
pub(crate) struct ScopedRule {
    pub(crate) path: PathBuf,
    pub(super) owner: Owner,
    /// The folder that the patterns are relative to.
    base: PathBuf,
    patterns: Vec<String>,
    /// Compiled on first use, which many runs never reach. `None` if a pattern is invalid.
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

    /// Whether the rule applies to `file`. A rule with an invalid pattern applies to every file, so
    /// that the rule is not lost.
    pub(crate) fn covers(&self, file: &Path) -> bool {
        let Ok(relative) = file.strip_prefix(&self.base) else { return false };
        let compile_all = || self.patterns.iter().map(|pattern| compile(pattern)).collect();
        let Some(matchers) = self.matchers.get_or_init(compile_all) else { return true };

        matchers.iter().any(|matcher| {
            // `src/*` covers the files in that folder, but `src/api` covers everything below it.
            if matcher.glob().glob().ends_with('*') {
                matcher.is_match(relative)
            } else {
                relative.ancestors().any(|path| matcher.is_match(path))
            }
        })
    }
}

fn compile(pattern: &str) -> Option<GlobMatcher> {
    let pattern = pattern.trim_start_matches("./").trim_matches('/');
    Some(GlobBuilder::new(pattern).literal_separator(true).build().ok()?.compile_matcher())
}
