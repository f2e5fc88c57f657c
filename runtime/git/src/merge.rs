//! Joining branches, without touching the user's own checkout.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::command::GitCommand;
use crate::error::Result;
use crate::signing::CommitSigner;
use crate::worktree::Checkout;
use crate::{Git, SourceCheckout};

/// A branch that does not merge with those before it.
#[derive(Clone, Debug, Serialize, thiserror::Error, Deserialize, JsonSchema)]
#[error("{branch} conflicts in {}", files.join(", "))]
#[non_exhaustive]
pub struct Conflict {
    /// The branch.
    pub branch: String,
    /// The files that both sides changed.
    pub files: Vec<String>,
}

/// What came of joining the branches of one repository.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Merged {
    /// The top of the repository's checkout.
    pub repository: PathBuf,
    /// The new branch.
    pub branch: String,
    /// The branches that it holds.
    pub merged: Vec<String>,
    /// Those that were left out, since they conflict.
    pub conflicts: Vec<Conflict>,
    /// Those that are no longer there.
    pub missing: Vec<String>,
    /// Why its merge commits are not signed, if the user's config asks that they be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsigned: Option<String>,
}

/// Merges `branches` in order, on a new branch from the HEAD of `project` called `name`, or like it.
pub async fn merge(git: &Git, project: &Path, name: &str, branches: Vec<String>) -> Result<Merged> {
    let source = SourceCheckout::of(git, project).await?;
    let plan = source.plan(name, &[]).await?;
    let mut result = Merged {
        repository: source.top.clone(),
        branch: plan.branch.clone(),
        merged: Vec::new(),
        conflicts: Vec::new(),
        missing: Vec::new(),
        unsigned: None,
    };
    let mut checkout = Checkout::claim(git, &plan, None).await?;
    let joined = async {
        let mut signer = checkout.check_out_for_merging(&source, &plan).await?;
        let repository = checkout.command();
        for branch in branches {
            if !repository
                .succeeds(&["show-ref", "--verify", &format!("refs/heads/{branch}")])
                .await
            {
                result.missing.push(branch);
            } else if let Some(conflict) = merge_in(&repository, &branch, &mut signer).await? {
                result.conflicts.push(conflict);
            } else {
                result.merged.push(branch);
            }
        }
        result.unsigned = signer.failure;
        checkout.send_large_files(&source).await?;
        source
            .branches()
            .fetch(checkout.folder(), &format!("HEAD:refs/heads/{}", plan.branch))
            .await
    };
    let joined = joined.await;
    checkout.release().await?;
    joined.map(|()| result)
}

/// Merges `branch` into the checkout, or leaves that as it was and tells the conflict.
pub(crate) async fn merge_in(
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
    if signer.is_wanted() {
        // A merge that only moved HEAD forward has made no commit.
        let made = repository.run(&["rev-list", "HEAD", "--not", "ORIG_HEAD", &name]).await?;
        if !made.is_empty() {
            let signed = signer.sign(repository, made).await?;
            repository.run(&["update-ref", "HEAD", &signed]).await?;
        }
    }
    Ok(None)
}
