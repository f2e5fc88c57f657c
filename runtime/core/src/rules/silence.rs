//! Handles responses that are empty, or that the output limit truncated.

use super::{RuleInput, RuleOutcome};
use crate::{FinishReason, NudgeCause, StopReason};

const EMPTY_NUDGE: &str =
    "Your last response was empty. Go on with the task, or give your final answer.";
const TRUNCATED_NUDGE: &str = "Your last response hit the output limit. Go on from exactly where it stopped, \
                   without repeating anything; think less and work in smaller steps.";

pub(super) fn nudge_or_stop(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let RuleInput { state, limits, .. } = rule_input;
    let reply = state.last_response.as_ref()?;
    if reply.stop == FinishReason::Cut {
        Some(RuleOutcome::nudge(NudgeCause::Cut, TRUNCATED_NUDGE))
    } else if state.run.empty_responses >= limits.silent_turns.get() {
        let message =
            format!("the model gave {} empty responses in a row", state.run.empty_responses);
        Some(RuleOutcome::stop(StopReason::Silent, message))
    } else {
        let is_empty = reply.text().trim().is_empty() && reply.calls().next().is_none();
        is_empty.then(|| RuleOutcome::nudge(NudgeCause::Empty, EMPTY_NUDGE))
    }
}

pub(super) fn stop_if_always_truncated(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let truncated = rule_input.state.run.truncated_responses;
    if truncated < rule_input.limits.silent_turns.get() {
        return None;
    }
    let message = format!(
        "{truncated} responses in a row hit the output limit; raise the model's `output_tokens` or \
         lower its reasoning effort"
    );
    Some(RuleOutcome::stop(StopReason::OutputLimit, message))
}
