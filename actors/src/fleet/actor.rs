//! The fleet's actor: the only writer of its journal, and the parent of its tasks' sessions. What may
//! start is its [`Course`]'s to say.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, RpcReplyPort, SupervisionEvent};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Outcome, SessionId};
use troupe_fleet::{FleetError, FleetEvent, FleetFiles, FleetJournal, Schedule};
use troupe_telemetry::FleetSpan;

use super::check::Findings;
use super::course::{
    Course, {self},
};
use super::task::{Needs, News, TaskRun};
use super::{FleetHandle, FleetOptions, FleetUpdates, Steward, check, steward};
use crate::base::actor::{ActorStateCell, send_to, stop_normally};
use crate::session::{Services, inspection};
use crate::{Error, Node};

/// How often it looks for another process's request to stop.
const LOOK_EVERY: Duration = Duration::from_millis(100);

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
pub struct Internal(Inner);

enum Inner {
    Task(News),
    OutOfTime,
}

impl From<News> for FleetMsg {
    fn from(news: News) -> Self {
        Self::Internal(Internal(Inner::Task(news)))
    }
}

struct Fleet(ActorStateCell<Running>);

struct Running {
    services: Arc<Services>,
    steward: Option<Arc<dyn Steward>>,
    journal: FleetJournal,
    slots: usize,
    heads: HashMap<PathBuf, String>,
    tasks: HashMap<usize, (CancellationToken, AbortOnDropHandle<()>)>,
    /// Tasks with the same needs start one after another.
    latest_needs: Option<Arc<Needs>>,
    started: Instant,
    span: FleetSpan,
    watch: Option<AbortOnDropHandle<()>>,
    /// Last, so that the journal is free when those who wait for the result are woken.
    course: Course,
}

pub(super) async fn start(
    services: Arc<Services>,
    journal: FleetJournal,
    schedule: Schedule,
    FleetOptions { supervisor, steward, .. }: FleetOptions,
    Findings { warnings, heads, .. }: Findings,
) -> Result<FleetHandle, Error> {
    let id = journal.files().id().to_owned();
    let is_under_root = supervisor.is_none();
    let parent = supervisor.unwrap_or(services.tree.root());
    let running = Running {
        slots: schedule.plan().slots().min(check::most_sessions()),
        tasks: HashMap::new(),
        latest_needs: None,
        heads,
        started: Instant::now(),
        span: services.telemetry.fleet(&id, services.clock.now()),
        watch: None,
        services: services.clone(),
        steward,
        journal,
        course: Course::new(schedule),
    };
    let updates = running.course.updates();
    let spawned =
        ActorRuntime::spawn_linked(None, Fleet(ActorStateCell::empty()), Box::new(running), parent)
            .await;
    let (actor, _) = spawned.or(Err(Error::Gone))?;
    if is_under_root {
        let cancel = |fleet: &ractor::ActorCell| drop(fleet.send_message(FleetMsg::Cancel));
        services.tree.cancel_at_shutdown(actor.get_cell(), cancel);
    } else {
        services.tree.kill_on_halt(actor.get_cell());
    }
    Ok(FleetHandle { id, actor, updates, warnings })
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
            let (files, time) =
                (this.journal.files().clone(), this.course.schedule.plan().budget.time);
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
            if this.services.tree.is_halted() {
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
    send_to(
        &fleet,
        if in_time.is_ok() {
            FleetMsg::Cancel
        } else {
            FleetMsg::Internal(Internal(Inner::OutOfTime))
        },
    );
}

impl Running {
    fn obey(&mut self, myself: &ActorRef<FleetMsg>, message: FleetMsg) -> Result<(), FleetError> {
        match message {
            FleetMsg::Subscribe(reply) => drop(reply.send(self.course.updates())),
            FleetMsg::Cancel => self.cancel(course::cancelled()),
            FleetMsg::Inspect(reply) => {
                let myself = myself.get_cell();
                tokio::spawn(async move { reply.send(inspection::sessions_below(&myself).await) });
            }
            FleetMsg::Internal(Internal(Inner::OutOfTime)) => {
                self.cancel(self.course.out_of_time())
            }
            FleetMsg::Internal(Internal(Inner::Task(News::Warning(message)))) => {
                self.course.warn(message)
            }
            FleetMsg::Internal(Internal(Inner::Task(News::Retrying(task, cause)))) => {
                self.course.retrying(task, cause)
            }
            FleetMsg::Internal(Internal(Inner::Task(News::Record(event, written)))) => {
                self.record(&event)?;
                let _ = written.map(|written| written.send(()));
            }
        }
        Ok(())
    }

    fn cancel(&mut self, why: Outcome) {
        self.course.stopped = Some(why);
        self.tasks.values().for_each(|(cancel, _)| cancel.cancel());
    }

    /// Nothing learns of an event until it is written.
    fn record(&mut self, event: &FleetEvent) -> Result<(), FleetError> {
        self.journal.append(event)?;
        if let FleetEvent::Ended { task, .. } = event {
            self.tasks.remove(task);
        }
        self.course.apply(event);
        Ok(())
    }

    /// Starts what may start, and ends the fleet if nothing runs.
    fn advance(&mut self, myself: &ActorRef<FleetMsg>) -> Result<(), FleetError> {
        while self.tasks.len() < self.slots
            && let Some(task) = self.course.next()
            && self.course.may_start()
        {
            self.start_task(myself, task)?;
        }
        if self.tasks.is_empty() {
            self.conclude(None);
            stop_normally(myself);
        }
        Ok(())
    }

    fn start_task(&mut self, myself: &ActorRef<FleetMsg>, task: usize) -> Result<(), FleetError> {
        let session =
            self.course.schedule.attempts(task).session.clone().unwrap_or_else(SessionId::random);
        self.record(&FleetEvent::Started { task, session: session.clone() })?;
        let (cancel, fleet) = (CancellationToken::new(), myself.clone());
        let planned = &self.course.schedule.plan().tasks[task];
        let cwd = check::folder_of(self.course.schedule.plan(), planned);
        let services = steward::runtime_of(planned, self.steward.as_deref(), &self.services);
        let restrictions = self.course.schedule.plan().restrictions.get(&cwd);
        let run = TaskRun {
            restrictions: restrictions.filter(|_| Arc::ptr_eq(services, &self.services)).cloned(),
            services: services.clone(),
            steward: self.steward.clone(),
            tell: Arc::new(move |news| send_to(&fleet, news.into())),
            parent: myself.get_cell(),
            files: self.journal.files().clone(),
            fleet_budget: self.course.shared_budget.clone(),
            index: task,
            task: planned.clone(),
            base: self.heads.get(&cwd).cloned(),
            cwd,
            session,
            attempts: self.course.schedule.attempts(task).clone(),
            needs: self.needs(task),
            sources: self.sources(task),
            cancel: cancel.clone(),
            is_suspended: false,
        };
        let myself = myself.clone();
        let work = tokio::spawn(async move {
            let report = run.run().await.into();
            send_to(&myself, News::Record(FleetEvent::Ended { task, report }, None).into());
        });
        self.tasks.insert(task, (cancel, AbortOnDropHandle::new(work)));
        Ok(())
    }

    fn needs(&mut self, task: usize) -> Arc<Needs> {
        let patterns = &self.course.schedule.plan().tasks[task].needs;
        self.latest_needs.take_if(|latest| latest.patterns != *patterns);
        let needs = self.latest_needs.get_or_insert_with(|| {
            Arc::new(Needs {
                patterns: patterns.clone(),
                reports: self.course.schedule.needed_by(task),
                overflow: self.journal.files().file(&format!("needs-{task}.jsonl")),
                text: Default::default(),
            })
        });
        needs.clone()
    }

    fn sources(&self, task: usize) -> Vec<String> {
        let sources = self.course.schedule.plan().tasks[task]
            .worktree
            .then(|| self.course.schedule.sources(task));
        let branch =
            |source| Some(self.course.schedule.report(source).kept.as_ref()?.branch.clone());
        sources.into_iter().flatten().filter_map(branch).collect()
    }

    fn conclude(&mut self, failure: Option<Outcome>) {
        let outcome = self.course.conclude(failure, self.started.elapsed());
        self.span.end(&outcome, self.course.schedule.progress().tally, self.services.clock.now());
    }

    /// Work that cannot be recorded must not go on, so the actor fails and takes it along.
    fn give_up(&mut self, error: FleetError) -> ActorProcessingErr {
        let message = format!("{error}. All before that is kept; resume once it is put right");
        self.conclude(Some(Outcome::Failed { message }));
        error.into()
    }
}
