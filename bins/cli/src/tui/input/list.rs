//! A scrolling list with one selected entry, for menus and completions.

use unicode_width::UnicodeWidthStr;

use crate::tui::text::theme::{ACCENT, FAINT, PLAIN};
use crate::tui::text::{Row, clip, row, styled_span};

/// Moves `index` by `offset` among `count` entries, wrapping around at both ends.
pub(super) fn wrapping_move(index: usize, offset: isize, count: usize) -> usize {
    (index as isize + offset).checked_rem_euclid(count as isize).unwrap_or(0) as usize
}

/// Renders at most `height` entries, including the selected one. Each entry is a label and a
/// remark, and the remarks are aligned.
pub(super) fn render(
    entries: &[(&str, &str)],
    selected: usize,
    width: usize,
    height: usize,
) -> Vec<Row> {
    let widest_label = entries.iter().map(|(label, _)| label.width()).max().unwrap_or(0);
    let widest_remark = entries.iter().map(|(_, remark)| remark.width()).max().unwrap_or(0);
    let room_for_labels = width.saturating_sub(widest_remark + 4).max(width / 2);
    let label_width = widest_label.min(room_for_labels);

    let first = (selected + 1).saturating_sub(height);
    let mut rows = Vec::new();
    for (index, (label, remark)) in entries.iter().enumerate().skip(first).take(height) {
        let (marker, style) = if index == selected { ("❯ ", ACCENT) } else { ("  ", PLAIN) };
        let mut line = clip(&row(style, format!("{marker}{label}")), label_width + 2);
        if !remark.is_empty() {
            let gap = " ".repeat(label_width + 4 - line.width());
            line.push_span(styled_span(FAINT, gap + remark));
        }
        rows.push(line);
    }

    let hidden = entries.len().saturating_sub(first + height);
    if hidden > 0 {
        rows.push(row(FAINT, format!("  … {hidden} more")));
    }
    rows
}
