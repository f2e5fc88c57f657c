//! How the session stands, under the prompt.

use troupe_actors::{Autonomy, Status, text};

use super::Tab;
use crate::progress::style::{cache_share, dollars};
use crate::tui::text::theme::{ACCENT, BAD, FAINT, GOOD, WARN};
use crate::tui::text::{Piece, Row, piece};

/// Past this share of the window, in percent, a compaction is near.
const NEARLY_FULL: u64 = 75;

/// As many rows as it takes to break no part.
pub(super) fn rows(tabs: &[Tab], current: usize, width: usize) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for part in parts(tabs, current).into_iter().flatten() {
        match rows.last_mut().filter(|row| row.width() + 3 + part.width() <= width) {
            Some(row) => row.extend([piece(FAINT, " · "), part]),
            None => rows.push(Row::from_iter([piece(FAINT, "  "), part])),
        }
    }
    rows
}

fn parts(tabs: &[Tab], current: usize) -> [Option<Piece>; 9] {
    let (Status { model, context, window, total, jobs, is_routed, .. }, auto) =
        (&tabs[current].status, tabs[current].auto());
    let name = text::tail(model.model().rsplit('/').next().unwrap_or_default(), 30);
    let (style, level) = match auto {
        Autonomy::ReadOnly => (ACCENT, "read-only: plans first".into()),
        Autonomy::High => (BAD, "auto: high".into()),
        _ => (GOOD, format!("auto: {auto}")),
    };
    let used = context.total() * 100 / window.max(&1);
    let others = || tabs.iter().enumerate().filter(|(index, _)| *index != current).map(|it| it.1);
    let some = |count: usize, style, words: String| (count > 0).then(|| piece(style, words));
    let (asking, ended) =
        (others().filter(|it| it.needs_user()).count(), others().filter(|it| it.has_news).count());
    [
        Some(piece(FAINT, format!("{name}{}", if *is_routed { " (routed)" } else { "" }))),
        Some(piece(style, level)),
        Some(piece(if used >= NEARLY_FULL { WARN } else { FAINT }, format!("context {used}%"))),
        cache_share(total).map(|share| piece(FAINT, format!("cached {share}%"))),
        total.cost_usd.filter(|_| total.turns > 0).map(|cost| piece(FAINT, dollars(cost))),
        some(jobs.len(), ACCENT, text::count(jobs.len(), "job")),
        some(tabs.len() - 1, FAINT, format!("session {} of {}", current + 1, tabs.len())),
        some(ended, GOOD, format!("{ended} ended (ctrl+t)")),
        some(asking, WARN, format!("{asking} waiting for you (ctrl+t)")),
    ]
}
