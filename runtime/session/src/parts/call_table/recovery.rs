//! Deciding what becomes of the work that a run left open, so that none of it is done twice.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use troupe_core::{CallId, Event, JOBS, JobsRequest, SCRIPT, State, rules};

use crate::context::Context;
use crate::{ControlTool, UnansweredRecord, UnfinishedWork};

/// Closes the approvals and questions that were open at a crash, and drops from `work` the calls
/// that are not safe to run again. `is_prompted` says that a new prompt may have changed course, in
/// which case a call that still waited for approval is dropped too.
pub(super) fn keep_repeatable_calls(
    work: &mut UnfinishedWork,
    is_prompted: bool,
    context: &mut Context,
) {
    // These records come first. Otherwise, after another crash, a call that had run since would seem
    // to be waiting still.
    let mut awaited_approval = BTreeSet::new();
    for (seq, unanswered) in std::mem::take(&mut work.unanswered) {
        match unanswered {
            UnansweredRecord::Approval(call) => {
                awaited_approval.extend(call.filter(|_| !is_prompted));
                context.record(Event::ApprovalAnswered { approval: seq, allowed: false });
            }
            UnansweredRecord::Question => {
                context.record(Event::QuestionAnswered { question: seq, answer: None });
            }
        }
    }

    work.calls.retain(|call, (tool, input)| {
        let control_tool = context.model().parse_control_tool(tool, input);
        let is_typing = matches!(control_tool, Some(Ok(ControlTool::Jobs(JobsRequest::Write(_)))));
        (tool == SCRIPT && call.parent().is_none())
            || (tool == JOBS && !is_typing)
            || awaited_approval.contains(call)
            || context.model().can_run_again(tool, work.may_have_acted.contains(call))
    });
}

/// Gives a result to all open calls and jobs except those in `continuing`. `logs` has the output that
/// they have left.
pub(crate) fn close_open_work(
    continuing: &BTreeSet<CallId>,
    logs: &BTreeMap<CallId, PathBuf>,
    context: &mut Context,
) {
    for mut event in rules::close_open_work(context.state(), |call| continuing.contains(&call)) {
        let Some(call) = call_of(&event, context.state()) else { continue };
        if let Some(log) = logs.get(&call)
            && let Event::ToolResult { output, .. } | Event::JobEnded { output, .. } = &mut event
        {
            output.text += &format!(" Its log so far: {}", log.display());
        }
        context.record(event);
    }
}

/// The calls that [`close_open_work`] may close.
pub(crate) fn open_calls(state: &State) -> Vec<CallId> {
    let events = rules::close_open_work(state, |_| false);
    events.into_iter().filter_map(|event| call_of(&event, state)).collect()
}

fn call_of(event: &Event, state: &State) -> Option<CallId> {
    match event {
        Event::ToolResult { call, .. } => Some(*call),
        Event::JobEnded { job, .. } => Some(state.jobs.get(*job)?.call),
        _ => None,
    }
}
