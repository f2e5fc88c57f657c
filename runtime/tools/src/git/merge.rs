//! Joining branches, without touching the user's own checkout.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::SessionId;

use super::{Git, GitError, worktree};
use crate::Machine;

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
}

/// Merges `branches` in order, on a new branch from the HEAD of `project` called `name`, or like it.
pub async fn merge(
    machine: &Machine,
    project: &Path,
    name: &str,
    branches: Vec<String>,
) -> Result<Merged, GitError> {
    let scratch = worktree::plan(machine, project, &SessionId::random(), name, &[]).await?;
    let (repository, branch) = (scratch.repository.clone(), scratch.branch.clone());
    let (merged, conflicts, missing) = Default::default();
    let mut result = Merged { repository, branch, merged, conflicts, missing };
    let git = Git::within(machine, &scratch);
    let joined = async {
        worktree::add(machine, &scratch).await?;
        for branch in branches {
            if !git.has_branch(&branch).await {
                result.missing.push(branch);
            } else if let Some(conflict) = merge_in(git, &branch).await? {
                result.conflicts.push(conflict);
            } else {
                result.merged.push(branch);
            }
        }
        Ok(())
    };
    let joined = joined.await;
    let removed = worktree::remove(machine, &scratch, joined.is_err()).await;
    joined.and(removed).map(|()| result)
}

/// Merges `branch` into the checkout, or leaves that as it was and tells the conflict.
pub(super) async fn merge_in(git: Git<'_>, branch: &str) -> Result<Option<Conflict>, GitError> {
    let (message, name) = (format!("Merge {branch}"), format!("refs/heads/{branch}"));
    let Err(error) =
        git.committing(&["merge", "--quiet", "--ff", "--message", &message, &name]).await
    else {
        return Ok(None);
    };
    let files = git.run(&["diff", "-z", "--name-only", "--diff-filter=U"]).await?;
    let files = Vec::from_iter(files.split_terminator('\0').map(str::to_owned));
    git.run(&["reset", "--quiet", "--hard"]).await?;
    if files.is_empty() { Err(error) } else { Ok(Some(Conflict { branch: branch.into(), files })) }
}
