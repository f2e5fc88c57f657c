//! The entry point: each input is routed to the flow that handles it.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use troupe_core::router::Candidate;
use troupe_core::{CallId, Failure, State, Timestamp};

use crate::context::{Context, SessionData};
use crate::flows::{
    DiskWait, Parts, agents, alarms, calls, commands, records, requests, run_end, run_start,
};
use crate::{
    DiskResult, Effect, Environment, HookStage, Input, Now, ReplyId, ReplyValue, SessionModel,
    Settings, TaskInput,
};

/// One session's decisions. It does nothing itself: inputs and the time go in, and effects come out.
pub struct SessionCore {
    data: SessionData,
    parts: Parts,
    /// The inputs that came while the session waited for the disk.
    deferred: VecDeque<Input>,
}

/// What a run is waiting for, beyond what the journal shows.
#[derive(Debug)]
pub enum WaitingFor {
    /// Its provider, which has failed like this.
    Outage(Failure),
    /// Admission of its next request.
    Admission,
}

impl SessionCore {
    /// A session whose journal folds to `state`, and ends with the record `last_seq`. `candidates` are
    /// the models that the router may switch to, if it chooses.
    pub fn new(
        settings: Settings,
        state: State,
        last_seq: u64,
        model: Arc<dyn SessionModel>,
        candidates: Option<Vec<Candidate>>,
    ) -> Self {
        let mut parts = Parts::new(last_seq);
        parts.requests.set_candidates(candidates);
        let data = SessionData::new(settings, state, last_seq, model);
        Self { data, parts, deferred: VecDeque::new() }
    }

    /// Handles `input`, and adds what should be done to `effects`.
    pub fn handle(
        &mut self,
        input: Input,
        now: Now,
        environment: &dyn Environment,
        effects: &mut Vec<Effect>,
    ) {
        let parts = &mut self.parts;
        let context = &mut Context::new(&mut self.data, now, environment, effects);
        if parts.disk_wait.is_some() && !matches!(input, Input::Disk(_)) {
            self.deferred.push_back(input);
            return;
        }
        handle_input(parts, input, context);
        while parts.disk_wait.is_none()
            && let Some(input) = self.deferred.pop_front()
        {
            handle_input(parts, input, context);
        }
    }

    /// The fold of all records, including those whose effects have not run yet.
    pub fn state(&self) -> &State {
        &self.data.state
    }

    /// Whether a run is under way, or is being prepared.
    pub fn has_run(&self) -> bool {
        self.parts.run.is_active() || matches!(self.parts.disk_wait, Some(DiskWait::StartRun(..)))
    }

    /// The senders that wait for the result of the current run.
    pub fn run_waiters(&self) -> &[ReplyId] {
        self.parts.run.waiters()
    }

    /// What the run's next request waits for, if anything.
    pub fn waiting_for(&self, environment: &dyn Environment) -> Option<WaitingFor> {
        let provider = self.data.model.setup().model.provider();
        match self.parts.requests.outage_cause(provider, environment) {
            Some(cause) => Some(WaitingFor::Outage(cause.clone())),
            None => self.parts.requests.is_queued().then_some(WaitingFor::Admission),
        }
    }

    /// How many approvals and questions wait for the user.
    pub fn pending_questions(&self) -> usize {
        self.parts.approvals.pending_count()
    }

    /// The model's latest call or words, in a line.
    pub fn activity(&self) -> &str {
        self.parts.children.activity()
    }

    /// The time of the latest record, if there has been one since the session was opened.
    pub fn last_recorded(&self) -> Option<Timestamp> {
        self.data.last_recorded
    }

    /// The running calls of `Task`.
    pub fn delegating_calls(&self) -> impl Iterator<Item = CallId> {
        self.parts.calls.delegating_calls()
    }
}

fn handle_input(parts: &mut Parts, input: Input, context: &mut Context) {
    match input {
        Input::Opened { spend_known_to_parent } => {
            if let Some(reported) = spend_known_to_parent {
                parts.children.report_unreported_spend(reported, context);
            }
        }
        Input::Command(command) => commands::on_command(parts, command, context),
        Input::Alarm(alarm) => alarms::on_alarm(parts, alarm, context),
        Input::StepProposed { seen, step } => {
            requests::on_step_proposed(parts, seen, step, context)
        }
        Input::TurnLoopCrashed { reason } => {
            requests::on_turn_loop_failed(parts, format!("it crashed ({reason})"), context);
        }
        Input::KilledActorGone => parts.approvals.withdraw_abandoned(context),
        Input::Request(input) => requests::on_request_input(parts, input, context),
        Input::Call(call, input) => calls::on_call_input(parts, call, input, context),
        Input::Agent(input) => agents::on_agent_input(parts, input, context),
        Input::Task(input) => on_task_input(parts, input, context),
        Input::Disk(result) => on_disk_result(parts, result, context),
    }

    requests::verify_if_ready(parts, context);
    records::react_to_new_records(parts, context);
    if parts.disk_wait.is_none() {
        run_end::end_run_if_ready(parts, context);
        commands::close_if_ready(parts, context);
    }
}

fn on_task_input(parts: &mut Parts, input: TaskInput, context: &mut Context) {
    match input {
        TaskInput::GitStatus(notes) => run_start::on_git_status(parts, notes, context),
        TaskInput::HooksFinished { stage, round, results } => match stage {
            HookStage::Command => commands::on_command_hooks(parts, round, results, context),
            HookStage::Compaction => requests::on_compaction_hooks(parts, round, results, context),
            HookStage::Finish => requests::on_finish_hooks(parts, round, results, context),
            HookStage::Close => parts.hooks.finish_for_close(round, &results, context),
        },
        TaskInput::RecordSnapshot { event, reply } if parts.run.is_active() => {
            context.record(*event);
            context.reply(reply, ReplyValue::Done);
        }
        TaskInput::RecordSnapshot { reply, .. } => context.reply(reply, ReplyValue::Cancelled),
        TaskInput::Verified { seq, result } => requests::on_verified(parts, seq, result, context),
        TaskInput::FinalSnapshotTaken => parts.run.set_taking_final_snapshot(false),
    }
}

fn on_disk_result(parts: &mut Parts, result: DiskResult, context: &mut Context) {
    match (parts.disk_wait.take(), result) {
        (Some(DiskWait::StartRun(kind, reply)), DiskResult::PrepareRun(inputs)) => {
            run_start::on_run_prepared(parts, kind, reply, *inputs, context);
        }
        (Some(DiskWait::Steer(prompt, reply)), DiskResult::SaveAttachments(attachments)) => {
            commands::record_steering(parts, prompt, attachments, reply, context);
        }
        // The next run journals the change.
        (Some(DiskWait::SetModel(reply)), DiskResult::ChooseModel { model, candidates }) => {
            context.set_model(model);
            parts.requests.set_candidates(candidates);
            context.reply(reply, ReplyValue::Done);
        }
        (Some(DiskWait::SetModel(_)), DiskResult::ChooseModelFailed) => {}
        (
            Some(DiskWait::ResumeAgent(call, choice, reply)),
            DiskResult::SessionExists(is_stored),
        ) => {
            calls::resume_agent(parts, call, choice, is_stored, reply, context);
        }
        (_, result) => unreachable!("{result:?} does not answer the disk request"),
    }
    commands::run_queued_commands(parts, context);
}
