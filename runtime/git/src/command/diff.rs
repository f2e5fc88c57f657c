//! Parses the differences between two commits or trees.

use std::path::PathBuf;

use bstr::ByteSlice;

use super::runner::{as_path, fields};

/// A path that differs between two trees.
pub(crate) struct TreeChange {
    pub(crate) path: PathBuf,
    /// `None` if the path was added.
    pub(crate) before: Option<TreeEntry>,
    /// `None` if the path was removed.
    pub(crate) after: Option<TreeEntry>,
}

/// The mode and object id that a tree has at one path.
pub(crate) struct TreeEntry {
    pub(crate) mode: String,
    pub(crate) id: String,
}

impl TreeEntry {
    fn new(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self { mode: mode.into(), id: id.into() })
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// Parses the output of `git diff-tree -r -z`.
pub(super) fn parse_tree_changes(output: &[u8]) -> Vec<TreeChange> {
    let fields = Vec::from_iter(fields(output));
    let mut changes = Vec::new();
    for [header, path] in fields.as_chunks().0 {
        let header = header.to_str_lossy();
        let words = Vec::from_iter(header.trim_start_matches(':').split(' '));
        if let [old_mode, new_mode, old_id, new_id, _] = words[..] {
            changes.push(TreeChange {
                path: as_path(path),
                before: TreeEntry::new(old_mode, old_id),
                after: TreeEntry::new(new_mode, new_id),
            });
        }
    }
    changes
}
