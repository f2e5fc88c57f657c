//! Estimates what a session's next request may spend, and what its last request has spent.

use crate::model::{Prices, Profile};
use crate::reservation::{OutputNeed, RequestNeed};
use crate::{FailureKind, Spend, State, Usage, text};

/// A response's progress is journalled at this interval of tokens. So a response that was cut off
/// is assumed to have had this many more tokens than the journal says.
pub const PROGRESS_INTERVAL_TOKENS: u64 = 1_000;
/// With a lower output limit, a model can say nothing useful.
const MIN_OUTPUT_TOKENS: u64 = 256;
/// The factor by which the wanted output grows after a budget's limit truncated a response.
const GROWTH_AFTER_TRUNCATION: u64 = 4;

/// How much a model can write in one response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputCapacity {
    /// A budget for thinking that comes on top of any output limit.
    pub thinking_tokens: u64,
    /// The most output apart from thinking, if known.
    pub max_tokens: Option<u64>,
}

impl OutputCapacity {
    /// Returns the capacity of a model whose thinking counts towards its output limit.
    pub fn from_profile(profile: &Profile) -> Self {
        Self { thinking_tokens: 0, max_tokens: profile.output_tokens.or(profile.output_ceiling) }
    }
}

/// Returns what the next request needs from a budget. A cache hit is never certain, so all input is
/// priced as uncached.
pub fn request_need(state: &State, profile: &Profile, model: OutputCapacity) -> RequestNeed {
    let job_result_tokens: u64 =
        state.jobs.undelivered().map(|(_, output)| text::overestimate_tokens(&output.text)).sum();
    let input_tokens = state.context.overestimated_tokens() + job_result_tokens;
    let cost = |output_tokens| {
        profile.prices.map_or(0.0, |prices| prices.uncached_cost(input_tokens, output_tokens))
    };
    let usage = Usage { input_tokens, output_tokens: model.thinking_tokens, ..Usage::default() };

    let failures = &state.run.failures;
    let (least, wanted) = match state.run.output_limit {
        Some(too_low) if failures.last() == Some(&FailureKind::OutputLimited) => {
            (too_low + MIN_OUTPUT_TOKENS, too_low.saturating_mul(GROWTH_AFTER_TRUNCATION))
        }
        Some(limit) if failures.contains(&FailureKind::OutputLimited) => (MIN_OUTPUT_TOKENS, limit),
        _ => (MIN_OUTPUT_TOKENS, 0),
    };
    let price = (cost(1_000_000) - cost(0)) / 1e6;
    RequestNeed {
        fixed: Spend::new(1, usage, Some(cost(model.thinking_tokens))),
        output: OutputNeed { price, least, wanted, most: model.max_tokens },
    }
}

/// Estimates what the latest request spent, for when its provider did not say. `streamed_tokens` is
/// how much of the response was received.
pub fn estimate_spend(state: &State, prices: Option<Prices>, streamed_tokens: u64) -> Spend {
    let cached = if state.cache.is_reported && state.cache.break_cause.is_none() {
        state.cache.tokens.min(state.context.tokens)
    } else {
        0
    };
    let likely_output =
        (state.run.streamed_tokens + PROGRESS_INTERVAL_TOKENS).max(state.run.last_output_tokens);
    let likely_output = likely_output.min(state.run.output_limit.unwrap_or(u64::MAX));
    let usage = Usage {
        input_tokens: state.context.tokens - cached,
        output_tokens: likely_output.max(streamed_tokens),
        cache_read_input_tokens: cached,
        cache_creation_input_tokens: 0,
    };
    // Without prices the cost is zero, so that an estimate does not make the total unknown for a
    // provider that reports its own costs.
    Spend::new(0, usage, Some(prices.map_or(0.0, |prices| prices.cost(usage))))
}
