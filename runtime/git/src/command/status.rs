//! Parses `git status`.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::runner::{GitCommand, as_path, fields};
use crate::error::Result;

/// How a checkout differs from its HEAD, including what the user's settings would hide.
#[derive(Clone, Debug, Default)]
pub(crate) struct CheckoutStatus {
    /// The commit, unless the branch has none yet.
    pub(crate) head: Option<String>,
    /// The branch, unless HEAD is detached.
    pub(crate) branch: Option<String>,
    /// The files that are new or changed.
    pub(crate) written: Vec<PathBuf>,
    pub(crate) removed: Vec<PathBuf>,
    /// The written or removed files that are in conflict.
    pub(crate) unmerged: Vec<PathBuf>,
    /// The untracked folders that are repositories of their own.
    pub(crate) repositories: Vec<PathBuf>,
    /// The files and folders that a pattern ignores. A folder ends with a slash.
    pub(crate) ignored: Vec<PathBuf>,
}

impl CheckoutStatus {
    /// Reads the status. Changes inside submodules are left out.
    pub(crate) async fn read(checkout: &GitCommand) -> Result<Self> {
        Self::read_with(checkout, &[]).await
    }

    /// Like [`Self::read`], with `options` placed before the subcommand.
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
            status.parse_line(line, &checkout.folder);
        }
        Ok(status)
    }

    fn parse_line(&mut self, line: &[u8], top: &Path) {
        let path_after =
            |words: usize| as_path(line.splitn_str(words + 1, " ").last().unwrap_or(line));
        let header = |name: &str, none: &str| {
            let value = String::from_utf8_lossy(line.strip_prefix(name.as_bytes())?);
            (value != none).then(|| value.into_owned())
        };
        match line {
            [b'#', ..] => {
                self.head = self.head.take().or(header("# branch.oid ", "(initial)"));
                self.branch = self.branch.take().or(header("# branch.head ", "(detached)"));
            }
            [b'1', _, _, b'D', ..] | [b'1', _, b'D', b'.', ..] => self.removed.push(path_after(8)),
            [b'1', ..] => self.written.push(path_after(8)),
            [b'u', ..] => {
                let path = path_after(10);
                if top.join(&path).symlink_metadata().is_ok() {
                    self.written.push(path.clone());
                } else {
                    self.removed.push(path.clone());
                }
                self.unmerged.push(path);
            }
            [b'?', .., b'/'] => self.repositories.push(path_after(1)),
            [b'?', ..] => self.written.push(path_after(1)),
            [b'!', ..] => self.ignored.push(path_after(1)),
            _ => {}
        }
    }

    /// Every path that differs from HEAD and is not ignored.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.iter().chain(&self.removed).chain(&self.repositories)
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.changed().next().is_none()
    }
}
