//! The one path of every tool call, from the model or from a Script: journal it, run it in an actor
//! of its own, and journal exactly one result.

mod job_reports;
mod job_waits;
mod jobs;
mod jobs_tool;
mod recovery;
mod running_call;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use recovery::{close_open_work, open_calls};
use serde_json::Value;
use troupe_core::rules::NOT_RUN_MESSAGE;
use troupe_core::state::RunningScript;
use troupe_core::{
    CallId, Event, JOBS, JobsRequest, Output, RefusedCall, SCRIPT, SessionId, Timestamp, turn,
};

use self::job_waits::JobWaits;
use self::running_call::{ProgressCounters, RunningCall, ScriptState};
use crate::context::Context;
use crate::{Alarm, CallEffect, ControlTool, ToolKind, ToolStart, UnfinishedWork};

/// The time from cancelling a call to killing its actor. A command's own grace period fits inside.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);
/// A sub-agent has calls of its own to stop, and perhaps a worktree to commit.
const AGENT_CANCEL_TIMEOUT: Duration = Duration::from_secs(60);
/// An actor that is killed before it has started is never reported dead.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the model still waits for a Script that has returned, but has calls running.
const UNAWAITED_CALLS_WAIT: Duration = Duration::from_secs(2);
/// A Script that sleeps for longer is taken to be waiting for ever, as with `sleep(Infinity)`.
const LONGEST_SLEEP: Duration = Duration::from_hours(7 * 24);

struct QueuedCall {
    call: CallId,
    tool: String,
    input: Value,
}

#[derive(Default)]
pub(crate) struct CallTable {
    running: BTreeMap<CallId, RunningCall>,
    /// The call that is changing files. Later calls wait in the queue, so changes land in the order
    /// in which they were made, and whatever follows a change sees it.
    write_lock: Option<CallId>,
    queue: VecDeque<QueuedCall>,
    job_waits: JobWaits,
    progress_at_sleep: ProgressCounters,
}

impl CallTable {
    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(crate) fn is_running(&self, call: CallId) -> bool {
        self.running.contains_key(&call)
    }

    pub(crate) fn is_cancelled(&self, call: CallId) -> bool {
        self.running.get(&call).is_some_and(|running| running.is_cancelled)
    }

    /// The running calls of `Task`.
    pub(crate) fn delegating_calls(&self) -> impl Iterator<Item = CallId> {
        let tasks = self.running.iter().filter(|(_, running)| running.kind == ToolKind::Delegates);
        tasks.map(|(call, _)| *call)
    }

    /// The call other than `call` for which `agent` is at work, if there is one.
    pub(crate) fn other_call_of_agent(
        &self,
        call: CallId,
        agent: &SessionId,
        context: &Context,
    ) -> Option<CallId> {
        let agents = &context.state().agents;
        self.delegating_calls()
            .find(|&other| other != call && agents.for_call(other) == Some(agent))
    }

    /// Whether a call is running that a resume could not take up.
    pub(crate) fn has_work_to_finish(&self, context: &Context) -> bool {
        self.running.iter().any(|(&call, running)| {
            let is_plain_tool = running.script.is_none() && running.kind != ToolKind::Delegates;
            running.is_cancelled || (is_plain_tool && context.state().is_open(call))
        })
    }

    pub(crate) fn call_from_model(&mut self, call: CallId, context: &mut Context) {
        let Some(open) = context.state().open_call(call) else { return };
        let model = context.model();
        match turn::parse_call(&open.call, model.setup(), |tool| model.offered(tool)) {
            Ok((tool, input)) => self.dispatch(call, tool, input, context),
            Err(invalid) => {
                let tool = open.call.name.clone();
                record_result(call, tool, Output::error(invalid.to_string()), context);
            }
        }
    }

    pub(crate) fn call_from_script(
        &mut self,
        call: CallId,
        tool: String,
        input: Value,
        context: &mut Context,
    ) {
        let parent = call.parent().and_then(|script| self.running.get_mut(&script));
        match parent {
            Some(RunningCall { is_cancelled: false, script: Some(script), .. }) => {
                script.calls_made = call.number().unwrap_or_default() as usize;
                self.dispatch(call, tool, input, context);
            }
            _ => record_result(call, tool, Output::error(NOT_RUN_MESSAGE), context),
        }
    }

    fn dispatch(&mut self, call: CallId, tool: String, input: Value, context: &mut Context) {
        context.record(Event::ToolCall { call, tool: tool.clone(), input: input.clone() });
        self.start(QueuedCall { call, tool, input }, 0, context);
    }

    /// Runs a call that is in the journal. A Script may have made `calls_made` before a crash.
    fn start(&mut self, queued: QueuedCall, calls_made: usize, context: &mut Context) {
        let QueuedCall { call, tool, input } = &queued;
        let control_tool = match call.parent() {
            Some(_) if tool != JOBS => None,
            _ => context.model().parse_control_tool(tool, input),
        };
        match control_tool {
            Some(Ok(ControlTool::Script { source, background })) => {
                let running = RunningCall {
                    script: Some(ScriptState::new(calls_made)),
                    ..RunningCall::new(SCRIPT, input, ToolKind::Other)
                };
                self.running.insert(*call, running);
                self.start_script(*call, source, background, context);
            }
            Some(Ok(ControlTool::Jobs(JobsRequest::Write(job))))
                if context.state().jobs.running().any(|running| running.id == job) =>
            {
                self.enqueue(queued, context);
            }
            Some(Ok(ControlTool::Jobs(request))) => self.run_jobs_tool(*call, request, context),
            Some(Err(message)) => {
                record_result(*call, tool.clone(), Output::error(message), context);
            }
            None => self.enqueue(queued, context),
        }
    }

    fn enqueue(&mut self, queued: QueuedCall, context: &mut Context) {
        self.queue.push_back(queued);
        self.start_queued(context);
    }

    fn start_script(
        &mut self,
        call: CallId,
        source: String,
        background: bool,
        context: &mut Context,
    ) {
        let limits = context.limits();
        if !context.state().scripts.contains_key(&call) {
            let seed = context.random().u32(..);
            let concurrency = limits.script_concurrency.get();
            let print_format = RunningScript::PRINT_FORMAT;
            context.record(Event::ScriptStarted { call, seed, concurrency, print_format });
        }
        let start = context.state().scripts[&call].clone();
        context.emit_for_call(call, CallEffect::StartScript { source, start });
        context.set_alarm(Alarm::CallWait(call), limits.script_wait);

        // A crash may have come after the Script became a job, and before the model was told.
        if background || context.state().jobs.running_for_call(call).is_some() {
            self.detach(call, true, false, context);
        }
    }

    fn start_queued(&mut self, context: &mut Context) {
        while self.write_lock.is_none()
            && let Some(QueuedCall { call, tool, input }) = self.queue.pop_front()
        {
            let kind = context.model().tool_kind(&tool);
            // Input for a terminal holds the lock until its turn, so that it is typed in order.
            if kind == ToolKind::WritesFiles || tool == JOBS {
                self.write_lock = Some(call);
            }
            self.running.insert(call, RunningCall::new(&tool, &input, kind));

            let rewritten_input = context.state().rewritten_inputs.get(&call).cloned();
            let start = ToolStart {
                tool,
                is_rewritten: rewritten_input.is_some(),
                input: rewritten_input.unwrap_or(input),
                plan: context.state().plans.get(&call).cloned(),
                delegates: kind == ToolKind::Delegates,
            };
            context.emit_for_call(call, CallEffect::StartTool(start.into()));
        }
    }

    /// Lets the queued calls go ahead, if they wait for `call`.
    pub(crate) fn release_write_lock(&mut self, call: CallId, context: &mut Context) {
        self.write_lock.take_if(|holder| *holder == call);
        self.start_queued(context);
    }

    /// Journals the result of a running call, and gives whether that ended a job.
    pub(crate) fn finish(&mut self, call: CallId, output: Output, context: &mut Context) -> bool {
        let Some(mut output) = self.order_with_job_end(call, output, context) else { return false };
        let Some(running) = self.running.remove(&call) else { return false };
        if running.is_cancelled {
            context.clear_alarm(Alarm::CancelTimeout(call));
        }
        if running.script.is_some() {
            context.clear_alarm(Alarm::CallWait(call));
        }
        record_refusal(call, &running, &mut output, context);
        if let Some(script) = call.parent().and_then(|parent| self.script_mut(parent)) {
            script.count_result(&running.label, &output);
        }

        let job = context.state().jobs.running_for_call(call).map(|job| job.id);
        if output.is_error && running.is_stopped {
            output = match job {
                Some(_) => job_reports::stopped_job(output),
                None => job_reports::stopped_call(output),
            };
        }
        match job {
            Some(job) => self.end_job(job, output, context),
            None => {
                let RunningCall { tool, delivers, .. } = running;
                context.record(Event::ToolResult { call, tool, output, delivers });
            }
        }
        // This follows the result, so that no other call takes this one's sub-agent before that.
        context.emit_for_call(call, CallEffect::Forget);
        self.release_write_lock(call, context);
        job.is_some()
    }

    /// Kills a call whose actor will give no result, and makes a result that says `what_happened`.
    pub(crate) fn kill(
        &mut self,
        call: CallId,
        what_happened: &str,
        context: &mut Context,
    ) -> Option<Output> {
        let running = self.running.get(&call)?;
        tracing::warn!(%call, tool = running.tool, what_happened, "call gave no result");
        let (printed, _) = context.environment.take_output(call).unwrap_or_default();
        let outcome = if running.is_stopped { "" } else { "; outcome unknown" };
        let text = format!("{} {what_happened}{outcome}.\n{printed}", running.tool);
        let changed = running.kind != ToolKind::Reads;
        let unknown = changed && !running.is_stopped;

        context.emit_for_call(call, CallEffect::Kill);
        self.cancel(call, context);
        Some(Output { changed, unknown, ..Output::error(text.trim_end()) })
    }

    /// Kills every call and gives none a result, as a crash would, so that a resume takes each up.
    pub(crate) fn kill_all(&mut self, context: &mut Context) {
        self.queue.clear();
        self.job_waits.take_matching(|_, _| true);
        self.write_lock = None;
        for &call in self.running.keys() {
            context.emit_for_call(call, CallEffect::Kill);
            context.set_alarm(Alarm::CancelTimeout(call), KILL_TIMEOUT);
        }
    }

    /// Drops a call that [`kill_all`](Self::kill_all) has killed.
    pub(crate) fn forget(&mut self, call: CallId, context: &mut Context) {
        if self.running.remove(&call).is_some() {
            context.emit_for_call(call, CallEffect::Forget);
        }
    }

    pub(crate) fn cancel_all(&mut self, context: &mut Context) {
        self.end_job_waits_of_model(context);
        self.cancel_matching(|_, _| true, context);
    }

    /// Cancels `target`, and the calls that it waits for. Jobs that it started go on.
    pub(crate) fn cancel(&mut self, target: CallId, context: &mut Context) {
        let matches = |call: CallId, is_awaited| {
            call == target || (is_awaited && call.parent() == Some(target))
        };
        self.cancel_matching(matches, context);
    }

    /// `matches` is given each call, and whether its caller still waits for it.
    fn cancel_matching(&mut self, matches: impl Fn(CallId, bool) -> bool, context: &mut Context) {
        let mut waiting_for_agents = BTreeSet::new();
        for call in self.delegating_calls() {
            waiting_for_agents.insert(call);
            waiting_for_agents.extend(call.parent());
        }

        for (&call, running) in &mut self.running {
            if !matches(call, context.state().is_open(call)) {
                continue;
            }
            running.is_cancelled = true;
            context.emit_for_call(call, CallEffect::Cancel);
            let has_agent = waiting_for_agents.contains(&call);
            let timeout = if has_agent { AGENT_CANCEL_TIMEOUT } else { CANCEL_TIMEOUT };
            context.set_alarm(Alarm::CancelTimeout(call), timeout);
        }

        for queued in std::mem::take(&mut self.queue) {
            if matches(queued.call, true) {
                record_result(queued.call, queued.tool, Output::error(NOT_RUN_MESSAGE), context);
            } else {
                self.queue.push_back(queued);
            }
        }
        self.abandon_job_waits(|call, _| matches(call, true), context);
    }

    /// Replays Scripts, runs reads again, finishes file changes and asks again for approvals. Any
    /// other call that had begun gets an unknown outcome. Calls that had not begun are left to run
    /// only if no prompt has come, since a new prompt may well be there to change course.
    pub(crate) fn recover(
        &mut self,
        mut work: UnfinishedWork,
        logs: &BTreeMap<CallId, PathBuf>,
        is_prompted: bool,
        context: &mut Context,
    ) {
        recovery::keep_repeatable_calls(&mut work, is_prompted, context);
        let mut continuing = BTreeSet::from_iter(work.calls.keys().copied());
        if !is_prompted {
            let unstarted = context.state().calls.iter().filter(|open| !open.started);
            continuing.extend(unstarted.map(|open| open.id));
        }
        tracing::info!(calls = continuing.len(), "taking up unfinished work");

        // Scripts come first, so that they are sent every result that follows.
        for (call, calls_made) in work.scripts {
            if let Some((tool, input)) = work.calls.remove(&call) {
                self.start(QueuedCall { call, tool, input }, calls_made, context);
            }
        }
        close_open_work(&continuing, logs, context);

        // A change that had begun to be written goes before any that waited behind it.
        let mut calls = Vec::from_iter(work.calls);
        calls.sort_by_key(|(call, _)| !context.state().plans.contains_key(call));
        for (call, (tool, input)) in calls {
            self.start(QueuedCall { call, tool, input }, 0, context);
        }
    }

    /// A Script has returned, and has left calls running.
    pub(crate) fn on_script_returned(
        &mut self,
        call: CallId,
        remark: String,
        context: &mut Context,
    ) {
        if let Some(script) = self.script_mut(call) {
            script.remark = remark + "\n";
            context.set_alarm(Alarm::CallWait(call), UNAWAITED_CALLS_WAIT);
        }
        // These waits would take results from the model that the Script will never print.
        self.abandon_job_waits(
            |waiter, wait| waiter.parent() == Some(call) && !wait.is_stop(),
            context,
        );
    }

    /// A Script waits for nothing but a timer. Short sleeps are how it polls, and are no progress.
    pub(crate) fn on_script_sleeping(&mut self, call: CallId, until: Timestamp, context: &Context) {
        let length = until.since(context.now.timestamp);
        if let Some(script) = self.script_mut(call)
            && (context.limits().sleep..=LONGEST_SLEEP).contains(&length)
        {
            script.sleeps_until = until;
        }
    }

    fn script_mut(&mut self, call: CallId) -> Option<&mut ScriptState> {
        self.running.get_mut(&call)?.script.as_mut()
    }
}

fn record_result(call: CallId, tool: String, output: Output, context: &mut Context) {
    context.record(Event::ToolResult { call, tool, output, delivers: None });
}

/// Lists the call for the run's result, if `output` says that it was not allowed.
fn record_refusal(call: CallId, running: &RunningCall, output: &mut Output, context: &mut Context) {
    let Some(reason) = output.refusal.take() else { return };
    let mut label = running.label.clone();
    context.environment.mask_secrets(&mut label);
    let agent = context.settings().id.clone();
    let refused = RefusedCall::new(agent, call, running.tool.clone(), label, reason, output.needs);

    // A crash may have come between this record and the call's result.
    if context.state().refused_calls.last().is_none_or(|last| **last != refused) {
        context.record(Event::CallRefused(refused.into()));
    }
}
