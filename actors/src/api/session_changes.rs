//! What a stored session has done to files.

use std::path::{Path, PathBuf};

use troupe_core::journal::{History, Reader, SessionFiles};
use troupe_core::{Event, Record, State};
use troupe_git::SourceCheckout;
use troupe_git::worktree::{all_checkouts, current_patch};
use troupe_tools::changes::{FileHistory, close_after_crash};

use crate::base::actor::run_blocking;
use crate::session::Services;
use crate::session::opening::{check_checkout_not_reused, current_worktree};
use crate::{Error, Runtime};

/// The records of a journal that tell of changes to files.
pub(crate) struct ChangeRecords {
    pub(crate) records: Vec<Record>,
    /// Each checkout that the session has worked in.
    checkouts: Vec<PathBuf>,
}

impl ChangeRecords {
    pub(crate) async fn read(files: &SessionFiles) -> Result<Self, Error> {
        let files = files.clone();
        run_blocking(move || {
            let mut found = Self { records: Vec::new(), checkouts: Vec::new() };
            for record in Reader::open(&files)? {
                let record = record?;
                if let Event::WorktreePlanned(worktree) = &record.event {
                    found.checkouts.push(worktree.folder.clone());
                }
                found.records.extend(FileHistory::needs(&record).then_some(record));
            }
            Ok::<_, Error>(found)
        })
        .await
    }

    /// Adds what the commands of a run that has not ended have changed so far.
    pub(crate) async fn add_open_run(
        &mut self,
        services: &Services,
        files: &SessionFiles,
        state: &State,
    ) -> Result<Option<Event>, Error> {
        if state.open_snapshot.is_none() || check_checkout_not_reused(services, state).is_err() {
            return Ok(None);
        }
        let most_bytes = services.config.limits.snapshot_size.as_u64();
        let snapshot = close_after_crash(&services.machine.git, files, state, most_bytes).await?;
        let event = snapshot.map(|snapshot| Event::SnapshotTaken(snapshot.into()));
        // It is not in the journal yet, and takes the place in it of the last record that matters.
        if let Some((event, mut record)) = event.clone().zip(self.records.last().cloned()) {
            record.event = event;
            self.records.push(record);
        }
        Ok(event)
    }

    /// The files' history, with those of its checkouts in `top`, if that is given.
    pub(crate) async fn history(
        &self,
        services: &Services,
        top: Option<&Path>,
    ) -> Result<FileHistory, Error> {
        let relocate = |path: &Path| {
            let below = self.checkouts.iter().find_map(|checkout| path.strip_prefix(checkout).ok());
            top.zip(below).map_or(path.to_owned(), |(top, below)| top.join(below))
        };
        Ok(FileHistory::of(&services.machine.git, &self.records, &relocate).await?)
    }
}

impl Runtime {
    /// All that a session has changed, with its commands, hooks and sub-agents, as a patch for `git apply`.
    /// Its paths start at the top of the repository. The session may be running.
    pub async fn session_diff(&self, files: &SessionFiles) -> Result<Vec<u8>, Error> {
        let services = &self.services;
        let state = load(files).await?;
        if let Some(patch) = self.worktree_diff(files, &state).await? {
            return Ok(patch);
        }
        let mut changes = ChangeRecords::read(files).await?;
        changes.add_open_run(services, files, &state).await?;
        let checkout = state.worktree.as_ref().map(|worktree| &*worktree.folder);
        let repository = state.cwd.ancestors().find(|folder| folder.join(".git").exists());
        let top = checkout.or(repository).unwrap_or(&state.cwd);
        Ok(changes
            .history(services, checkout)
            .await?
            .patch(&services.machine.git, files, top)
            .await?)
    }

    /// The same from git, if the session has its checkout or its branch still.
    async fn worktree_diff(
        &self,
        files: &SessionFiles,
        state: &State,
    ) -> Result<Option<Vec<u8>>, Error> {
        let git = &self.services.machine.git;
        let Some((worktree, (baseline, _))) =
            current_worktree(git, state, None).zip(state.baseline.as_ref())
        else {
            return Ok(None);
        };
        if let Some(patch) = current_patch(git, &worktree, baseline, files.id()).await? {
            return Ok(Some(patch));
        }
        let Ok(source) = SourceCheckout::of(git, &worktree.repository).await else {
            return Ok(None);
        };
        let start = if worktree.inherits_changes { &worktree.base } else { &baseline.commit };
        Ok(source.branches().diff(start, &format!("refs/heads/{}", worktree.branch)).await.ok())
    }

    /// The folder of a session's worktree, unless that has been freed.
    pub fn checkout_of(&self, files: &SessionFiles) -> Option<PathBuf> {
        let mut all = all_checkouts(&self.services.machine.git).into_iter();
        Some(all.find(|checkout| checkout.session.as_deref() == Some(files.id().as_str()))?.folder)
    }
}

async fn load(files: &SessionFiles) -> Result<State, Error> {
    let files = files.clone();
    run_blocking(move || Ok::<_, Error>(History::load(&files, u64::MAX)?.fold.state)).await
}
