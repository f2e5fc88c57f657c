//! Detects complete responses that count as failures: a truncated prompt, or too low a budget
//! limit.

use crate::model::Profile;
use crate::{Failure, FailureKind, FinishReason, ModelResponse, State};

/// No server has a smaller window, so a lower count does not show truncation.
const MIN_WINDOW_TOKENS: u64 = 1024;
/// A count below this share of the fewest tokens that were sent shows truncation.
const TRUNCATED_SHARE: f64 = 0.75;
/// Fewer missing tokens than this may only be a template that declares the tools more briefly.
const MIN_MISSING_TOKENS: u64 = 1000;
/// A count that stays at a window's size, although this many tokens were added, shows truncation.
const MIN_GROWTH_TOKENS: u64 = 100;

/// Returns the response as it is to be journalled, or the failure that it amounts to.
pub fn check_response(
    state: &State,
    profile: &Profile,
    reply: ModelResponse,
) -> Result<ModelResponse, Failure> {
    let failure = detect_truncated_prompt(state, profile, &reply)
        .or_else(|| detect_truncation_by_budget(state, &reply));
    match failure {
        Some(failure) => Err(failure.with_usage(reply.usage, reply.cost_usd)),
        None => Ok(ModelResponse { withdrawn: reply.stop == FinishReason::Refused, ..reply }),
    }
}

/// Local servers silently drop what does not fit their window, and answer the rest.
fn detect_truncated_prompt(
    state: &State,
    profile: &Profile,
    reply: &ModelResponse,
) -> Option<Failure> {
    let read = reply.usage.prompt_tokens();
    let is_condensed = state.run.summary.is_some_and(|plan| plan.history_tokens.is_some());
    if is_condensed || read < MIN_WINDOW_TOKENS {
        return None;
    }

    let sent = state.context.min_tokens_sent();
    let is_short = (read as f64) < sent as f64 * TRUNCATED_SHARE
        && sent.saturating_sub(read) >= MIN_MISSING_TOKENS;
    // Gateways to hosted models may leave cached tokens out of their counts. So for a priced model,
    // a short count shows truncation only if it has a size that windows have.
    let may_be_window = profile.prices.is_none() || is_near_power_of_two(read);
    let has_stopped_growing =
        is_near_power_of_two(read) && state.context.growth_if_same_count(read) >= MIN_GROWTH_TOKENS;
    let is_truncated = has_stopped_growing || (is_short && may_be_window);
    if !is_truncated {
        return None;
    }

    let message = format!("the server cut the prompt: it read only {read} tokens of it");
    Some(Failure::new(FailureKind::PromptCut, message))
}

fn is_near_power_of_two(count: u64) -> bool {
    let above = count.checked_next_power_of_two().unwrap_or(u64::MAX);
    [above, above / 2]
        .iter()
        .any(|&power| power > MIN_WINDOW_TOKENS && count.abs_diff(power) <= power / 100)
}

fn detect_truncation_by_budget(state: &State, reply: &ModelResponse) -> Option<Failure> {
    let limit = state.run.output_limit?;
    let is_summary_limit = state.run.summary.is_some_and(|plan| plan.summary_tokens <= limit);
    // A full window also truncates a response, but well before the limit.
    let ended_early = (1..limit * 9 / 10).contains(&reply.usage.output_tokens);
    if reply.stop != FinishReason::Cut || is_summary_limit || ended_early {
        return None;
    }
    let message =
        format!("the response needs more than the {limit} tokens that the budget gave it");
    Some(Failure::new(FailureKind::OutputLimited, message))
}
