//! The turn loop's steps, and what becomes of each request to the model.

use troupe_core::rules::{self, RuleOutcome};
use troupe_core::state::Phase;
use troupe_core::turn::{self, Step};
use troupe_core::{Event, HookResults, ModelResponse, Outcome};

use super::Parts;
use super::run_end::{apply_rule_outcome, suspend, wind_down};
use crate::context::Context;
use crate::parts::{RequestDecision, Verifier};
use crate::{BudgetDecision, RequestInput, VerifyResult};

/// Takes the step that the turn loop proposes, unless that had not seen the latest record.
pub(crate) fn on_step_proposed(parts: &mut Parts, seen: u64, step: Step, context: &mut Context) {
    if seen != context.last_turn_seq() || !parts.run.is_working() {
        return;
    }
    match step {
        Step::Request if let Some(event) = rules::keep_answer(context.state()) => {
            context.record(event);
        }
        Step::Request => {
            // The user has said more, so the answer that is being verified is not the last.
            parts.verifier.cancel(context);
            parts.requests.queue_request(context);
        }
        Step::Call(call) => parts.calls.call_from_model(call, context),
        Step::Finish => try_to_finish(parts, context),
    }
}

/// With no run under way, the next run starts another turn loop.
pub(crate) fn on_turn_loop_failed(parts: &mut Parts, cause: String, context: &mut Context) {
    if parts.turn_loop.kill(&cause, context) && parts.run.is_working() {
        let rule_outcome = context.evaluate(|input| rules::after_crash(input, cause));
        apply_rule_outcome(parts, rule_outcome, context);
    }
}

pub(crate) fn on_request_input(parts: &mut Parts, input: RequestInput, context: &mut Context) {
    if !parts.run.is_active() {
        return;
    }
    match input {
        RequestInput::Admitted { number, budget } => {
            if parts.requests.grant(number, budget) {
                send_request(parts, context);
            }
        }
        RequestInput::Streamed { request, part } => {
            parts.requests.on_streamed(request, part, context);
        }
        RequestInput::Answered { request, result } => {
            let decision = parts.requests.on_answered(request, *result, context);
            carry_out(parts, decision, context);
        }
        RequestInput::HeldByOutage(outage) if parts.run.is_working() => {
            parts.requests.on_held(outage, parts.run.started(), context);
        }
        RequestInput::CacheRenewed(response) if parts.run.is_working() => {
            let ModelResponse { usage, cost_usd, .. } = *response;
            context.record(Event::CacheRenewed { usage, cost_usd });
        }
        RequestInput::HeldByOutage(_) | RequestInput::CacheRenewed(_) => {}
    }
}

pub(crate) fn carry_out(parts: &mut Parts, decision: RequestDecision, context: &mut Context) {
    match decision {
        RequestDecision::Continue => {}
        RequestDecision::Apply(rule_outcome) => apply_rule_outcome(parts, rule_outcome, context),
        RequestDecision::Suspend(outcome) => suspend(parts, outcome, context),
    }
}

pub(crate) fn on_compaction_hooks(
    parts: &mut Parts,
    round: u64,
    results: Vec<HookResults>,
    context: &mut Context,
) {
    match parts.hooks.finish_for_compaction(round, results, context) {
        Some(Ok(())) if parts.requests.is_granted() => send_request(parts, context),
        Some(Err(outcome)) => wind_down(parts, outcome, context),
        _ => {}
    }
}

/// The rules are asked only after admission, since much may have been spent or said during the wait.
fn send_request(parts: &mut Parts, context: &mut Context) {
    if parts.hooks.start_for_compaction(context) {
        return;
    }
    let Some(budget) = parts.requests.take_grant(context) else { return };

    if context.state().phase == Phase::BackingOff {
        let rule_outcome = context.evaluate(rules::before_retrying);
        apply_rule_outcome(parts, within_budget(rule_outcome, budget), context);
    } else if turn::next_step(context.state()) == Some(Step::Request) {
        parts.notes.record_server_changes(context);
        let rule_outcome = context.evaluate(rules::before_request);
        apply_rule_outcome(parts, within_budget(rule_outcome, budget), context);
    }
    if !parts.run.is_working() || !context.is_streaming() {
        parts.requests.release(context);
    }
}

/// Gives the request in `rule_outcome` the output limit that was reserved for it, or ends the run instead.
fn within_budget(mut rule_outcome: RuleOutcome, budget: BudgetDecision) -> RuleOutcome {
    match budget {
        Ok(limit) => {
            if let Some(Event::Request { output_limit, .. }) = rule_outcome.events.last_mut() {
                *output_limit = limit;
            }
            rule_outcome
        }
        Err(_) if rule_outcome.end.is_some() => rule_outcome,
        Err((reason, message)) => Outcome::Stopped { reason, message }.into(),
    }
}

/// Ends the run if the rules, the `verify` command and the Stop hooks let it end.
fn try_to_finish(parts: &mut Parts, context: &mut Context) {
    if parts.hooks.is_checking_answer(context) {
        return;
    }
    let rule_outcome = context.evaluate(rules::before_finishing);
    let is_done = rule_outcome.end == Some(Outcome::Done);
    if is_done && Verifier::is_due(context) {
        if parts.verifier.request() {
            parts.calls.stop_all(context);
        }
        return;
    }
    if is_done && parts.hooks.start_for_finish(context) {
        return;
    }
    apply_rule_outcome(parts, rule_outcome, context);
}

pub(crate) fn verify_if_ready(parts: &mut Parts, context: &mut Context) {
    if parts.calls.is_empty() {
        parts.verifier.start_if_requested(context);
    }
}

/// On the record of the result, the turn loop proposes to finish again.
pub(crate) fn on_verified(
    parts: &mut Parts,
    seq: u64,
    result: VerifyResult,
    context: &mut Context,
) {
    if let Some(outcome) = parts.verifier.finish(seq, result, context) {
        wind_down(parts, outcome, context);
    }
}

pub(crate) fn on_finish_hooks(
    parts: &mut Parts,
    round: u64,
    results: Vec<HookResults>,
    context: &mut Context,
) {
    if let Some(rule_outcome) = parts.hooks.finish_for_finish(round, results, context) {
        apply_rule_outcome(parts, rule_outcome, context);
    }
}
