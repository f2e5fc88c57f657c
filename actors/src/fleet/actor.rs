//! The fleet's actor: the only writer of its journal, and the parent of its tasks' sessions. What may
//! start is the [`Schedule`]'s to say.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, RpcReplyPort, SupervisionEvent};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Outcome, SessionId, StopReason, text};
use troupe_fleet::{
    FleetError, FleetEvent, FleetFiles, FleetJournal, Schedule, TaskReport, TaskStatus,
};
use troupe_telemetry::FleetSpan;

use super::check::Findings;
use super::handle::{Board, Retry};
use super::task::{self, Needs, TaskRun};
use super::{
    FleetHandle, FleetOptions, FleetResult, FleetUpdate, FleetUpdates, Steward, check, steward,
};
use crate::admission::Purse;
use crate::runtime::Shared;
use crate::tree::{Private, retire, tell};
use crate::{Error, Node, inspection};

/// How often it looks for another process's request to stop.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// So many tasks in a row that fail with no answer and one message stop the fleet.
const FALSE_STARTS: usize = 20;

/// The messages of a fleet's actor. [`FleetHandle`] has a method for each.
#[non_exhaustive]
pub enum FleetMsg {
    /// Follows the fleet from its start, and to its result.
    Subscribe(RpcReplyPort<FleetUpdates>),
    /// Interrupts its tasks and starts no more.
    Cancel,
    /// Describes the sessions of its running tasks.
    Inspect(RpcReplyPort<Vec<Node>>),
    #[doc(hidden)]
    Internal(Internal),
}

/// A message from inside the fleet, which no other program can make.
pub struct Internal(News);

pub(super) enum News {
    /// Journal this, then say so.
    Record(FleetEvent, Option<RpcReplyPort<()>>),
    /// A request of this task is to be sent again.
    Retrying(usize, String),
    Warning(String),
    OutOfTime,
}

impl From<News> for FleetMsg {
    fn from(news: News) -> Self {
        Self::Internal(Internal(news))
    }
}

struct Fleet(Private<Running>);

struct Running {
    shared: Arc<Shared>,
    steward: Option<Arc<dyn Steward>>,
    journal: FleetJournal,
    schedule: Schedule,
    purse: Arc<Purse>,
    slots: usize,
    heads: HashMap<PathBuf, String>,
    /// The message that the latest tasks all failed with, having no answer, and how many did.
    false_starts: (String, usize),
    warned: HashSet<String>,
    tasks: HashMap<usize, (CancellationToken, AbortOnDropHandle<()>)>,
    /// Tasks with the same needs start one after another.
    latest_needs: Option<Arc<Needs>>,
    /// Why no more tasks start, once that is so.
    stopped: Option<Outcome>,
    started: Instant,
    span: FleetSpan,
    watch: Option<AbortOnDropHandle<()>>,
    /// Last, so that the journal is free when those who wait for the result are woken.
    board: watch::Sender<Board>,
}

pub(super) async fn start(
    shared: Arc<Shared>,
    journal: FleetJournal,
    schedule: Schedule,
    FleetOptions { supervisor, steward, .. }: FleetOptions,
    Findings { warnings, heads }: Findings,
) -> Result<FleetHandle, Error> {
    let (progress, id) = (schedule.progress(), journal.files().id().to_owned());
    let ended = schedule.reports().filter(|report| report.status != TaskStatus::Waiting);
    let (board, follower) = watch::channel(Board {
        ended: ended.map(FleetUpdate::Earlier).collect(),
        progress,
        retry: None,
        result: None,
    });
    let mut spent = progress.tally;
    spent.cost_usd = Some(schedule.reports().filter_map(|it| it.tally.cost_usd).sum());
    let parent = supervisor.unwrap_or(shared.root.get_cell());
    let running = Running {
        purse: Purse::new("the fleet's", schedule.plan().budget, spent, None),
        slots: schedule.plan().slots().min(check::most_sessions()),
        tasks: HashMap::new(),
        latest_needs: None,
        false_starts: Default::default(),
        warned: HashSet::new(),
        heads,
        stopped: None,
        started: Instant::now(),
        span: shared.telemetry.fleet(&id, shared.now()),
        watch: None,
        shared,
        steward,
        journal,
        schedule,
        board,
    };
    let spawned =
        ActorRuntime::spawn_linked(None, Fleet(Private::empty()), Box::new(running), parent).await;
    Ok(FleetHandle {
        id,
        actor: spawned.or(Err(Error::Gone))?.0,
        updates: FleetUpdates::new(follower),
        warnings,
    })
}

impl Actor for Fleet {
    type Msg = FleetMsg;
    type State = ();
    type Arguments = Box<Running>;

    async fn pre_start(
        &self,
        _: ActorRef<FleetMsg>,
        running: Box<Running>,
    ) -> Result<(), ActorProcessingErr> {
        self.0.fill(running);
        Ok(())
    }

    async fn post_start(
        &self,
        myself: ActorRef<FleetMsg>,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.0.with(|this| {
            let (files, time) = (this.journal.files().clone(), this.schedule.plan().budget.time);
            this.watch =
                Some(AbortOnDropHandle::new(tokio::spawn(keep_watch(myself.clone(), files, time))));
            this.advance(&myself).map_err(|error| this.give_up(error))
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<FleetMsg>,
        message: FleetMsg,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.0.with(|this| {
            if this.shared.halted.is_cancelled() {
                return Ok(());
            }
            let handled = this.obey(&myself, message).and_then(|()| this.advance(&myself));
            handled.map_err(|error| this.give_up(error))
        })
    }

    /// Each task sees to its own session.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<FleetMsg>,
        _: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

async fn keep_watch(fleet: ActorRef<FleetMsg>, files: FleetFiles, time: Option<Duration>) {
    let asked = async {
        while !files.is_asked_to_stop() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    let in_time = tokio::time::timeout(time.unwrap_or(Duration::MAX), asked).await;
    tell(&fleet, if in_time.is_ok() { FleetMsg::Cancel } else { News::OutOfTime.into() });
}

impl Running {
    fn obey(&mut self, myself: &ActorRef<FleetMsg>, message: FleetMsg) -> Result<(), FleetError> {
        match message {
            FleetMsg::Subscribe(reply) => {
                drop(reply.send(FleetUpdates::new(self.board.subscribe())))
            }
            FleetMsg::Cancel => {
                self.cancel(StopReason::Interrupted, "the fleet was cancelled".into())
            }
            FleetMsg::Inspect(reply) => {
                let myself = myself.get_cell();
                tokio::spawn(async move { reply.send(inspection::sessions_below(&myself).await) });
            }
            FleetMsg::Internal(Internal(News::Warning(message))) => {
                if self.warned.insert(message.clone()) {
                    self.board.send_modify(|board| board.ended.push(FleetUpdate::Warning(message)));
                }
            }
            FleetMsg::Internal(Internal(News::Retrying(task, cause))) => {
                self.board.send_modify(|board| {
                    let count = board.retry.as_ref().map_or(0, |latest| latest.count) + 1;
                    board.retry = Some(Retry {
                        count,
                        task: self.schedule.plan().tasks[task].id.clone(),
                        cause,
                    });
                })
            }
            FleetMsg::Internal(Internal(News::OutOfTime)) => {
                let limit = humantime::format_duration(
                    self.schedule.plan().budget.time.unwrap_or_default(),
                );
                self.cancel(
                    StopReason::MaxTime,
                    format!("the fleet's budget is spent (all of {limit})"),
                );
            }
            FleetMsg::Internal(Internal(News::Record(event, written))) => {
                self.record(&event)?;
                let _ = written.map(|written| written.send(()));
            }
        }
        Ok(())
    }

    fn cancel(&mut self, reason: StopReason, message: String) {
        self.stopped = Some(Outcome::Stopped { reason, message });
        self.tasks.values().for_each(|(cancel, _)| cancel.cancel());
    }

    /// Nothing learns of an event until it is written.
    fn record(&mut self, event: &FleetEvent) -> Result<(), FleetError> {
        self.journal.append(event)?;
        if let FleetEvent::Ended { task, report } = event {
            self.tasks.remove(task);
            self.stop_if_hopeless(report);
        }
        let ended = self.schedule.apply(event);
        self.publish(ended);
        Ok(())
    }

    /// A full disk or a wrong key would fail every task in turn.
    fn stop_if_hopeless(&mut self, report: &TaskReport) {
        let Some(Outcome::Failed { message }) = &report.outcome else {
            return self.false_starts = Default::default();
        };
        let is_false_start = report.attempts <= 1 && report.answer.is_empty();
        let earlier = if self.false_starts.0 == *message { self.false_starts.1 } else { 0 };
        self.false_starts = (message.clone(), if is_false_start { earlier + 1 } else { 0 });
        let message = match report.status {
            TaskStatus::Unfinished => message.clone(),
            _ if self.false_starts.1 >= FALSE_STARTS => format!(
                "{FALSE_STARTS} tasks in a row failed alike, so no more were started: {message}"
            ),
            _ => return,
        };
        self.stopped.get_or_insert(Outcome::Failed { message });
    }

    fn publish(&self, ended: Vec<usize>) {
        self.board.send_modify(|board| {
            board.ended.extend(
                ended.into_iter().map(|task| FleetUpdate::Ended(self.schedule.report(task))),
            );
            board.progress = self.schedule.progress();
        });
    }

    /// Starts what may start, and ends the fleet if nothing runs.
    fn advance(&mut self, myself: &ActorRef<FleetMsg>) -> Result<(), FleetError> {
        while self.stopped.is_none()
            && self.tasks.len() < self.slots
            && let Some(task) = self.schedule.next()
        {
            match self.refusal() {
                Some(outcome) => self.stopped = Some(outcome),
                None => self.start_task(myself, task)?,
            }
        }
        if self.tasks.is_empty() {
            self.conclude(None);
            retire(myself);
        }
        Ok(())
    }

    fn refusal(&self) -> Option<Outcome> {
        self.purse.refusal().map(|(reason, message)| Outcome::Stopped { reason, message })
    }

    fn start_task(&mut self, myself: &ActorRef<FleetMsg>, task: usize) -> Result<(), FleetError> {
        let session =
            self.schedule.attempts(task).session.clone().unwrap_or_else(SessionId::random);
        self.record(&FleetEvent::Started { task, session: session.clone() })?;
        let cancel = CancellationToken::new();
        let planned = &self.schedule.plan().tasks[task];
        let cwd = check::folder_of(self.schedule.plan(), planned);
        let run = TaskRun {
            shared: steward::runtime_of(planned, self.steward.as_deref(), &self.shared).clone(),
            steward: self.steward.clone(),
            fleet: myself.clone(),
            files: self.journal.files().clone(),
            fleet_purse: self.purse.clone(),
            index: task,
            task: planned.clone(),
            base: self.heads.get(&cwd).cloned(),
            cwd,
            session,
            attempts: self.schedule.attempts(task).clone(),
            needs: self.needs(task),
            sources: self.sources(task),
            cancel: cancel.clone(),
            is_machine_at_fault: false,
        };
        let myself = myself.clone();
        let work = tokio::spawn(async move {
            let report = AssertUnwindSafe(run.run()).catch_unwind().await;
            let report =
                report.unwrap_or_else(|_| task::failure("the task's driver crashed")).into();
            tell(&myself, News::Record(FleetEvent::Ended { task, report }, None).into());
        });
        self.tasks.insert(task, (cancel, AbortOnDropHandle::new(work)));
        Ok(())
    }

    fn needs(&mut self, task: usize) -> Arc<Needs> {
        let patterns = &self.schedule.plan().tasks[task].needs;
        self.latest_needs.take_if(|latest| latest.patterns != *patterns);
        let needs = self.latest_needs.get_or_insert_with(|| {
            Arc::new(Needs {
                patterns: patterns.clone(),
                reports: self.schedule.needed_by(task),
                overflow: self.journal.files().file(&format!("needs-{task}.jsonl")),
                text: Default::default(),
            })
        });
        needs.clone()
    }

    fn sources(&self, task: usize) -> Vec<String> {
        let sources =
            self.schedule.plan().tasks[task].worktree.then(|| self.schedule.sources(task));
        let branch = |source| Some(self.schedule.report(source).kept.as_ref()?.branch.clone());
        sources.into_iter().flatten().filter_map(branch).collect()
    }

    fn conclude(&mut self, failure: Option<Outcome>) {
        let interrupted = || Outcome::Stopped {
            reason: StopReason::Interrupted,
            message: "a task was interrupted".into(),
        };
        let stopped =
            failure.or(self.stopped.clone()).or(self.refusal()).unwrap_or_else(interrupted);
        let cut = self.schedule.leave_unfinished(Some(&stopped));
        self.publish(cut);
        let progress = self.schedule.progress();
        let outcome = match progress.failed {
            _ if progress.unfinished > 0 => stopped,
            0 => Outcome::Done,
            failed => {
                Outcome::Failed { message: format!("{} failed", text::count(failed, "task")) }
            }
        };
        self.span.end(&outcome, progress.tally, self.shared.now());
        let (tasks, duration) = (self.schedule.reports().collect(), self.started.elapsed());
        self.board.send_modify(|board| {
            board.result = Some(FleetResult { outcome, tasks, progress, duration })
        });
    }

    /// Work that cannot be recorded must not go on, so the actor fails and takes it along.
    fn give_up(&mut self, error: FleetError) -> ActorProcessingErr {
        let message = format!("{error}. All before that is kept; resume once it is put right");
        self.conclude(Some(Outcome::Failed { message }));
        error.into()
    }
}
