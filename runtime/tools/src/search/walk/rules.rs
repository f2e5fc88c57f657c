//! The ignore patterns that apply in one folder, matched as git matches them.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use troupe_process::resources::retry_blocking;

use super::strip_base;
use crate::toolbox::Context;

/// Git does not read an ignore file that is larger than this.
const MAX_FILE_BYTES: u64 = 100 << 20;

#[derive(Clone, Default)]
pub(super) struct IgnoreRules {
    /// The file with the highest precedence.
    innermost: Option<Arc<PatternFile>>,
    case: Case,
    /// Set inside an ignored folder, where no pattern can include a file again.
    ignores_all: bool,
}

struct PatternFile {
    /// The folder that its patterns are relative to.
    base: PathBuf,
    patterns: Vec<Pattern>,
    outer: Option<Arc<Self>>,
}

impl IgnoreRules {
    pub(super) fn new(ignores_case: bool) -> Self {
        Self { case: if ignores_case { Case::Fold } else { Case::Sensitive }, ..Self::default() }
    }

    /// The rules for an ignored folder that the query names. Only ignore files inside the folder
    /// count.
    pub(super) fn cleared(&self) -> Self {
        Self { case: self.case, ..Self::default() }
    }

    /// The rules for an ignored folder that is entered only to reach something that the query
    /// names.
    pub(super) fn ignoring_all(&self) -> Self {
        Self { ignores_all: true, ..self.cleared() }
    }

    /// Adds the patterns in `file`, with the highest precedence. Like git, skips an unreadable
    /// file.
    pub(super) fn add_file(&mut self, file: &Path, base: &Path, context: &Context) {
        if !file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES) {
            return;
        }

        let mut bytes = Vec::new();
        let opened = retry_blocking(&context.cancel, || std::fs::File::open(file));
        if opened.and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)).is_ok() {
            let patterns = gix_ignore::parse(&bytes, false).map(|(pattern, ..)| pattern).collect();
            let outer = self.innermost.take();
            self.innermost = Some(Arc::new(PatternFile { base: base.into(), patterns, outer }));
        }
    }

    /// Whether the last pattern that matches `path` ignores it. Does not check the folders above
    /// `path`.
    pub(super) fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        if self.ignores_all {
            return true;
        }

        for file in std::iter::successors(self.innermost.as_deref(), |file| file.outer.as_deref()) {
            let Some(relative) = strip_base(&file.base, path) else { continue };
            let relative = relative.as_os_str().as_bytes().as_bstr();
            let name_start = relative.rfind_byte(b'/').map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            let is_match = |pattern: &&Pattern| {
                pattern.matches_repo_relative_path(
                    relative,
                    name_start,
                    Some(is_folder),
                    self.case,
                    mode,
                )
            };
            if let Some(pattern) = file.patterns.iter().rfind(is_match) {
                return !pattern.is_negative();
            }
        }
        false
    }
}
