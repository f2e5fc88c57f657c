//! The turn loop: ask the model, run its calls, ask again, until it has nothing more to do.

use serde_json::{Map, Value};

use crate::state::{OpenCall, Phase};
use crate::{CALL_TOOL, CallId, Event, RequestPrefix, State, ToolCall, ToolMode, text};

/// The step that a session proposes next. The [`rules`](crate::rules) may overrule it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send a request.
    Request,
    /// Run one of the model's calls.
    Call(CallId),
    /// End the run.
    Finish,
}

/// Returns the next step, or `None` while the session must wait.
pub fn next_step(state: &State) -> Option<Step> {
    if state.phase != Phase::Working {
        None
    } else if !state.calls.is_empty() {
        next_call(state).map(Step::Call)
    } else if state.needs_response || state.run.compaction_asked {
        Some(Step::Request)
    } else {
        Some(Step::Finish)
    }
}

/// Calls run in the order written, except that adjacent read-only calls run concurrently.
fn next_call(state: &State) -> Option<CallId> {
    let index = state.calls.iter().position(|open| !open.started)?;
    let can_start =
        index == 0 || state.calls[..=index].iter().all(|open| is_read_only(state, open));
    can_start.then_some(state.calls[index].id)
}

fn is_read_only(state: &State, open: &OpenCall) -> bool {
    let mut name = open.call.name.clone();
    if name == CALL_TOOL
        && let Ok((inner_name, _)) = open.call.parse_input(None).and_then(parse_wrapped_call)
    {
        name = inner_name;
    }
    let declared = state.setup.as_ref().and_then(|setup| setup.tool(&name));
    declared.or_else(|| state.found_tool(&name)).is_some_and(|tool| tool.read_only)
}

/// Whether the turn loop needs to see `event`. It does not need the events inside a Script.
pub fn needs_event(event: &Event) -> bool {
    match event {
        Event::ToolCall { call, .. } | Event::ToolResult { call, .. } => call.parent().is_none(),
        Event::AgentSpent { .. }
        | Event::AgentStarted { .. }
        | Event::AllowedAsBefore { .. }
        | Event::ApprovalAnswered { .. }
        | Event::ApprovalAsked(_)
        | Event::AutonomySet { .. }
        | Event::CacheRenewed { .. }
        | Event::CallRefused(_)
        | Event::ClockPaused { .. }
        | Event::FilesPlanned { .. }
        | Event::Hook(_)
        | Event::InputRewritten { .. }
        | Event::JobEnded { .. }
        | Event::JobStarted { .. }
        | Event::Permission(_)
        | Event::QuestionAnswered { .. }
        | Event::QuestionAsked(_)
        | Event::RequestAbandoned { .. }
        | Event::ResponseProgress { .. }
        | Event::Restarted { .. }
        | Event::Restricted(_)
        | Event::Routed(_)
        | Event::ScriptStarted { .. }
        | Event::SnapshotTaken(_)
        | Event::Stored { .. }
        | Event::Tick { .. }
        | Event::Todos { .. }
        | Event::VerifyStarted { .. }
        | Event::ToolSpent { .. }
        | Event::Warning { .. } => false,
        _ => true,
    }
}

/// Why one of the model's calls is not run. The error's message becomes the call's result.
#[derive(Debug, thiserror::Error)]
pub enum InvalidCall {
    /// The output limit truncated the call.
    #[error(
        "Not run: your response hit the output limit partway through this call. Make it again in \
         smaller pieces."
    )]
    Truncated,
    /// No such tool is declared.
    #[error("There is no tool named `{name}`; {advice}.")]
    UnknownTool {
        /// What the model wrote.
        name: String,
        /// What to call instead.
        advice: String,
    },
    /// The arguments are not a JSON object.
    #[error("Not run: the arguments are not a valid JSON object ({error}). You sent: {sent}")]
    Malformed {
        /// The parser's message.
        error: String,
        /// The head and tail of the arguments.
        sent: String,
    },
}

/// How a session's toolbox offers a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolAvailability {
    /// The toolbox has no such tool.
    Unavailable,
    /// The tool is declared from the first request, though perhaps only to Scripts.
    UpFront,
    /// The model can find the tool with `ToolSearch`.
    OnDemand,
}

/// Returns the tool name and the input of a call that the model wrote, unwrapping `CallTool`.
pub fn parse_call(
    call: &ToolCall,
    setup: &RequestPrefix,
    offered: impl Fn(&str) -> ToolAvailability,
) -> Result<(String, Value), InvalidCall> {
    if call.cut {
        return Err(InvalidCall::Truncated);
    }
    let malformed = |error: serde_json::Error| InvalidCall::Malformed {
        error: text::clip(&error.to_string(), 200),
        sent: text::clip(&call.arguments, 400),
    };
    let check = |name: &str| match (setup.tool(name), offered(name)) {
        (Some(_), _) => Ok(()),
        (None, ToolAvailability::OnDemand) if setup.tool_mode != ToolMode::Script => Ok(()),
        (None, offered) => Err(unknown_tool(name, setup, offered)),
    };
    check(&call.name)?;
    let text_field = setup.tool(&call.name).and_then(|tool| tool.text_field.as_deref());
    let input = call.parse_input(text_field).map_err(malformed)?;
    let (name, input) = match call.name.as_str() {
        CALL_TOOL if offered(CALL_TOOL) == ToolAvailability::Unavailable => {
            parse_wrapped_call(input).map_err(malformed)?
        }
        name => (name.into(), input),
    };
    check(&name)?;
    Ok((name, input.into()))
}

/// Parses the input of `CallTool` into the name and the input of the wrapped call.
fn parse_wrapped_call(
    mut outer: Map<String, Value>,
) -> serde_json::Result<(String, Map<String, Value>)> {
    let input = outer.remove("input");
    let name = match outer.remove("name") {
        Some(Value::String(name)) if outer.is_empty() => name,
        _ => return Err(serde::de::Error::custom("expected {name: string, input: object}")),
    };
    let input = match input.unwrap_or_default() {
        Value::Null => Map::new(),
        // Some models quote an object whose fields the schema does not give.
        Value::String(quoted) => serde_json::from_str(&quoted)?,
        object => serde_json::from_value(object)?,
    };
    Ok((name, input))
}

fn unknown_tool(name: &str, setup: &RequestPrefix, offered: ToolAvailability) -> InvalidCall {
    let name = text::head(name, 100);
    let declared: Vec<_> = setup.tools.iter().map(|tool| tool.name.as_str()).collect();
    let advice = if offered != ToolAvailability::Unavailable {
        let path = match name.strip_prefix("mcp__") {
            Some(server_and_tool) => server_and_tool.replacen("__", ".", 1),
            None => name.into(),
        };
        format!("call it from a Script, as `await tools.{path}(…)`")
    } else if let Some(meant) = text::nearest(name, declared.iter().copied()) {
        format!("did you mean {meant}? There are {}", declared.join(", "))
    } else {
        format!("there are {}", declared.join(", "))
    };
    InvalidCall::UnknownTool { name: name.into(), advice }
}
