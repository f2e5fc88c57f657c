//! Colours, number formats, and the escaping that keeps untrusted text from controlling the terminal.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use troupe_actors::{Spend, text};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Wraps `text` in `style`. Any escape sequences in `text` itself are disarmed.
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

/// The tally's cost in dollars, or "cost unknown".
pub(crate) fn format_cost(tally: &Spend) -> String {
    tally.cost_usd.map_or("cost unknown".into(), format_dollars)
}

pub(crate) fn format_dollars(amount: f64) -> String {
    if amount < 1.0 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// A number of tokens in few characters.
pub(crate) fn format_tokens(tokens: u64) -> String {
    troupe_actors::view::format_token_count(tokens)
}

/// How much of the input was read from the cache, in percent.
pub(crate) fn cache_share(Spend { usage, .. }: &Spend) -> Option<u64> {
    usage.cache_read_input_tokens.saturating_mul(100).checked_div(usage.prompt_tokens())
}

/// The tally's turns, tokens and cost, in one line.
pub(crate) fn format_spending(tally: &Spend) -> String {
    let mut line = text::count(tally.turns as usize, "turn");
    if tally.agent_turns > 0 {
        line += &format!(", and {} of sub-agents", tally.agent_turns);
    }

    if let Some(share) = cache_share(tally) {
        let input = format_tokens(tally.usage.prompt_tokens());
        let output = format_tokens(tally.usage.output_tokens);
        line += &format!(" · {input} tokens in ({share}% cached), {output} out");
    }

    line += &format!(" · {}", format_cost(tally));
    if tally.cost_usd.is_some() && tally.cache.saved_usd >= 0.0001 {
        line += &format!(" (the cache saved {})", format_dollars(tally.cache.saved_usd));
    }
    line
}
