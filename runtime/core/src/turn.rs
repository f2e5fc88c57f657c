//! The turn loop: ask the model, run its calls, ask again, until it has nothing more to do.

use serde_json::{Map, Value};

use crate::state::{OpenCall, Phase};
use crate::{CALL_TOOL, CallId, Event, Setup, State, ToolCall, ToolMode, text};

/// What a session would do next. Its supervisor has the last word; see [`rules`](crate::rules).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send a request.
    Ask,
    /// Run one of the model's calls.
    Call(CallId),
    /// End the run.
    Finish,
}

/// The next step, or `None` while there is something to wait for.
pub fn next(state: &State) -> Option<Step> {
    if state.phase != Phase::Working {
        None
    } else if !state.calls.is_empty() {
        next_call(state).map(Step::Call)
    } else if state.owed || state.run.compaction_asked {
        Some(Step::Ask)
    } else {
        Some(Step::Finish)
    }
}

/// Calls run in the order written, except that neighbours which only read run together.
fn next_call(state: &State) -> Option<CallId> {
    let only_reads = |open: &OpenCall| {
        let inner = (open.call.name == CALL_TOOL).then(|| unwrap(open.call.input(None).ok()?).ok());
        let inner = inner.flatten().map(|(name, _)| name);
        let name = inner.as_ref().unwrap_or(&open.call.name);
        let declared = state.setup.as_ref().and_then(|setup| setup.tool(name));
        declared.or_else(|| state.found_tool(name)).is_some_and(|tool| tool.read_only)
    };
    let next = state.calls.iter().position(|open| !open.started)?;
    (next == 0 || state.calls[..=next].iter().all(only_reads)).then(|| state.calls[next].id)
}

/// Whether the turn loop needs to see `event`. What happens inside a Script is not its business.
pub fn concerns(event: &Event) -> bool {
    match event {
        Event::ToolCall { call, .. } | Event::ToolResult { call, .. } => call.parent().is_none(),
        Event::ScriptStarted { .. } | Event::Tick { .. } | Event::Stored { .. } => false,
        Event::Todos { .. } | Event::FilesPlanned { .. } | Event::Restarted { .. } => false,
        Event::JobStarted { .. } | Event::JobEnded { .. } | Event::SnapshotTaken(_) => false,
        Event::AgentStarted { .. } | Event::AgentSpent { .. } => false,
        Event::ApprovalAsked(_) | Event::ApprovalAnswered { .. } => false,
        Event::QuestionAsked(_) | Event::QuestionAnswered { .. } => false,
        Event::AllowedAsBefore { .. } | Event::AutonomySet { .. } => false,
        Event::Permission(_) | Event::Hook(_) | Event::Warning { .. } => false,
        Event::Restricted(_) | Event::InputRewritten { .. } => false,
        Event::CacheRenewed { .. } | Event::Routed(_) => false,
        Event::RequestAbandoned { .. } | Event::CallRefused(_) => false,
        Event::ClockPaused { .. } | Event::ResponseProgress { .. } => false,
        _ => true,
    }
}

/// Why one of the model's calls is not run. The message is its result.
#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    /// The output limit cut it off.
    #[error(
        "Not run: your response hit the output limit partway through this call. Make it again in \
         smaller pieces."
    )]
    Cut,
    /// No such tool is declared.
    #[error("There is no tool named `{name}`; {advice}.")]
    UnknownTool {
        /// What the model wrote.
        name: String,
        /// What to call instead.
        advice: String,
    },
    /// Its arguments do not parse.
    #[error("Not run: the arguments are not a valid JSON object ({error}). You sent: {sent}")]
    Malformed {
        /// What is wrong with them.
        error: String,
        /// Their head and tail.
        sent: String,
    },
}

/// How a session's toolbox offers a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offered {
    /// It has no such tool.
    Not,
    /// It is declared from the first request, if only to Scripts.
    UpFront,
    /// It is there for a model that looks for it.
    OnDemand,
}

/// The tool and the input of a call that the model wrote. A call of `CallTool` is the call in it.
pub fn read_call(
    call: &ToolCall,
    setup: &Setup,
    offered: impl Fn(&str) -> Offered,
) -> Result<(String, Value), Mistake> {
    if call.cut {
        return Err(Mistake::Cut);
    }
    let malformed = |error: serde_json::Error| Mistake::Malformed {
        error: text::clip(&error.to_string(), 200),
        sent: text::clip(&call.arguments, 400),
    };
    let check = |name: &str| match (setup.tool(name), offered(name)) {
        (Some(_), _) => Ok(()),
        (None, Offered::OnDemand) if setup.tool_mode != ToolMode::Script => Ok(()),
        (None, offered) => Err(unknown_tool(name, setup, offered)),
    };
    check(&call.name)?;
    let text_field = setup.tool(&call.name).and_then(|tool| tool.text_field.as_deref());
    let input = call.input(text_field).map_err(malformed)?;
    let (name, input) = match call.name.as_str() {
        CALL_TOOL if offered(CALL_TOOL) == Offered::Not => unwrap(input).map_err(malformed)?,
        name => (name.into(), input),
    };
    check(&name).map(|()| (name, input.into()))
}

/// The call inside one of `CallTool`.
fn unwrap(mut outer: Map<String, Value>) -> serde_json::Result<(String, Map<String, Value>)> {
    let (name, input) = (outer.remove("name"), outer.remove("input"));
    let (Some(Value::String(name)), true) = (name, outer.is_empty()) else {
        return Err(serde::de::Error::custom("expected {name: string, input: object}"));
    };
    let input = match input.unwrap_or_default() {
        Value::Null => Map::new(),
        // Some models quote an object whose fields the schema does not give.
        Value::String(quoted) => serde_json::from_str(&quoted)?,
        object => serde_json::from_value(object)?,
    };
    Ok((name, input))
}

fn unknown_tool(name: &str, setup: &Setup, offered: Offered) -> Mistake {
    let (name, names) = (text::head(name, 100), setup.tools.iter().map(|it| &*it.name));
    let advice = match text::nearest(name, names.clone()) {
        _ if offered != Offered::Not => {
            let path =
                name.strip_prefix("mcp__").map_or(name.into(), |it| it.replacen("__", ".", 1));
            format!("call it from a Script, as `await tools.{path}(…)`")
        }
        Some(meant) => {
            format!("did you mean {meant}? There are {}", Vec::from_iter(names).join(", "))
        }
        None => format!("there are {}", Vec::from_iter(names).join(", ")),
    };
    Mistake::UnknownTool { name: name.into(), advice }
}
