//! The counters that the rules watch, which are reset with each run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CheckState, RepeatCounter, State};
use crate::event::{Route, RouteReason};
use crate::{
    CallId, Event, FailureKind, FinishReason, ModelResponse, NudgeCause, Output, Record, SCRIPT,
    Spend, SummaryPlan, Timestamp,
};

/// The state of one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunState {
    /// What the run has spent.
    pub tally: Spend,
    /// What the runs that this run finishes had spent of the same budget.
    spent_earlier: Spend,
    /// Whether the run has had a prompt or a request, so that a further prompt steers it.
    pub(super) has_begun: bool,
    /// How many calls were refused before the run.
    pub(super) earlier_refused_calls: usize,
    /// The model's latest text since the last prompt.
    pub answer: String,
    /// The answer that the reminder of open to-dos sent back, until anything follows the reminder
    /// other than changes to the list.
    pub(crate) answer_before_reminder: Option<String>,
    /// The files that the run has changed, by any means.
    pub files: BTreeSet<PathBuf>,
    /// Whether the model has checked its changes.
    pub checks: CheckState,
    /// What the run's `verify` command has said of the latest answer.
    pub verify: VerifyState,
    /// How often the `verify` command has failed since the last prompt, even in earlier runs.
    pub verify_failures: u32,

    /// The attempt number of the latest request.
    pub attempt: u32,
    /// Set if the latest request asks for a summary.
    pub summary: Option<SummaryPlan>,
    /// The output limit that a budget gave the latest request.
    pub output_limit: Option<u64>,
    /// How many tokens of the latest request's response the journal has recorded.
    pub streamed_tokens: u64,
    /// The output tokens of the latest complete response.
    pub last_output_tokens: u64,
    /// How each attempt since the last response has failed.
    pub failures: Vec<FailureKind>,
    /// Restarts of the turn loop since the last response.
    pub restarts: u32,

    /// Responses in a row with neither text nor a call.
    pub empty_responses: u32,
    /// Responses in a row that the output limit truncated.
    pub truncated_responses: u32,
    /// How much the model has been repeating itself.
    pub repeats: RepeatCounter,
    /// Long sleeps in a row in which no job made progress.
    pub stalls: u32,
    /// Since when the model has only made waits that returned nothing new.
    pub waiting_since: Option<Timestamp>,
    /// The causes for which the model has been nudged.
    nudges: BTreeSet<NudgeCause>,
    /// Answers that custom rules have objected to, with no call in between.
    pub objections: u32,
    /// Answers that a Stop hook has objected to.
    #[serde(default)]
    pub stop_blocks: u32,
    /// The providers that the router has given up on.
    #[serde(default)]
    pub abandoned_providers: Vec<String>,

    /// Whether the user is waiting for a summary.
    pub compaction_asked: bool,
    /// Whether the run exists only to make that summary.
    pub only_compacts: bool,
    /// Whether the last response was truncated text, which the next response continues.
    answer_continues: bool,
    /// The run's duration up to its latest record, without the time that its process was dead.
    active_time: Duration,
    last_record_at: Timestamp,
}

/// What a run's `verify` command has said of an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VerifyState {
    /// The command has not run, or has not ended.
    #[default]
    Pending,
    /// The command passed.
    Passed,
    /// The command failed like this.
    Failed(String),
}

impl RunState {
    /// Returns how long the run has been active.
    pub fn elapsed(&self, now: Timestamp) -> Duration {
        self.active_time + now.since(self.last_record_at)
    }

    /// Returns the time of the run's latest record.
    pub fn last_active(&self) -> Timestamp {
        self.last_record_at
    }

    /// Returns the spending that counts against the run's budget.
    pub fn budget_spent(&self) -> Spend {
        let mut spent = self.spent_earlier;
        spent += self.tally;
        spent
    }

    /// Returns how many attempts since the last response have failed with `kind`.
    pub(crate) fn failure_count(&self, kind: FailureKind) -> usize {
        self.failures.iter().filter(|&&failure| failure == kind).count()
    }

    /// Returns the run after `record`, which `state` has not applied yet.
    pub(super) fn after(mut self, record: &Record, state: &State) -> Self {
        match &record.event {
            Event::RunStarted { recovered: true, .. } => {
                // The provider gets all its retries again.
                self.failures.retain(|kind| !kind.is_unavailability());
                self.last_record_at = record.at;
            }
            Event::RunStarted { budget, .. } => {
                return self.next_run(budget.continued, record.at, state);
            }
            // These can come between runs, long after the last record, so they do not add time.
            Event::Hook(_)
            | Event::Restricted(_)
            | Event::WorktreePlanned(_)
            | Event::WorktreeReady(_)
            | Event::FilesPlanned { call: None, .. }
            | Event::Forked { .. }
            | Event::Rewound { .. } => {}
            Event::ClockPaused { paused_ms } => {
                self.advance_clock(record.at);
                let paused = Duration::from_millis(*paused_ms);
                self.active_time = self.active_time.saturating_sub(paused);
            }
            _ => {
                self.update_counters(record, state);
                self.checks.apply(&record.event, state);
                self.track_todo_reminder(&record.event, state);
                self.advance_clock(record.at);
            }
        }
        self
    }

    fn next_run(self, continues_budget: bool, started: Timestamp, state: &State) -> Self {
        let mut next = Self {
            last_record_at: started,
            earlier_refused_calls: state.refused_calls.len(),
            verify_failures: self.verify_failures,
            ..Self::default()
        };
        if continues_budget {
            next.spent_earlier = self.budget_spent();
            next.active_time = self.active_time;
        }
        next.answer = self.answer;
        next
    }

    fn advance_clock(&mut self, now: Timestamp) {
        self.active_time = self.elapsed(now);
        self.last_record_at = now;
    }

    fn update_counters(&mut self, record: &Record, state: &State) {
        match &record.event {
            Event::Prompt { .. } => {
                self.answer.clear();
                self.verify_failures = 0;
                self.nudges.remove(&NudgeCause::Misfit);
                self.has_begun = true;
            }
            Event::CompactionAsked { alone } => {
                self.compaction_asked = true;
                self.only_compacts |= alone;
            }
            Event::Note(note) => self.apply_nudge(note.cause),
            Event::Request { attempt, summary, output_limit } => {
                self.attempt = *attempt;
                self.summary = *summary;
                self.output_limit = *output_limit;
                self.streamed_tokens = 0;
                self.has_begun = true;
            }
            Event::ResponseProgress { output_tokens } => self.streamed_tokens = *output_tokens,
            Event::Response(reply) => self.apply_response(reply),
            Event::RequestFailed { failure, .. } => self.failures.push(failure.kind),
            Event::Compacted { .. } => {
                self.failures.clear();
                self.compaction_asked = false;
            }
            Event::Routed(route) => self.apply_route(route),
            Event::Restarted { .. } => self.restarts += 1,
            Event::VerifyEnded { problem: None } => self.verify = VerifyState::Passed,
            Event::VerifyEnded { problem: Some(problem) } => {
                self.verify = VerifyState::Failed(problem.clone());
                self.verify_failures += 1;
            }
            Event::SnapshotTaken(snapshot) => {
                self.files.extend(snapshot.changed.iter().map(|path| snapshot.root.join(path)));
            }
            Event::ToolResult { call, output, .. } => {
                self.apply_result(*call, output, record.at, state);
            }
            Event::JobEnded { job, output } => {
                self.stalls = 0;
                self.waiting_since = None;
                self.files.extend(output.files.iter().cloned());
                if let Some(job) = state.jobs.get(*job) {
                    self.repeats.observe_job(&job.label, output.repeat_key(job.call));
                }
            }
            _ => {}
        }
    }

    fn track_todo_reminder(&mut self, event: &Event, state: &State) {
        let is_other_news = match event {
            Event::Note(note) if note.cause == Some(NudgeCause::OpenTodos) => {
                self.answer_before_reminder = Some(self.answer.clone());
                false
            }
            Event::AnswerKept => {
                if let Some(answer) = &self.answer_before_reminder {
                    self.answer.clone_from(answer);
                }
                true
            }
            Event::Note(note) => !note.topic.is_background(),
            Event::Prompt { .. } | Event::JobStarted { .. } | Event::RunEnded { .. } => true,
            // Words that come with dropping a to-do may say why it was not done.
            Event::Todos { todos } => {
                todos.len() < state.todos.len()
                    && self.answer_before_reminder.as_ref() != Some(&self.answer)
            }
            Event::Response(response) => response.calls().next().is_none(),
            Event::ToolResult { tool, output, .. } => {
                output.is_error || ![SCRIPT, "TodoWrite"].contains(&tool.as_str())
            }
            _ => false,
        };
        if is_other_news {
            self.answer_before_reminder = None;
        }
    }

    /// Whether the model has been nudged for `cause` in this run.
    pub fn was_nudged(&self, cause: NudgeCause) -> bool {
        self.nudges.contains(&cause)
    }

    fn apply_nudge(&mut self, cause: Option<NudgeCause>) {
        self.nudges.extend(cause);
        match cause {
            Some(NudgeCause::Repeating) => self.repeats.nudged = true,
            Some(NudgeCause::Overslept) => self.stalls = 0,
            Some(NudgeCause::Stalled) => self.stalls += 1,
            Some(NudgeCause::Objection) => self.objections += 1,
            Some(NudgeCause::StopHook) => self.stop_blocks += 1,
            _ => {}
        }
    }

    /// Resets the counters if the model changes, so that the new model starts with a clean record.
    fn apply_route(&mut self, route: &Route) {
        let Some(previous) = route.from.as_ref().filter(|from| **from != route.to) else { return };
        self.failures.clear();
        self.repeats = RepeatCounter::default();
        self.empty_responses = 0;
        self.truncated_responses = 0;
        if route.reason == RouteReason::Outage {
            self.abandoned_providers.push(previous.provider().into());
        }
    }

    fn apply_response(&mut self, response: &ModelResponse) {
        let text = response.text();
        let has_text = !text.trim().is_empty();
        let has_calls = response.calls().next().is_some();
        let is_truncated = response.stop == FinishReason::Cut;

        if self.answer_continues {
            self.answer += &text;
        } else if has_text {
            self.answer = text;
        }
        self.answer_continues = is_truncated && has_text && !has_calls;

        self.verify = VerifyState::Pending;
        self.last_output_tokens = response.usage.output_tokens;
        self.empty_responses = if has_text || has_calls { 0 } else { self.empty_responses + 1 };
        self.truncated_responses = if is_truncated { self.truncated_responses + 1 } else { 0 };
        if has_calls {
            self.objections = 0;
        }
        // The run gave up on the summary that the user asked for, and went on without it.
        if self.failures.contains(&FailureKind::UnusableSummary) {
            self.compaction_asked = false;
        }
        self.restarts = 0;
        self.failures.clear();
    }

    fn apply_result(&mut self, call: CallId, output: &Output, at: Timestamp, state: &State) {
        if output.changed
            && let Some(plan) = state.plans.get(&call)
        {
            self.files.extend(plan.changes.iter().map(|change| change.path.clone()));
        }
        self.files.extend(output.files.iter().cloned());

        let Some(open) = state.open_call(call) else { return };
        if output.waited {
            self.waiting_since.get_or_insert(self.last_record_at.min(at));
        } else if self.repeats.observe_call(&open.call, output.repeat_key(call)) {
            self.waiting_since = None;
        }
    }
}
