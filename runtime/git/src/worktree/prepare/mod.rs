//! Prepares a checkout for an agent.

mod include;
mod setup;
mod setup_reuse;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use troupe_core::{Worktree, WorktreeBaseline};
use troupe_journal::SessionFiles;

use self::setup::set_up;
use super::checkout::ignored::collapse_ignored_folders;
use super::checkout::migrate::forget_removed_worktree;
use super::checkout::populate::{
    commit_inherited_changes, populate_submodules, reset_files, write_repository,
};
use super::checkout::record::CheckoutAssignment;
use super::checkout::repository_copy::RepositoryCopy;
use super::checkout::set_aside::restore_ignored_files;
use super::checkout::{BUNDLE_FILE, Checkout, CheckoutPolicy, PathFilter};
use crate::error::{GitError, Result, failed_to};
use crate::folders;
use crate::repository::merge::merge_branch;
use crate::repository::signing::CommitSigner;
use crate::repository::source::SourceCheckout;

/// Runs the worktree's setup command.
pub type SetupRunner<'a> = dyn Fn() -> BoxFuture<'a, Result<()>> + Sync + 'a;

/// The inputs for preparing a checkout.
pub struct PrepareRequest<'a> {
    /// The checkout to copy from.
    pub source: &'a SourceCheckout,
    /// The planned worktree.
    pub worktree: &'a Worktree,
    /// The result of an earlier preparation of the same worktree.
    pub earlier_baseline: Option<&'a WorktreeBaseline>,
    /// The session that will own the checkout.
    pub session: &'a SessionFiles,
    /// What happens to the checkout when the session stops.
    pub policy: CheckoutPolicy,
    /// Extra environment variables for the setup command.
    pub variables: &'a [(String, String)],
    /// Runs the setup command. With `None`, the setup is skipped.
    pub run_setup: Option<&'a SetupRunner<'a>>,
    /// The files that must not be copied from the source.
    pub is_hidden: PathFilter,
    /// The files that must not be committed either, since `git show` would reveal them.
    pub is_unreadable: PathFilter,
}

/// The state of the source, read once and shared by retries.
pub(super) struct SourceState {
    pub(super) copy: Arc<RepositoryCopy>,
    pub(super) ignored: Vec<PathBuf>,
    /// The commit of the worktree's branch.
    tip: String,
}

/// Checks out the worktree's files and runs the setup. On failure, nothing new is left behind.
pub async fn prepare_checkout(
    mut checkout: Checkout,
    request: &PrepareRequest<'_>,
) -> Result<WorktreeBaseline> {
    let PrepareRequest { source, worktree, .. } = request;
    let preparing = async {
        forget_removed_worktree(source, request.session.id());
        let state = SourceState::read(source, worktree).await?;
        match try_prepare(&mut checkout, request, &state).await {
            // An earlier task's leftovers must not fail this task, so retry in an empty folder.
            Err(GitError::Failed { .. } | GitError::Io { .. } | GitError::Setup(_))
                if checkout.is_reused =>
            {
                checkout.empty().await?;
                try_prepare(&mut checkout, request, &state).await
            }
            prepared => prepared,
        }
    };

    let prepared = preparing.await;
    if prepared.is_err() {
        if request.earlier_baseline.is_none() {
            let _ = source.branches().delete(&worktree.branch, &worktree.base).await;
        }
        let _ = checkout.discard().await;
    }
    prepared
}

async fn try_prepare(
    checkout: &mut Checkout,
    request: &PrepareRequest<'_>,
    state: &SourceState,
) -> Result<WorktreeBaseline> {
    let PrepareRequest { source, worktree, session, .. } = request;
    let settings = &state.copy.settings;
    write_repository(checkout, &state.copy, &worktree.branch, &state.tip).await?;
    let start = check_out(checkout, request, state).await?;
    let inherited = worktree.inherits_changes.then_some(&request.is_unreadable);
    let empty_submodules =
        populate_submodules(checkout, source, "".as_ref(), settings.is_sparse, inherited).await?;
    let project = checkout.folder.join(&worktree.project);
    std::fs::create_dir_all(project).map_err(failed_to("make the project's folder"))?;

    let mut assignment = CheckoutAssignment::new(session.id(), worktree, state.tip.clone());
    assignment.signing.clone_from(&settings.signing);
    let tree = set_up(checkout, request, state, &mut assignment).await?;

    // A leftover ORIG_HEAD would suggest that the agent had merged.
    folders::remove(&checkout.git_folder().join("ORIG_HEAD"))
        .map_err(failed_to("clear a git file"))?;
    let mut missing_folders = include::missing_folders(&checkout.folder, &state.ignored);
    let still_empty =
        empty_submodules.iter().filter(|path| !checkout.folder.join(path).join(".git").exists());
    missing_folders.extend(still_empty.map(|path| format!("{}/ (a submodule)", path.display())));

    let commit = start.unwrap_or(assignment.published_head.clone());
    checkout.record.assignment = Some(assignment);
    checkout.save().await?;
    restore_ignored_files(checkout, session).await?;
    Ok(WorktreeBaseline { commit, tree, missing_folders, ignored: None, submodules: None })
}

/// Checks out the branch. Returns the commit before the agent's work, or `None` if that is HEAD.
async fn check_out(
    checkout: &Checkout,
    request: &PrepareRequest<'_>,
    state: &SourceState,
) -> Result<Option<String>> {
    let PrepareRequest { source, worktree, earlier_baseline: earlier, session, .. } = request;
    let repository = checkout.command();
    let bundle = session.folder().join(BUNDLE_FILE);
    // A branch that is still at its base has no work, whatever was prepared for it before.
    let mut start = (state.tip != worktree.base).then(|| worktree.base.clone());
    if let Some(earlier) = earlier.filter(|_| start.is_some()) {
        if bundle.exists() {
            let refspec = format!("+refs/heads/{0}:refs/heads/{0}", worktree.branch);
            let fetch = [
                "-c",
                "protocol.file.allow=always",
                "fetch",
                "--no-tags",
                "--update-head-ok",
                &bundle.to_string_lossy(),
                &refspec,
            ];
            repository.run(&fetch).await?;
        }
        if repository.succeeds(&["cat-file", "-e", &earlier.commit]).await {
            start = Some(earlier.commit.clone());
        }
    } else {
        folders::remove(&bundle).map_err(failed_to("clear a sub-agent's earlier commits"))?;
    }

    if start.is_none() && worktree.inherits_changes {
        commit_inherited_changes(checkout, source, &request.is_unreadable).await?;
    }
    reset_files(checkout, &repository).await?;
    let mut signer = CommitSigner::new(state.copy.settings.signing.clone());
    if start.is_none() {
        for branch in &worktree.sources {
            if let Some(conflict) = merge_branch(&repository, branch, &mut signer).await? {
                return Err(GitError::Conflict(conflict));
            }
        }
    }
    Ok(start)
}

impl SourceState {
    /// Creates the branch first, since it protects the base commit from the user's `git gc`.
    async fn read(source: &SourceCheckout, worktree: &Worktree) -> Result<Self> {
        let branches = source.branches();
        let tip = match branches.create(&worktree.branch, &worktree.base).await {
            Ok(()) => worktree.base.clone(),
            Err(error) => branches.tip(&worktree.branch).await?.ok_or(error)?,
        };
        let (copy, ignored) = tokio::try_join!(RepositoryCopy::read(source), source.ignored())?;
        Ok(Self { copy: copy.into(), ignored: collapse_ignored_folders(&source.top, ignored), tip })
    }
}
