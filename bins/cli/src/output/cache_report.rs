//! What the prompt cache has saved, and what fills the context, as JSON and as text.

use serde_json::{Map, Value, json};
use troupe_actors::{ContextUse, Spend, text};

use super::style::{cache_share, format_dollars, format_tokens};

pub(crate) fn cache_json(tally: &Spend) -> Value {
    let Spend { cache, usage, .. } = tally;
    let share = (usage.prompt_tokens() > 0)
        .then(|| usage.cache_read_input_tokens as f64 / usage.prompt_tokens() as f64);
    json!({
        "share": share.map(round_noise),
        "saved_usd": tally.cost_usd.map(|_| round_noise(cache.saved_usd)),
        "appended": cache.appended,
        "missed": cache.missed,
        "expired": cache.expired,
        "rewritten": cache.rewritten,
        "broken": cache.broken,
        "renewals": cache.renewals,
    })
}

pub(crate) fn context_json(context: &ContextUse) -> Value {
    let parts = [("tokens", context.total())].into_iter().chain(context.parts());
    Map::from_iter(parts.map(|(name, tokens)| (name.into(), tokens.into()))).into()
}

/// Returns `None` if no input has been sent.
pub(crate) fn cache_line(tally: &Spend) -> Option<String> {
    let cache = tally.cache;
    let mut line = format!("Cache: {}% of the input was read from it", cache_share(tally)?);

    let has_prices = tally.cost_usd.is_some();
    if has_prices && cache.saved_usd > 0.0 {
        line += &format!(", which saved {}", format_dollars(cache.saved_usd));
    } else if has_prices && cache.saved_usd < 0.0 {
        line += &format!(", and writing it has cost {} so far", format_dollars(-cache.saved_usd));
    }

    let compared = cache.appended + cache.rewritten + cache.broken;
    if compared > 0 {
        let requests = text::count(compared as usize, "later request");
        line += &format!(". {} of {requests} extended the one before", cache.appended);
    }

    let other_requests = [
        (cache.rewritten, "rewritten on purpose"),
        (cache.broken, "broken"),
        (cache.missed, "missed by the provider"),
        (cache.expired, "expired"),
        (cache.renewals, "sent to keep it alive"),
    ];
    for (count, description) in other_requests {
        if count > 0 {
            line += &format!("; {count} {description}");
        }
    }
    Some(line + ".")
}

pub(crate) fn context_table(context: &ContextUse) -> String {
    let total = context.total();
    let mut table = format!("Context: about {} tokens", format_tokens(total));
    for (name, tokens) in context.parts().filter(|(_, tokens)| *tokens > 0) {
        let percent = tokens as f64 * 100.0 / total as f64;
        table += &format!("\n  {name:<8} {:>7} {percent:>3.0}%", format_tokens(tokens));
    }
    table
}

/// Rounds away the noise in the last digits of a sum of floats.
pub(crate) fn round_noise(sum: f64) -> f64 {
    (sum * 1e10).round() / 1e10
}
