//! Closes the calls and jobs that a crash or a stop left open, so that each has exactly one result.

use crate::{CallId, Event, Output, State};

/// The result text of a call that never began.
pub const NOT_RUN_MESSAGE: &str = "Not run: the session was interrupted before this call began.";
/// The result text of a call that a crash interrupted.
pub const UNKNOWN_OUTCOME_MESSAGE: &str = "Interrupted, outcome unknown: the runtime died while this was running. \
                           Check what it did before you repeat it.";

/// Returns the events that close every open call and job, except those for which `will_resume` is
/// true.
pub fn close_open_work(state: &State, will_resume: impl Fn(CallId) -> bool) -> Vec<Event> {
    let script_calls = state.script_calls.iter().map(|(&call, tool)| (call, tool, true));
    let model_calls = state.calls.iter().map(|open| (open.id, &open.call.name, open.started));

    let mut events = Vec::new();
    for (call, tool, has_started) in script_calls.chain(model_calls) {
        if will_resume(call) {
            continue;
        }
        let output = if has_started {
            Output::unknown(UNKNOWN_OUTCOME_MESSAGE)
        } else {
            Output::error(NOT_RUN_MESSAGE)
        };
        events.push(Event::ToolResult { call, tool: tool.clone(), output, delivers: None });
    }
    for job in state.jobs.running() {
        if !will_resume(job.call) {
            events.push(Event::JobEnded {
                job: job.id,
                output: Output::unknown(UNKNOWN_OUTCOME_MESSAGE),
            });
        }
    }
    events
}
