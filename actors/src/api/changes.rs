//! What a stored session has done to files.

use std::path::{Path, PathBuf};

use troupe_core::{Event, Record, State};
use troupe_git::worktree::current_patch;
use troupe_git::{Git, SourceCheckout};
use troupe_journal::{History, JournalError, Reader, SessionFiles};
use troupe_tools::changes::{FileHistory, snapshot_unfinished_run};

use crate::base::Error;
use crate::base::actor::run_blocking;
use crate::session::Services;
use crate::session::opening::{check_checkout_not_reused, current_worktree};

/// The records of a journal that describe changes to files.
#[derive(Default)]
pub(super) struct ChangeRecords {
    pub(super) records: Vec<Record>,
    /// Each checkout that the session has worked in.
    checkouts: Vec<PathBuf>,
}

impl ChangeRecords {
    pub(super) async fn read(files: &SessionFiles) -> Result<Self, Error> {
        let files = files.clone();
        run_blocking(move || Self::read_blocking(&files)).await
    }

    fn read_blocking(files: &SessionFiles) -> Result<Self, JournalError> {
        let mut changes = Self::default();
        for record in Reader::open(files)? {
            let record = record?;
            if let Event::WorktreePlanned(worktree) = &record.event {
                changes.checkouts.push(worktree.folder.clone());
            }
            if FileHistory::needs_record(&record) {
                changes.records.push(record);
            }
        }
        Ok(changes)
    }

    /// Adds what the commands of an unfinished run have changed so far. Returns the event of the
    /// snapshot that this takes, which is not journalled.
    pub(super) async fn add_open_run(
        &mut self,
        services: &Services,
        files: &SessionFiles,
        state: &State,
    ) -> Result<Option<Event>, Error> {
        if state.open_snapshot.is_none() || check_checkout_not_reused(services, state).is_err() {
            return Ok(None);
        }
        let max_bytes = services.config.limits.snapshot_size.as_u64();
        let Some(snapshot) =
            snapshot_unfinished_run(&services.host_env.git, files, state, max_bytes).await?
        else {
            return Ok(None);
        };

        let event = Event::SnapshotTaken(snapshot.into());
        // The snapshot has no record yet, so it takes the `seq` and time of the last change.
        if let Some(mut record) = self.records.last().cloned() {
            record.event = event.clone();
            self.records.push(record);
        }
        Ok(Some(event))
    }

    /// The files' history. With `checkout`, paths in the session's earlier checkouts are moved there.
    pub(super) async fn history(
        &self,
        git: &Git,
        checkout: Option<&Path>,
    ) -> Result<FileHistory, Error> {
        let relocate = |path: &Path| {
            let relative =
                self.checkouts.iter().find_map(|earlier| path.strip_prefix(earlier).ok());
            match (checkout, relative) {
                (Some(checkout), Some(relative)) => checkout.join(relative),
                _ => path.to_owned(),
            }
        };
        Ok(FileHistory::from_records(git, &self.records, &relocate).await?)
    }
}

pub(super) async fn session_diff(
    services: &Services,
    files: &SessionFiles,
) -> Result<Vec<u8>, Error> {
    let git = &services.host_env.git;
    let session = files.clone();
    let state = run_blocking(move || History::load(&session, u64::MAX)).await?.fold.state;
    if let Some(patch) = worktree_diff(git, files, &state).await? {
        return Ok(patch);
    }

    let mut changes = ChangeRecords::read(files).await?;
    changes.add_open_run(services, files, &state).await?;
    let checkout = state.worktree.as_ref().map(|worktree| &*worktree.folder);
    let repository = state.cwd.ancestors().find(|folder| folder.join(".git").exists());
    let top = checkout.or(repository).unwrap_or(&state.cwd);
    Ok(changes.history(git, checkout).await?.patch(git, files, top).await?)
}

/// The session's changes according to git, if it still has its checkout or its branch.
async fn worktree_diff(
    git: &Git,
    files: &SessionFiles,
    state: &State,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(worktree) = current_worktree(git, state, None) else { return Ok(None) };
    let Some((baseline, _)) = &state.baseline else { return Ok(None) };
    if let Some(patch) = current_patch(git, &worktree, baseline, files.id()).await? {
        return Ok(Some(patch));
    }

    let Ok(source) = SourceCheckout::discover(git, &worktree.repository).await else {
        return Ok(None);
    };
    let start = if worktree.inherits_changes { &worktree.base } else { &baseline.commit };
    Ok(source.branches().diff(start, &format!("refs/heads/{}", worktree.branch)).await.ok())
}
