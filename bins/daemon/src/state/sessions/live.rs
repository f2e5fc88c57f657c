//! A session in memory.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use troupe_actors::journal::{self, SessionFiles};
use troupe_actors::ractor::{ActorRef, ActorStatus, RpcReplyPort};
use troupe_actors::{
    Autonomy, Error, ModelName, Resume, RunResult, SessionHandle, SessionId, SessionMsg,
    SessionOptions,
};

use crate::protocol::{Fault, OpenedSession, RunOutcome, Skill};
use crate::state::recovery::{Bucket, RecoveryStore, WorkId};
use crate::state::runtimes::ProjectRuntime;
use crate::sync::{block_in_place, lock};

/// Each subscription to a session holds a clone, which keeps the session from being evicted.
#[derive(Clone, Default)]
pub(crate) struct FollowerGuard(Arc<()>);

/// What a session is opened with.
pub(super) struct SessionSpec {
    pub(super) project: Arc<ProjectRuntime>,
    pub(super) options: SessionOptions,
    /// The id of the client that opens the session.
    pub(super) opened_by: u64,
    /// A session that is closed and reopened keeps its followers.
    pub(super) followers: FollowerGuard,
    pub(super) last_run: Option<RunOutcome>,
}

pub(crate) struct LiveSession {
    handle: SessionHandle,
    files: SessionFiles,
    project: Arc<ProjectRuntime>,
    recovery: Arc<RecoveryStore>,
    /// Counts the host's openings, so a session gets a new number when it is reopened.
    number: u64,
    opened_by: u64,
    /// The options that would reopen the session as it is.
    options: Mutex<SessionOptions>,
    followers: FollowerGuard,
    runs: watch::Sender<Runs>,
    last_used: Mutex<Instant>,
    /// Cancels the prompts that are being loaded without the session's lock.
    prompt_loads: Mutex<CancellationToken>,
}

struct Runs {
    /// How many runs are awaited. There can be several, because a compaction may join another.
    active: usize,
    last: Option<Result<RunOutcome, Fault>>,
}

impl LiveSession {
    pub(super) fn new(
        handle: SessionHandle,
        files: SessionFiles,
        spec: SessionSpec,
        number: u64,
        recovery: Arc<RecoveryStore>,
    ) -> Self {
        let SessionSpec { project, mut options, opened_by, followers, last_run } = spec;
        options.resume = Some(Resume::Id(handle.id().to_string()));
        options.auto = Some(handle.auto());
        // Lifting them again at a reopening would drop the restrictions that were added since.
        options.lift_restrictions = false;
        // A session finds its own way back to its worktree.
        options.worktree = false;
        options.cwd = Some(handle.cwd().to_owned()).filter(|cwd| *cwd == project.key().folder);

        Self {
            handle,
            files,
            project,
            recovery,
            number,
            opened_by,
            options: Mutex::new(options),
            followers,
            runs: watch::Sender::new(Runs { active: 0, last: last_run.map(Ok) }),
            last_used: Mutex::new(Instant::now()),
            prompt_loads: Mutex::default(),
        }
    }

    pub(crate) fn id(&self) -> &SessionId {
        self.handle.id()
    }

    pub(crate) fn handle(&self) -> &SessionHandle {
        &self.handle
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn files(&self) -> &SessionFiles {
        &self.files
    }

    pub(super) fn project(&self) -> &Arc<ProjectRuntime> {
        &self.project
    }

    pub(super) fn opened_by(&self) -> u64 {
        self.opened_by
    }

    pub(super) fn options(&self) -> SessionOptions {
        lock(&self.options).clone()
    }

    /// A spec with this session's runtime, options and client, and without its followers and last
    /// run.
    pub(super) fn spec(&self) -> SessionSpec {
        SessionSpec {
            project: self.project.clone(),
            options: self.options(),
            opened_by: self.opened_by,
            followers: FollowerGuard::default(),
            last_run: None,
        }
    }

    pub(super) fn describe(&self, warnings: Vec<String>) -> OpenedSession {
        let setup = self.handle.setup();
        let skills = self.handle.skills().map(|skill| Skill {
            name: skill.name.clone(),
            description: skill.description.clone(),
        });
        OpenedSession {
            session_id: self.id().clone(),
            model: setup.model.clone(),
            tool_mode: setup.tool_mode,
            is_routed: self.handle.is_routed(),
            cwd: self.handle.cwd().into(),
            auto: self.handle.auto(),
            is_running: self.is_running(),
            skills: skills.collect(),
            warnings,
        }
    }

    /// Returns the level that the policy allows.
    pub(crate) async fn set_auto(&self, requested: Autonomy) -> Result<Autonomy, Error> {
        let auto = self.handle.set_auto(requested).await?;
        lock(&self.options).auto = Some(auto);

        // The borrow keeps the run from ending, and removing its record, before the record is
        // saved.
        let runs = self.runs.borrow();
        if runs.active > 0 {
            self.save_record(Bucket::Running, None);
        }
        Ok(auto)
    }

    pub(crate) async fn set_model(&self, model: ModelName) -> Result<(), Error> {
        self.handle.set_model(model.clone()).await?;
        lock(&self.options).model = Some(model);
        Ok(())
    }

    /// A token that is cancelled when the session is next interrupted, or closes.
    pub(crate) fn prompt_load_token(&self) -> CancellationToken {
        lock(&self.prompt_loads).clone()
    }

    pub(crate) fn cancel_prompt_loads(&self) {
        std::mem::take(&mut *lock(&self.prompt_loads)).cancel();
    }

    /// The outcome of a prompt whose loading was cancelled.
    pub(crate) async fn interrupted_outcome(&self) -> Result<RunOutcome, Fault> {
        let status = send_message(self.handle.actor(), SessionMsg::Status).await?;
        Ok(RunOutcome {
            result: RunResult::interrupted_before_start(self.id().clone(), status.context),
            seq: block_in_place(|| journal::last_seq(&self.files)).unwrap_or_default(),
        })
    }

    pub(super) fn is_alive(&self) -> bool {
        self.handle.actor().get_status() < ActorStatus::Draining
    }

    pub(crate) fn is_running(&self) -> bool {
        self.runs.borrow().active > 0
    }

    pub(crate) fn follower_guard(&self) -> FollowerGuard {
        self.followers.clone()
    }

    /// Whether the session is running or has a follower.
    pub(super) fn is_in_use(&self) -> bool {
        self.is_running() || Arc::strong_count(&self.followers.0) > 1
    }

    pub(super) fn mark_used(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    /// Finding the session in use also restarts its idle time.
    pub(super) fn is_idle_for(&self, duration: Duration) -> bool {
        if self.is_in_use() {
            self.mark_used();
            return false;
        }
        lock(&self.last_used).elapsed() >= duration
    }

    pub(super) fn last_run(&self) -> Option<RunOutcome> {
        self.runs.borrow().last.clone()?.ok()
    }

    /// Waits until no run is under way, and returns how the last run ended.
    pub(crate) async fn wait_for_runs(&self) -> Result<Option<RunOutcome>, Fault> {
        let mut receiver = self.runs.subscribe();
        let runs = receiver.wait_for(|runs| runs.active == 0).await.or(Err(Error::Gone))?;
        runs.last.clone().transpose()
    }

    pub(super) fn mark_run_started(&self) {
        // The count and the record change together, or one run's end could remove the next's
        // record.
        self.runs.send_modify(|runs| {
            runs.active += 1;
            self.save_record(Bucket::Running, None);
        });
        self.recovery.take_over(&self.work_id());
    }

    /// A paused run keeps its recovery record, for the next daemon.
    pub(super) fn mark_run_ended(&self, outcome: &Result<RunOutcome, Fault>, is_paused: bool) {
        self.mark_used();
        self.runs.send_modify(|runs| {
            runs.active -= 1;
            let is_new_result = outcome.as_ref().is_ok_and(|run| !run.result.is_repeat);
            if is_new_result || is_paused {
                runs.last = Some(outcome.clone());
            }
            if runs.active == 0 && !is_paused {
                self.recovery.remove(Bucket::Running, &self.work_id());
            }
        });
    }

    /// Saves what a daemon needs to reopen the session after evicting it.
    pub(super) fn save_for_eviction(&self) {
        self.save_record(Bucket::Evicted, self.last_run());
    }

    fn save_record(&self, bucket: Bucket, last_run: Option<RunOutcome>) {
        let Some(record) = self.recovery.new_record(self.work_id(), &self.project) else { return };
        self.recovery.save(bucket, &record.with_session(self.options(), self.opened_by, last_run));
    }

    fn work_id(&self) -> WorkId {
        WorkId::Session(self.id().clone())
    }
}

/// Sends a message to any agent at once, and returns a future of its reply.
pub(crate) fn send_message<T: Send + 'static, F: FnOnce(RpcReplyPort<T>) -> SessionMsg>(
    agent: &ActorRef<SessionMsg>,
    make_message: F,
) -> impl Future<Output = Result<T, Error>> + use<T, F> {
    let (reply_port, reply) = oneshot::channel();
    // A message that cannot be sent is dropped with its reply port.
    let _ = agent.send_message(make_message(reply_port.into()));
    async { reply.await.or(Err(Error::Gone)) }
}
