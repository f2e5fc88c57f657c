//! Making a checkout ready for an agent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use troupe_core::{Baseline, Worktree};
use troupe_journal::SessionFiles;

use super::hand_back::BUNDLE_FILE;
use super::ignored::with_whole_folders;
use super::record::CheckoutAssignment;
use super::repository::RepositoryCopy;
use super::{Checkout, Retention, include, migrate};
use crate::error::{Result, cannot};
use crate::merge::merge_in;
use crate::signing::CommitSigner;
use crate::{GitError, SourceCheckout, folders};

/// Says something of a real path in the source.
pub type PathFilter = Box<dyn Fn(&Path) -> bool + Send + Sync>;
/// Runs the worktree's setup command.
pub type SetupRunner<'a> = dyn Fn() -> BoxFuture<'a, Result<()>> + Sync + 'a;

/// What a checkout is prepared for.
pub struct PrepareRequest<'a> {
    /// The checkout that it is made from.
    pub source: &'a SourceCheckout,
    /// Its plan.
    pub worktree: &'a Worktree,
    /// What an earlier preparation for the same plan gave.
    pub earlier: Option<&'a Baseline>,
    /// The session that gets it.
    pub session: &'a SessionFiles,
    /// What becomes of it afterwards.
    pub retention: Retention,
    /// What the setup gets beside the environment.
    pub variables: &'a [(String, String)],
    /// Unset, no setup is run.
    pub run_setup: Option<&'a SetupRunner<'a>>,
    /// The files that must not be copied from the source.
    pub is_hidden: PathFilter,
    /// Those that must not be committed either, since `git show` would reveal them.
    pub is_unreadable: PathFilter,
}

/// What the source has, read once however often the preparation is tried.
pub(super) struct SourceState {
    pub(super) copy: Arc<RepositoryCopy>,
    pub(super) ignored: Vec<PathBuf>,
    /// Where the worktree's branch is.
    tip: String,
}

impl Checkout {
    /// Gives it the worktree's files and runs the setup. If that fails, nothing new is left behind.
    pub async fn prepare(mut self, request: &PrepareRequest<'_>) -> Result<Baseline> {
        let PrepareRequest { source, worktree, .. } = request;
        let preparing = async {
            migrate::forget_removed_worktree(source, request.session.id());
            let state = SourceState::read(source, worktree).await?;
            match self.try_prepare(request, &state).await {
                // What an earlier task left must not fail this one.
                Err(GitError::Failed { .. } | GitError::Io { .. } | GitError::Setup(_))
                    if self.is_reused =>
                {
                    self.empty().await?;
                    self.try_prepare(request, &state).await
                }
                prepared => prepared,
            }
        };
        let prepared = preparing.await;
        if prepared.is_err() {
            if request.earlier.is_none() {
                let _ = source.branches().delete(&worktree.branch, &worktree.base).await;
            }
            let _ = self.discard().await;
        }
        prepared
    }

    async fn try_prepare(
        &mut self,
        request: &PrepareRequest<'_>,
        state: &SourceState,
    ) -> Result<Baseline> {
        let PrepareRequest { source, worktree, session, .. } = request;
        let settings = &state.copy.settings;
        self.write_repository(&state.copy, &worktree.branch, &state.tip).await?;
        let start = self.check_out(request, state).await?;
        let inherited = worktree.inherits_changes.then_some(&request.is_unreadable);
        let empty_submodules =
            self.fill_submodules(source, "".as_ref(), settings.is_sparse, inherited).await?;
        let project = self.folder.join(&worktree.project);
        std::fs::create_dir_all(project).map_err(cannot("make the project's folder"))?;

        let mut assignment = CheckoutAssignment::new(session.id(), worktree, state.tip.clone());
        assignment.signing.clone_from(&settings.signing);
        let tree = self.set_up(request, state, &mut assignment).await?;
        // It would look like a sign of the agent's own merging.
        folders::remove(&self.git_folder().join("ORIG_HEAD"))
            .map_err(cannot("clear a git file"))?;
        let mut missing_folders = include::missing_folders(&self.folder, &state.ignored);
        let still_empty =
            empty_submodules.iter().filter(|path| !self.folder.join(path).join(".git").exists());
        missing_folders
            .extend(still_empty.map(|path| format!("{}/ (a submodule)", path.display())));
        let commit = start.unwrap_or(assignment.published_head.clone());
        self.record.assignment = Some(assignment);
        self.save().await?;
        self.bring_back_ignored_files(session).await?;
        Ok(Baseline { commit, tree, missing_folders, ignored: None, submodules: None })
    }

    /// Gives the commit that holds none of the agent's work, unless that is HEAD.
    async fn check_out(
        &self,
        request: &PrepareRequest<'_>,
        state: &SourceState,
    ) -> Result<Option<String>> {
        let PrepareRequest { source, worktree, earlier, session, .. } = request;
        let repository = self.command();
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
            folders::remove(&bundle).map_err(cannot("clear a sub-agent's earlier commits"))?;
        }
        if start.is_none() && worktree.inherits_changes {
            self.commit_inherited_changes(source, &request.is_unreadable).await?;
        }
        self.reset_files(&repository).await?;
        let mut signer = CommitSigner::new(state.copy.settings.signing.clone());
        for branch in worktree.sources.iter().filter(|_| start.is_none()) {
            if let Some(conflict) = merge_in(&repository, branch, &mut signer).await? {
                return Err(GitError::Conflict(conflict));
            }
        }
        Ok(start)
    }
}

impl SourceState {
    /// The branch is made first, since it keeps the base from the user's `git gc`.
    async fn read(source: &SourceCheckout, worktree: &Worktree) -> Result<Self> {
        let branches = source.branches();
        let tip = match branches.create(&worktree.branch, &worktree.base).await {
            Ok(()) => worktree.base.clone(),
            Err(error) => branches.tip(&worktree.branch).await?.ok_or(error)?,
        };
        let (copy, ignored) = tokio::try_join!(RepositoryCopy::of(source), source.ignored())?;
        Ok(Self { copy: copy.into(), ignored: with_whole_folders(&source.top, ignored), tip })
    }
}
