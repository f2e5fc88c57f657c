//! Closing what a crash or a stop left open, so that every call has exactly one result.

use crate::{CallId, Event, Output, State};

/// The result of a call that never began.
pub const NOT_RUN: &str = "Not run: the session was interrupted before this call began.";
const UNKNOWN: &str = "Interrupted, outcome unknown: the runtime died while this was running. \
                       Check what it did before you repeat it.";

/// Results for every call and job that is open although nothing is running it.
pub fn close_open_work(state: &State) -> Vec<Event> {
    let unknown = || Output { changed: true, ..Output::error(UNKNOWN) };
    let result = |call: CallId, tool: &str, output| Event::ToolResult {
        call,
        tool: tool.to_owned(),
        output,
        delivers: None,
    };
    let nested = state.nested.iter().map(|(&call, tool)| result(call, tool, unknown()));
    let calls = state.calls.iter().map(|open| {
        let output = if open.started { unknown() } else { Output::error(NOT_RUN) };
        result(open.id, &open.call.name, output)
    });
    let jobs = state.jobs.running().map(|job| Event::JobEnded { job: job.id, output: unknown() });
    nested.chain(calls).chain(jobs).collect()
}
