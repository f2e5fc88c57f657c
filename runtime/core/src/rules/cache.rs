//! Explains why the prompt cache was not read, and decides when renewing an entry is worth its
//! cost.

use std::time::Duration;

use super::{RuleInput, budget};
use crate::model::Profile;
use crate::state::Phase;
use crate::{CacheStatus, ModelResponse, State};

/// A read of this share counts as a hit. Providers cache in blocks, so they read less than was
/// sent.
const HIT_SHARE: f64 = 0.8;
/// Every provider that has a price for cache reads caches a prompt of this length.
const SURELY_CACHED_TOKENS: u64 = 4096;
/// The share of an entry's lifetime after which it is renewed.
const RENEW_AT: f64 = 0.9;

/// Completes the response's cache check and savings from its usage and the session's state.
pub fn check_cache(state: &State, profile: &Profile, mut reply: ModelResponse) -> ModelResponse {
    reply.saved_usd = profile.prices.map_or(0.0, |prices| prices.cache_savings(reply.usage));
    let Some(check) = &mut reply.cache else { return reply };

    let cache = state.cache;
    let read_tokens = reply.usage.cache_read_input_tokens;
    let is_surely_cached = cache.tokens >= SURELY_CACHED_TOKENS
        && profile.prices.is_some_and(|prices| prices.has_cache_price());
    let is_miss = (cache.is_reported || is_surely_cached)
        && reply.usage.prompt_tokens() > 0
        && (read_tokens as f64) < cache.tokens as f64 * HIT_SHARE;
    let idle = cache.last_request_at.since(cache.last_used_at);

    check.finding = match check.finding {
        CacheStatus::Broke { part, .. } => CacheStatus::Broke { part, cause: cache.break_cause },
        CacheStatus::Appended if is_miss && idle > profile.cache_lifetime.into() => {
            CacheStatus::Expired { idle_ms: idle.as_millis() as u64 }
        }
        CacheStatus::Appended if is_miss => CacheStatus::Missed,
        _ => {
            check.lost_tokens = 0;
            return reply;
        }
    };
    check.lost_tokens = cache.tokens.saturating_sub(read_tokens);
    reply
}

/// Returns the time until the cache entry should be renewed, or `None` if it should not be.
///
/// The length of a wait is unknown. Renewing until the renewals have cost as much as one miss never
/// costs more than twice the best choice in hindsight.
pub fn time_until_renewal(rule_input: RuleInput<'_>, profile: &Profile) -> Option<Duration> {
    let state = rule_input.state;
    let cache = state.cache;
    let is_waiting = match state.phase {
        Phase::Working => !state.calls.is_empty(),
        phase => matches!(phase, Phase::Asleep(_)),
    };
    if !(profile.keep_alive && is_waiting && cache.is_reported) {
        return None;
    }

    let prices = profile.prices?;
    let renewals_cost = f64::from(cache.renewals + 1) * prices.renewal_cost(cache.tokens);
    let is_worthwhile =
        cache.break_cause.is_none() && renewals_cost < prices.miss_cost(cache.tokens);
    if !is_worthwhile || budget::stop_if_spent(rule_input).is_some() {
        return None;
    }

    let renew_after = Duration::from(profile.cache_lifetime).mul_f64(RENEW_AT);
    Some(renew_after.saturating_sub(rule_input.now.since(cache.last_used_at)))
}
