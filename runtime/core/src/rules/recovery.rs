//! Closing what a crash or a stop left open, so that every call has exactly one result.

use crate::{CallId, Event, Output, State};

/// The result of a call that never began.
pub const NOT_RUN: &str = "Not run: the session was interrupted before this call began.";
/// The result of one that a crash cut short.
pub const UNKNOWN: &str = "Interrupted, outcome unknown: the runtime died while this was running. \
                           Check what it did before you repeat it.";

/// Results for every call and job that is open although nothing runs it, but for the calls that
/// `goes_on` says will be taken up again.
pub fn close_open_work(state: &State, goes_on: impl Fn(CallId) -> bool) -> Vec<Event> {
    let nested = state.nested.iter().map(|(&call, tool)| (call, tool, true));
    let own = state.calls.iter().map(|open| (open.id, &open.call.name, open.started));
    let calls =
        nested.chain(own).filter(|&(call, ..)| !goes_on(call)).map(|(call, tool, started)| {
            let output = if started { Output::unknown(UNKNOWN) } else { Output::error(NOT_RUN) };
            Event::ToolResult { call, tool: tool.clone(), output, delivers: None }
        });
    let jobs = state.jobs.running().filter(|job| !goes_on(job.call));
    let jobs = jobs.map(|job| Event::JobEnded { job: job.id, output: Output::unknown(UNKNOWN) });
    calls.chain(jobs).collect()
}
