//! The counters that the rules watch, which start afresh with each run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Repeats, State};
use crate::router::Reason;
use crate::{
    CallId, Cause, Event, FailureKind, Output, Record, Reply, Stop, SummaryPlan, Tally, Timestamp,
};

/// One run so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// What it has spent.
    pub tally: Tally,
    /// What the runs that it finishes had spent of the same budget.
    earlier: Tally,
    /// Whether it has had a prompt or a request, so that a prompt steers it.
    pub(super) has_begun: bool,
    /// How many calls were refused before it.
    pub(super) earlier_refused_calls: usize,
    /// The model's latest words since the last prompt.
    pub answer: String,
    /// The files that it has changed, by any means.
    pub files: BTreeSet<PathBuf>,
    /// The latest request's attempt.
    pub attempt: u32,
    /// What it asks for, if that is a summary.
    pub summary: Option<SummaryPlan>,
    /// The output limit that a budget gave it.
    pub output_limit: Option<u64>,
    /// How much of its response is known to have come.
    pub streamed_tokens: u64,
    /// How long the latest whole response was.
    pub last_output_tokens: u64,
    /// How each attempt since the last response has failed.
    pub failures: Vec<FailureKind>,
    /// Restarts of the turn loop since the last response.
    pub restarts: u32,
    /// Responses in a row with neither text nor a call.
    pub silent: u32,
    /// Responses in a row that the output limit cut.
    pub cut: u32,
    /// How much the model has been repeating itself.
    pub repeats: Repeats,
    /// Long sleeps in a row in which no job made progress.
    pub stalls: u32,
    /// Since when the model has done nothing but wait in vain.
    pub waiting_since: Option<Timestamp>,
    /// Whether it has been reminded of its to-dos.
    pub reminded: bool,
    /// Whether it has been warned of its budget.
    pub warned: bool,
    /// Whether it has been told that its answer does not fit the schema.
    pub corrected: bool,
    /// Answers that the embedding program's rules have objected to, with no call in between.
    pub objections: u32,
    /// Answers that a Stop hook has objected to.
    #[serde(default)]
    pub stop_blocks: u32,
    /// The providers that the router has given up on.
    #[serde(default)]
    pub abandoned: Vec<String>,
    /// Whether the user is waiting for a summary.
    pub compaction_asked: bool,
    /// Whether the run is for nothing else.
    pub only_compacts: bool,
    /// Whether the last response was text that the next one is to finish.
    answer_continues: bool,
    /// The time up to its latest record, less any for which its process was dead.
    active: Duration,
    latest: Timestamp,
}

impl Run {
    /// How long it has been going.
    pub fn elapsed(&self, now: Timestamp) -> Duration {
        self.active + now.since(self.latest)
    }

    /// The time of its latest record.
    pub fn last_active(&self) -> Timestamp {
        self.latest
    }

    /// What counts against its budget.
    pub fn budget_spent(&self) -> Tally {
        let mut spent = self.earlier;
        spent += self.tally;
        spent
    }

    /// The run after `record`. `state` has not had that yet.
    pub(super) fn after(mut self, record: &Record, state: &State) -> Self {
        match &record.event {
            Event::RunStarted { recovered: true, .. } => {
                // The provider gets all its retries again.
                self.failures.retain(|kind| !kind.is_unavailability());
                return Self { latest: record.at, ..self };
            }
            Event::RunStarted { budget, .. } => {
                let mut next = Self {
                    latest: record.at,
                    earlier_refused_calls: state.refused_calls.len(),
                    ..Self::default()
                };
                if budget.continued {
                    next.earlier = self.budget_spent();
                    next.active = self.active;
                }
                return Self { answer: self.answer, ..next };
            }
            // These can come between runs, long after the last record.
            Event::Hook(_)
            | Event::Restricted(_)
            | Event::WorktreePlanned(_)
            | Event::WorktreeReady(_)
            | Event::FilesPlanned { call: None, .. }
            | Event::Forked { .. }
            | Event::Rewound { .. } => return self,
            Event::Prompt { .. } => {
                (self.answer, self.corrected) = Default::default();
                self.has_begun = true;
            }
            Event::CompactionAsked { alone } => {
                self.compaction_asked = true;
                self.only_compacts |= alone;
            }
            Event::Note(note) => self.take_note(note.cause),
            Event::Request { attempt, summary, output_limit } => {
                self.attempt = *attempt;
                self.summary = *summary;
                self.output_limit = *output_limit;
                self.streamed_tokens = 0;
                self.has_begun = true;
            }
            Event::ResponseProgress { output_tokens } => self.streamed_tokens = *output_tokens,
            Event::Response(reply) => {
                self.last_output_tokens = reply.usage.output_tokens;
                self.take_reply(reply);
            }
            Event::RequestFailed { failure, .. } => self.failures.push(failure.kind),
            Event::Compacted { .. } => (self.failures, self.compaction_asked) = Default::default(),
            // Another model starts with a clean record.
            Event::Routed(route)
                if let Some(from) = route.from.as_ref().filter(|it| **it != route.to) =>
            {
                (self.failures, self.repeats, self.silent, self.cut) = Default::default();
                self.abandoned
                    .extend((route.reason == Reason::Outage).then(|| from.provider().into()));
            }
            Event::ClockPaused { paused_ms } => {
                self.active =
                    self.elapsed(record.at).saturating_sub(Duration::from_millis(*paused_ms));
                self.latest = record.at;
            }
            Event::Restarted { .. } => self.restarts += 1,
            Event::SnapshotTaken(snapshot) => {
                self.files.extend(snapshot.changed.iter().map(|path| snapshot.root.join(path)));
            }
            Event::ToolResult { call, output, .. } => {
                self.take_result(*call, output, record.at, state)
            }
            Event::JobEnded { job, output } => {
                (self.stalls, self.waiting_since) = (0, None);
                self.files.extend(output.files.iter().cloned());
                if let Some(job) = state.jobs.get(*job) {
                    self.repeats.observe_job(&job.label, output.gist(job.call));
                }
            }
            _ => {}
        }
        (self.active, self.latest) = (self.elapsed(record.at), record.at);
        self
    }

    fn take_note(&mut self, cause: Option<Cause>) {
        match cause {
            Some(Cause::Repeating) => self.repeats.nudged = true,
            Some(Cause::OpenTodos) => self.reminded = true,
            Some(Cause::Budget) => self.warned = true,
            Some(Cause::Overslept) => self.stalls = 0,
            Some(Cause::Stalled) => self.stalls += 1,
            Some(Cause::Misfit) => self.corrected = true,
            Some(Cause::Objection) => self.objections += 1,
            Some(Cause::StopHook) => self.stop_blocks += 1,
            Some(Cause::Empty | Cause::Cut | Cause::Advice) | None => {}
        }
    }

    fn take_reply(&mut self, reply: &Reply) {
        let (text, idle) = (reply.text(), reply.calls().next().is_none());
        let (blank, cut) = (text.trim().is_empty(), reply.stop == Stop::Cut);
        if self.answer_continues {
            self.answer += &text;
        } else if !blank {
            self.answer = text;
        }
        self.answer_continues = cut && !blank && idle;
        self.silent = if blank && idle { self.silent + 1 } else { 0 };
        self.cut = if cut { self.cut + 1 } else { 0 };
        self.objections = if idle { self.objections } else { 0 };
        let gave_up = self.failures.contains(&FailureKind::UnusableSummary);
        self.restarts = 0;
        self.failures.clear();
        // A summary that was asked for before this response's request could not be had.
        self.compaction_asked &= !gave_up;
    }

    fn take_result(&mut self, call: CallId, output: &Output, at: Timestamp, state: &State) {
        if let Some(plan) = state.plans.get(&call).filter(|_| output.changed) {
            self.files.extend(plan.changes.iter().map(|change| change.path.clone()));
        }
        self.files.extend(output.files.iter().cloned());
        let Some(open) = state.open_call(call) else { return };
        if output.waited {
            self.waiting_since.get_or_insert(self.latest.min(at));
        } else if self.repeats.observe_call(&open.call, output.gist(call)) {
            self.waiting_since = None;
        }
    }
}
