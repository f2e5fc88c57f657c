//! What the other sessions of a tree report.

use troupe_core::{CallId, Event, Outcome};

use super::Parts;
use super::run_end::{suspend, wind_down};
use crate::context::Context;
use crate::{AgentInput, JournalEffect, ReplyValue};

pub(crate) fn on_agent_input(parts: &mut Parts, input: AgentInput, context: &mut Context) {
    // A suspension lets calls finish, so those that need the user still get an answer.
    let may_ask_user = parts.run.is_working() || parts.run.is_suspending();
    match input {
        AgentInput::ApprovalNeeded(_, reply) | AgentInput::QuestionAsked(_, reply)
            if !may_ask_user =>
        {
            context.reply(reply, ReplyValue::Cancelled);
        }
        AgentInput::ApprovalNeeded(approval, reply) => {
            parts.approvals.request_approval(*approval, reply, context);
        }
        AgentInput::QuestionAsked(question, reply) => {
            parts.approvals.ask_question(*question, reply, context);
        }
        // A sub-agent that a suspension has killed reports the rest when it is resumed.
        _ if !parts.run.is_active() => {}
        AgentInput::Spent { call, agent, total, activity } => {
            if parts.calls.is_running(call) {
                // This is the output of the call as a job, and so counts as its progress.
                let line = format!("turn {}: {activity}\n", total.all_turns());
                context.emit(JournalEffect::WriteCallOutput(call, line));
            }
            context.record(Event::AgentSpent { agent, total, doing: activity });
            parts.approvals.withdraw_abandoned(context);
        }
        AgentInput::BackingOff(is_waiting) => parts.requests.set_backing_off(is_waiting, context),
        AgentInput::Outage(outage) => parts.requests.announce_outage(outage, context),
        AgentInput::OutageOver => parts.requests.end_outage(false, context),
        AgentInput::Refused(calls) => parts.children.record_refusals(calls, context),
        AgentInput::Suspended { call, outcome, provider } => {
            on_agent_suspended(parts, call, outcome, &provider, context);
        }
        AgentInput::ParentSuspending(outcome) => suspend(parts, outcome, context),
        AgentInput::StoppedByHook(outcome) => wind_down(parts, outcome, context),
    }
}

fn on_agent_suspended(
    parts: &mut Parts,
    call: CallId,
    outcome: Outcome,
    provider: &str,
    context: &mut Context,
) {
    if !parts.calls.is_running(call) || parts.calls.is_cancelled(call) {
        return;
    }
    // Otherwise old work on a provider that this session does not need would block every prompt.
    if parts.run.is_before_prompt(call) && provider != context.provider() {
        return parts.calls.cancel(call, context);
    }
    suspend(parts, outcome, context);
    if parts.run.is_suspending() {
        parts.children.mark_suspended(call);
    }
}
