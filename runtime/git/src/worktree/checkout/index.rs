//! Reads the parts of an index that `git status` does not show.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::command::runner::{GitCommand, as_path, fields};
use crate::error::Result;
use crate::folders;

/// What an index holds beside plain files.
#[derive(Default)]
pub(crate) struct IndexSummary {
    /// The path and the commit of each submodule.
    pub(crate) submodules: Vec<(PathBuf, String)>,
    /// The files marked assume-unchanged or skip-worktree.
    pub(crate) flagged_unchanged: Vec<PathBuf>,
    /// The folders that have tracked files.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// Whether a file that was in conflict has been staged.
    pub(crate) has_resolved_conflicts: bool,
}

impl IndexSummary {
    pub(crate) async fn read(repository: &GitCommand) -> Result<Self> {
        let listed =
            repository.bytes(&["ls-files", "-z", "--stage", "-v", "--resolve-undo"]).await?;
        let mut summary = Self::default();
        let mut last_folder = &b""[..];
        for (header, path) in fields(&listed).filter_map(|line| line.split_once_str("\t")) {
            match header {
                [b'U', ..] => summary.has_resolved_conflicts = true,
                [b'S' | b'a'..=b'z', ..] => summary.flagged_unchanged.push(as_path(path)),
                _ => {}
            }
            let is_resolve_undo = header.starts_with(b"U");
            if !is_resolve_undo
                && let Some(entry) =
                    header.get(2..).and_then(|entry| entry.strip_prefix(b"160000 "))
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

    /// Clears both flags on the files that exist. Missing files may be outside a sparse checkout.
    pub(crate) async fn clear_unchanged_flags(&self, repository: &GitCommand) -> Result<()> {
        let mut present = self.flagged_unchanged.clone();
        present.retain(|path| folders::exists(&repository.folder.join(path)));
        for option in ["--no-assume-unchanged", "--no-skip-worktree"] {
            repository.run_with_paths(&["update-index", option, "-z", "--stdin"], &present).await?;
        }
        Ok(())
    }
}
