//! Putting a checkout's changes into an index.

use std::path::{Path, PathBuf};

use crate::command::GitCommand;
use crate::error::{Result, cannot};
use crate::folders;
use crate::status::CheckoutStatus;

/// The untracked repositories that staging came upon.
#[derive(Default)]
pub(super) struct NestedRepositories {
    /// Those made in place, as by a project generator. Their files are staged like any others.
    pub(super) staged: Vec<PathBuf>,
    /// Those that are clones of something else.
    pub(super) left_out: Vec<PathBuf>,
}

/// Stages what `status` lists, as far as `is_wanted` allows. Only those files are looked at, which is much
/// quicker than `git add --all`.
pub(super) async fn stage(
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
        if !repository
            .inside(&folder)
            .reading_only()
            .run(&["remote"])
            .await
            .is_ok_and(|names| names.is_empty())
        {
            nested.left_out.push(folder);
            continue;
        }
        // Git looks into such a folder only if the index has something in it.
        let placeholder = folder.join(".troupe-placeholder");
        let id = repository.run(&["rev-parse", "HEAD"]).await?;
        let entry =
            [b"100644 ", id.as_bytes(), b"\t", placeholder.as_os_str().as_encoded_bytes(), b"\0"];
        repository
            .feed(&["update-index", "--replace", "-z", "--index-info"], &entry.concat())
            .await?;
        removed.push(placeholder);
        for path in repository.paths(&["ls-files", "-z", "--others", "--exclude-standard"]).await? {
            let is_repository = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            if path.starts_with(&folder) && path != folder {
                if is_repository { &mut pending } else { &mut written }.push(path);
            }
        }
        nested.staged.push(folder);
    }
    removed.retain(|path| is_wanted(path));
    written.retain(|path| is_wanted(path) && folders::exists(&repository.folder.join(path)));
    repository.feed_paths(&["update-index", "--force-remove", "-z", "--stdin"], &removed).await?;
    repository
        .feed_paths(&["update-index", "--add", "--replace", "-z", "--stdin"], &written)
        .await?;
    Ok(nested)
}

/// The tree of all files that are not ignored, made without touching the checkout's own index.
pub(super) async fn tree_of_files(
    repository: &GitCommand,
    status: &CheckoutStatus,
) -> Result<String> {
    let scratch = ScratchIndex::new(repository, "HEAD").await?;
    stage(&scratch.command, status, &|_| true).await?;
    scratch.command.run(&["write-tree"]).await
}

/// An index beside the checkout's own. Dropping it removes it.
pub(super) struct ScratchIndex {
    pub(super) command: GitCommand,
    file: PathBuf,
}

impl ScratchIndex {
    /// One that holds `tree`, all of it even in a sparse checkout.
    pub(super) async fn new(repository: &GitCommand, tree: &str) -> Result<Self> {
        let file = repository.folder.join(".git/troupe-index");
        for stale in [file.clone(), file.with_extension("lock")] {
            folders::remove(&stale).map_err(cannot("clear an index"))?;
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
