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

use super::{Opening, Site, folder};
use crate::Error;

/// The worktree of a session that is open.
pub(crate) struct OpenWorktree {
    pub(crate) worktree: Worktree,
    pub(crate) baseline: Arc<Baseline>,
    pub(crate) retention: Retention,
    /// What its commit describes, if that is not the latest prompt.
    pub(crate) task: Option<String>,
}

impl Opening {
    pub(super) async fn enter_worktree(&mut self, cancel: &CancellationToken) -> Result<(), Error> {
        let mut site = self.commission.as_ref().map(|it| it.site.clone()).unwrap_or_default();
        site.sources.extend(self.branches_off.take());
        let git = self.shared.machine.git.clone();
        let parents = site.parent.as_ref().and_then(|parent| parent.places.repository());
        let stored = source_of(&git, &self.fold.state, parents.map(|repository| &*repository.top));
        let has_checkout = match &stored {
            Some(stored) => worktree::reopen(&git, stored, self.journal.files()).await?,
            None => false,
        };
        let (worktree, baseline) = match (stored, self.fold.state.baseline.clone()) {
            (Some(stored), Some((baseline, true))) if has_checkout => {
                self.move_into(&stored, &site);
                (stored, baseline)
            }
            (stored, _) => self.make_worktree(stored, &site, cancel).await?,
        };
        if worktree::set_aside_folder(self.journal.files()).exists() {
            sync_journal(self.journal.files()).await?;
            worktree::forget_set_aside(self.journal.files())?;
        }
        let retention = self.retention();
        self.terms.worktree =
            Some(OpenWorktree { worktree, baseline, retention, task: site.task }.into());
        // A commit can have made a link of the project's folder.
        match folder(Some(&self.terms.cwd))? == self.terms.cwd {
            true => Ok(()),
            false => Err(Error::Folder {
                path: self.terms.cwd.clone(),
                source: io::Error::other("it has become a link"),
            }),
        }
    }

    async fn make_worktree(
        &mut self,
        stored: Option<Worktree>,
        site: &Site,
        cancel: &CancellationToken,
    ) -> Result<(Worktree, Arc<Baseline>), Error> {
        let shared = self.shared.clone();
        let git = &shared.machine.git;
        let files = self.journal.files().clone();
        let (source, mut worktree) = self.plan_worktree(stored, site).await?;
        let checkout = Checkout::claim(git, &worktree, Some(files.id())).await?;
        worktree.folder = checkout.folder().into();
        self.record(Event::WorktreePlanned(worktree.clone().into()))?;
        sync_journal(&files).await?;

        let [hiding, reading] = [self.rights.clone(), self.rights.clone()];
        self.move_into(&worktree, site);
        let check = Check {
            machine: &shared.machine,
            rights: &self.rights,
            variables: &site.variables,
            time: shared.config.limits.check_time,
            limit: "limits.check_time",
            log: files.folder().join("setup.log"),
        };
        let run_setup = || {
            let running = check.run(worktree.setup.as_deref().unwrap_or_default(), &self.terms.cwd);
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
            variables: &site.variables,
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
        site: &Site,
    ) -> Result<(SourceCheckout, Worktree), Error> {
        let git = &self.shared.machine.git;
        let mut last_folder = PathBuf::new();
        if let Some(stored) = stored {
            let source = SourceCheckout::of(git, &stored.repository).await?;
            if source.branches().tip(&stored.branch).await?.is_some() {
                return Ok((source, stored));
            }
            last_folder = stored.folder;
        }
        let source = SourceCheckout::of(git, &self.terms.cwd).await?;
        let branch =
            site.branch.clone().unwrap_or_else(|| format!("troupe/{}", self.journal.files().id()));
        let mut worktree = source.plan(&branch, &site.sources).await?;
        worktree.folder = last_folder;
        worktree.base = site.base.clone().unwrap_or(worktree.base);
        worktree.setup = site.setup.clone().or(self.shared.config.worktree.setup.clone());
        worktree.inherits_changes = site.parent.is_some();
        let parents_source =
            self.rights.places.repository().and_then(|repository| repository.source.as_ref());
        worktree.main_checkout = parents_source.map(|source| source.main_checkout.clone());
        if self.commission.is_none()
            && let Some(files) = source.describe_uncommitted().await
        {
            self.warnings.push(format!(
                "the worktree starts from HEAD, without your uncommitted changes to {files}"
            ));
        }
        Ok((source, worktree))
    }

    /// Makes the worktree the session's folder, and gives it the rights that go with that.
    fn move_into(&mut self, worktree: &Worktree, site: &Site) {
        let parents = site.parent.as_ref().and_then(|parent| parent.places.repository());
        let mut borrowed =
            parents.map(|repository| repository.borrowed().to_vec()).unwrap_or_default();
        for top in [&*worktree.repository, worktree.main_checkout()] {
            borrowed.push(top.to_owned());
            borrowed.extend(Repository::of(top).map(|repository| repository.common));
        }
        borrowed.extend(worktree::borrowed_objects(&self.shared.machine.git, &worktree.folder));
        let repository = Repository {
            top: worktree.folder.clone(),
            common: worktree.folder.join(".git"),
            source: Some(WorktreeSource {
                main_checkout: worktree.main_checkout().into(),
                borrowed,
            }),
        };
        self.terms.cwd = worktree.folder.iter().chain(&worktree.project).collect();
        self.rights = self.terms.rights(Some(repository), self.journal.files());
    }

    fn retention(&self) -> Retention {
        if self.commission.is_some() { Retention::Reuse } else { Retention::KeepWithWork }
    }
}

/// The session's worktree, with the repository that its branch is in now. A parent's branches go along
/// to its checkout `parents`, or if it has none any more, to the user's.
pub(crate) fn source_of(git: &Git, state: &State, parents: Option<&Path>) -> Option<Worktree> {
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
    match asked.map(|asked| folder(Some(asked))).transpose()? {
        Some(asked) if !is(&asked, &project) && !is(&asked, &own) => Err(Error::InWorktree(own)),
        _ => Ok(project.canonicalize().unwrap_or(own)),
    }
}
