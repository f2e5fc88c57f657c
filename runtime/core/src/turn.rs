//! The turn loop: ask the model, run its calls, ask again, until it has nothing more to do.

use serde_json::Value;

use crate::state::{OpenCall, Phase};
use crate::{CallId, Event, Setup, State, ToolCall, text};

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
        let tool = state.setup.as_ref().and_then(|setup| setup.tool(&open.call.name));
        tool.is_some_and(|tool| tool.read_only)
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
        Event::JobStarted { .. } | Event::JobEnded { .. } => false,
        Event::AgentStarted { .. } | Event::AgentSpent { .. } => false,
        Event::ApprovalAsked(_) | Event::ApprovalAnswered { .. } => false,
        Event::Permission(_) | Event::Hook(_) => false,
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

/// The input of a call that the model wrote. `in_scripts` tells whether Scripts have such a tool.
pub fn read_call(call: &ToolCall, setup: &Setup, in_scripts: bool) -> Result<Value, Mistake> {
    if call.cut {
        return Err(Mistake::Cut);
    }
    let Some(tool) = setup.tool(&call.name) else {
        let (name, names) = (text::head(&call.name, 100), setup.tools.iter().map(|it| &*it.name));
        let advice = match text::nearest(name, names.clone()) {
            _ if in_scripts => format!("call it from a Script, as `await tools.{name}(…)`"),
            Some(meant) => {
                format!("did you mean {meant}? There are {}", Vec::from_iter(names).join(", "))
            }
            None => format!("there are {}", Vec::from_iter(names).join(", ")),
        };
        return Err(Mistake::UnknownTool { name: name.into(), advice });
    };
    call.input(tool.text_field.as_deref()).map(Value::Object).map_err(|error| Mistake::Malformed {
        error: text::clip(&error.to_string(), 200),
        sent: text::clip(&call.arguments, 400),
    })
}
