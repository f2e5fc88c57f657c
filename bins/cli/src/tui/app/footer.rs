//! The rows below the prompt, which usually show the session's status.

use troupe_actors::{Autonomy, text};

use super::tab::Tab;
use super::tabs::Tabs;
use crate::output::style::{cache_share, format_dollars};
use crate::tui::text::theme::{ACCENT, BAD, FAINT, GOOD, WARN};
use crate::tui::text::{Row, StyledSpan, styled_span};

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

fn session_parts(tab: &Tab) -> Vec<StyledSpan> {
    let status = tab.status();
    let model = text::tail(status.model.model().rsplit('/').next().unwrap_or_default(), 30);
    let routed = if status.is_routed { " (routed)" } else { "" };
    let autonomy = match tab.autonomy() {
        Autonomy::ReadOnly => styled_span(ACCENT, "read-only: plans first"),
        Autonomy::High => styled_span(BAD, "auto: high"),
        level => styled_span(GOOD, format!("auto: {level}")),
    };
    let used_percent = status.context.total() * 100 / status.window.max(1);
    let context_style = if used_percent >= NEARLY_FULL_PERCENT { WARN } else { FAINT };

    let mut parts = vec![
        styled_span(FAINT, format!("{model}{routed}")),
        autonomy,
        styled_span(context_style, format!("context {used_percent}%")),
    ];
    if let Some(share) = cache_share(&status.total) {
        parts.push(styled_span(FAINT, format!("cached {share}%")));
    }
    if let Some(cost) = status.total.cost_usd
        && status.total.turns > 0
    {
        parts.push(styled_span(FAINT, format_dollars(cost)));
    }
    if !status.jobs.is_empty() {
        parts.push(styled_span(ACCENT, text::count(status.jobs.len(), "job")));
    }
    parts
}

fn other_session_parts(tabs: &Tabs) -> Vec<StyledSpan> {
    let mut parts = Vec::new();
    if tabs.count() > 1 {
        let position = tabs.current_index() + 1;
        parts.push(styled_span(FAINT, format!("session {position} of {}", tabs.count())));
    }
    let ended = tabs.others().filter(|tab| tab.has_unseen_result()).count();
    if ended > 0 {
        parts.push(styled_span(GOOD, format!("{ended} ended (ctrl+t)")));
    }
    let waiting = tabs.others().filter(|tab| tab.needs_user()).count();
    if waiting > 0 {
        parts.push(styled_span(WARN, format!("{waiting} waiting for you (ctrl+t)")));
    }
    parts
}

/// Uses as many rows as it takes to break no part.
fn join_into_rows(parts: Vec<StyledSpan>, width: usize) -> Vec<Row> {
    let separator = styled_span(FAINT, " · ");
    let mut rows: Vec<Row> = Vec::new();
    for part in parts {
        match rows.last_mut() {
            Some(row) if row.width() + separator.width() + part.width() <= width => {
                row.extend([separator.clone(), part])
            }
            _ => rows.push(Row::from_iter([styled_span(FAINT, "  "), part])),
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_does_not_fit_starts_a_new_row() {
        let parts = ["one", "two", "three"].map(|text| styled_span(FAINT, text));
        let rows = join_into_rows(parts.into(), 11);
        let shown: Vec<_> = rows.iter().map(Row::to_string).collect();
        assert_eq!(shown, ["  one · two", "  three"]);
    }
}
