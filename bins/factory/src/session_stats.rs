//! What a session did and what got in its way, counted from its journal.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use troupe_actors::cache::CacheStatus;
use troupe_actors::journal::{self, Reader, SessionFiles, Store};
use troupe_actors::provider::FailureKind;
use troupe_actors::view::{CallView, SessionView, ViewChange};
use troupe_actors::{
    Event, Failure, ModelResponse, NudgeCause, Outcome, Output, Record, SessionId, Spend,
    StopReason, Timestamp, text,
};

use crate::error::Result;

/// The longest digest of one session that an agent is shown.
const DIGEST_CHARS: usize = 5000;

/// A kind of friction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FrictionKind {
    ToolError,
    Refusal,
    Nudge,
    Stop,
    Interrupt,
    CacheBreak,
    Poll,
    Retry,
    Compaction,
}

/// How often each kind of friction occurred, by its tool or its cause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Friction(BTreeMap<FrictionKind, BTreeMap<String, u32>>);

impl Friction {
    pub(crate) fn count(&self, kind: FrictionKind) -> u32 {
        self.0.get(&kind).map_or(0, |causes| causes.values().sum())
    }

    /// Each kind and cause, with how often it occurred.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (FrictionKind, &str, u32)> {
        self.0.iter().flat_map(|(&kind, causes)| {
            causes.iter().map(move |(cause, &times)| (kind, cause.as_str(), times))
        })
    }

    fn add(&mut self, kind: FrictionKind, cause: &str, times: u32) {
        *self.0.entry(kind).or_default().entry(text::first_line(cause, 64)).or_default() += times;
    }
}

/// The statistics of one session.
#[derive(Default)]
pub(crate) struct SessionStats {
    /// The friction of the session and of its sub-agents.
    pub(crate) friction: Friction,
    pub(crate) tally: Spend,
    /// How long the session ran, without any time between a crash and its resume.
    pub(crate) time: Duration,
    pub(crate) outcome: Option<Outcome>,
    agents: Vec<SessionId>,
    /// The provider's last failure, if the provider has not answered since.
    outage: Option<String>,
    digest_lines: Vec<DigestLine>,
}

struct DigestLine {
    text: String,
    /// Whether the line is kept even in the digest of a long session.
    is_essential: bool,
}

impl SessionStats {
    /// Reads a session's journal, and those of its sub-agents.
    pub(crate) fn read(store: &Store, files: &SessionFiles) -> Result<Self> {
        let mut stats = StatsCollector::read(files)?;
        stats.tally = journal::stored_status(files)?.total;

        let mut unread_agents = stats.agents.clone();
        let mut seen_agents = HashSet::new();
        while let Some(agent) = unread_agents.pop() {
            if !seen_agents.insert(agent.clone()) {
                continue;
            }
            let Ok(agent_files) = store.find(agent.as_str()) else { continue };
            let Ok(agent_stats) = StatsCollector::read(&agent_files) else { continue };
            for (kind, cause, times) in agent_stats.friction.iter() {
                stats.friction.add(kind, cause, times);
            }
            unread_agents.extend(agent_stats.agents);
        }
        Ok(stats)
    }

    /// The cause, if the provider or the machine ended the session. Such a session says nothing
    /// about its model.
    pub(crate) fn infrastructure_failure(&self) -> Option<String> {
        match self.outcome.as_ref()? {
            Outcome::Stopped { reason: StopReason::Restarts, message } => Some(message.clone()),
            Outcome::Stopped { reason: StopReason::MaxTime, .. } if self.tally.turns == 0 => {
                Some("the provider gave no response in the task's time".into())
            }
            Outcome::Stopped { reason: StopReason::MaxTime, .. } | Outcome::Failed { .. } => {
                self.outage.clone()
            }
            _ => None,
        }
    }

    /// What happened, for an agent to read. For a long session this has only the prompts, the
    /// friction and the answers.
    pub(crate) fn digest(&self) -> String {
        let length: usize = self.digest_lines.iter().map(|line| line.text.len()).sum();
        let is_short = length <= DIGEST_CHARS;
        let kept = self.digest_lines.iter().filter(|line| is_short || line.is_essential);
        let texts: Vec<&str> = kept.map(|line| line.text.as_str()).collect();
        text::clip(&texts.join("\n"), DIGEST_CHARS)
    }
}

/// Collects the statistics of a single journal, without its sub-agents'.
struct StatsCollector {
    stats: SessionStats,
    view: SessionView,
    /// When the previous record was written, if a run is under way.
    previous_record_at: Option<Timestamp>,
}

impl StatsCollector {
    fn read(files: &SessionFiles) -> Result<SessionStats> {
        let mut collector = Self {
            stats: SessionStats::default(),
            view: SessionView::new(files.id().clone()),
            previous_record_at: None,
        };
        for record in Reader::open(files)? {
            collector.apply(&record?);
        }
        Ok(collector.stats)
    }

    fn apply(&mut self, record: &Record) {
        self.count_time(record);
        for change in self.view.apply(record) {
            if let ViewChange::CallStarted { call } = &change {
                self.apply_call(call);
            } else if let Some((call, output)) = change.result_for_caller() {
                self.apply_result(call, output);
            }
        }

        match &record.event {
            Event::Prompt { text, .. } => self.add_line("user", text, 800, true),
            Event::Response(reply) => self.apply_response(reply),
            Event::RequestFailed { failure, .. } => self.apply_failure(failure),
            Event::Note(note) => {
                // Waking from a long sleep beside jobs that make progress is no fault of the model.
                if let Some(cause) = note.cause
                    && cause != NudgeCause::Overslept
                {
                    self.add_friction(FrictionKind::Nudge, &variant_name(cause), &note.text);
                }
            }
            Event::Compacted { .. } => {
                self.stats.outage = None;
                self.add_friction(FrictionKind::Compaction, "full window", "");
            }
            Event::AgentStarted { agent, .. } => self.stats.agents.push(agent.clone()),
            Event::Rewound { .. } => {
                self.add_friction(FrictionKind::Interrupt, "rewind", "the user took a prompt back");
            }
            Event::RunEnded { outcome, .. } => self.apply_outcome(outcome),
            _ => {}
        }
    }

    fn count_time(&mut self, record: &Record) {
        // The time before a run's start is not counted, even if a crash left a run under way.
        if let Event::RunStarted { .. } = record.event {
            self.previous_record_at = Some(record.at);
        } else if let Some(previous) = self.previous_record_at {
            self.stats.time += record.at.since(previous);
            self.previous_record_at = Some(record.at);
        }
    }

    fn apply_response(&mut self, reply: &ModelResponse) {
        self.stats.outage = None;
        let is_answer = reply.calls().next().is_none();
        self.add_line("agent", &reply.text(), 400, is_answer);

        let Some(check) = reply.cache else { return };
        let cause = match check.finding {
            CacheStatus::Missed => "missed",
            CacheStatus::Expired { .. } => "expired",
            CacheStatus::Broke { cause: None, .. } => "broken",
            _ => return,
        };
        self.add_friction(FrictionKind::CacheBreak, cause, &check.finding.to_string());
    }

    fn apply_failure(&mut self, failure: &Failure) {
        let is_caused_by_model = matches!(
            failure.kind,
            FailureKind::OutputLimited
                | FailureKind::Overflow
                | FailureKind::Unusable
                | FailureKind::UnusableSummary
        );
        self.stats.outage = if is_caused_by_model { None } else { Some(failure.message.clone()) };
        self.add_friction(FrictionKind::Retry, &variant_name(failure.kind), &failure.message);
    }

    fn apply_call(&mut self, call: &CallView) {
        let checks_jobs = call.tool == "Jobs"
            && call.parent.is_none()
            && matches!(call.input["action"].as_str(), Some("list" | "output"));
        let command = call.input["command"].as_str().unwrap_or_default();
        let sleeps = command.trim_start().starts_with("sleep ");
        // The end of an awaited job wakes the model, so checking or sleeping meanwhile is waste.
        let has_awaited_job = self.view.running_jobs().any(|job| job.is_awaited);

        if (checks_jobs || sleeps) && has_awaited_job {
            self.add_friction(FrictionKind::Poll, &call.tool, &describe_call(call));
        } else if call.parent.is_none() {
            self.add_line("call", &describe_call(call), 400, false);
        }
    }

    fn apply_result(&mut self, call: &CallView, output: &Output) {
        if output.is_error {
            let kind =
                if call.is_refused() { FrictionKind::Refusal } else { FrictionKind::ToolError };
            let detail = format!("{} → {}", text::clip(&describe_call(call), 150), output.text);
            self.add_friction(kind, &call.tool, &detail);
        } else if call.parent.is_none() {
            self.add_line("result", &output.text, 200, false);
        }
    }

    fn apply_outcome(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Stopped { reason: StopReason::Interrupted, message } => {
                self.add_friction(FrictionKind::Interrupt, "interrupt", message);
            }
            Outcome::Stopped { reason, message } => {
                self.add_friction(FrictionKind::Stop, &variant_name(reason), message);
            }
            Outcome::Failed { message } => self.add_friction(FrictionKind::Stop, "failed", message),
            _ => {}
        }
        self.stats.outcome = Some(outcome.clone());
        self.previous_record_at = None;
    }

    fn add_line(&mut self, speaker: &str, content: &str, max_chars: usize, is_essential: bool) {
        let content = content.trim();
        if !content.is_empty() {
            let text = format!("{speaker}: {}", text::clip(content, max_chars));
            self.stats.digest_lines.push(DigestLine { text, is_essential });
        }
    }

    fn add_friction(&mut self, kind: FrictionKind, cause: &str, detail: &str) {
        self.stats.friction.add(kind, cause, 1);
        let text = format!("[{}: {cause}] {}", variant_name(kind), text::clip(detail, 400));
        self.stats.digest_lines.push(DigestLine { text, is_essential: true });
    }
}

/// A Script's source, shortened, or any other call's label.
fn describe_call(call: &CallView) -> String {
    match call.script_source() {
        Some(source) => text::clip(source, 300),
        None => call.label(),
    }
}

/// The stored name of an enum's variant, with spaces for its underscores.
pub(crate) fn variant_name(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().replace('_', " ")
}
