//! Tables for the terminal.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::progress::style::{FAINT, paint, printable};

/// Lines up the columns, and leaves out those that are empty. Each row is as long as the heading.
pub(crate) fn lay_out(
    heading: impl IntoIterator<Item = impl Into<String>>,
    rows: impl Iterator<Item = (Style, impl AsRef<[String]>)>,
) -> String {
    let clean = |cell: &String| printable(cell).replace(['\t', '\n'], " ");
    let mut rows = Vec::from_iter(
        rows.map(|(style, row)| (style, Vec::from_iter(row.as_ref().iter().map(clean)))),
    );
    let heading = Vec::from_iter(heading.into_iter().map(Into::into));
    let is_used = |&column: &usize| rows.iter().any(|(_, row)| !row[column].is_empty());
    let used = Vec::from_iter((0..heading.len()).filter(is_used));
    rows.insert(0, (FAINT, heading));
    let width =
        |&column: &usize| rows.iter().map(|(_, row)| row[column].width()).max().unwrap_or(0);
    let widths = Vec::from_iter(used.iter().map(width));
    let line = |(style, row): &(Style, Vec<String>)| {
        let cell = |(&column, width): (&usize, &usize)| {
            row[column].clone() + &" ".repeat(width + 2 - row[column].width())
        };
        paint(*style, used.iter().zip(&widths).map(cell).collect::<String>().trim_end()) + "\n"
    };
    rows.iter().map(line).collect()
}
