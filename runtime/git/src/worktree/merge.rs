//! Merges branches in a pooled checkout, so that the user's own checkout is not touched.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::Worktree;

use super::checkout::Checkout;
use super::checkout::populate::{reset_files, write_repository};
use super::checkout::publish::send_large_files;
use super::checkout::repository_copy::RepositoryCopy;
use crate::command::git::Git;
use crate::error::{Conflict, Result};
use crate::repository::merge::merge_branch;
use crate::repository::signing::CommitSigner;
use crate::repository::source::SourceCheckout;

/// The result of merging the branches of one repository.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Merged {
    /// The top of the repository's checkout.
    pub repository: PathBuf,
    /// The new branch.
    pub branch: String,
    /// The branches that were merged.
    pub merged: Vec<String>,
    /// The branches that were left out because they conflict.
    pub conflicts: Vec<Conflict>,
    /// The branches that do not exist any more.
    pub missing: Vec<String>,
    /// Why the merge commits are not signed, if the user's config asks for signatures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsigned: Option<String>,
}

/// Merges `branches` in order onto a new branch from the HEAD of `project`. The new branch is called
/// `name`, with a number appended if that name is taken.
pub async fn merge(git: &Git, project: &Path, name: &str, branches: Vec<String>) -> Result<Merged> {
    let source = SourceCheckout::discover(git, project).await?;
    let plan = source.plan_worktree(name, &[]).await?;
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
        let mut signer = check_out_base(&mut checkout, &source, &plan).await?;
        let repository = checkout.command();
        for branch in branches {
            let reference = format!("refs/heads/{branch}");
            if !repository.succeeds(&["show-ref", "--verify", &reference]).await {
                result.missing.push(branch);
            } else if let Some(conflict) = merge_branch(&repository, &branch, &mut signer).await? {
                result.conflicts.push(conflict);
            } else {
                result.merged.push(branch);
            }
        }
        result.unsigned = signer.failure;

        send_large_files(&checkout, &source).await?;
        let refspec = format!("HEAD:refs/heads/{}", plan.branch);
        source.branches().fetch(checkout.folder(), &refspec).await
    };

    let joined = joined.await;
    checkout.release().await?;
    joined.map(|()| result)
}

/// Checks out the base of `plan`, with no setup. A reused checkout that fails is emptied and tried again.
async fn check_out_base(
    checkout: &mut Checkout,
    source: &SourceCheckout,
    plan: &Worktree,
) -> Result<CommitSigner> {
    let copy = Arc::new(RepositoryCopy::read(source).await?);
    loop {
        write_repository(checkout, &copy, &plan.branch, &plan.base).await?;
        match reset_files(checkout, &checkout.command()).await {
            Ok(()) => return Ok(CommitSigner::new(copy.settings.signing.clone())),
            Err(_) if checkout.is_reused => checkout.empty().await?,
            Err(error) => return Err(error),
        }
    }
}
