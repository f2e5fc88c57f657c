//! Builds one session's trajectory from its records.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use troupe_actors::journal::SessionFiles;
use troupe_actors::provider::ToolSpec;
use troupe_actors::view::SessionView;
use troupe_actors::{
    CallId, Event, ModelResponse, Outcome, Record, RequestPrefix, SessionId, Spend,
};

use super::calls::ExportedCall;
use super::parts::{content, metrics, reasoning, tool_definition, without_empty_fields};
use super::steps::{Step, StepList};

const NOTES: &str = "The totals are the whole session's. Beyond the metrics of its agent steps, \
    they count sub-agents, and the extra.metrics of system steps: summaries, failed attempts, \
    cache renewals and rewound turns.";

pub(super) struct TrajectoryBuilder<'a> {
    files: &'a SessionFiles,
    view: SessionView,
    steps: StepList,
    calls: BTreeMap<CallId, ExportedCall>,
    /// The number of responses so far. Rewound responses keep their numbers.
    turns: u32,
    /// Each setup that is in force or that a rewind may bring back, with its `seq`.
    setups: Vec<(u64, Arc<RequestPrefix>)>,
    tools: Vec<ToolSpec>,
    spent_by_model: BTreeMap<String, Spend>,
    agents: Vec<SessionId>,
    /// What the records that the next rewind takes back have spent.
    rewound_spending: Spend,
    /// The sub-agents that those records have started.
    rewound_agents: Vec<SessionId>,
    origin: Value,
    forked_from: Option<SessionId>,
    outcome: Value,
    warnings: Vec<String>,
}

impl<'a> TrajectoryBuilder<'a> {
    pub(super) fn new(files: &'a SessionFiles) -> Self {
        Self {
            files,
            view: SessionView::new(files.id().clone()),
            steps: StepList::default(),
            calls: BTreeMap::new(),
            turns: 0,
            setups: Vec::new(),
            tools: Vec::new(),
            spent_by_model: BTreeMap::new(),
            agents: Vec::new(),
            rewound_spending: Spend::default(),
            rewound_agents: Vec::new(),
            origin: Value::Null,
            forked_from: None,
            outcome: Value::Null,
            warnings: Vec::new(),
        }
    }

    /// Applies the next record. A record that was rewound is not in the history.
    pub(super) fn apply(&mut self, record: &Record, is_in_history: bool) {
        self.apply_lasting(record, is_in_history);
        if is_in_history {
            self.apply_to_calls(record);
            self.apply_to_steps(record);
        }
    }

    /// Every sub-agent that the session has started, in rewound turns too.
    pub(super) fn agents(&self) -> &[SessionId] {
        &self.agents
    }

    fn setup(&self) -> Option<&Arc<RequestPrefix>> {
        self.setups.last().map(|(_, setup)| setup)
    }

    /// Applies what a rewind does not take back, such as spending.
    fn apply_lasting(&mut self, record: &Record, is_in_history: bool) {
        match &record.event {
            Event::Configured(setup) => self.setups.push((record.seq, setup.clone())),
            Event::Rewound { to } => self.setups.retain(|(seq, _)| seq < to),
            Event::Response(_) => self.turns += 1,
            Event::Assigned(origin) => self.origin = json!(origin),
            Event::AgentStarted { agent, .. } if !self.agents.contains(agent) => {
                self.agents.push(agent.clone());
                if !is_in_history {
                    self.rewound_agents.push(agent.clone());
                }
            }
            Event::Forked { from } => {
                self.forked_from = Some(from.clone());
                self.steps.mark_copied();
            }
            _ => {}
        }

        let Some(spent) = record.event.spending() else { return };
        if let Some(model) = self.setup().map(|setup| setup.model.to_string()) {
            *self.spent_by_model.entry(model).or_default() += spent;
        }
        if !is_in_history {
            self.rewound_spending += spent;
        }
    }

    fn apply_to_calls(&mut self, record: &Record) {
        for change in self.view.apply(record) {
            if let Some(call) = change.call()
                && let Some(exported) = self.calls.get_mut(&call.parent.unwrap_or(call.id))
            {
                exported.apply(call, &change, self.files);
            }
        }
    }

    fn apply_to_steps(&mut self, record: &Record) {
        match &record.event {
            Event::Configured(setup) => self.add_setup(record, setup),
            Event::ToolsFound { tools } => self.declare_tools(tools),
            Event::RunStarted { .. } => {
                self.steps.flush_deferred();
                self.outcome = json!({"status": "unfinished"});
            }
            Event::Prompt { text, .. } => {
                self.steps.push_message(Step::new(record, "user", "prompt", text.as_str()));
            }
            Event::Note(note) => {
                let message = content(&note.text, &note.images, self.files);
                let step = Step::new(record, "system", "note", message)
                    .with_extra("topic", note.topic)
                    .with_extra("cause", note.cause);
                self.steps.push_message(step);
            }
            Event::Request { attempt: 1, .. } => self.steps.start_request(),
            Event::Response(reply) => {
                self.add_response(record, reply);
                self.steps.flush_deferred();
            }
            Event::Compacted { .. } => self.steps.flush_deferred(),
            Event::Warning { message } => self.warnings.push(message.clone()),
            Event::RunEnded { outcome, .. } => {
                self.steps.flush_deferred();
                self.outcome = json!(outcome);
            }
            Event::Rewound { .. } => self.add_rewind(record),
            _ => {}
        }

        if let Some(step) = system_step(record) {
            self.steps.push(step);
        }
    }

    fn add_setup(&mut self, record: &Record, setup: &RequestPrefix) {
        let previous = self.setups.iter().rev().nth(1);
        let message = if previous.is_some_and(|(_, previous)| previous.system == setup.system) {
            format!("From here the model is {}, with the same system prompt.", setup.model)
        } else {
            setup.system.clone()
        };
        let step = Step::new(record, "system", "configured", message)
            .with_extra("model_name", &setup.model)
            .with_extra("reasoning_effort", setup.effort)
            .with_extra("tool_mode", setup.tool_mode)
            .with_extra("tools", Vec::from_iter(setup.tools.iter().map(|tool| &tool.name)));

        self.steps.push(step);
        self.declare_tools(&setup.tools);
    }

    fn declare_tools(&mut self, tools: &[ToolSpec]) {
        for tool in tools {
            if self.tools.iter().all(|known| known.name != tool.name) {
                self.tools.push(tool.clone());
            }
        }
    }

    fn add_response(&mut self, record: &Record, reply: &ModelResponse) {
        let setup = self.setup().cloned();
        let mut call_ids = Vec::new();
        for (index, written) in (1..).zip(reply.calls()) {
            let id = CallId::new(self.turns, index);
            self.calls.insert(id, ExportedCall::new(id, written, setup.as_deref()));
            call_ids.push(id);
        }

        let step = Step::new(record, "agent", "response", reply.text())
            .with_extra("stop", reply.stop)
            .with_field("model_name", setup.as_ref().map(|setup| &setup.model))
            .with_field("reasoning_effort", setup.as_ref().and_then(|setup| setup.effort))
            .with_field("reasoning_content", reasoning(reply))
            .with_field("metrics", metrics(Spend::new(1, reply.usage, reply.cost_usd)))
            .with_field("llm_call_count", 1)
            .with_calls(call_ids);
        self.steps.push(step);
    }

    fn add_rewind(&mut self, record: &Record) {
        self.steps.flush_deferred();
        self.outcome = json!({"status": "rewound"});

        let spent = std::mem::take(&mut self.rewound_spending);
        let step = Step::system(record, "rewound", "Turns were taken back here, and are left out.")
            .with_extra("turns", spent.turns)
            .with_extra("metrics", metrics(spent))
            .with_rewound_agents(std::mem::take(&mut self.rewound_agents));
        self.steps.push(step);
    }

    /// `embedded` has the trajectories of the sub-agents whose sessions still exist.
    pub(super) fn finish(self, total: Spend, embedded: Vec<Value>) -> Value {
        let id = self.files.id();
        let is_embedded = |agent: &SessionId| {
            embedded.iter().any(|trajectory| trajectory["trajectory_id"] == agent.as_str())
        };
        let (present, missing): (Vec<_>, Vec<_>) = self.agents.into_iter().partition(is_embedded);
        let steps = self.steps.finish(self.calls, &present);
        let by_model = self.spent_by_model.iter().map(|(model, spent)| (model, metrics(*spent)));

        without_empty_fields(json!({
            "schema_version": "ATIF-v1.8",
            "session_id": id,
            "trajectory_id": id,
            "agent": without_empty_fields(json!({
                "name": "troupe",
                "version": env!("CARGO_PKG_VERSION"),
                "model_name": self.setups.first().map(|(_, setup)| &setup.model),
                "tool_definitions": Vec::from_iter(self.tools.iter().map(tool_definition)),
            })),
            "steps": steps,
            "notes": NOTES,
            "final_metrics": without_empty_fields(json!({
                "total_prompt_tokens": total.usage.prompt_tokens(),
                "total_completion_tokens": total.usage.output_tokens,
                "total_cached_tokens": total.usage.cache_read_input_tokens,
                "total_cost_usd": total.cost_usd,
                "total_steps": steps.len(),
                "extra": {
                    "cache_creation_input_tokens": total.usage.cache_creation_input_tokens,
                    "own_by_model": BTreeMap::from_iter(by_model),
                },
            })),
            "extra": without_empty_fields(json!({
                "outcome": self.outcome,
                "origin": self.origin,
                "forked_from": self.forked_from,
                "warnings": self.warnings,
                "missing_subagents": missing,
            })),
            "subagent_trajectories": embedded,
        }))
    }
}

/// The step for something that the runtime did by itself, if `record` is such a thing.
fn system_step(record: &Record) -> Option<Step> {
    let step = match &record.event {
        Event::RunStarted { recovered: true, .. } => {
            Step::system(record, "run_started", "The run goes on where it was cut short.")
        }
        Event::RequestFailed { failure, retry_in_ms } => {
            Step::system(record, "request_failed", &failure.message)
                .with_extra("kind", failure.kind)
                .with_extra("retry_in_ms", retry_in_ms)
        }
        Event::RequestAbandoned { .. } => {
            let message = "A request was cut off, and is counted at its estimate.";
            Step::system(record, "request_abandoned", message)
        }
        Event::CacheRenewed { .. } => {
            Step::system(record, "cache_renewed", "The prompt cache was kept alive.")
        }
        Event::ToolSpent { .. } => {
            Step::system(record, "tool_spent", "A tool sent a request of its own to the model.")
        }
        Event::Routed(route) => Step::system(record, "routed", &route.message),
        Event::Restarted { cause, .. } => Step::system(record, "restarted", cause),
        Event::Compacted { summary, standing, tokens_before, .. } => {
            let kept = format!("{summary}\n\n{standing}");
            let boundary = json!({"type": "compaction", "boundary": "replace"});
            Step::system(record, "compacted", "A summary replaces the history.")
                .with_field("observation", json!({"results": [{"content": kept.trim_end()}]}))
                .with_extra("context_management", boundary)
                .with_extra("tokens_before", tokens_before)
        }
        Event::RunEnded {
            outcome: outcome @ (Outcome::Stopped { message, .. } | Outcome::Failed { message }),
            ..
        } => Step::system(record, "run_ended", message).with_extra("outcome", outcome),
        _ => return None,
    };
    Some(step)
}
