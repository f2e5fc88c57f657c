//! The fleet's actor: the owner of the fleet's journal, and the parent of its tasks' sessions.
//!
//! [`FleetRun`] decides which tasks may start. Each event goes through the [`JournalQueue`], and
//! the actor acts on an event only when the queue reports that the event is written.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use ractor::{
    Actor, ActorCell, ActorProcessingErr, ActorRef, ActorRuntime, RpcReplyPort, SupervisionEvent,
};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use troupe_core::{Outcome, SessionId};
use troupe_fleet::{FleetEvent, FleetFiles, FleetJournal, Schedule};
use troupe_telemetry::FleetSpan;

use super::dependencies::DependencyResults;
use super::journal_queue::{JournalQueue, QueuedEvent, WrittenBatch};
use super::preflight::{self, Preflight};
use super::run::{self, FleetRun};
use super::steward::services_for_task;
use super::task::{TaskEvent, TaskRun};
use super::{DependencyPattern, FleetHandle, FleetOptions, FleetUpdates, Steward};
use crate::base::actor::{ActorStateCell, send_to, stop_normally};
use crate::session::{Services, inspection};
use crate::{AgentNode, Error};

/// How often the fleet checks whether another process has asked it to stop.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The messages of a fleet's actor. [`FleetHandle`] has a method for each.
#[derive(Debug)]
#[non_exhaustive]
pub enum FleetMsg {
    /// Replies with the fleet's updates, from its start to its result.
    Subscribe(RpcReplyPort<FleetUpdates>),
    /// Interrupts the running tasks and starts no more.
    Cancel,
    /// Describes the sessions of the running tasks.
    Inspect(RpcReplyPort<Vec<AgentNode>>),
    #[doc(hidden)]
    Internal(FleetInternalMsg),
}

/// A message from inside the fleet. Other crates cannot construct one.
#[doc(hidden)]
#[derive(Debug)]
pub struct FleetInternalMsg(InternalEvent);

#[derive(Debug)]
enum InternalEvent {
    Task(TaskEvent),
    BatchWritten(WrittenBatch),
    OutOfTime,
    /// The background task with this name has panicked.
    Panicked(&'static str),
}

impl From<InternalEvent> for FleetMsg {
    fn from(event: InternalEvent) -> Self {
        Self::Internal(FleetInternalMsg(event))
    }
}

/// Spawns the actor of a fleet whose plan has been checked and whose journal is open.
pub(super) async fn start(
    services: Arc<Services>,
    journal: FleetJournal,
    schedule: Schedule,
    options: FleetOptions,
    preflight: Preflight,
) -> Result<FleetHandle, Error> {
    let id = journal.files().id().to_owned();
    let is_under_root = options.supervisor.is_none();
    let parent = options.supervisor.unwrap_or(services.tree.root());
    let state = Box::new(FleetState {
        services: services.clone(),
        steward: options.steward,
        files: journal.files().clone(),
        journal: JournalQueue::new(journal),
        slots: schedule.plan().concurrency_limit().min(preflight::max_sessions()),
        head_commits: preflight.head_commits,
        starting: HashSet::new(),
        cancel: CancellationToken::new(),
        background: JoinSet::new(),
        latest_dependencies: None,
        started: Instant::now(),
        span: services.telemetry.start_fleet_span(&id, services.clock.now()),
        run: FleetRun::new(schedule),
    });
    let updates = state.run.subscribe();

    let fleet = Fleet(ActorStateCell::empty());
    let spawned = ActorRuntime::spawn_linked(None, fleet, state, parent).await;
    let (actor, _) = spawned.or(Err(Error::Gone))?;
    if is_under_root {
        let cancel = |fleet: &ActorCell| drop(fleet.send_message(FleetMsg::Cancel));
        services.tree.cancel_at_shutdown(actor.get_cell(), cancel);
    } else {
        services.tree.kill_on_halt(actor.get_cell());
    }
    Ok(FleetHandle { id, actor, updates, warnings: preflight.warnings })
}

struct Fleet(ActorStateCell<FleetState>);

impl Actor for Fleet {
    type Msg = FleetMsg;
    type State = ();
    type Arguments = Box<FleetState>;

    async fn pre_start(
        &self,
        _: ActorRef<FleetMsg>,
        state: Box<FleetState>,
    ) -> Result<(), ActorProcessingErr> {
        self.0.fill(state);
        Ok(())
    }

    async fn post_start(
        &self,
        myself: ActorRef<FleetMsg>,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.0.with(|state| {
            tracing::info!(fleet = state.files.id(), slots = state.slots, "fleet started");
            let time_limit = state.run.schedule().plan().budget.time;
            let watch = watch_for_stop(myself.clone(), state.files.clone(), time_limit);
            state.spawn(&myself, "stop watcher", watch);
            state.advance(&myself);
            Ok(())
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<FleetMsg>,
        message: FleetMsg,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.0.with(|state| {
            if state.services.tree.is_halted() {
                return Ok(());
            }
            if let Err(error) = state.handle_message(&myself, message) {
                // Work that cannot be recorded must not go on. Failing the actor kills its tasks.
                state.record_failure(&error);
                return Err(error);
            }
            state.advance(&myself);
            Ok(())
        })
    }

    /// Ignores the exits of children, since each task restarts its own session.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<FleetMsg>,
        _: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

/// Tells the fleet when another process asks it to stop, or when its time is up.
async fn watch_for_stop(
    fleet: ActorRef<FleetMsg>,
    files: FleetFiles,
    time_limit: Option<Duration>,
) {
    let stop_request = async {
        while !files.is_stop_requested() {
            tokio::time::sleep(STOP_POLL_INTERVAL).await;
        }
    };
    match tokio::time::timeout(time_limit.unwrap_or(Duration::MAX), stop_request).await {
        Ok(()) => send_to(&fleet, FleetMsg::Cancel),
        Err(_) => send_to(&fleet, InternalEvent::OutOfTime.into()),
    }
}

struct FleetState {
    services: Arc<Services>,
    steward: Option<Arc<dyn Steward>>,
    files: FleetFiles,
    journal: JournalQueue,
    /// How many tasks may run at once.
    slots: usize,
    head_commits: HashMap<PathBuf, String>,
    /// The tasks that have a slot, and whose `Started` event is not yet written.
    starting: HashSet<usize>,
    /// Interrupts every task.
    cancel: CancellationToken,
    /// Every Tokio task that the actor has spawned. They are aborted when the actor stops.
    background: JoinSet<()>,
    /// A cache of one entry, which is enough since tasks with the same needs start in a row.
    latest_dependencies: Option<(Vec<DependencyPattern>, Arc<DependencyResults>)>,
    started: Instant,
    span: FleetSpan,
    /// Dropped last, so that the journal is unlocked before those who wait for the result wake.
    run: FleetRun,
}

impl FleetState {
    fn handle_message(
        &mut self,
        myself: &ActorRef<FleetMsg>,
        message: FleetMsg,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            FleetMsg::Subscribe(reply) => {
                let _ = reply.send(self.run.subscribe());
            }
            FleetMsg::Cancel => self.stop_tasks(run::cancelled_outcome()),
            FleetMsg::Inspect(reply) => {
                let fleet = myself.get_cell();
                self.spawn(myself, "inspection", async move {
                    let _ = reply.send(inspection::sessions_below(&fleet).await);
                });
            }
            FleetMsg::Internal(FleetInternalMsg(event)) => self.handle_internal(myself, event)?,
        }
        Ok(())
    }

    fn handle_internal(
        &mut self,
        myself: &ActorRef<FleetMsg>,
        event: InternalEvent,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            InternalEvent::Task(TaskEvent::Record(event)) => self.journal.push(event),
            InternalEvent::Task(TaskEvent::Warning(message)) => self.run.warn(message),
            InternalEvent::Task(TaskEvent::Retrying { task, cause }) => {
                self.run.publish_retry(task, cause);
            }
            InternalEvent::BatchWritten(WrittenBatch { events, error }) => {
                for written in events {
                    self.apply_written(myself, written);
                }
                if let Some(error) = error {
                    return Err(error.into());
                }
                self.journal.finish_batch();
            }
            InternalEvent::OutOfTime => self.stop_tasks(self.run.out_of_time_outcome()),
            InternalEvent::Panicked(name) => {
                return Err(format!("the fleet's {name} crashed").into());
            }
        }
        Ok(())
    }

    fn stop_tasks(&mut self, outcome: Outcome) {
        tracing::info!(fleet = self.files.id(), ?outcome, "fleet is stopping");
        self.run.stop(outcome);
        self.cancel.cancel();
    }

    /// Acts on an event that is in the journal.
    fn apply_written(&mut self, myself: &ActorRef<FleetMsg>, written: QueuedEvent) {
        self.run.apply(&written.event);
        if let FleetEvent::Started { task, session } = written.event {
            self.starting.remove(&task);
            self.spawn_task(myself, task, session);
        }
        if let Some(on_written) = written.on_written {
            let _ = on_written.send(());
        }
    }

    /// Fills the free slots and writes the waiting events. Ends the fleet if nothing is left to do.
    fn advance(&mut self, myself: &ActorRef<FleetMsg>) {
        self.queue_ready_tasks();
        self.flush_journal(myself);

        if self.run.schedule().progress().running == 0 && self.journal.is_flushed() {
            self.conclude(None);
            stop_normally(myself);
        }
    }

    fn queue_ready_tasks(&mut self) {
        let used_slots = self.run.schedule().progress().running + self.starting.len();
        let free_slots = self.slots.saturating_sub(used_slots);
        for task in self.run.choose_tasks_to_start(free_slots, &self.starting) {
            let schedule = self.run.schedule();
            let task_id = &schedule.plan().tasks[task].id;
            tracing::debug!(fleet = self.files.id(), task = task_id, "task queued");

            let session = schedule.attempts(task).session.clone().unwrap_or_else(SessionId::random);
            self.starting.insert(task);
            self.journal.push(FleetEvent::Started { task, session }.into());
        }
    }

    fn flush_journal(&mut self, myself: &ActorRef<FleetMsg>) {
        let services = self.services.clone();
        let Some(write) = self.journal.start_batch(move || services.tree.is_halted()) else {
            return;
        };

        const NAME: &str = "journal writer";
        let fleet = myself.clone();
        self.spawn(myself, NAME, async move {
            let event = match tokio::task::spawn_blocking(write).await {
                Ok(batch) => InternalEvent::BatchWritten(batch),
                Err(_) => InternalEvent::Panicked(NAME),
            };
            send_to(&fleet, event.into());
        });
    }

    fn spawn_task(&mut self, myself: &ActorRef<FleetMsg>, index: usize, session: SessionId) {
        let dependencies = self.dependency_results(index);
        let schedule = self.run.schedule();
        let task = &schedule.plan().tasks[index];
        let cwd = preflight::task_folder(schedule.plan(), task);
        let services = services_for_task(task, self.steward.as_deref(), &self.services);
        // A steward's runtime has restrictions of its own.
        let restrictions = if Arc::ptr_eq(services, &self.services) {
            schedule.plan().restrictions.get(&cwd).cloned()
        } else {
            None
        };

        let fleet = myself.clone();
        let on_event = Arc::new(move |event| send_to(&fleet, InternalEvent::Task(event).into()));
        let task_run = TaskRun {
            services: services.clone(),
            steward: self.steward.clone(),
            on_event: on_event.clone(),
            parent: myself.get_cell(),
            files: self.files.clone(),
            fleet_budget: self.run.shared_budget().clone(),
            index,
            task: task.clone(),
            base_commit: self.head_commits.get(&cwd).cloned(),
            source_branches: source_branches(schedule, index),
            cwd,
            restrictions,
            session,
            attempts: schedule.attempts(index).clone(),
            dependencies,
            cancel: self.cancel.child_token(),
            is_suspended: false,
        };
        self.spawn(myself, "task runner", async move {
            let report = Box::new(task_run.run().await);
            on_event(TaskEvent::Record(FleetEvent::Ended { task: index, report }.into()));
        });
    }

    fn dependency_results(&mut self, task: usize) -> Arc<DependencyResults> {
        let schedule = self.run.schedule();
        let needs = &schedule.plan().tasks[task].needs;
        if let Some((cached_needs, results)) = &self.latest_dependencies
            && cached_needs == needs
        {
            return results.clone();
        }

        let overflow_file = self.files.file(&format!("needs-{task}.jsonl"));
        let results = DependencyResults::new(schedule.dependency_reports(task), overflow_file);
        self.latest_dependencies = Some((needs.clone(), results.clone()));
        results
    }

    /// Runs `work` in the background. A panic in it fails the fleet.
    fn spawn(
        &mut self,
        myself: &ActorRef<FleetMsg>,
        name: &'static str,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        // The set keeps a finished task until it is joined.
        while self.background.try_join_next().is_some() {}

        let fleet = myself.clone();
        self.background.spawn(AssertUnwindSafe(work).catch_unwind().map(move |result| {
            if result.is_err() {
                send_to(&fleet, InternalEvent::Panicked(name).into());
            }
        }));
    }

    fn conclude(&mut self, failure: Option<Outcome>) {
        let outcome = self.run.conclude(failure, self.started.elapsed());
        let progress = self.run.schedule().progress();
        tracing::info!(fleet = self.files.id(), ?progress, "fleet ended");
        self.span.end(&outcome, progress.tally, self.services.clock.now());
    }

    fn record_failure(&mut self, error: &ActorProcessingErr) {
        let message = format!("{error}. All before that is kept; resume once it is put right");
        self.conclude(Some(Outcome::Failed { message }));
    }
}

/// The branches that the worktree of `task` starts from.
fn source_branches(schedule: &Schedule, task: usize) -> Vec<String> {
    let mut branches = Vec::new();
    if schedule.plan().tasks[task].worktree {
        for source in schedule.branch_sources(task) {
            if let Some(kept) = &schedule.report(source).kept {
                branches.push(kept.branch.clone());
            }
        }
    }
    branches
}
