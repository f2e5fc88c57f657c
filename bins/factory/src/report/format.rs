//! Formats numbers for reports.

use troupe_actors::{Spend, text};

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub(crate) fn percent_change(share: f64) -> String {
    format!("{:+.1}%", share * 100.0)
}

pub(crate) fn dollars(amount: f64) -> String {
    if amount < 1.0 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

pub(crate) fn compact_count(count: f64) -> String {
    match count {
        ..1e4 => format!("{count:.0}"),
        ..1e6 => format!("{:.1}k", count / 1e3),
        _ => format!("{:.2}M", count / 1e6),
    }
}

pub(crate) fn seconds(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{seconds:.2} s"),
        ..100.0 => format!("{seconds:.1} s"),
        _ => format!("{seconds:.0} s"),
    }
}

pub(crate) fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") }
}

pub(crate) fn or_dash(figure: Option<String>) -> String {
    figure.unwrap_or("–".into())
}

pub(crate) fn spent(tally: &Spend) -> String {
    let requests = text::count(tally.all_turns() as usize, "request");
    let cost = tally.cost_usd.map_or("an unknown cost".into(), dollars);
    format!(
        "Spent {cost}, {} tokens and {requests}.",
        compact_count(tally.usage.total_tokens() as f64)
    )
}
