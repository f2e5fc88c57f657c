//! The patch of a running session's changes.

use std::path::PathBuf;

use troupe_core::{SessionId, Worktree, WorktreeBaseline};

use super::checkout::index::IndexSummary;
use super::checkout::migrate::lock_session_checkout;
use super::checkout::staging::tree_of_files;
use super::checkout::survey::untouched_setup_files;
use crate::command::git::Git;
use crate::command::status::CheckoutStatus;
use crate::error::Result;

/// Returns a patch of all that `session` has changed so far, or `None` if it has lost its checkout.
pub async fn current_patch(
    git: &Git,
    worktree: &Worktree,
    baseline: &WorktreeBaseline,
    session: &SessionId,
) -> Result<Option<Vec<u8>>> {
    let Some(checkout) = lock_session_checkout(git, worktree, session).await? else {
        return Ok(None);
    };

    let repository = checkout.command();
    let mut status = CheckoutStatus::read(&repository).await?;
    let setup_files = untouched_setup_files(&checkout, baseline, &status).await?;
    status.written.retain(|path| !setup_files.contains(path));
    status.removed.retain(|path| !setup_files.contains(path));
    let tree = tree_of_files(&repository, &status).await?;
    let mut patch = repository.patch(&baseline.commit, &tree).await?;

    let mut pending = vec![PathBuf::new()];
    while let Some(outer) = pending.pop() {
        for (name, _) in IndexSummary::read(&repository.in_subfolder(&outer)).await?.submodules {
            let path = outer.join(name);
            let submodule = repository.in_subfolder(&path);
            if submodule.folder.join(".git").is_dir() {
                let status = CheckoutStatus::read(&submodule).await?;
                let tree = tree_of_files(&submodule, &status).await?;
                patch.extend(submodule.patch_with_submodules("HEAD", &tree, &path).await?);
                pending.push(path);
            }
        }
    }
    Ok(Some(patch))
}
