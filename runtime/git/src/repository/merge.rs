//! Merges one branch into a checkout.

use super::signing::CommitSigner;
use crate::command::runner::GitCommand;
use crate::error::{Conflict, Result};

/// Merges `branch` into HEAD. On a conflict, restores the checkout and returns the conflict.
pub(crate) async fn merge_branch(
    repository: &GitCommand,
    branch: &str,
    signer: &mut CommitSigner,
) -> Result<Option<Conflict>> {
    let message = format!("Merge {branch}");
    let name = format!("refs/heads/{branch}");
    if let Err(error) =
        repository.run(&["merge", "--quiet", "--ff", "--message", &message, &name]).await
    {
        let files = repository.paths(&["diff", "-z", "--name-only", "--diff-filter=U"]).await?;
        repository.run(&["reset", "--quiet", "--hard"]).await?;
        if files.is_empty() {
            return Err(error);
        }
        let files = files.iter().map(|path| path.to_string_lossy().into()).collect();
        return Ok(Some(Conflict { branch: branch.into(), files }));
    }

    if signer.is_enabled() {
        // A fast-forward creates no commit to sign.
        let made = repository.run(&["rev-list", "HEAD", "--not", "ORIG_HEAD", &name]).await?;
        if !made.is_empty() {
            let signed = signer.sign(repository, made).await?;
            repository.run(&["update-ref", "HEAD", &signed]).await?;
        }
    }
    Ok(None)
}
