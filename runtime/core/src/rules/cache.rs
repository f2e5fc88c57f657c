//! Telling why a cache was not read, and keeping an entry alive while that pays.

use std::time::Duration;

use super::{Situation, budget};
use crate::config::Profile;
use crate::state::Phase;
use crate::{Finding, Reply, State};

/// Providers cache in blocks, so they read a little less than they were sent.
const HIT_SHARE: f64 = 0.8;
/// Every provider that sells cache reads caches a prompt this long.
const SURELY_CACHED_TOKENS: u64 = 4096;
/// The share of an entry's life after which it is renewed.
const RENEW_AT: f64 = 0.9;

/// Completes the check of the request that `reply` answers, from its usage and the journal.
pub fn check_cache(state: &State, profile: &Profile, mut reply: Reply) -> Reply {
    reply.saved_usd = profile.prices.map_or(0.0, |prices| prices.saved(reply.usage));
    let (cache, read) = (state.cache, reply.usage.cache_read_input_tokens);
    let is_sold =
        profile.prices.is_some_and(|it| it.has_cache()) && cache.tokens >= SURELY_CACHED_TOKENS;
    let is_short = (cache.is_reported || is_sold)
        && reply.usage.prompt_tokens() > 0
        && (read as f64) < cache.tokens as f64 * HIT_SHARE;
    let (idle, lost) = (cache.asked.since(cache.used), cache.tokens.saturating_sub(read));
    if let Some(check) = &mut reply.cache {
        (check.finding, check.lost_tokens) = match check.finding {
            Finding::Broke { part, .. } => (Finding::Broke { part, cause: cache.rewrite }, lost),
            Finding::Appended if is_short && idle > profile.cache_lifetime.into() => {
                (Finding::Expired { idle_ms: idle.as_millis() as u64 }, lost)
            }
            Finding::Appended if is_short => (Finding::Missed, lost),
            finding => (finding, 0),
        };
    }
    reply
}

/// How long until the cache entry should be renewed, if it should be.
///
/// Nobody knows how long a wait will last. Renewing until that has cost as much as one miss never
/// costs more than twice what knowing would.
pub fn renewal_due(situation: Situation<'_>, profile: &Profile) -> Option<Duration> {
    let (state, cache) = (situation.state, situation.state.cache);
    let is_waiting = match state.phase {
        Phase::Working => !state.calls.is_empty(),
        phase => matches!(phase, Phase::Asleep(_)),
    };
    let prices =
        profile.prices.filter(|_| profile.keep_alive && is_waiting && cache.is_reported)?;
    let (renewal, miss) = (prices.renewal(cache.tokens), prices.miss(cache.tokens));
    let pays = cache.rewrite.is_none() && f64::from(cache.renewals + 1) * renewal < miss;
    let life = Duration::from(profile.cache_lifetime).mul_f64(RENEW_AT);
    (pays && budget::stop_if_spent(situation).is_none())
        .then(|| life.saturating_sub(situation.now.since(cache.used)))
}
