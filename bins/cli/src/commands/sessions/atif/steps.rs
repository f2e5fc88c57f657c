//! The steps of a trajectory, in the order in which the model saw them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use troupe_actors::{CallId, Record, SessionId};

use super::calls::ExportedCall;
use super::parts::{metrics, trajectory_ref, without_empty_fields};

pub(super) struct Step {
    fields: Value,
    /// The calls of an agent step.
    calls: Vec<CallId>,
    /// The sub-agents of the turns that a rewind step takes back.
    rewound_agents: Vec<SessionId>,
}

impl Step {
    pub(super) fn new(
        record: &Record,
        source: &str,
        event: &str,
        message: impl Into<Value>,
    ) -> Self {
        let at = jiff::Timestamp::from_millisecond(record.at.0 as i64).unwrap_or_default();
        let fields = json!({
            "step_id": 0,
            "timestamp": format!("{at:.3}"),
            "source": source,
            "message": message.into(),
            "extra": {"event": event, "seq": record.seq},
        });
        Self { fields, calls: Vec::new(), rewound_agents: Vec::new() }
    }

    /// A step of the runtime's own, with whatever `record` has spent.
    pub(super) fn system(record: &Record, event: &str, message: &str) -> Self {
        let spent = record.event.spending();
        Self::new(record, "system", event, message).with_extra("metrics", spent.map(metrics))
    }

    pub(super) fn with_field(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self.fields[key] = json!(value);
        self
    }

    /// Adds `value` to the step's `extra`, unless it is null.
    pub(super) fn with_extra(mut self, key: &str, value: impl serde::Serialize) -> Self {
        let value = json!(value);
        if !value.is_null() {
            self.fields["extra"][key] = value;
        }
        self
    }

    pub(super) fn with_calls(self, calls: Vec<CallId>) -> Self {
        Self { calls, ..self }
    }

    pub(super) fn with_rewound_agents(self, rewound_agents: Vec<SessionId>) -> Self {
        Self { rewound_agents, ..self }
    }

    fn finish(
        mut self,
        step_id: usize,
        calls: &mut BTreeMap<CallId, ExportedCall>,
        embedded_agents: &[SessionId],
    ) -> Value {
        let mut tool_calls = Vec::new();
        let mut results = Vec::new();
        for call in self.calls.iter().filter_map(|id| calls.remove(id)) {
            let (tool_call, result) = call.finish(embedded_agents);
            tool_calls.push(tool_call);
            results.extend(result);
        }
        for agent in self.rewound_agents.iter().filter(|agent| embedded_agents.contains(agent)) {
            results.push(json!({"subagent_trajectory_ref": [trajectory_ref(agent)]}));
        }

        self.fields["step_id"] = json!(step_id);
        if !tool_calls.is_empty() {
            self.fields["tool_calls"] = tool_calls.into();
        }
        if !results.is_empty() {
            self.fields["observation"] = json!({"results": results});
        }
        without_empty_fields(self.fields)
    }
}

#[derive(Default)]
pub(super) struct StepList {
    steps: Vec<Step>,
    /// Set while a request is in flight. The model reads these messages only after its response.
    deferred: Option<Vec<Step>>,
}

impl StepList {
    pub(super) fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Adds a message to the model, after the response to any request that is in flight.
    pub(super) fn push_message(&mut self, step: Step) {
        self.deferred.as_mut().unwrap_or(&mut self.steps).push(step);
    }

    pub(super) fn start_request(&mut self) {
        self.flush_deferred();
        self.deferred = Some(Vec::new());
    }

    pub(super) fn flush_deferred(&mut self) {
        self.steps.extend(self.deferred.take().unwrap_or_default());
    }

    /// Marks all steps so far as copied from another session.
    pub(super) fn mark_copied(&mut self) {
        self.flush_deferred();
        for step in &mut self.steps {
            step.fields["is_copied_context"] = true.into();
        }
    }

    /// Numbers the steps, and gives each step its calls.
    pub(super) fn finish(
        mut self,
        mut calls: BTreeMap<CallId, ExportedCall>,
        embedded_agents: &[SessionId],
    ) -> Vec<Value> {
        self.flush_deferred();
        if self.steps.is_empty() {
            // The format requires at least one step.
            return vec![json!({"step_id": 1, "source": "system", "message": "Nothing happened."})];
        }

        let numbered = self.steps.into_iter().zip(1..);
        numbered.map(|(step, step_id)| step.finish(step_id, &mut calls, embedded_agents)).collect()
    }
}
