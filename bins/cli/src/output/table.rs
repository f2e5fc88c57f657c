//! Tables with aligned columns.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::style::{FAINT, paint, printable};

const COLUMN_GAP: usize = 2;

/// Aligns the columns, and leaves out the empty ones. Each row has as many cells as `headings`.
pub(crate) fn format_table(
    headings: impl IntoIterator<Item = impl Into<String>>,
    body: impl IntoIterator<Item = (Style, impl AsRef<[String]>)>,
) -> String {
    let headings: Vec<String> = headings.into_iter().map(Into::into).collect();
    let column_count = headings.len();
    let mut rows = vec![(FAINT, headings)];
    for (style, cells) in body {
        let cells = cells.as_ref().iter().map(|cell| printable(cell).replace(['\t', '\n'], " "));
        rows.push((style, cells.collect()));
    }

    let mut column_widths = Vec::new();
    for column in 0..column_count {
        if rows[1..].iter().any(|(_, cells)| !cells[column].is_empty()) {
            let width = rows.iter().map(|(_, cells)| cells[column].width()).max().unwrap_or(0);
            column_widths.push((column, width));
        }
    }

    let mut table = String::new();
    for (style, cells) in &rows {
        let mut line = String::new();
        for &(column, width) in &column_widths {
            line += &cells[column];
            line += &" ".repeat(width + COLUMN_GAP - cells[column].width());
        }
        table += &paint(*style, line.trim_end());
        table += "\n";
    }
    table
}
