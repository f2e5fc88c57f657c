//! Running the core's effects in order.
//!
//! Effects run in batches. The writes of a batch go to the journal together, off the actor, and its
//! other effects wait for them. Effects that come meanwhile form the next batch.

use std::time::Duration;

use ractor::{ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;
use troupe_core::Event;
use troupe_core::{Outcome, SessionFold, StopReason};
use troupe_journal::{Journal, JournalError};
use troupe_session::ReplyId;
use troupe_session::{
    AgentInput, BudgetEffect, Effect, JournalEffect, Rejection, ReplyValue, SessionCore,
};
use troupe_tools::ToolError;

use super::admission::AdmissionSlot;
use super::call_actors::CallActors;
use super::closing::Closing;
use super::environment::SessionEnvironment;
use super::journal_log::JournalLog;
use super::open_session::OpenSession;
use super::replies::{PendingReplies, PendingReply, error_for};
use super::tasks::BackgroundTasks;
use super::turn_loop_handle::TurnLoopHandle;
use super::{disk, status, stored_result, sub_agents};
use crate::base::actor::{send_to, spawn_child};
use crate::limits::SharedBudget;
use crate::session::internal_message::report;
use crate::session::watchdog::{Watchdog, WatchdogMsg};
use crate::{ReplyPort, RunResult};

pub(super) struct EffectRunner {
    queued: Vec<Effect>,
    /// The batch whose writes are under way.
    writing: Option<Vec<Effect>>,
    disk_task: Option<AbortOnDropHandle<()>>,
    log: JournalLog,
    tasks: BackgroundTasks,
    pub(super) session: OpenSession,
    pub(super) watchdog: ActorRef<WatchdogMsg>,
    pub(super) turn_loop: TurnLoopHandle,
    pub(super) admission: AdmissionSlot,
    pub(super) calls: CallActors,
    pub(super) replies: PendingReplies,
    /// This is last, so that the journal is free when those who wait for the end are woken.
    pub(super) closing: Closing,
}

impl EffectRunner {
    pub(super) fn new(session: OpenSession, journal: Journal, fold: SessionFold) -> Self {
        let supervisor = &session.supervisor;
        let watchdog = spawn_child(Watchdog, supervisor.clone(), supervisor.get_cell());
        Self {
            queued: Vec::new(),
            writing: None,
            disk_task: None,
            log: JournalLog::new(journal, &fold.state, &session),
            tasks: BackgroundTasks::default(),
            turn_loop: TurnLoopHandle::start(fold, watchdog.clone(), &session),
            admission: AdmissionSlot::default(),
            calls: CallActors::default(),
            replies: PendingReplies::default(),
            closing: Closing::default(),
            watchdog,
            session,
        }
    }

    pub(super) fn environment(&self) -> SessionEnvironment<'_> {
        SessionEnvironment { session: &self.session, calls: &self.calls, replies: &self.replies }
    }

    pub(super) fn enqueue(&mut self, mut effects: Vec<Effect>) {
        self.queued.append(&mut effects);
    }

    /// Starts the next batch, unless one is being written.
    pub(super) fn run_queued(&mut self, core: &SessionCore) {
        if self.writing.is_some() {
            return;
        }
        let batch = std::mem::take(&mut self.queued);
        let writes = Vec::from_iter(batch.iter().filter_map(|effect| match effect {
            Effect::Journal(write) => Some(write),
            _ => None,
        }));
        if writes.is_empty() {
            self.run_batch(batch, Vec::new(), core);
        } else {
            self.log.write(&writes, &self.calls, &self.session);
            self.writing = Some(batch);
        }
    }

    /// Runs the batch that has been written. `offsets` has one entry for each write that succeeded.
    /// Returns the effects that a failed write has kept from running.
    pub(super) fn run_written(&mut self, offsets: Vec<u64>, core: &SessionCore) -> Vec<Effect> {
        let batch = self.writing.take().unwrap_or_default();
        self.run_batch(batch, offsets, core)
    }

    /// Tells those who wait for the run, even if the core has ended that run since.
    pub(super) fn on_write_failed(
        &mut self,
        error: JournalError,
        unreached: &[Effect],
        core: &SessionCore,
    ) -> ActorProcessingErr {
        let mut waiters = core.run_waiters().to_vec();
        let mut is_answer_lost = false;
        for effect in unreached.iter().chain(&self.queued) {
            match effect {
                Effect::Reply(id, ReplyValue::RunEnded { .. }) => waiters.push(*id),
                Effect::Journal(JournalEffect::Append(record)) => {
                    is_answer_lost |= matches!(record.event, Event::Response(_));
                }
                _ => {}
            }
        }
        self.give_up(error, waiters, is_answer_lost, core)
    }

    /// Work that cannot be recorded must not go on, so the Supervisor fails and takes it along.
    pub(super) fn give_up(
        &mut self,
        error: JournalError,
        waiters: Vec<ReplyId>,
        is_answer_lost: bool,
        core: &SessionCore,
    ) -> ActorProcessingErr {
        tracing::error!(%error, "the journal cannot be used");
        let message = format!("{error}. All before that is kept; resume once it is put right");
        let mut result = self.run_result(Outcome::Failed { message }, core);
        result.is_suspended = true;
        if is_answer_lost {
            result.answer.clear();
        }
        for waiter in waiters {
            if let Some(PendingReply::Run(port, _)) = self.replies.remove(waiter) {
                let _ = port.send(Ok(result.clone()));
            }
        }
        error.into()
    }

    /// Stops at the first write that has no offset, since that one failed, and returns the rest.
    fn run_batch(
        &mut self,
        batch: Vec<Effect>,
        offsets: Vec<u64>,
        core: &SessionCore,
    ) -> Vec<Effect> {
        let mut offsets = offsets.into_iter();
        let mut batch = batch.into_iter();
        while let Some(effect) = batch.next() {
            match effect {
                Effect::Journal(write) => {
                    let Some(offset) = offsets.next() else {
                        return std::iter::once(Effect::Journal(write)).chain(batch).collect();
                    };
                    if let JournalEffect::Append(record) = write {
                        self.tasks.on_record(&record, &self.session);
                        self.log.on_appended(record, offset);
                    }
                }
                Effect::Disk(request) => {
                    self.disk_task = disk::start(request, &mut self.replies, &self.session);
                }
                Effect::Timer(effect) => send_to(&self.watchdog, WatchdogMsg::Change(effect)),
                Effect::TurnLoop(effect) => self.turn_loop.run(effect, &mut self.session),
                Effect::Request(effect) => self.admission.run(effect, &self.session),
                Effect::Publish(effect) => self.log.publish(effect),
                Effect::Budget(effect) => self.run_budget_effect(effect),
                Effect::Call(call, effect) => self.calls.run(call, effect, &self.session),
                Effect::Task(effect) => self.tasks.run(effect, &self.session),
                Effect::Reply(id, value) => {
                    if let Some(reply) = self.replies.remove(id) {
                        self.reply(reply, value, core);
                    }
                }
                Effect::StopTopSession(outcome) => {
                    report(&self.session.position.top_actor, AgentInput::StoppedByHook(outcome));
                }
                Effect::Close => self.closing.begin(&self.session, core.state()),
            }
        }
        Vec::new()
    }

    fn run_budget_effect(&mut self, effect: BudgetEffect) {
        let parent = self.session.parent_budget.as_ref();
        match effect {
            BudgetEffect::Open { limits, spent } => {
                let outer = parent.map(|parent| parent.shared_budget.clone());
                self.session.run_budget =
                    Some(SharedBudget::new("its parent's", limits, spent, outer));
            }
            BudgetEffect::Close => self.session.run_budget = None,
            BudgetEffect::Charge(spent) => {
                if let Some(budget) = &self.session.run_budget {
                    budget.charge(spent);
                }
            }
            BudgetEffect::ChargeParent(spent) => {
                if let Some(parent) = parent {
                    parent.shared_budget.charge(spent);
                }
            }
            BudgetEffect::Report(total, progress) => {
                if let Some(parent) = parent {
                    (parent.report)(total, progress);
                }
            }
        }
    }

    /// A sender that has stopped waiting needs no answer, so failures to send are ignored.
    fn reply(&mut self, reply: PendingReply, value: ReplyValue, core: &SessionCore) {
        use PendingReply as Reply;
        let session = &self.session;
        match (reply, value) {
            (Reply::Run(port, _), value) => self.reply_to_run(port, value, core),
            (Reply::Steer(port, _) | Reply::SetModel(port, _) | Reply::Command(port), value) => {
                let result = match value {
                    ReplyValue::Rejected(rejection) => Err(error_for(rejection)),
                    _ => Ok(()),
                };
                let _ = port.send(result);
            }
            (Reply::SetAutonomy(port, level), _) => _ = port.send(Ok(level)),
            (Reply::Bool(port), ReplyValue::Bool(value)) => _ = port.send(value),
            (Reply::Question(port), ReplyValue::UserAnswer(answer)) => _ = port.send(answer),
            (Reply::Recorded(port), ReplyValue::Done) => _ = port.send(()),
            (Reply::Bool(_) | Reply::Question(_) | Reply::Recorded(_), _) => {}
            (Reply::Delegation(port, call, task_request), value) => {
                let target = sub_agents::target(call, *task_request, value, &self.calls, session);
                let _ = port.send(target.map_err(ToolError::failed));
            }
            (Reply::Status(port), _) => _ = port.send(status::status(core, &self.environment())),
            (Reply::Inspect(port), _) => status::inspect(port, core, &self.environment()),
            (Reply::Subscribe(port, cursor), _) => {
                _ = port.send(Ok(self.log.subscribe(cursor, session)))
            }
            (Reply::Fork(port), _) => disk::fork(port, core.state(), session),
        }
    }

    fn reply_to_run(&self, port: ReplyPort<RunResult>, value: ReplyValue, core: &SessionCore) {
        let result = match value {
            ReplyValue::RunEnded { outcome, is_suspended, duration } => {
                Ok(RunResult { is_suspended, duration, ..self.run_result(outcome, core) })
            }
            ReplyValue::StoredResult { key } => {
                return stored_result::reply(key, port, &self.session);
            }
            ReplyValue::Rejected(Rejection::Interrupted) => {
                Ok(self.unstarted_run_result(StopReason::Interrupted, "interrupted".into(), core))
            }
            ReplyValue::Rejected(blocked @ Rejection::BlockedByHook(_)) => Ok(
                self.unstarted_run_result(StopReason::Hook, error_for(blocked).to_string(), core)
            ),
            ReplyValue::Rejected(rejection) => Err(error_for(rejection)),
            _ => return,
        };
        let _ = port.send(result);
    }

    /// The core's state still holds the run whose end is being reported, since the next run cannot
    /// start before a later effect has prepared it.
    fn run_result(&self, outcome: Outcome, core: &SessionCore) -> RunResult {
        let id = self.session.files.id().clone();
        RunResult::from_state(id, core.state(), outcome, self.session.is_watched())
    }

    fn unstarted_run_result(
        &self,
        reason: StopReason,
        message: String,
        core: &SessionCore,
    ) -> RunResult {
        RunResult {
            answer: String::new(),
            files_changed: Vec::new(),
            refused: Vec::new(),
            tally: Default::default(),
            duration: Duration::ZERO,
            ..self.run_result(Outcome::Stopped { reason, message }, core)
        }
    }
}
