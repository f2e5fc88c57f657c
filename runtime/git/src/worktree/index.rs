//! What an index holds that `git status` does not show.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::command::{GitCommand, as_path, fields};
use crate::error::Result;
use crate::folders;

/// What an index holds beside plain files.
#[derive(Default)]
pub(super) struct IndexSummary {
    /// The path and the commit of each submodule.
    pub(super) submodules: Vec<(PathBuf, String)>,
    /// The files that git has been told to overlook.
    pub(super) overlooked: Vec<PathBuf>,
    /// The folders that have tracked files.
    pub(super) folders: BTreeSet<PathBuf>,
    /// Whether a file that was in conflict has been staged.
    pub(super) has_resolved_conflicts: bool,
}

impl IndexSummary {
    pub(super) async fn read(repository: &GitCommand) -> Result<Self> {
        let listed =
            repository.bytes(&["ls-files", "-z", "--stage", "-v", "--resolve-undo"]).await?;
        let mut summary = Self::default();
        let mut last_folder = &b""[..];
        for (about, path) in fields(&listed).filter_map(|line| line.split_once_str("\t")) {
            match about {
                [b'U', ..] => summary.has_resolved_conflicts = true,
                [b'S' | b'a'..=b'z', ..] => summary.overlooked.push(as_path(path)),
                _ => {}
            }
            if let Some(entry) = about
                .get(2..)
                .and_then(|entry| entry.strip_prefix(b"160000 "))
                .filter(|_| about[0] != b'U')
            {
                let commit = entry.split_str(" ").next().unwrap_or_default().to_str_lossy();
                summary.submodules.push((as_path(path), commit.into()));
            }
            if let Some((folder, _)) =
                path.rsplit_once_str("/").filter(|(folder, _)| *folder != last_folder)
            {
                last_folder = folder;
                summary.folders.extend(as_path(folder).ancestors().map(Into::into));
            }
        }
        summary.folders.remove(&PathBuf::new());
        Ok(summary)
    }

    /// Has git look again at the overlooked files that are there. The rest may be outside a sparse checkout.
    pub(super) async fn stop_overlooking(&self, repository: &GitCommand) -> Result<()> {
        let mut present = self.overlooked.clone();
        present.retain(|path| folders::exists(&repository.folder.join(path)));
        for option in ["--no-assume-unchanged", "--no-skip-worktree"] {
            repository.feed_paths(&["update-index", option, "-z", "--stdin"], &present).await?;
        }
        Ok(())
    }
}
