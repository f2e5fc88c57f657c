//! What every part is given while it handles an input: the session's state, and the way to record
//! events and emit effects.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use troupe_core::limits::{Limits, RunBudget};
use troupe_core::rules::{self, RuleInput};
use troupe_core::state::Phase;
use troupe_core::turn::ToolAvailability;
use troupe_core::{CallId, Event, Note, Record, SessionId, State, Timestamp, turn};

use crate::{
    Alarm, BudgetEffect, CallEffect, Effect, Environment, JournalEffect, Progress, PublishEffect,
    Rejection, ReplyId, ReplyValue, SessionModel, TimerEffect, TurnLoopEffect,
};

/// The time at which an input is handled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// The time for records and messages.
    pub timestamp: Timestamp,
    /// The time since the runtime started. It never jumps, so waits are measured with it.
    pub uptime: Duration,
}

/// What stays the same while a session is open.
#[derive(Debug)]
pub struct Settings {
    /// The session's id.
    pub id: SessionId,
    /// The folder that it works in.
    pub cwd: PathBuf,
    /// What each run may spend.
    pub budget: RunBudget,
    /// The name of its type, if it is a sub-agent.
    pub agent_type: Option<String>,
    /// How many sessions are above it in its tree.
    pub depth: u8,
    /// Whether a parent or a fleet pays for it, and takes its reports.
    pub has_owner: bool,
    /// Whether its fleet runs a `verify` command on each answer.
    pub is_verified_by_owner: bool,
    /// Whether it is the session that a person talks to.
    pub is_watched: bool,
    /// The seed of its random numbers.
    pub seed: u64,
}

/// The data that all parts share.
pub(crate) struct SessionData {
    pub(crate) settings: Settings,
    /// The fold of all records, including those that are yet to be written.
    pub(crate) state: State,
    pub(crate) model: Arc<dyn SessionModel>,
    /// The time of the latest record since the session was opened.
    pub(crate) last_recorded: Option<Timestamp>,
    last_seq: u64,
    /// The latest record that concerns the turn loop.
    last_turn_seq: u64,
    random: fastrand::Rng,
}

impl SessionData {
    pub(crate) fn new(
        settings: Settings,
        state: State,
        last_seq: u64,
        model: Arc<dyn SessionModel>,
    ) -> Self {
        Self {
            random: fastrand::Rng::with_seed(settings.seed),
            settings,
            state,
            model,
            last_recorded: None,
            last_seq,
            last_turn_seq: last_seq,
        }
    }
}

/// The handling of one input.
pub(crate) struct Context<'a> {
    pub(crate) now: Now,
    pub(crate) environment: &'a dyn Environment,
    data: &'a mut SessionData,
    effects: &'a mut Vec<Effect>,
    /// The records that the parts have not reacted to yet.
    new_records: Vec<Arc<Record>>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        data: &'a mut SessionData,
        now: Now,
        environment: &'a dyn Environment,
        effects: &'a mut Vec<Effect>,
    ) -> Self {
        Self { now, environment, data, effects, new_records: Vec::new() }
    }

    pub(crate) fn state(&self) -> &State {
        &self.data.state
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.data.settings
    }

    pub(crate) fn limits(&self) -> &'a Limits {
        self.environment.limits()
    }

    pub(crate) fn model(&self) -> &dyn SessionModel {
        &*self.data.model
    }

    pub(crate) fn provider(&self) -> &str {
        self.model().setup().model.provider()
    }

    pub(crate) fn set_model(&mut self, model: Arc<dyn SessionModel>) {
        self.data.model = model;
    }

    pub(crate) fn random(&mut self) -> &mut fastrand::Rng {
        &mut self.data.random
    }

    /// A step that the turn loop proposed before it saw this record is stale.
    pub(crate) fn last_turn_seq(&self) -> u64 {
        self.data.last_turn_seq
    }

    pub(crate) fn is_streaming(&self) -> bool {
        matches!(self.state().phase, Phase::Streaming(_))
    }

    /// Folds `event` into the state, has it written and passed on, and gives its `seq`.
    pub(crate) fn record(&mut self, mut event: Event) -> u64 {
        self.mask_secrets(&mut event);
        if matches!(event, Event::Compacted { .. }) {
            self.emit(JournalEffect::Checkpoint(self.state().clone().into()));
        }

        let seq = self.data.last_seq + 1;
        let record = Arc::new(Record::new(event, seq, self.now.timestamp));
        let was_streaming = self.is_streaming();
        self.data.state.apply(&record);
        self.data.last_seq = seq;
        self.data.last_recorded = Some(record.at);

        self.emit(JournalEffect::Append(record.clone()));
        if was_streaming && !self.is_streaming() {
            self.emit(PublishEffect::EndOfResponse);
        }
        self.pass_on(&record);
        self.new_records.push(record);
        seq
    }

    /// Records a background note, unless the model already knows what it says.
    pub(crate) fn record_note_if_new(&mut self, note: Note) {
        if !self.state().has_sent_note(&note) {
            self.record(Event::Note(note));
        }
    }

    pub(crate) fn warn(&mut self, message: impl Into<String>) {
        self.record(Event::Warning { message: message.into() });
    }

    pub(crate) fn take_new_records(&mut self) -> Vec<Arc<Record>> {
        std::mem::take(&mut self.new_records)
    }

    /// Calls one of the pure [`rules`] with the session as it is now.
    pub(crate) fn evaluate<T>(&self, rule: impl FnOnce(RuleInput<'_>) -> T) -> T {
        let state = self.state();
        let model = self.model();
        rule(RuleInput {
            state,
            limits: self.limits(),
            budget: &state.budget.limits(),
            shared_budgets: &self.environment.shared_budgets(),
            custom_rules: self.environment.custom_rules(),
            disabled_rules: &model.profile().disabled_rules,
            can_run_commands: model.offered("Execute") != ToolAvailability::Unavailable,
            is_verified: state.verify.is_some() || self.settings().is_verified_by_owner,
            window: model.profile().window,
            next_request: rules::request_need(state, model.profile(), model.output()).fixed,
            now: self.now.timestamp,
        })
    }

    pub(crate) fn emit(&mut self, effect: impl Into<Effect>) {
        self.effects.push(effect.into());
    }

    pub(crate) fn emit_for_call(&mut self, call: CallId, effect: CallEffect) {
        self.emit(Effect::Call(call, effect));
    }

    pub(crate) fn set_alarm(&mut self, alarm: Alarm, wait: Duration) {
        self.emit(TimerEffect::Set(alarm, wait));
    }

    pub(crate) fn clear_alarm(&mut self, alarm: Alarm) {
        self.emit(TimerEffect::Clear(alarm));
    }

    pub(crate) fn reply(&mut self, reply: ReplyId, value: ReplyValue) {
        self.emit(Effect::Reply(reply, value));
    }

    pub(crate) fn reject(&mut self, reply: ReplyId, rejection: Rejection) {
        tracing::debug!(?rejection, "command rejected");
        self.reply(reply, ReplyValue::Rejected(rejection));
    }

    /// Tells the parent or the fleet, if the session has one.
    pub(crate) fn report_progress(&mut self, progress: Progress) {
        if self.settings().has_owner {
            self.emit(BudgetEffect::Report(self.state().total, progress));
        }
    }

    /// Tools mask their own results, so only text from elsewhere is masked here.
    fn mask_secrets(&self, event: &mut Event) {
        match event {
            Event::Prompt { text, .. }
            | Event::Note(Note { text, .. })
            | Event::VerifyEnded { problem: Some(text) }
            | Event::Warning { message: text } => self.environment.mask_secrets(text),
            Event::RunStarted { restrictions, .. } => {
                for name in restrictions {
                    self.environment.mask_secrets(name);
                }
            }
            _ => {}
        }
    }

    /// The turn loop and Scripts learn of the session through records alone, in the journal's order.
    fn pass_on(&mut self, record: &Arc<Record>) {
        if turn::needs_event(&record.event) {
            self.data.last_turn_seq = record.seq;
            self.set_alarm(Alarm::TurnLoopStuck(record.seq), self.limits().wedged);
            self.emit(TurnLoopEffect::Send(record.clone()));
        }
        let script = match &record.event {
            Event::Tick { call, .. } => Some(*call),
            Event::ToolResult { call, .. } => call.parent(),
            _ => None,
        };
        if let Some(script) = script {
            self.emit_for_call(script, CallEffect::SendToScript(record.clone()));
        }
    }
}
