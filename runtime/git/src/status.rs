//! What differs between a checkout and its HEAD.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::command::{GitCommand, as_path, fields};
use crate::error::Result;

/// What `git status` says, whatever the user's settings would have it hide.
#[derive(Clone, Debug, Default)]
pub(crate) struct CheckoutStatus {
    /// The commit, unless the branch has none yet.
    pub(crate) head: Option<String>,
    /// The branch, unless HEAD is detached.
    pub(crate) branch: Option<String>,
    /// The files that are new or changed.
    pub(crate) written: Vec<PathBuf>,
    pub(crate) removed: Vec<PathBuf>,
    /// Those of either kind that are in conflict.
    pub(crate) unmerged: Vec<PathBuf>,
    /// The untracked folders that are repositories of their own.
    pub(crate) repositories: Vec<PathBuf>,
    /// The files and folders that a pattern ignores. A folder ends with a slash.
    pub(crate) ignored: Vec<PathBuf>,
}

impl CheckoutStatus {
    /// Changes inside a submodule are left out.
    pub(crate) async fn read(checkout: &GitCommand) -> Result<Self> {
        Self::read_with(checkout, &[]).await
    }

    /// The same, with more `options` for git itself.
    pub(crate) async fn read_with(checkout: &GitCommand, options: &[&str]) -> Result<Self> {
        let args = [
            "--no-optional-locks",
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=all",
            "--ignored=matching",
            "--ignore-submodules=dirty",
        ];
        let mut status = Self::default();
        for line in fields(&checkout.bytes(&[options, &args].concat()).await?) {
            status.add(line, &checkout.folder);
        }
        Ok(status)
    }

    fn add(&mut self, line: &[u8], top: &Path) {
        let after = |words: usize| as_path(line.splitn_str(words + 1, " ").last().unwrap_or(line));
        let header = |name: &str, none: &str| {
            let value = String::from_utf8_lossy(line.strip_prefix(name.as_bytes())?);
            (value != none).then(|| value.into_owned())
        };
        match line {
            [b'#', ..] => {
                self.head = self.head.take().or(header("# branch.oid ", "(initial)"));
                self.branch = self.branch.take().or(header("# branch.head ", "(detached)"));
            }
            [b'1', _, _, b'D', ..] | [b'1', _, b'D', b'.', ..] => self.removed.push(after(8)),
            [b'1', ..] => self.written.push(after(8)),
            [b'u', ..] => {
                let is_there = top.join(after(10)).symlink_metadata().is_ok();
                if is_there { &mut self.written } else { &mut self.removed }.push(after(10));
                self.unmerged.push(after(10));
            }
            [b'?', .., b'/'] => self.repositories.push(after(1)),
            [b'?', ..] => self.written.push(after(1)),
            [b'!', ..] => self.ignored.push(after(1)),
            _ => {}
        }
    }

    /// All that is not as HEAD has it, and not ignored.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.iter().chain(&self.removed).chain(&self.repositories)
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.changed().next().is_none()
    }
}
