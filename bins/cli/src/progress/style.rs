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
    match tally.cost_usd {
        Some(cost) if cost < 1.0 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
        None => "cost unknown".into(),
    }
}

/// How much of the input was read from the cache, in percent.
pub(crate) fn cache_share(Tally { usage, .. }: &Tally) -> Option<u64> {
    usage.cache_read_input_tokens.saturating_mul(100).checked_div(usage.prompt_tokens())
}

/// Turns, tokens and cost.
pub(crate) fn spending(tally: &Tally) -> String {
    let short = |tokens: u64| match tokens {
        ..10_000 => tokens.to_string(),
        10_000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.2}M", tokens as f64 / 1e6),
    };
    let (usage, mut turns) =
        (tally.usage, troupe_actors::text::count(tally.turns as usize, "turn"));
    if tally.agent_turns > 0 {
        turns += &format!(", and {} of sub-agents", tally.agent_turns);
    }
    let tokens = cache_share(tally).map(|share| {
        let (input, output) = (short(usage.prompt_tokens()), short(usage.output_tokens));
        format!(" · {input} tokens in ({share}% cached), {output} out")
    });
    format!("{turns}{} · {}", tokens.unwrap_or_default(), cost(tally))
}
