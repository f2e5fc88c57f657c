//! Colours, and keeping other people's text from acting on the terminal.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use troupe_actors::Tally;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// `text` in `style`, with no styles of its own.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

/// Replaces the characters that move the cursor, start escape sequences or reorder text.
pub(crate) fn printable(text: &str) -> String {
    let replace = |character| match character {
        '\n' | '\t' => character,
        '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.replace("\r\n", "\n").chars().map(replace).collect()
}

pub(crate) fn cost(tally: &Tally) -> String {
    tally.cost_usd.map_or("cost unknown".into(), dollars)
}

pub(crate) fn dollars(amount: f64) -> String {
    if amount < 1.0 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

pub(crate) fn short(tokens: u64) -> String {
    match tokens {
        ..10_000 => tokens.to_string(),
        10_000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.2}M", tokens as f64 / 1e6),
    }
}

/// How much of the input was read from the cache, in percent.
pub(crate) fn cache_share(Tally { usage, .. }: &Tally) -> Option<u64> {
    usage.cache_read_input_tokens.saturating_mul(100).checked_div(usage.prompt_tokens())
}

/// Turns, tokens and cost.
pub(crate) fn spending(tally: &Tally) -> String {
    let (usage, mut turns) =
        (tally.usage, troupe_actors::text::count(tally.turns as usize, "turn"));
    if tally.agent_turns > 0 {
        turns += &format!(", and {} of sub-agents", tally.agent_turns);
    }
    let tokens = cache_share(tally).map(|share| {
        let (input, output) = (short(usage.prompt_tokens()), short(usage.output_tokens));
        format!(" · {input} tokens in ({share}% cached), {output} out")
    });
    let saved = tally.cost_usd.map(|_| tally.cache.saved_usd).filter(|&it| it >= 0.0001);
    let saved = saved.map(|it| format!(" (the cache saved {})", dollars(it))).unwrap_or_default();
    format!("{turns}{} · {}{saved}", tokens.unwrap_or_default(), cost(tally))
}
