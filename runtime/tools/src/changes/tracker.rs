//! Decides when a session takes snapshots of its project, and takes them.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::{RwLock, oneshot};
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Event, ProjectSnapshot, State};
use troupe_git::snapshot::{FinishedScan, SnapshotCoverage, SnapshotSource};
use troupe_git::{Git, GitError};
use troupe_journal::SessionFiles;
use troupe_permissions::SessionPaths;

use super::attribution::{OwnChanges, SessionActivity};
use super::heartbeat::Heartbeat;
use crate::host_env::HostEnv;
use crate::lock;

/// A command that has one of these words may overwrite or remove files wholesale.
const DISCARDING_WORDS: [&str; 14] = [
    "reset", "clean", "checkout", "restore", "switch", "stash", "rm", "mv", "delete", "rsync",
    "truncate", "shred", "unlink", "abort",
];
/// How long a snapshot may be reused in place of a new one, where reuse is allowed.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// If snapshots take longer than this, a response's commands get one only if the model took
/// [`THINKING_FACTOR`] times as long to answer.
const QUICK_SNAPSHOT: Duration = Duration::from_millis(100);
const THINKING_FACTOR: u32 = 10;
/// The project is copied ahead only once the model has taken this long to answer.
const HEAD_START: Duration = Duration::from_millis(100);

/// Journals an event. The receiver completes once the event is written.
pub type EventRecorder = Box<dyn Fn(Event) -> oneshot::Receiver<()> + Send + Sync>;

/// Takes one session's snapshots. The default tracker takes none.
#[derive(Default)]
pub struct ChangeTracker {
    recorder: Option<EventRecorder>,
    max_bytes: u64,
    heartbeat: Option<Heartbeat>,
    run: Arc<Mutex<TrackedRun>>,
    /// Write-locked while a snapshot is taken, and read-locked while a file tool writes, so that
    /// the journal has both in the order in which they happened.
    source: RwLock<Option<Arc<SnapshotSource>>>,
}

/// The project that a tracker takes snapshots of.
#[derive(Clone, Copy)]
pub(crate) struct TrackedProject<'a> {
    pub(crate) host_env: &'a HostEnv,
    pub(crate) session_paths: &'a SessionPaths,
}

impl TrackedProject<'_> {
    /// Whether others may change the folder too, which is not so for a private worktree.
    fn is_shared(self) -> bool {
        self.session_paths.repository().is_none_or(|repository| repository.source.is_none())
    }
}

/// Snapshot work that can be done while the model answers.
pub(crate) enum RequestWork {
    /// Take a snapshot of what the last response's calls changed.
    SnapshotChanges,
    /// Store the project's files, so that the first snapshot is quick.
    CopyAhead,
}

#[derive(Default)]
struct TrackedRun {
    is_active: bool,
    /// The time of the last prompt, until a snapshot follows that prompt.
    due_since: Option<Instant>,
    /// The time of the last request, until its response makes a change.
    thinking_since: Option<Instant>,
    /// The time of the last snapshot before a discarding command, until the next request.
    discarding_since: Option<Instant>,
    /// Whether the session may have changed files since the last request.
    has_changed: bool,
    has_copied_ahead: bool,
    has_failed: bool,
    latest: Option<Arc<ProjectSnapshot>>,
    latest_began: Option<SystemTime>,
    latest_took: Duration,
    /// When the session may have changed files since the latest snapshot.
    periods: Vec<Range<SystemTime>>,
    /// The same since the latest `git status`. These outlast the run.
    periods_since_status: Vec<Range<SystemTime>>,
    /// How many calls may be changing files at this moment.
    changing_calls: usize,
    changing_since: Option<SystemTime>,
    heartbeat_task: Option<AbortOnDropHandle<()>>,
    has_orphan_processes: bool,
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
    /// Snapshots before and after a response's commands tell their changes from the user's edits
    /// while the model thinks. Only a folder that `is_shared` with others needs both.
    fn wants_snapshot(&self, reason: SnapshotReason, is_shared: bool) -> bool {
        let is_worth_it = |since: Instant| {
            self.latest_took < QUICK_SNAPSHOT
                || since.elapsed() > self.latest_took * THINKING_FACTOR
        };

        let is_needed = match reason {
            SnapshotReason::BeforeChange => {
                is_shared && self.thinking_since.is_some_and(is_worth_it)
            }
            SnapshotReason::BeforeDiscarding => {
                is_shared && self.discarding_since.is_none_or(|since| since.elapsed() > FRESH_FOR)
            }
            SnapshotReason::AfterChanges | SnapshotReason::RunEnded => true,
        };
        self.is_active && !self.has_failed && (is_needed || self.due_since.is_some())
    }

    /// Whether a slow scan, made just now while the model answered, can be the run's first
    /// snapshot.
    fn can_reuse(&self, scan: &FinishedScan, reason: SnapshotReason) -> bool {
        reason == SnapshotReason::BeforeChange
            && self.due_since.is_some_and(|due| due <= scan.began)
            && scan.ended - scan.began >= QUICK_SNAPSHOT
            && scan.ended.elapsed() < FRESH_FOR
    }

    /// The `closed` change periods, plus the open one cut off at the present.
    fn until_now(&self, closed: &[Range<SystemTime>]) -> Vec<Range<SystemTime>> {
        let mut periods = closed.to_vec();
        periods.extend(self.changing_since.map(|start| start..SystemTime::now()));
        periods
    }
}

/// Until this is dropped, changes to the project's files are attributed to the session.
pub(crate) struct ChangePeriod(Arc<Mutex<TrackedRun>>);

impl Drop for ChangePeriod {
    fn drop(&mut self) {
        let mut run = lock(&self.0);
        run.changing_calls = run.changing_calls.saturating_sub(1);
        if run.changing_calls == 0
            && !run.has_orphan_processes
            && let Some(start) = run.changing_since.take()
        {
            let period = start..SystemTime::now();
            run.periods.push(period.clone());
            run.periods_since_status.push(period);
            run.heartbeat_task = None;
        }
    }
}

impl ChangeTracker {
    /// Creates a tracker that continues from `state`. Each snapshot copies at most `max_bytes`, and
    /// zero turns snapshots off.
    pub fn new(
        recorder: EventRecorder,
        max_bytes: u64,
        session: &SessionFiles,
        state: &State,
    ) -> Self {
        let mut run = TrackedRun::default();
        if let Some((snapshot, period)) = open_snapshot(session, state) {
            run.latest = Some(snapshot);
            run.latest_began = Some(period.start);
            run.periods.push(period);
        }

        let recorder = (max_bytes > 0).then_some(recorder);
        let heartbeat = Some(Heartbeat::for_session(session));
        Self {
            recorder,
            max_bytes,
            heartbeat,
            run: Arc::new(run.into()),
            source: Default::default(),
        }
    }

    /// Makes a snapshot due before the next change, because a rewind may return to this prompt.
    pub fn mark_prompt(&self) {
        let mut run = lock(&self.run);
        run.is_active = self.recorder.is_some();
        run.due_since = Some(Instant::now());
    }

    /// Keeps the current change period open, because a command has left processes running.
    pub(crate) fn expect_changes_until_run_ends(&self) {
        lock(&self.run).has_orphan_processes = true;
    }

    /// Blocks snapshots until the returned guard is dropped.
    pub(crate) async fn block_snapshots(&self) -> impl Sized {
        self.source.read().await
    }

    /// Whether the run still needs a last snapshot to record its changes.
    pub fn needs_final_snapshot(&self) -> bool {
        let run = lock(&self.run);
        run.is_active && run.latest.is_some()
    }

    pub(crate) fn end_run(&self) {
        let mut run = lock(&self.run);
        let periods_since_status = run.until_now(&run.periods_since_status);
        *run = TrackedRun { periods_since_status, ..TrackedRun::default() };
        if let Ok(mut source) = self.source.try_write() {
            *source = None;
        }
    }

    /// Returns the periods in which the session may have changed files since the last call, and
    /// forgets those that had ended when the latest `git status` began.
    pub(crate) fn take_periods_since_status(&self, began: SystemTime) -> Vec<Range<SystemTime>> {
        let mut run = lock(&self.run);
        let periods = run.until_now(&run.periods_since_status);
        run.periods_since_status.retain(|period| period.end >= began);
        periods
    }

    /// Takes a snapshot if one is due, and opens a period in which changes are the session's.
    pub(crate) async fn before_change(
        &self,
        project: TrackedProject<'_>,
        discards_work: bool,
    ) -> ChangePeriod {
        let reason = if discards_work {
            SnapshotReason::BeforeDiscarding
        } else {
            SnapshotReason::BeforeChange
        };
        Box::pin(self.take_snapshot(project, reason)).await;

        let mut run = lock(&self.run);
        run.thinking_since = None;
        run.has_changed = true;
        run.changing_calls += 1;
        if run.changing_since.is_none() {
            run.changing_since = Some(SystemTime::now());
            let heartbeat = self.heartbeat.as_ref().filter(|_| run.is_active);
            run.heartbeat_task = heartbeat.map(Heartbeat::start);
        }
        ChangePeriod(self.run.clone())
    }

    /// Notes that a request was sent, and returns the work to do while the model answers.
    pub(crate) fn start_request(
        &self,
        project: TrackedProject<'_>,
        may_copy_ahead: bool,
    ) -> Option<RequestWork> {
        let mut run = lock(&self.run);
        run.thinking_since = Some(Instant::now());
        run.discarding_since = None;
        let has_changed = std::mem::take(&mut run.has_changed);
        let copies_ahead = may_copy_ahead && run.is_active && !run.has_copied_ahead;
        run.has_copied_ahead |= copies_ahead;

        if has_changed && project.is_shared() {
            Some(RequestWork::SnapshotChanges)
        } else if copies_ahead {
            Some(RequestWork::CopyAhead)
        } else {
            None
        }
    }

    pub(crate) async fn run_request_work(&self, project: TrackedProject<'_>, work: RequestWork) {
        match work {
            RequestWork::SnapshotChanges => {
                self.take_snapshot(project, SnapshotReason::AfterChanges).await
            }
            RequestWork::CopyAhead => self.copy_ahead(project).await,
        }
    }

    async fn copy_ahead(&self, project: TrackedProject<'_>) {
        tokio::time::sleep(HEAD_START).await;
        let source = open_source(project, &mut *self.source.write().await).await;
        let is_due = lock(&self.run).due_since.is_some();
        if is_due && let Ok(source) = source {
            let _ = source.take_snapshot(self.max_bytes, SnapshotCoverage::NotIgnored).await;
        }
    }

    pub(crate) async fn take_final_snapshot(&self, project: TrackedProject<'_>) {
        self.take_snapshot(project, SnapshotReason::RunEnded).await;
        lock(&self.run).is_active = false;
    }

    /// Takes and journals a snapshot if `reason` calls for one. If that fails, the user is warned
    /// once and the run goes on without snapshots.
    async fn take_snapshot(&self, project: TrackedProject<'_>, reason: SnapshotReason) {
        let Some(record) = &self.recorder else { return };
        let mut source = self.source.write().await;
        if !lock(&self.run).wants_snapshot(reason, project.is_shared()) {
            return;
        }

        let event = match self.next_snapshot(project, &mut source, reason).await {
            Ok(Some(snapshot)) => Event::SnapshotTaken(snapshot),
            Ok(None) => return,
            Err(error) => {
                lock(&self.run).has_failed = true;
                let message = format!(
                    "what commands change in this run is not listed, and cannot be undone: {error}"
                );
                Event::Warning { message }
            }
        };
        let _ = record(event).await;
    }

    /// Takes a snapshot. Returns `None` if the snapshot is not worth journalling.
    async fn next_snapshot(
        &self,
        project: TrackedProject<'_>,
        source: &mut Option<Arc<SnapshotSource>>,
        reason: SnapshotReason,
    ) -> Result<Option<Arc<ProjectSnapshot>>, GitError> {
        let source = open_source(project, source).await?;
        let FinishedScan { began, ended, tree } = self.scan(&source, reason).await?;
        let began_by_clock = SystemTime::now() - began.elapsed();

        let latest = lock(&self.run).latest.clone();
        let since = lock(&self.run).latest_began.unwrap_or(began_by_clock);
        let periods = {
            let run = lock(&self.run);
            run.until_now(&run.periods)
        };
        let session = project.session_paths.session_folders().first();
        let writes = session.map(|folder| (&project.host_env.recent_writes, folder.as_path()));
        let activity = SessionActivity { periods: &periods, since, writes };

        let is_unchanged = latest.as_ref().is_some_and(|latest| latest.tree == tree);
        let is_final = reason == SnapshotReason::RunEnded;
        let snapshot =
            Arc::new(snapshot_after(&source, latest.as_deref(), tree, &activity, is_final).await?);

        let mut run = lock(&self.run);
        run.latest = Some(snapshot.clone());
        run.latest_began = Some(began_by_clock);
        run.latest_took = ended - began;
        run.periods.retain(|period| period.end >= began_by_clock);
        if reason == SnapshotReason::BeforeDiscarding {
            run.discarding_since = Some(began);
        }
        let was_due = run.due_since.take_if(|due| *due <= began).is_some();
        Ok((was_due || is_final || !is_unchanged).then_some(snapshot))
    }

    /// Scans the project, unless a scan made ahead of time can be reused.
    async fn scan(
        &self,
        source: &Arc<SnapshotSource>,
        reason: SnapshotReason,
    ) -> Result<FinishedScan, GitError> {
        let is_first = lock(&self.run).latest.is_none();
        if is_first
            && let Some(scan) = source.latest().await
            && lock(&self.run).can_reuse(&scan, reason)
        {
            return Ok(scan);
        }

        let coverage = match reason {
            SnapshotReason::BeforeDiscarding => SnapshotCoverage::BeforeDiscarding,
            _ => SnapshotCoverage::NotIgnored,
        };
        source.take_snapshot(self.max_bytes, coverage).await
    }
}

/// Returns the `cached` source of snapshots, opening it on first use.
async fn open_source(
    project: TrackedProject<'_>,
    cached: &mut Option<Arc<SnapshotSource>>,
) -> Result<Arc<SnapshotSource>, GitError> {
    if let Some(source) = cached {
        return Ok(source.clone());
    }
    let TrackedProject { host_env, session_paths } = project;
    let source = SnapshotSource::for_project(
        &host_env.git,
        session_paths.project(),
        session_paths.main_checkout(),
    )
    .await?;
    Ok(cached.insert(source.into()).clone())
}

/// Builds the snapshot of `tree`, with the session's own changes since `latest`.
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

/// The last snapshot of an unfinished run, and the period after it in which the session may have
/// changed files.
fn open_snapshot(
    session: &SessionFiles,
    state: &State,
) -> Option<(Arc<ProjectSnapshot>, Range<SystemTime>)> {
    let (snapshot, taken) = state.open_snapshot.clone()?;
    let has_open_calls = !state.calls.is_empty() || state.jobs.running().next().is_some();
    let last_record = SystemTime::from(state.run.last_active());
    let end = if has_open_calls {
        Heartbeat::for_session(session).latest_end(last_record)
    } else {
        // The journal's times are in whole milliseconds.
        last_record + Duration::from_millis(1)
    };
    Some((snapshot, taken.into()..end))
}

/// Takes the missing last snapshot of a run that has crashed or is still active.
pub async fn snapshot_unfinished_run(
    git: &Git,
    session: &SessionFiles,
    state: &State,
    max_bytes: u64,
) -> Result<Option<ProjectSnapshot>, GitError> {
    let Some((latest, period)) =
        open_snapshot(session, state).filter(|(latest, _)| latest.root.exists())
    else {
        return Ok(None);
    };

    let source = SnapshotSource::for_snapshot(git, &latest)?;
    let tree = source.take_snapshot(max_bytes, SnapshotCoverage::NotIgnored).await?.tree;
    let activity = SessionActivity { since: period.start, periods: &[period], writes: None };
    snapshot_after(&source, Some(&latest), tree, &activity, true).await.map(Some)
}

/// Whether `command` may overwrite or remove files wholesale. A false positive costs only a
/// snapshot.
pub(crate) fn may_discard_work(command: &str) -> bool {
    command
        .split(|letter: char| !letter.is_alphanumeric())
        .any(|word| DISCARDING_WORDS.contains(&word))
}
