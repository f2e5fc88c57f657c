//! Giving a session its worktree. The plan is journalled before the checkout is touched, and its being
//! ready after, so a crash in between leaves a half-made one that is known to hold no work.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use troupe_core::{Baseline, Event, State, Worktree};
use troupe_git::worktree::{self, Checkout, PrepareRequest, Retention};
use troupe_git::{Git, GitError, SourceCheckout};
use troupe_permissions::{Repository, WorktreeSource};
use troupe_tools::{Check, sync_journal};

use super::{ChildWorkspace, SessionInit};
use crate::Error;
use crate::base::real_folder;

/// The worktree of a session that is open.
pub(crate) struct OpenWorktree {
    pub(crate) worktree: Worktree,
    pub(crate) baseline: Arc<Baseline>,
    pub(crate) retention: Retention,
    /// What its commit describes, if that is not the latest prompt.
    pub(crate) task: Option<String>,
}

impl SessionInit {
    pub(super) async fn enter_worktree(&mut self, cancel: &CancellationToken) -> Result<(), Error> {
        let mut child_workspace =
            self.child_spec.as_ref().map(|it| it.child_workspace.clone()).unwrap_or_default();
        child_workspace.sources.extend(self.branches_off.take());
        let git = self.services.machine.git.clone();
        let parents = child_workspace.parent.as_ref().and_then(|parent| parent.places.repository());
        let stored =
            current_worktree(&git, &self.fold.state, parents.map(|repository| &*repository.top));
        let has_checkout = match &stored {
            Some(stored) => worktree::reopen(&git, stored, self.journal.files()).await?,
            None => false,
        };
        let (worktree, baseline) = match (stored, self.fold.state.baseline.clone()) {
            (Some(stored), Some((baseline, true))) if has_checkout => {
                self.move_into(&stored, &child_workspace);
                (stored, baseline)
            }
            (stored, _) => self.make_worktree(stored, &child_workspace, cancel).await?,
        };
        if worktree::set_aside_folder(self.journal.files()).exists() {
            sync_journal(self.journal.files()).await?;
            worktree::forget_set_aside(self.journal.files())?;
        }
        let retention = self.retention();
        self.settings.worktree =
            Some(OpenWorktree { worktree, baseline, retention, task: child_workspace.task }.into());
        // A commit can have made a link of the project's folder.
        match real_folder(Some(&self.settings.cwd))? == self.settings.cwd {
            true => Ok(()),
            false => Err(Error::Folder {
                path: self.settings.cwd.clone(),
                source: io::Error::other("it has become a link"),
            }),
        }
    }

    async fn make_worktree(
        &mut self,
        stored: Option<Worktree>,
        child_workspace: &ChildWorkspace,
        cancel: &CancellationToken,
    ) -> Result<(Worktree, Arc<Baseline>), Error> {
        let services = self.services.clone();
        let git = &services.machine.git;
        let files = self.journal.files().clone();
        let (source, mut worktree) = self.plan_worktree(stored, child_workspace).await?;
        let checkout = Checkout::claim(git, &worktree, Some(files.id())).await?;
        worktree.folder = checkout.folder().into();
        self.record(Event::WorktreePlanned(worktree.clone().into()))?;
        sync_journal(&files).await?;

        let [hiding, reading] = [self.rights.clone(), self.rights.clone()];
        self.move_into(&worktree, child_workspace);
        let check = Check {
            machine: &services.machine,
            rights: &self.rights,
            variables: &child_workspace.variables,
            time: services.config.limits.check_time,
            limit: "limits.check_time",
            log: files.folder().join("setup.log"),
        };
        let run_setup = || {
            let running =
                check.run(worktree.setup.as_deref().unwrap_or_default(), &self.settings.cwd);
            cancel
                .run_until_cancelled(running)
                .map(|ran| match ran {
                    Some(ran) => ran.map_err(|failure| GitError::Setup(failure.to_string())),
                    None => Err(GitError::Interrupted),
                })
                .boxed()
        };
        let request = PrepareRequest {
            source: &source,
            worktree: &worktree,
            earlier: self.fold.state.baseline.as_ref().map(|(baseline, _)| &**baseline),
            session: &files,
            retention: self.retention(),
            variables: &child_workspace.variables,
            run_setup: Some(&run_setup),
            is_hidden: Box::new(move |path| hiding.is_hidden(path)),
            is_unreadable: Box::new(move |path| reading.is_unreadable(path)),
        };
        let baseline = Arc::new(checkout.prepare(&request).await?);
        drop(request);
        self.record(Event::WorktreeReady(baseline.clone()))?;
        Ok((worktree, baseline))
    }

    /// One that was merged and cleared away starts again from what the project has become.
    async fn plan_worktree(
        &mut self,
        stored: Option<Worktree>,
        child_workspace: &ChildWorkspace,
    ) -> Result<(SourceCheckout, Worktree), Error> {
        let git = &self.services.machine.git;
        let mut last_folder = PathBuf::new();
        if let Some(stored) = stored {
            let source = SourceCheckout::of(git, &stored.repository).await?;
            if source.branches().tip(&stored.branch).await?.is_some() {
                return Ok((source, stored));
            }
            last_folder = stored.folder;
        }
        let source = SourceCheckout::of(git, &self.settings.cwd).await?;
        let branch = child_workspace
            .branch
            .clone()
            .unwrap_or_else(|| format!("troupe/{}", self.journal.files().id()));
        let mut worktree = source.plan(&branch, &child_workspace.sources).await?;
        worktree.folder = last_folder;
        worktree.base = child_workspace.base.clone().unwrap_or(worktree.base);
        worktree.setup =
            child_workspace.setup.clone().or(self.services.config.worktree.setup.clone());
        worktree.inherits_changes = child_workspace.parent.is_some();
        let parents_source =
            self.rights.places.repository().and_then(|repository| repository.source.as_ref());
        worktree.main_checkout = parents_source.map(|source| source.main_checkout.clone());
        if self.child_spec.is_none()
            && let Some(files) = source.describe_uncommitted().await
        {
            self.warnings.push(format!(
                "the worktree starts from HEAD, without your uncommitted changes to {files}"
            ));
        }
        Ok((source, worktree))
    }

    /// Makes the worktree the session's folder, and gives it the rights that go with that.
    fn move_into(&mut self, worktree: &Worktree, child_workspace: &ChildWorkspace) {
        let parents = child_workspace.parent.as_ref().and_then(|parent| parent.places.repository());
        let mut borrowed =
            parents.map(|repository| repository.borrowed().to_vec()).unwrap_or_default();
        for top in [&*worktree.repository, worktree.main_checkout()] {
            borrowed.push(top.to_owned());
            borrowed.extend(Repository::of(top).map(|repository| repository.common));
        }
        borrowed.extend(worktree::borrowed_objects(&self.services.machine.git, &worktree.folder));
        let repository = Repository {
            top: worktree.folder.clone(),
            common: worktree.folder.join(".git"),
            source: Some(WorktreeSource {
                main_checkout: worktree.main_checkout().into(),
                borrowed,
            }),
        };
        self.settings.cwd = worktree.folder.iter().chain(&worktree.project).collect();
        self.rights = self.settings.rights(Some(repository), self.journal.files());
    }

    fn retention(&self) -> Retention {
        if self.child_spec.is_some() { Retention::Reuse } else { Retention::KeepWithWork }
    }
}

/// The session's worktree, with the repository that its branch is in now. A parent's branches go along
/// to its checkout `parents`, or if it has none any more, to the user's.
pub(crate) fn current_worktree(
    git: &Git,
    state: &State,
    parents: Option<&Path>,
) -> Option<Worktree> {
    let mut worktree = Worktree::clone(state.worktree.as_ref()?);
    if let Some(main_checkout) = &worktree.main_checkout {
        let is_gone = !worktree.repository.exists()
            || worktree::has_changed_hands(
                git,
                &worktree.repository,
                state.run.last_active().into(),
            );
        let fallback = if is_gone { main_checkout } else { &worktree.repository };
        worktree.repository = parents.unwrap_or(fallback).to_owned();
    }
    Some(worktree)
}

/// The project that `worktree` was made of. `asked` is where the user wants the session to work.
pub(super) fn project_of(worktree: &Worktree, asked: Option<&Path>) -> Result<PathBuf, Error> {
    let [project, own] =
        [worktree.main_checkout(), &worktree.folder].map(|top| top.join(&worktree.project));
    let is =
        |asked: &PathBuf, known: &Path| known.canonicalize().is_ok_and(|known| known == *asked);
    match asked.map(|asked| real_folder(Some(asked))).transpose()? {
        Some(asked) if !is(&asked, &project) && !is(&asked, &own) => Err(Error::InWorktree(own)),
        _ => Ok(project.canonicalize().unwrap_or(own)),
    }
}
