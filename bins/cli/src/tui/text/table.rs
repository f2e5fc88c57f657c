//! A Markdown table, fitted to the screen.

use pulldown_cmark::Alignment;

use super::theme::{FAINT, PLAIN};
use super::{Row, piece, row, wrap};

const GAP: &str = "  ";
const NARROWEST: usize = 4;

/// `cells` are by row, the heading first. The widest columns are wrapped until all fit.
pub(super) fn rows(cells: &[Vec<Row>], alignments: &[Alignment], width: usize) -> Vec<Row> {
    let columns = cells.first().map_or(0, Vec::len);
    let widest = |index: usize| cells.iter().filter_map(|it| it.get(index)).map(Row::width).max();
    let mut widths =
        Vec::from_iter((0..columns).map(|it| widest(it).unwrap_or(0).clamp(1, width.max(1))));
    let room = width.saturating_sub(GAP.len() * columns.saturating_sub(1));
    while widths.iter().sum::<usize>() > room
        && let Some(widest) = widths.iter_mut().max().filter(|it| **it > NARROWEST)
    {
        *widest -= 1;
    }
    let mut rows = Vec::new();
    for (index, cells) in cells.iter().enumerate() {
        let wrapped = Vec::from_iter(cells.iter().zip(&widths).map(|(it, &width)| wrap(it, width)));
        for line in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let (mut joined, mut start) = (Row::default(), 0usize);
            for ((cell, width), alignment) in wrapped.iter().zip(&widths).zip(alignments) {
                if let Some(part) = cell.get(line) {
                    let spare = width.saturating_sub(part.width());
                    let at = match alignment {
                        Alignment::Right => start + spare,
                        Alignment::Center => start + spare / 2,
                        Alignment::Left | Alignment::None => start,
                    };
                    joined.push_span(piece(PLAIN, " ".repeat(at.saturating_sub(joined.width()))));
                    joined.spans.extend_from_slice(&part.spans);
                }
                start += width + GAP.len();
            }
            rows.push(joined);
        }
        if index == 0 {
            rows.push(row(
                FAINT,
                Vec::from_iter(widths.iter().map(|&it| "─".repeat(it))).join(GAP),
            ));
        }
    }
    rows
}
