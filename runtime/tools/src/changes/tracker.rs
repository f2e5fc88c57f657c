//! When a session takes its snapshots.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::oneshot;
use troupe_core::{Autonomy, Event, ProjectSnapshot, State};
use troupe_git::snapshot::SnapshotSource;
use troupe_git::{Git, GitError};

use super::attribution::SessionActivity;
use crate::{Workspace, lock};

/// A command that has one of these words may overwrite or remove files wholesale.
const DISCARDING_WORDS: [&str; 14] = [
    "reset", "clean", "checkout", "restore", "switch", "stash", "rm", "mv", "delete", "rsync",
    "truncate", "shred", "unlink", "abort",
];
/// A snapshot this fresh serves the next such command of the same response too.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// A model that takes longer than this to answer leaves time to copy the project beforehand.
const HEAD_START: Duration = Duration::from_millis(100);
/// How long a call that a crash cut short may have gone on after the journal's last record.
const LONGEST_CALL: Duration = Duration::from_mins(10);

/// Journals an event. What it gives ends once that is done.
pub type EventRecorder = Box<dyn Fn(Event) -> oneshot::Receiver<()> + Send + Sync>;

/// One session's snapshots. The default takes none.
#[derive(Default)]
pub struct ChangeTracker {
    recorder: Option<EventRecorder>,
    most_bytes: u64,
    run: Arc<Mutex<TrackedRun>>,
    /// Locked while a snapshot is taken, so that they are journalled in order.
    source: tokio::sync::Mutex<Option<Box<SnapshotSource>>>,
}

#[derive(Default)]
struct TrackedRun {
    is_under_way: bool,
    /// When the prompt came that no snapshot has followed yet.
    due_since: Option<Instant>,
    /// When the latest snapshot began, unless a request has been sent since.
    fresh_since: Option<Instant>,
    has_discarded_work: bool,
    has_copied_ahead: bool,
    has_failed: bool,
    latest: Option<Arc<ProjectSnapshot>>,
    /// When it may have changed files since then.
    periods: Vec<Range<SystemTime>>,
    /// How many calls may be changing files now, and since when.
    changing: usize,
    changing_since: Option<SystemTime>,
}

/// Until it is dropped, changes to the project's files are taken for the session's.
pub(crate) struct ChangePeriod(Arc<Mutex<TrackedRun>>);

impl Drop for ChangePeriod {
    fn drop(&mut self) {
        let mut run = lock(&self.0);
        run.changing = run.changing.saturating_sub(1);
        if run.changing == 0
            && let Some(start) = run.changing_since.take()
        {
            run.periods.push(start..SystemTime::now());
        }
    }
}

impl ChangeTracker {
    /// One whose snapshots copy at most `most_bytes` each, and which goes on from `state`.
    pub fn new(recorder: EventRecorder, most_bytes: u64, state: &State) -> Self {
        let mut run = TrackedRun::default();
        if let Some((snapshot, period)) = left_open(state) {
            run.latest = Some(snapshot);
            run.periods.push(period);
        }
        let recorder = (most_bytes > 0).then_some(recorder);
        Self { recorder, most_bytes, run: Arc::new(run.into()), source: Default::default() }
    }

    /// Has a snapshot come before the next change, since a rewind may go back to here.
    pub fn mark_prompt(&self) {
        let mut run = lock(&self.run);
        run.is_under_way = self.recorder.is_some();
        run.due_since = Some(Instant::now());
    }

    /// For processes that outlive their command.
    pub(crate) fn expect_changes_until_run_ends(&self) {
        let mut run = lock(&self.run);
        run.changing += usize::from(run.changing > 0);
    }

    /// Whether the run's changes are yet to be told by a last snapshot.
    pub fn needs_final_snapshot(&self) -> bool {
        let run = lock(&self.run);
        run.is_under_way && run.latest.is_some()
    }

    pub(crate) fn end_run(&self) {
        *lock(&self.run) = TrackedRun::default();
        if let Ok(mut source) = self.source.try_lock() {
            *source = None;
        }
    }
}

impl Workspace {
    /// Takes a snapshot if one is due.
    pub(crate) async fn before_change(&self, discards_work: bool) -> Option<ChangePeriod> {
        let is_due = |run: &TrackedRun| {
            let is_fresh = run.fresh_since.is_some_and(|began| began.elapsed() < FRESH_FOR);
            run.due_since.is_some() || discards_work && !is_fresh
        };
        if !lock(&self.changes.run).is_under_way {
            return None;
        }
        Box::pin(self.take_snapshot(is_due, false)).await;
        let mut run = lock(&self.changes.run);
        run.has_discarded_work |= discards_work;
        run.changing += 1;
        run.changing_since.get_or_insert_with(SystemTime::now);
        Some(ChangePeriod(self.changes.run.clone()))
    }

    /// What is worth doing while the model answers a request, if anything. A session that `may_copy_ahead`
    /// stores the project's files then, so that its first command waits only for a look at them.
    pub fn snapshot_during_request(
        self: &Arc<Self>,
        may_copy_ahead: bool,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let mut run = lock(&self.changes.run);
        run.fresh_since = None;
        let has_discarded_work = std::mem::take(&mut run.has_discarded_work);
        let may_write = self.asks || self.rights.auto() > Autonomy::ReadOnly;
        let copies_ahead = may_copy_ahead
            && may_write
            && run.is_under_way
            && !std::mem::replace(&mut run.has_copied_ahead, true);
        let workspace = self.clone();
        (has_discarded_work || copies_ahead).then_some(async move {
            // Otherwise a later edit by the user would hide that the command had changed that file.
            if has_discarded_work {
                return workspace.take_snapshot(|_| true, false).await;
            }
            tokio::time::sleep(HEAD_START).await;
            let mut source = workspace.changes.source.lock().await;
            if lock(&workspace.changes.run).due_since.is_some()
                && let Ok(source) = workspace.snapshot_source(&mut source).await
            {
                let _ = source.take(workspace.changes.most_bytes).await;
            }
        })
    }

    /// Journals what the run has changed.
    pub async fn take_final_snapshot(&self) {
        self.take_snapshot(|_| true, true).await;
        lock(&self.changes.run).is_under_way = false;
    }

    /// Without a snapshot the work goes on, and the user is told once.
    async fn take_snapshot(&self, is_wanted: impl Fn(&TrackedRun) -> bool, is_final: bool) {
        let Some(record) = &self.changes.recorder else { return };
        let mut source = self.changes.source.lock().await;
        if Some(lock(&self.changes.run))
            .is_none_or(|run| run.has_failed || !run.is_under_way || !is_wanted(&run))
        {
            return;
        }
        let event = match self.next_snapshot(&mut source, is_final).await {
            Ok(snapshot) => Event::SnapshotTaken(snapshot),
            Err(error) => {
                lock(&self.changes.run).has_failed = true;
                let message = format!(
                    "what commands change in this run is not listed, and cannot be undone: {error}"
                );
                Event::Warning { message }
            }
        };
        let _ = record(event).await;
    }

    async fn next_snapshot(
        &self,
        source: &mut Option<Box<SnapshotSource>>,
        is_final: bool,
    ) -> Result<Arc<ProjectSnapshot>, GitError> {
        let source = self.snapshot_source(source).await?;
        let began = Instant::now();
        let began_by_clock = SystemTime::now();
        let tree = source.take(self.changes.most_bytes).await?;
        let (latest, periods) = {
            let run = lock(&self.changes.run);
            let open = run.changing_since.map(|start| start..SystemTime::now());
            (run.latest.clone(), Vec::from_iter(run.periods.iter().cloned().chain(open)))
        };
        let session = self.rights.places.session_folders().first();
        let writes = session.map(|folder| (&self.machine.recent_writes, folder.as_path()));
        let activity = SessionActivity { periods: &periods, writes };
        let snapshot =
            Arc::new(snapshot_after(source, latest.as_deref(), tree, &activity, is_final).await?);
        let mut run = lock(&self.changes.run);
        run.latest = Some(snapshot.clone());
        run.periods.retain(|period| period.end >= began_by_clock);
        run.due_since.take_if(|due| *due <= began);
        run.fresh_since = Some(began);
        Ok(snapshot)
    }

    async fn snapshot_source<'a>(
        &self,
        known: &'a mut Option<Box<SnapshotSource>>,
    ) -> Result<&'a SnapshotSource, GitError> {
        let source = match known.take() {
            Some(source) => source,
            None => SnapshotSource::of(
                &self.machine.git,
                &self.root,
                self.rights.places.main_checkout(),
            )
            .await?
            .into(),
        };
        Ok(known.insert(source))
    }
}

async fn snapshot_after(
    source: &SnapshotSource,
    latest: Option<&ProjectSnapshot>,
    tree: String,
    activity: &SessionActivity<'_>,
    is_final: bool,
) -> Result<ProjectSnapshot, GitError> {
    let changed = match latest {
        Some(latest) => activity.own_changes(source, latest, &tree).await?,
        None => Vec::new(),
    };
    Ok(ProjectSnapshot {
        root: source.root.clone(),
        store: source.store.name.clone(),
        tree,
        changed,
        is_final,
    })
}

/// The snapshot that no other has followed, and when the session may have changed files after it.
fn left_open(state: &State) -> Option<(Arc<ProjectSnapshot>, Range<SystemTime>)> {
    let (snapshot, taken) = state.open_snapshot.clone()?;
    let has_open_calls = !state.calls.is_empty() || state.jobs.running().next().is_some();
    let unrecorded = if has_open_calls { LONGEST_CALL } else { Duration::from_millis(1) };
    Some((snapshot, taken.into()..SystemTime::from(state.run.last_active()) + unrecorded))
}

/// The last snapshot of a run that is under way or has crashed, as of now.
pub async fn close_after_crash(
    git: &Git,
    state: &State,
    most_bytes: u64,
) -> Result<Option<ProjectSnapshot>, GitError> {
    let Some((latest, period)) = left_open(state).filter(|(latest, _)| latest.root.exists()) else {
        return Ok(None);
    };
    let source = SnapshotSource::like(git, &latest)?;
    let tree = source.take(most_bytes).await?;
    let activity = SessionActivity { periods: &[period], writes: None };
    snapshot_after(&source, Some(&latest), tree, &activity, true).await.map(Some)
}

/// Taking a harmless command for one costs only a snapshot.
pub(crate) fn may_discard_work(command: &str) -> bool {
    command
        .split(|letter: char| !letter.is_alphanumeric())
        .any(|word| DISCARDING_WORDS.contains(&word))
}
