//! One of the model's calls, with its result, its nested calls and its sub-agents.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use troupe_actors::journal::SessionFiles;
use troupe_actors::provider::ToolCall;
use troupe_actors::view::{CallView, ViewChange};
use troupe_actors::{CallId, RequestPrefix, SessionId};

use super::parts::{content, trajectory_ref, without_empty_fields};

pub(super) struct ExportedCall {
    /// Troupe's own id, because a provider's ids may be empty or repeat.
    id: CallId,
    /// The call as the model wrote it.
    written: ToolCall,
    /// `None` if what the model wrote is not a JSON object.
    arguments: Option<Value>,
    result: Option<ExportedResult>,
    /// The calls that it made, if it is a Script.
    nested: BTreeMap<CallId, Value>,
    /// The sub-agents of this call and of its nested calls.
    agents: Vec<SessionId>,
}

#[derive(Default)]
struct ExportedResult {
    content: Value,
    extra: Value,
}

impl ExportedCall {
    pub(super) fn new(id: CallId, written: &ToolCall, setup: Option<&RequestPrefix>) -> Self {
        let text_field = setup.and_then(|setup| setup.tool(&written.name)?.text_field.as_deref());
        Self {
            id,
            written: written.clone(),
            arguments: written.parse_input(text_field).ok().map(Value::Object),
            result: None,
            nested: BTreeMap::new(),
            agents: Vec::new(),
        }
    }

    /// Applies a change of this call or of one of its nested calls. A trajectory has what each
    /// caller was given, so a background call keeps its interim result.
    pub(super) fn apply(&mut self, call: &CallView, change: &ViewChange, files: &SessionFiles) {
        if let Some(agent) = &call.agent
            && !self.agents.contains(&agent.session)
        {
            self.agents.push(agent.session.clone());
        }
        let output = change.result_for_caller().map(|(_, output)| output);

        if call.id != self.id {
            let nested = self.nested.entry(call.id).or_insert_with(|| nested_call(call));
            if let Some(agent) = &call.agent {
                nested["subagent"] = json!(agent.session);
            }
            if let Some(output) = output {
                nested["output"] = json!(output);
            }
        } else if let Some(output) = output
            && self.result.is_none()
        {
            let is_unknown = output.unknown.then_some(true);
            let extra = json!({"is_error": output.is_error, "outcome_unknown": is_unknown});
            self.result = Some(ExportedResult {
                content: content(&output.text, &output.images, files),
                extra: without_empty_fields(extra),
            });
        }
    }

    /// Returns the ATIF tool call, and its observation if it has a result or an embedded sub-agent.
    pub(super) fn finish(self, embedded_agents: &[SessionId]) -> (Value, Option<Value>) {
        let Self { id, written, arguments, result, nested, agents } = self;
        let extra = json!({
            "provider_id": Some(written.id).filter(|id| !id.is_empty()),
            "form": written.form,
            "raw_arguments": arguments.is_none().then_some(written.arguments),
            "cut": written.cut.then_some(true),
            "calls": Vec::from_iter(nested.into_values()),
        });
        let call = json!({
            "tool_call_id": id,
            "function_name": written.name,
            "arguments": arguments.unwrap_or_else(|| json!({})),
            "extra": without_empty_fields(extra),
        });

        let agents = agents.iter().filter(|agent| embedded_agents.contains(agent));
        let agent_refs: Vec<Value> = agents.map(trajectory_ref).collect();
        if result.is_none() && agent_refs.is_empty() {
            return (call, None);
        }

        let result = result.unwrap_or_default();
        let observation = without_empty_fields(json!({
            "source_call_id": id,
            "content": result.content,
            "subagent_trajectory_ref": agent_refs,
            "extra": result.extra,
        }));
        (call, Some(observation))
    }
}

fn nested_call(call: &CallView) -> Value {
    let mut fields = json!({"tool_call_id": call.id, "function_name": call.tool});
    if !call.input.is_null() {
        fields["arguments"] = Value::clone(&call.input);
    }
    fields
}
