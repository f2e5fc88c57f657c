//! What the cache has saved, and what fills the context: for programs and for people.

use serde_json::{Map, Value, json};
use troupe_actors::{ContextUse, Tally, text};

use crate::output::rounded;
use crate::progress::style::{cache_share, dollars, short};

pub(crate) fn cache_json(tally: &Tally) -> Value {
    let (cache, usage) = (tally.cache, tally.usage);
    let share = (usage.prompt_tokens() > 0)
        .then(|| usage.cache_read_input_tokens as f64 / usage.prompt_tokens() as f64);
    json!({
        "share": share.map(rounded),
        "saved_usd": tally.cost_usd.map(|_| rounded(cache.saved_usd)),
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

pub(crate) fn cache_line(tally: &Tally) -> Option<String> {
    let (cache, share) = (tally.cache, cache_share(tally)?);
    let mut line = format!("Cache: {share}% of the input was read from it");
    match tally.cost_usd.map(|_| cache.saved_usd) {
        Some(saved) if saved > 0.0 => line += &format!(", which saved {}", dollars(saved)),
        Some(saved) if saved < 0.0 => {
            line += &format!(", and writing it has cost {} so far", dollars(-saved))
        }
        _ => {}
    }
    let compared = cache.appended + cache.rewritten + cache.broken;
    if compared > 0 {
        line += &format!(
            ". {} of {} extended the one before",
            cache.appended,
            text::count(compared as usize, "later request")
        );
    }
    let others = [
        (cache.rewritten, "rewritten on purpose"),
        (cache.broken, "broken"),
        (cache.missed, "missed by the provider"),
        (cache.expired, "expired"),
        (cache.renewals, "sent to keep it alive"),
    ];
    line.extend(
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("; {count} {what}")),
    );
    Some(line + ".")
}

pub(crate) fn context_table(context: &ContextUse) -> String {
    let total = context.total();
    let row = |(name, tokens): (&str, u64)| {
        format!("\n  {name:<8} {:>7} {:>3.0}%", short(tokens), tokens as f64 * 100.0 / total as f64)
    };
    let rows: String = context.parts().filter(|(_, tokens)| *tokens > 0).map(row).collect();
    format!("Context: about {} tokens{rows}", short(total))
}
