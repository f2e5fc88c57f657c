//! When a session takes its snapshots.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::{RwLock, oneshot};
use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::SessionFiles;
use troupe_core::{Autonomy, Event, ProjectSnapshot, State};
use troupe_git::snapshot::{FinishedScan, SnapshotCoverage, SnapshotSource};
use troupe_git::{Git, GitError};

use super::attribution::{OwnChanges, SessionActivity};
use super::heartbeat::Heartbeat;
use crate::{Workspace, lock};

/// A command that has one of these words may overwrite or remove files wholesale.
const DISCARDING_WORDS: [&str; 14] = [
    "reset", "clean", "checkout", "restore", "switch", "stash", "rm", "mv", "delete", "rsync",
    "truncate", "shred", "unlink", "abort",
];
/// How long a snapshot may stand in for a new one, where that is allowed.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// A project whose snapshots take longer gets one before a response's commands only if the model took
/// so many times as long to answer.
const QUICK_SNAPSHOT: Duration = Duration::from_millis(100);
const THINKING_FACTOR: u32 = 10;
/// A model that takes longer than this to answer leaves time to copy the project beforehand.
const HEAD_START: Duration = Duration::from_millis(100);

/// Journals an event. What it gives ends once that is done.
pub type EventRecorder = Box<dyn Fn(Event) -> oneshot::Receiver<()> + Send + Sync>;

/// One session's snapshots. The default takes none.
#[derive(Default)]
pub struct ChangeTracker {
    recorder: Option<EventRecorder>,
    most_bytes: u64,
    heartbeat: Option<Heartbeat>,
    run: Arc<Mutex<TrackedRun>>,
    /// Locked for writing while a snapshot is taken, and for reading while a file tool writes, so that
    /// the journal has these in the order that they happened.
    source: RwLock<Option<Arc<SnapshotSource>>>,
}

#[derive(Default)]
struct TrackedRun {
    is_under_way: bool,
    /// When the prompt came that no snapshot has followed yet.
    due_since: Option<Instant>,
    /// When the request was sent whose response has made no change yet.
    thinking_since: Option<Instant>,
    /// When a snapshot was last taken for discarding, unless a request has been sent since.
    discarding_since: Option<Instant>,
    /// Whether it may have changed files since the last request.
    has_changed: bool,
    has_copied_ahead: bool,
    has_failed: bool,
    latest: Option<Arc<ProjectSnapshot>>,
    latest_began: Option<SystemTime>,
    latest_took: Duration,
    /// When it may have changed files since then.
    periods: Vec<Range<SystemTime>>,
    /// How many calls may be changing files now, and since when.
    changing: usize,
    changing_since: Option<SystemTime>,
    heartbeat_task: Option<AbortOnDropHandle<()>>,
    has_leftover_processes: bool,
}

/// Why a snapshot is asked for.
#[derive(Clone, Copy, PartialEq)]
enum SnapshotReason {
    BeforeChange,
    BeforeDiscarding,
    AfterChanges,
    RunEnded,
}

impl TrackedRun {
    /// Snapshots on both sides of a response's commands tell their changes from what the user does while
    /// the model thinks. Only a folder that `is_shared` with others needs those.
    fn wants_snapshot(&self, reason: SnapshotReason, is_shared: bool) -> bool {
        let is_worth_it = |since: Instant| {
            self.latest_took < QUICK_SNAPSHOT
                || since.elapsed() > self.latest_took * THINKING_FACTOR
        };
        let is_called_for = match reason {
            SnapshotReason::BeforeChange => {
                is_shared && self.thinking_since.is_some_and(is_worth_it)
            }
            SnapshotReason::BeforeDiscarding => {
                is_shared && self.discarding_since.is_none_or(|since| since.elapsed() > FRESH_FOR)
            }
            SnapshotReason::AfterChanges | SnapshotReason::RunEnded => true,
        };
        self.is_under_way && !self.has_failed && (is_called_for || self.due_since.is_some())
    }

    /// A slow snapshot that was just taken while the model answered serves as the run's first.
    fn can_reuse(&self, scan: &FinishedScan, reason: SnapshotReason) -> bool {
        reason == SnapshotReason::BeforeChange
            && self.due_since.is_some_and(|due| due <= scan.began)
            && scan.ended - scan.began >= QUICK_SNAPSHOT
            && scan.ended.elapsed() < FRESH_FOR
    }
}

/// Until it is dropped, changes to the project's files are taken for the session's.
pub(crate) struct ChangePeriod(Arc<Mutex<TrackedRun>>);

impl Drop for ChangePeriod {
    fn drop(&mut self) {
        let mut run = lock(&self.0);
        run.changing = run.changing.saturating_sub(1);
        if run.changing == 0
            && !run.has_leftover_processes
            && let Some(start) = run.changing_since.take()
        {
            run.periods.push(start..SystemTime::now());
            run.heartbeat_task = None;
        }
    }
}

impl ChangeTracker {
    /// One whose snapshots copy at most `most_bytes` each, and which goes on from `state`.
    pub fn new(
        recorder: EventRecorder,
        most_bytes: u64,
        session: &SessionFiles,
        state: &State,
    ) -> Self {
        let mut run = TrackedRun::default();
        if let Some((snapshot, period)) = left_open(session, state) {
            run.latest = Some(snapshot);
            run.latest_began = Some(period.start);
            run.periods.push(period);
        }
        let recorder = (most_bytes > 0).then_some(recorder);
        let heartbeat = Some(Heartbeat::of(session));
        Self {
            recorder,
            most_bytes,
            heartbeat,
            run: Arc::new(run.into()),
            source: Default::default(),
        }
    }

    /// Has a snapshot come before the next change, since a rewind may go back to here.
    pub fn mark_prompt(&self) {
        let mut run = lock(&self.run);
        run.is_under_way = self.recorder.is_some();
        run.due_since = Some(Instant::now());
    }

    /// For processes that outlive their command.
    pub(crate) fn expect_changes_until_run_ends(&self) {
        lock(&self.run).has_leftover_processes = true;
    }

    /// Keeps a snapshot from being taken until what it gives is dropped.
    pub(crate) async fn hold_off_snapshots(&self) -> impl Sized {
        self.source.read().await
    }

    /// Whether the run's changes are yet to be told by a last snapshot.
    pub fn needs_final_snapshot(&self) -> bool {
        let run = lock(&self.run);
        run.is_under_way && run.latest.is_some()
    }

    pub(crate) fn end_run(&self) {
        *lock(&self.run) = TrackedRun::default();
        if let Ok(mut source) = self.source.try_write() {
            *source = None;
        }
    }
}

impl Workspace {
    /// Takes a snapshot if one is due.
    pub(crate) async fn before_change(&self, discards_work: bool) -> Option<ChangePeriod> {
        if !lock(&self.changes.run).is_under_way {
            return None;
        }
        let reason = if discards_work {
            SnapshotReason::BeforeDiscarding
        } else {
            SnapshotReason::BeforeChange
        };
        Box::pin(self.take_snapshot(reason)).await;
        let mut run = lock(&self.changes.run);
        run.thinking_since = None;
        run.has_changed = true;
        run.changing += 1;
        if run.changing_since.is_none() {
            run.changing_since = Some(SystemTime::now());
            run.heartbeat_task = self.changes.heartbeat.as_ref().map(Heartbeat::start);
        }
        Some(ChangePeriod(self.changes.run.clone()))
    }

    /// What is worth doing while the model answers a request, if anything. A session that `may_copy_ahead`
    /// stores the project's files then, so that its first command waits at most for a look at them.
    pub fn snapshot_during_request(
        self: &Arc<Self>,
        may_copy_ahead: bool,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let mut run = lock(&self.changes.run);
        run.thinking_since = Some(Instant::now());
        run.discarding_since = None;
        let has_changed = std::mem::take(&mut run.has_changed) && self.is_folder_shared();
        let may_write = self.asks || self.rights.auto() > Autonomy::ReadOnly;
        let copies_ahead = may_copy_ahead
            && may_write
            && run.is_under_way
            && !std::mem::replace(&mut run.has_copied_ahead, true);
        let workspace = self.clone();
        (has_changed || copies_ahead).then_some(async move {
            match has_changed {
                true => workspace.take_snapshot(SnapshotReason::AfterChanges).await,
                false => workspace.copy_ahead().await,
            }
        })
    }

    async fn copy_ahead(&self) {
        tokio::time::sleep(HEAD_START).await;
        let source = self.snapshot_source(&mut *self.changes.source.write().await).await;
        if let Some(source) = source.ok().filter(|_| lock(&self.changes.run).due_since.is_some()) {
            let _ = source.take(self.changes.most_bytes, SnapshotCoverage::Usual).await;
        }
    }

    /// Journals what the run has changed.
    pub async fn take_final_snapshot(&self) {
        self.take_snapshot(SnapshotReason::RunEnded).await;
        lock(&self.changes.run).is_under_way = false;
    }

    fn is_folder_shared(&self) -> bool {
        self.rights.places.repository().is_none_or(|repository| repository.source.is_none())
    }

    /// Without a snapshot the work goes on, and the user is told once.
    async fn take_snapshot(&self, reason: SnapshotReason) {
        let Some(record) = &self.changes.recorder else { return };
        let mut source = self.changes.source.write().await;
        if !lock(&self.changes.run).wants_snapshot(reason, self.is_folder_shared()) {
            return;
        }
        let event = match self.next_snapshot(&mut source, reason).await {
            Ok(Some(snapshot)) => Event::SnapshotTaken(snapshot),
            Ok(None) => return,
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

    /// Gives the snapshot, unless it tells nothing new.
    async fn next_snapshot(
        &self,
        source: &mut Option<Arc<SnapshotSource>>,
        reason: SnapshotReason,
    ) -> Result<Option<Arc<ProjectSnapshot>>, GitError> {
        let source = self.snapshot_source(source).await?;
        let is_discarding = reason == SnapshotReason::BeforeDiscarding;
        let coverage = if is_discarding {
            SnapshotCoverage::BeforeDiscarding
        } else {
            SnapshotCoverage::Usual
        };
        let is_first = lock(&self.changes.run).latest.is_none();
        let last_scan = if is_first { source.latest().await } else { None };
        let last_scan = last_scan.filter(|scan| lock(&self.changes.run).can_reuse(scan, reason));
        let FinishedScan { began, ended, tree } = match last_scan {
            Some(scan) => scan,
            None => source.take(self.changes.most_bytes, coverage).await?,
        };
        let began_by_clock = SystemTime::now() - began.elapsed();
        let (latest, since, periods) = {
            let run = lock(&self.changes.run);
            let open = run.changing_since.map(|start| start..SystemTime::now());
            (
                run.latest.clone(),
                run.latest_began.unwrap_or(began_by_clock),
                Vec::from_iter(run.periods.iter().cloned().chain(open)),
            )
        };
        let is_same = latest.as_ref().is_some_and(|latest| latest.tree == tree);
        let session = self.rights.places.session_folders().first();
        let writes = session.map(|folder| (&self.machine.recent_writes, folder.as_path()));
        let activity = SessionActivity { periods: &periods, since, writes };
        let is_final = reason == SnapshotReason::RunEnded;
        let snapshot =
            Arc::new(snapshot_after(&source, latest.as_deref(), tree, &activity, is_final).await?);
        let mut run = lock(&self.changes.run);
        run.latest = Some(snapshot.clone());
        run.latest_began = Some(began_by_clock);
        run.latest_took = ended - began;
        run.periods.retain(|period| period.end >= began_by_clock);
        if is_discarding {
            run.discarding_since = Some(began);
        }
        let was_due = run.due_since.take_if(|due| *due <= began).is_some();
        Ok((was_due || is_final || !is_same).then_some(snapshot))
    }

    async fn snapshot_source(
        &self,
        known: &mut Option<Arc<SnapshotSource>>,
    ) -> Result<Arc<SnapshotSource>, GitError> {
        if let Some(source) = known {
            return Ok(source.clone());
        }
        let main_checkout = self.rights.places.main_checkout();
        let source = SnapshotSource::of(&self.machine.git, &self.root, main_checkout).await?;
        Ok(known.insert(source.into()).clone())
    }
}

async fn snapshot_after(
    source: &SnapshotSource,
    latest: Option<&ProjectSnapshot>,
    tree: String,
    activity: &SessionActivity<'_>,
    is_final: bool,
) -> Result<ProjectSnapshot, GitError> {
    let OwnChanges { changed, formerly_ignored } = match latest {
        Some(latest) => activity.own_changes(source, latest, &tree).await?,
        None => OwnChanges::default(),
    };
    Ok(ProjectSnapshot {
        root: source.root.clone(),
        store: source.store.name.clone(),
        tree,
        changed,
        formerly_ignored,
        is_final,
    })
}

/// The snapshot that no other has followed, and when the session may have changed files after it.
fn left_open(
    session: &SessionFiles,
    state: &State,
) -> Option<(Arc<ProjectSnapshot>, Range<SystemTime>)> {
    let (snapshot, taken) = state.open_snapshot.clone()?;
    let has_open_calls = !state.calls.is_empty() || state.jobs.running().next().is_some();
    let last_record = SystemTime::from(state.run.last_active());
    let end = match has_open_calls {
        true => Heartbeat::of(session).latest_end(last_record),
        // The journal's times are in whole milliseconds.
        false => last_record + Duration::from_millis(1),
    };
    Some((snapshot, taken.into()..end))
}

/// The last snapshot of a run that is under way or has crashed, as of now.
pub async fn close_after_crash(
    git: &Git,
    session: &SessionFiles,
    state: &State,
    most_bytes: u64,
) -> Result<Option<ProjectSnapshot>, GitError> {
    let Some((latest, period)) =
        left_open(session, state).filter(|(latest, _)| latest.root.exists())
    else {
        return Ok(None);
    };
    let source = SnapshotSource::like(git, &latest)?;
    let tree = source.take(most_bytes, SnapshotCoverage::Usual).await?.tree;
    let activity = SessionActivity { since: period.start, periods: &[period], writes: None };
    snapshot_after(&source, Some(&latest), tree, &activity, true).await.map(Some)
}

/// Taking a harmless command for one costs only a snapshot.
pub(crate) fn may_discard_work(command: &str) -> bool {
    command
        .split(|letter: char| !letter.is_alphanumeric())
        .any(|word| DISCARDING_WORDS.contains(&word))
}
