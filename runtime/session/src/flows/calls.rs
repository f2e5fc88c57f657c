//! What running tools and Scripts report, and waking the model when a job ends.

use std::time::Duration;

use troupe_core::state::Phase;
use troupe_core::{CallId, Event, Output, SessionId, rules, text};

use super::run_end::{apply_rule_outcome, stop_for_hook};
use super::{DiskWait, Parts};
use crate::context::Context;
use crate::parts::AgentChoice;
use crate::{Alarm, CallInput, DiskRequest, ReplyId, ReplyValue};

/// How long the end of one job waits for the ends of others, so that they share a request.
const WAKE_DELAY: Duration = Duration::from_millis(500);
const CRASH_REASON_CHARS: usize = 300;

pub(crate) fn on_call_input(
    parts: &mut Parts,
    call: CallId,
    input: CallInput,
    context: &mut Context,
) {
    match input {
        CallInput::MadeByScript { tool, input } => {
            // During a suspension the call is dropped, and the Script makes it again in its replay.
            let is_cancelled = call.parent().is_some_and(|script| parts.calls.is_cancelled(script));
            if parts.run.is_active() && (!parts.run.is_suspending() || is_cancelled) {
                parts.calls.call_from_script(call, tool, input, context);
            }
        }
        CallInput::Record { event, reply } => record_for_call(parts, call, *event, reply, context),
        CallInput::Detach { wake, is_queued } => parts.calls.detach(call, wake, is_queued, context),
        CallInput::DetachTerminal(report) => parts.calls.detach_terminal(call, *report, context),
        CallInput::DeliversJob(job) => parts.calls.set_delivered_job(call, job),
        CallInput::WaitingForUser => parts.calls.release_write_lock(call, context),
        CallInput::Stored { key, value } => {
            if parts.run.is_active() {
                context.record(Event::Stored { call, key, value });
            }
        }
        CallInput::Ticked { now } => {
            if parts.calls.is_running(call) {
                context.record(Event::Tick { call, now });
            }
        }
        CallInput::Sleeping { until } => parts.calls.on_script_sleeping(call, until, context),
        CallInput::Returned { remark } => parts.calls.on_script_returned(call, remark, context),
        CallInput::Delegate { kind, resume, new_id, reply } => {
            delegate(parts, call, &kind, resume.as_deref(), new_id, reply, context);
        }
        CallInput::Finished(output) => finish_call(parts, call, *output, context),
        CallInput::Crashed { reason } => {
            let what = format!("crashed ({})", text::first_line(&reason, CRASH_REASON_CHARS));
            parts.calls.mark_crashed(call);
            fail_call(parts, call, &what, context);
        }
    }
}

fn record_for_call(
    parts: &mut Parts,
    call: CallId,
    event: Event,
    reply: ReplyId,
    context: &mut Context,
) {
    // A process that a command left running may connect after its call has ended.
    let is_late_connection =
        parts.run.is_active() && matches!(event, Event::Permission(_) | Event::CallRefused(_));
    if !parts.calls.is_running(call) && !is_late_connection {
        return context.reply(reply, ReplyValue::Cancelled);
    }
    match event {
        Event::Note(note) if note.topic.is_background() => context.record_note_if_new(note),
        Event::Hook(hook) => {
            context.record(Event::Hook(hook.clone()));
            if hook.stops_run {
                stop_for_hook(parts, &hook, context);
            }
        }
        // A Script can spend without end between two requests, where budgets are otherwise checked.
        Event::ToolSpent { .. } if call.parent().is_some() && parts.run.is_working() => {
            context.record(event);
            if let Some(stop) = context.evaluate(rules::stop_if_tools_overspent) {
                apply_rule_outcome(parts, stop, context);
            }
        }
        event => _ = context.record(event),
    }
    context.reply(reply, ReplyValue::Done);
}

fn finish_call(parts: &mut Parts, call: CallId, output: Output, context: &mut Context) {
    if !parts.calls.is_running(call) {
        return;
    }
    let has_ended_job = parts.calls.finish(call, output, context);
    if has_ended_job {
        if context.state().jobs.running().any(|job| job.wake) {
            context.set_alarm(Alarm::WakeModel, WAKE_DELAY);
        } else {
            wake_model(parts, context);
        }
    }
    parts.approvals.withdraw_abandoned(context);
}

/// Ends a call whose actor will give no result.
pub(crate) fn fail_call(
    parts: &mut Parts,
    call: CallId,
    what_happened: &str,
    context: &mut Context,
) {
    if parts.run.has_killed_work() {
        parts.calls.forget(call, context);
    } else if let Some(output) = parts.calls.kill(call, what_happened, context) {
        finish_call(parts, call, output, context);
    }
}

/// Gives the model what there is so far of the Script or the job that it waits for.
pub(crate) fn on_call_wait_over(parts: &mut Parts, call: CallId, context: &mut Context) {
    // A Script whose sub-agents wait for their provider is not slow, and telling the model costs a turn.
    if parts.requests.is_clock_paused() && parts.calls.is_running(call) {
        context.set_alarm(Alarm::CallWait(call), context.limits().script_wait);
    } else if !parts.calls.on_job_wait_alarm(call, context) && parts.run.is_working() {
        parts.calls.detach(call, true, false, context);
    }
}

pub(crate) fn wake_model(parts: &mut Parts, context: &mut Context) {
    if parts.run.is_working()
        && matches!(context.state().phase, Phase::Asleep(_))
        && let Some(rule_outcome) = context.evaluate(rules::wake)
    {
        apply_rule_outcome(parts, rule_outcome, context);
    }
}

/// Finds the sub-agent for a call of `Task`.
fn delegate(
    parts: &mut Parts,
    call: CallId,
    kind: &str,
    resume: Option<&str>,
    new_id: SessionId,
    reply: ReplyId,
    context: &mut Context,
) {
    let choice = match parts.children.choose_agent(call, kind, resume, new_id, context) {
        Ok(choice) => choice,
        Err(message) => return context.reply(reply, ReplyValue::NoAgent(message)),
    };
    if let Some(other_call) = parts.calls.other_call_of_agent(call, &choice.agent, context) {
        context.reply(reply, ReplyValue::SteerAgent { agent: choice.agent, other_call });
    } else if choice.is_follow_up {
        context.emit(DiskRequest::SessionExists(choice.agent.clone()));
        parts.disk_wait = Some(DiskWait::ResumeAgent(call, choice, reply));
    } else {
        start_agent(parts, call, choice, reply, context);
    }
}

/// Goes on with a follow-up for an earlier sub-agent, now that it is known whether that is stored.
pub(crate) fn resume_agent(
    parts: &mut Parts,
    call: CallId,
    choice: AgentChoice,
    is_stored: bool,
    reply: ReplyId,
    context: &mut Context,
) {
    if is_stored {
        return start_agent(parts, call, choice, reply, context);
    }
    let message = format!(
        "Sub-agent {} never began, or has been removed. Start a new one, with the whole task.",
        choice.agent
    );
    context.reply(reply, ReplyValue::NoAgent(message));
}

fn start_agent(
    parts: &mut Parts,
    call: CallId,
    choice: AgentChoice,
    reply: ReplyId,
    context: &mut Context,
) {
    let value = if parts.calls.is_running(call) {
        parts.children.start_agent(call, choice, context)
    } else {
        ReplyValue::NoAgent("The run has ended.".into())
    };
    context.reply(reply, value);
}
