//! Stages a checkout's changes in an index.

use std::path::{Path, PathBuf};

use crate::command::runner::GitCommand;
use crate::command::status::CheckoutStatus;
use crate::error::{Result, failed_to};
use crate::folders;

/// The untracked repositories that staging found.
#[derive(Default)]
pub(crate) struct NestedRepositories {
    /// Repositories created in place, as by a project generator. Their files are staged like any others.
    pub(crate) staged: Vec<PathBuf>,
    /// Clones of other repositories, which are not staged.
    pub(crate) left_out: Vec<PathBuf>,
}

/// Stages the paths in `status` that `is_wanted` accepts. Only those paths are read, which is much faster
/// than `git add --all`.
pub(crate) async fn stage(
    repository: &GitCommand,
    status: &CheckoutStatus,
    is_wanted: &(dyn Fn(&Path) -> bool + Sync),
) -> Result<NestedRepositories> {
    let mut removed = status.removed.clone();
    let mut written = status.written.clone();
    let mut nested = NestedRepositories::default();
    let mut pending = status.repositories.clone();
    while let Some(folder) = pending.pop() {
        if !is_wanted(&folder) {
            continue;
        }
        let remotes = repository.in_subfolder(&folder).read_only().run(&["remote"]).await;
        if !remotes.is_ok_and(|names| names.is_empty()) {
            nested.left_out.push(folder);
            continue;
        }

        // Git looks into such a folder only if the index has something in it.
        let placeholder = folder.join(".troupe-placeholder");
        let id = repository.run(&["rev-parse", "HEAD"]).await?;
        let entry =
            [b"100644 ", id.as_bytes(), b"\t", placeholder.as_os_str().as_encoded_bytes(), b"\0"];
        repository
            .run_with_input(&["update-index", "--replace", "-z", "--index-info"], &entry.concat())
            .await?;
        removed.push(placeholder);
        for path in repository.paths(&["ls-files", "-z", "--others", "--exclude-standard"]).await? {
            let is_repository = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            if path.starts_with(&folder) && path != folder {
                if is_repository {
                    pending.push(path);
                } else {
                    written.push(path);
                }
            }
        }
        nested.staged.push(folder);
    }
    removed.retain(|path| is_wanted(path));
    written.retain(|path| is_wanted(path) && folders::exists(&repository.folder.join(path)));
    repository
        .run_with_paths(&["update-index", "--force-remove", "-z", "--stdin"], &removed)
        .await?;
    repository
        .run_with_paths(&["update-index", "--add", "--replace", "-z", "--stdin"], &written)
        .await?;
    Ok(nested)
}

/// Returns the tree of all files that are not ignored, without touching the checkout's own index.
pub(crate) async fn tree_of_files(
    repository: &GitCommand,
    status: &CheckoutStatus,
) -> Result<String> {
    let scratch = ScratchIndex::new(repository, "HEAD").await?;
    stage(&scratch.command, status, &|_| true).await?;
    scratch.command.run(&["write-tree"]).await
}

/// A temporary index beside the checkout's own, removed on drop.
pub(crate) struct ScratchIndex {
    pub(crate) command: GitCommand,
    file: PathBuf,
}

impl ScratchIndex {
    /// Creates an index that holds all of `tree`, even in a sparse checkout.
    pub(crate) async fn new(repository: &GitCommand, tree: &str) -> Result<Self> {
        let file = repository.folder.join(".git/troupe-index");
        for stale in [file.clone(), file.with_extension("lock")] {
            folders::remove(&stale).map_err(failed_to("clear an index"))?;
        }
        let command = repository.clone().env("GIT_INDEX_FILE", &file);
        command
            .run(&["-c", "index.sparse=false", "read-tree", "--no-sparse-checkout", tree])
            .await?;
        Ok(Self { command, file })
    }
}

impl Drop for ScratchIndex {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.file);
    }
}
