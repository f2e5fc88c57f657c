//! Lists what a search skipped, so that the model does not read too much into an empty result.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use troupe_core::text;

/// How many paths are named for each reason.
const MAX_NAMED_PATHS: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SkipReason {
    /// Holds the operating system's error message.
    Unreadable(String),
    BinaryThatMatches,
    /// A link whose target is outside the searched folder.
    LinkOutwards,
    /// A link to a folder that is searched anyway under its own name.
    LinkToFolder,
    Ignored,
    /// The path is ignored, and git failed to say whether it is tracked anyway.
    IgnoredOrTracked,
    LargeBinary,
    Pdf,
    BrokenLink,
    SpecialFile,
    /// A folder whose own name matches the patterns.
    Folder,
    Forbidden,
}

#[derive(Default)]
pub(crate) struct Skipped(BTreeMap<SkipReason, SkippedPaths>);

#[derive(Default)]
struct SkippedPaths {
    count: usize,
    /// The first paths by depth and then by name, so that the order of threads does not matter.
    named: BTreeSet<(usize, String)>,
}

impl SkippedPaths {
    fn list(&self) -> String {
        let names = Vec::from_iter(self.named.iter().map(|(_, name)| name.as_str())).join(", ");
        match self.count - self.named.len() {
            0 => names,
            more => format!("{names} and {more} more"),
        }
    }
}

impl Skipped {
    pub(super) fn add(&mut self, name: String, reason: SkipReason) {
        let paths = self.0.entry(reason).or_default();
        paths.count += 1;
        let depth = name.trim_end_matches('/').matches('/').count();
        paths.named.insert((depth, name));
        if paths.named.len() > MAX_NAMED_PATHS {
            paths.named.pop_last();
        }
    }

    pub(super) fn forget(&mut self, reason: &SkipReason) {
        self.0.remove(reason);
    }

    /// One line for each reason. If the search has a result, routine reasons are left out.
    pub(crate) fn lines(&self, has_result: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for (reason, paths) in &self.0 {
            if has_result && !reason.is_unexpected() {
                continue;
            }
            // The model must not learn even the names of forbidden files.
            let names = if *reason == SkipReason::Forbidden {
                text::count(paths.count, "path")
            } else {
                paths.list()
            };
            lines.push(format!("{names}: {reason}"));
        }
        lines
    }
}

/// Formats the result of [`Skipped::lines`] as a note for the model.
pub(crate) fn note(lines: &[String]) -> String {
    lines.iter().map(|line| format!("[Not searched: {line}]\n")).collect()
}

impl SkipReason {
    fn is_unexpected(&self) -> bool {
        matches!(
            self,
            Self::Unreadable(_)
                | Self::BinaryThatMatches
                | Self::LinkOutwards
                | Self::IgnoredOrTracked
        )
    }
}

impl From<std::io::Error> for SkipReason {
    fn from(error: std::io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unreadable(why) => why,
            Self::BinaryThatMatches => "binary, but it matches; give it as `path` for the lines",
            Self::LinkOutwards => "a link that leads elsewhere; name it to search it",
            Self::LinkToFolder => "a link to a folder; name it to search it",
            Self::Ignored => "ignored; name it, or set `include_ignored`",
            Self::IgnoredOrTracked => {
                "ignored, but git failed to say whether it is tracked; name it, or set \
                 `include_ignored`"
            }
            Self::LargeBinary => "large and binary; give it as `path` to search it",
            Self::Pdf => "a PDF, whose text only Read gives; a Script can filter its lines",
            Self::BrokenLink => "a broken link",
            Self::SpecialFile => "not a regular file",
            Self::Folder => "a folder, and patterns match files; add `/**`",
            Self::Forbidden => "the user's settings keep agents out",
        })
    }
}
