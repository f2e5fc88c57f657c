//! One of the model's calls, and all that came of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use troupe_actors::journal::SessionFiles;
use troupe_actors::provider::ToolCall;
use troupe_actors::{CallId, Event, SessionId, Setup};

use super::parts::{content, object, reference};

pub(super) struct Call {
    /// Ours, since a provider's ids may be empty or repeat.
    id: CallId,
    written: ToolCall,
    /// `None` if what the model wrote is no object.
    arguments: Option<Value>,
    /// The content and the `extra` of its result.
    result: Option<(Value, Value)>,
    /// The calls that it made, if it is a Script.
    inner: BTreeMap<CallId, Value>,
    agents: Vec<SessionId>,
}

impl Call {
    pub(super) fn new(id: CallId, written: &ToolCall, setup: Option<&Setup>) -> Self {
        let text_field = setup.and_then(|setup| setup.tool(&written.name)?.text_field.as_deref());
        let arguments = written.input(text_field).ok().map(Value::Object);
        let (result, inner, agents) = Default::default();
        Self { id, written: written.clone(), arguments, result, inner, agents }
    }

    /// Takes in an event of this call, or of one that it made.
    pub(super) fn take(&mut self, event: &Event, files: &SessionFiles) {
        match event {
            Event::ToolCall { call, tool, input } if *call != self.id => {
                self.inner(*call, tool)["arguments"] = input.clone();
            }
            Event::ToolResult { call, tool, output, .. } if *call != self.id => {
                self.inner(*call, tool)["output"] = json!(output);
            }
            Event::ToolResult { output, .. } if self.result.is_none() => {
                let unknown = output.unknown.then_some(true);
                let extra = json!({"is_error": output.is_error, "outcome_unknown": unknown});
                self.result = Some((content(&output.text, &output.images, files), object(extra)));
            }
            Event::AgentStarted { call, agent, .. } => {
                if let Some(inner) = self.inner.get_mut(call) {
                    inner["subagent"] = json!(agent);
                }
                if !self.agents.contains(agent) {
                    self.agents.push(agent.clone());
                }
            }
            _ => {}
        }
    }

    fn inner(&mut self, id: CallId, tool: &str) -> &mut Value {
        self.inner.entry(id).or_insert_with(|| json!({"tool_call_id": id, "function_name": tool}))
    }

    /// The tool call, and its observation if there is anything to observe.
    pub(super) fn finish(self, embedded: &[SessionId]) -> (Value, Option<Value>) {
        let Self { id, written, arguments, result, inner, agents } = self;
        let extra = json!({
            "provider_id": Some(written.id).filter(|id| !id.is_empty()),
            "form": written.form,
            "raw_arguments": arguments.is_none().then_some(written.arguments),
            "cut": written.cut.then_some(true),
            "calls": Vec::from_iter(inner.into_values()),
        });
        let call = json!({
            "tool_call_id": id,
            "function_name": written.name,
            "arguments": arguments.unwrap_or_else(|| json!({})),
            "extra": object(extra),
        });
        let agents: Vec<_> =
            agents.iter().filter(|it| embedded.contains(it)).map(reference).collect();
        let observation = (result.is_some() || !agents.is_empty()).then(|| {
            let (content, extra) = result.unwrap_or_default();
            object(json!({
                "source_call_id": id,
                "content": content,
                "subagent_trajectory_ref": agents,
                "extra": extra,
            }))
        });
        (call, observation)
    }
}
