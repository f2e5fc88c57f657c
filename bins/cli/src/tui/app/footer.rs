//! The rows below the prompt, which usually show the session's status.

use troupe_actors::{Autonomy, text};

use super::tab::Tab;
use super::tabs::Tabs;
use crate::output::style::{cache_share, dollars};
use crate::tui::text::theme::{ACCENT, BAD, FAINT, GOOD, WARN};
use crate::tui::text::{Piece, Row, piece};

/// From this percentage of the context window, a compaction is near.
const NEARLY_FULL_PERCENT: u64 = 75;

pub(super) fn status_rows(tabs: &Tabs, width: usize) -> Vec<Row> {
    let mut parts = session_parts(tabs.current());
    parts.extend(other_session_parts(tabs));
    join_into_rows(parts, width)
}

pub(super) fn quit_warning(tabs: &Tabs, is_daemon: bool) -> &'static str {
    if !tabs.iter().any(Tab::is_busy) {
        "The same key again quits."
    } else if is_daemon {
        "The same key again quits; the daemon goes on."
    } else {
        "A run is under way. The same key again stops it and quits."
    }
}

fn session_parts(tab: &Tab) -> Vec<Piece> {
    let status = tab.status();
    let model = text::tail(status.model.model().rsplit('/').next().unwrap_or_default(), 30);
    let routed = if status.is_routed { " (routed)" } else { "" };
    let autonomy = match tab.autonomy() {
        Autonomy::ReadOnly => piece(ACCENT, "read-only: plans first"),
        Autonomy::High => piece(BAD, "auto: high"),
        level => piece(GOOD, format!("auto: {level}")),
    };
    let used_percent = status.context.total() * 100 / status.window.max(1);
    let context_style = if used_percent >= NEARLY_FULL_PERCENT { WARN } else { FAINT };

    let mut parts = vec![
        piece(FAINT, format!("{model}{routed}")),
        autonomy,
        piece(context_style, format!("context {used_percent}%")),
    ];
    if let Some(share) = cache_share(&status.total) {
        parts.push(piece(FAINT, format!("cached {share}%")));
    }
    if let Some(cost) = status.total.cost_usd
        && status.total.turns > 0
    {
        parts.push(piece(FAINT, dollars(cost)));
    }
    if !status.jobs.is_empty() {
        parts.push(piece(ACCENT, text::count(status.jobs.len(), "job")));
    }
    parts
}

fn other_session_parts(tabs: &Tabs) -> Vec<Piece> {
    let mut parts = Vec::new();
    if tabs.count() > 1 {
        let position = tabs.current_index() + 1;
        parts.push(piece(FAINT, format!("session {position} of {}", tabs.count())));
    }
    let ended = tabs.others().filter(|tab| tab.has_unseen_result()).count();
    if ended > 0 {
        parts.push(piece(GOOD, format!("{ended} ended (ctrl+t)")));
    }
    let waiting = tabs.others().filter(|tab| tab.needs_user()).count();
    if waiting > 0 {
        parts.push(piece(WARN, format!("{waiting} waiting for you (ctrl+t)")));
    }
    parts
}

/// Uses as many rows as it takes to break no part.
fn join_into_rows(parts: Vec<Piece>, width: usize) -> Vec<Row> {
    let separator = piece(FAINT, " · ");
    let mut rows: Vec<Row> = Vec::new();
    for part in parts {
        match rows.last_mut() {
            Some(row) if row.width() + separator.width() + part.width() <= width => {
                row.extend([separator.clone(), part])
            }
            _ => rows.push(Row::from_iter([piece(FAINT, "  "), part])),
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_does_not_fit_starts_a_new_row() {
        let parts = ["one", "two", "three"].map(|text| piece(FAINT, text));
        let rows = join_into_rows(parts.into(), 11);
        let shown: Vec<_> = rows.iter().map(Row::to_string).collect();
        assert_eq!(shown, ["  one · two", "  three"]);
    }
}
