//! A Markdown table, fitted to the screen.

use pulldown_cmark::Alignment;

use super::theme::{FAINT, PLAIN};
use super::{Row, row, styled_span, wrap};

const COLUMN_GAP: &str = "  ";
/// A column is never shrunk below this width.
const MIN_COLUMN_WIDTH: usize = 4;

/// `table` holds the cells of each table row, the heading first.
pub(super) fn render(table: &[Vec<Row>], alignments: &[Alignment], width: usize) -> Vec<Row> {
    let widths = column_widths(table, width);
    let mut rows = Vec::new();
    for (index, cells) in table.iter().enumerate() {
        rows.extend(render_cells(cells, &widths, alignments));
        if index == 0 {
            let underlines: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
            rows.push(row(FAINT, underlines.join(COLUMN_GAP)));
        }
    }
    rows
}

/// Starts from each column's widest cell, and shrinks the widest columns until the table fits.
fn column_widths(table: &[Vec<Row>], width: usize) -> Vec<usize> {
    let column_count = table.first().map_or(0, Vec::len);
    let mut widths = Vec::new();
    for column in 0..column_count {
        let widest_cell = table.iter().filter_map(|cells| cells.get(column)).map(Row::width).max();
        widths.push(widest_cell.unwrap_or(0).clamp(1, width.max(1)));
    }

    let room = width.saturating_sub(COLUMN_GAP.len() * column_count.saturating_sub(1));
    while widths.iter().sum::<usize>() > room
        && let Some(widest) = widths.iter_mut().max()
        && *widest > MIN_COLUMN_WIDTH
    {
        *widest -= 1;
    }
    widths
}

/// Renders one table row, which takes as many screen rows as its tallest cell.
fn render_cells(cells: &[Row], widths: &[usize], alignments: &[Alignment]) -> Vec<Row> {
    let wrapped: Vec<_> =
        cells.iter().zip(widths).map(|(cell, &width)| wrap(cell, width)).collect();
    let height = wrapped.iter().map(Vec::len).max().unwrap_or(0);

    let mut rows = vec![Row::default(); height];
    let mut column_start = 0;
    for ((cell_lines, width), alignment) in wrapped.iter().zip(widths).zip(alignments) {
        for (row, line) in rows.iter_mut().zip(cell_lines) {
            let spare = width.saturating_sub(line.width());
            let indent = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                Alignment::Left | Alignment::None => 0,
            };
            let padding = (column_start + indent).saturating_sub(row.width());
            row.push_span(styled_span(PLAIN, " ".repeat(padding)));
            row.spans.extend_from_slice(&line.spans);
        }
        column_start += width + COLUMN_GAP.len();
    }
    rows
}
