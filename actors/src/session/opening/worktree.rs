//! Giving a session its worktree. The plan is journalled before the checkout is touched, and its being
//! ready after, so a crash in between leaves a half-made checkout that is known to hold no work.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use troupe_core::{Event, State, Worktree, WorktreeBaseline};
use troupe_git::worktree::{self, Checkout, CheckoutPolicy, PrepareRequest};
use troupe_git::{Git, GitError, SourceCheckout};
use troupe_permissions::{Repository, WorktreeSource};
use troupe_tools::{UserCommand, sync_journal};

use super::{ChildWorkspace, SessionInit};
use crate::base::actor::run_blocking_in_place;
use crate::base::{Error, real_folder};
use crate::session::Services;

/// The worktree of a session that is open.
pub(crate) struct OpenWorktree {
    pub(crate) worktree: Worktree,
    pub(crate) baseline: Arc<WorktreeBaseline>,
    pub(crate) checkout_policy: CheckoutPolicy,
    /// The prompt that the worktree's commit describes, if that is not the latest prompt.
    pub(crate) task: Option<String>,
}

struct WorktreeOpener<'a> {
    session: &'a mut SessionInit,
    workspace: ChildWorkspace,
    git: Git,
    checkout_policy: CheckoutPolicy,
    cancel: &'a CancellationToken,
}

/// Reopens or makes the worktree of `session`, and moves the session into it.
pub(super) async fn enter(
    session: &mut SessionInit,
    cancel: &CancellationToken,
) -> Result<(), Error> {
    let (mut workspace, checkout_policy) = match &session.child_spec {
        Some(spec) => (spec.child_workspace.clone(), CheckoutPolicy::Reuse),
        None => (ChildWorkspace::default(), CheckoutPolicy::KeepIfChanged),
    };
    workspace.sources.extend(session.forked_branch.take());
    let git = session.services.host_env.git.clone();

    let mut opener = WorktreeOpener { session, workspace, git, checkout_policy, cancel };
    let (worktree, baseline) = opener.reopen_or_make().await?;
    let task = opener.workspace.task;
    session.settings.worktree =
        Some(OpenWorktree { worktree, baseline, checkout_policy, task }.into());

    let files = session.journal.files();
    if worktree::saved_ignored_files_folder(files).exists() {
        sync_journal(files).await?;
        worktree::remove_saved_ignored_files(files)?;
    }

    // A commit can have made a link of the project's folder.
    let cwd = &session.settings.cwd;
    if real_folder(Some(cwd))? != *cwd {
        let source = io::Error::other("it has become a link");
        return Err(Error::Folder { path: cwd.clone(), source });
    }
    Ok(())
}

impl WorktreeOpener<'_> {
    async fn reopen_or_make(&mut self) -> Result<(Worktree, Arc<WorktreeBaseline>), Error> {
        let state = &self.session.fold.state;
        let parent_checkout = self.parent_repository().map(|repository| &*repository.root);
        let Some(stored) = current_worktree(&self.git, state, parent_checkout) else {
            return self.make(None).await;
        };

        let has_checkout =
            worktree::reopen(&self.git, &stored, self.session.journal.files()).await?;
        if has_checkout && let Some((baseline, true)) = state.baseline.clone() {
            self.move_session_into(&stored);
            return Ok((stored, baseline));
        }
        self.make(Some(stored)).await
    }

    async fn make(
        &mut self,
        stored: Option<Worktree>,
    ) -> Result<(Worktree, Arc<WorktreeBaseline>), Error> {
        let files = self.session.journal.files().clone();
        let (source, mut worktree) = self.plan(stored).await?;
        let checkout = Checkout::claim(&self.git, &worktree, Some(files.id())).await?;
        worktree.folder = checkout.folder().into();
        self.record(Event::WorktreePlanned(worktree.clone().into()))?;
        sync_journal(&files).await?;

        // The source's files are filtered by the permissions that the session had there.
        let source_permissions = self.session.permissions.clone();
        let source_permissions_for_reads = source_permissions.clone();
        self.move_session_into(&worktree);

        let run_setup = || self.run_setup(&worktree).boxed();
        let request = PrepareRequest {
            source: &source,
            worktree: &worktree,
            earlier_baseline: self
                .session
                .fold
                .state
                .baseline
                .as_ref()
                .map(|(baseline, _)| &**baseline),
            session: &files,
            policy: self.checkout_policy,
            variables: &self.workspace.variables,
            run_setup: Some(&run_setup),
            is_hidden: Box::new(move |path| source_permissions.is_hidden(path)),
            is_unreadable: Box::new(move |path| source_permissions_for_reads.is_unreadable(path)),
        };
        let baseline = Arc::new(troupe_git::worktree::prepare_checkout(checkout, &request).await?);
        drop(request);
        self.record(Event::WorktreeReady(baseline.clone()))?;
        Ok((worktree, baseline))
    }

    /// A `stored` worktree whose branch was merged and removed starts again from the project as it is.
    async fn plan(
        &mut self,
        stored: Option<Worktree>,
    ) -> Result<(SourceCheckout, Worktree), Error> {
        let mut last_folder = PathBuf::new();
        if let Some(stored) = stored {
            let source = SourceCheckout::discover(&self.git, &stored.repository).await?;
            if source.branches().tip(&stored.branch).await?.is_some() {
                return Ok((source, stored));
            }
            last_folder = stored.folder;
        }

        let Self { session, workspace, git, .. } = self;
        let source = SourceCheckout::discover(git, &session.settings.cwd).await?;
        let branch = match &workspace.branch {
            Some(branch) => branch.clone(),
            None => format!("troupe/{}", session.journal.files().id()),
        };
        let mut worktree = source.plan_worktree(&branch, &workspace.sources).await?;
        worktree.folder = last_folder;
        worktree.base = workspace.base.clone().unwrap_or(worktree.base);
        worktree.setup = workspace.setup.clone().or(session.services.config.worktree.setup.clone());
        worktree.inherits_changes = workspace.parent_permissions.is_some();
        let repository = session.permissions.paths.repository();
        let parent_source = repository.and_then(|repository| repository.source.as_ref());
        worktree.main_checkout = parent_source.map(|source| source.main_checkout.clone());

        if session.child_spec.is_none()
            && let Some(files) = source.describe_uncommitted().await
        {
            session.warnings.push(format!(
                "the worktree starts from HEAD, without your uncommitted changes to {files}"
            ));
        }
        Ok((source, worktree))
    }

    async fn run_setup(&self, worktree: &Worktree) -> Result<(), GitError> {
        let SessionInit { services, permissions, journal, settings, .. } = &*self.session;
        let check = UserCommand {
            host_env: &services.host_env,
            permissions,
            variables: &self.workspace.variables,
            timeout: services.config.limits.check_time,
            timeout_setting: "limits.check_time",
            log: journal.files().folder().join("setup.log"),
        };
        let running = check.run(worktree.setup.as_deref().unwrap_or_default(), &settings.cwd);
        match self.cancel.run_until_cancelled(running).await {
            Some(result) => result.map_err(|failure| GitError::Setup(failure.to_string())),
            None => Err(GitError::Interrupted),
        }
    }

    /// Makes the worktree the session's folder, and gives the session its permissions there.
    fn move_session_into(&mut self, worktree: &Worktree) {
        let mut borrowed = match self.parent_repository() {
            Some(repository) => repository.borrowed_object_folders().to_vec(),
            None => Vec::new(),
        };
        for top in [&*worktree.repository, worktree.main_checkout()] {
            borrowed.push(top.to_owned());
            borrowed
                .extend(Repository::discover(top).map(|repository| repository.common_git_folder));
        }
        borrowed.extend(worktree::borrowed_objects_root(&self.git, &worktree.folder));

        let repository = Repository {
            root: worktree.folder.clone(),
            common_git_folder: worktree.folder.join(".git"),
            source: Some(WorktreeSource {
                main_checkout: worktree.main_checkout().into(),
                borrowed_object_folders: borrowed,
            }),
        };
        let session = &mut *self.session;
        session.settings.cwd = worktree.folder.iter().chain(&worktree.project).collect();
        session.permissions =
            session.settings.build_permissions(Some(repository), session.journal.files());
    }

    fn parent_repository(&self) -> Option<&Repository> {
        self.workspace.parent_permissions.as_ref()?.paths.repository()
    }

    fn record(&mut self, event: Event) -> Result<(), Error> {
        run_blocking_in_place(|| self.session.record(event))
    }
}

/// The session's worktree, with the repository that its branch is in now. A sub-agent's branch moves
/// with its parent to `parent_checkout`, or to the user's checkout if the parent's is gone.
pub(crate) fn current_worktree(
    git: &Git,
    state: &State,
    parent_checkout: Option<&Path>,
) -> Option<Worktree> {
    let mut worktree = Worktree::clone(state.worktree.as_ref()?);
    if let Some(main_checkout) = &worktree.main_checkout {
        let last_active = state.run.last_active().into();
        let is_gone = !worktree.repository.exists()
            || worktree::is_reassigned_since(git, &worktree.repository, last_active);
        let fallback = if is_gone { main_checkout } else { &worktree.repository };
        worktree.repository = parent_checkout.unwrap_or(fallback).to_owned();
    }
    Some(worktree)
}

/// Fails for a sub-agent that worked in its parent's checkout, if that has been freed since.
pub(crate) fn check_checkout_not_reused(services: &Services, state: &State) -> Result<(), Error> {
    let last_active = state.run.last_active().into();
    if worktree::is_reassigned_since(&services.host_env.git, &state.cwd, last_active) {
        let source = io::Error::other("that worktree has been freed for other work");
        return Err(Error::Folder { path: state.cwd.clone(), source });
    }
    Ok(())
}

/// The project that `worktree` was made of. Fails if the user `requested` any folder but that project
/// or the worktree itself.
pub(super) fn project_folder(
    worktree: &Worktree,
    requested: Option<&Path>,
) -> Result<PathBuf, Error> {
    let in_main_checkout = worktree.main_checkout().join(&worktree.project);
    let in_worktree = worktree.folder.join(&worktree.project);
    if requested.is_some() {
        let requested = real_folder(requested)?;
        let is_requested =
            |folder: &Path| folder.canonicalize().is_ok_and(|real| real == requested);
        if !is_requested(&in_main_checkout) && !is_requested(&in_worktree) {
            return Err(Error::InWorktree(in_worktree));
        }
    }
    Ok(in_main_checkout.canonicalize().unwrap_or(in_worktree))
}
