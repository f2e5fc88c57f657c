//! Styled text, measured in cells and broken into rows.

pub(crate) mod code;
pub(crate) mod diff;
pub(crate) mod markdown;
mod table;
pub(crate) mod theme;

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use troupe_actors::text::count;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use self::theme::{FAINT, PLAIN};
use crate::output::style::printable;
/// One row of the terminal.
pub(crate) type Row = Line<'static>;
/// A part of a row, in one style.
pub(crate) type StyledSpan = Span<'static>;

const TAB_SPACES: &str = "    ";

pub(crate) fn styled_span(style: Style, text: impl Into<String>) -> StyledSpan {
    Span::styled(text.into(), style)
}

pub(crate) fn row(style: Style, text: impl Into<String>) -> Row {
    styled_span(style, text).into()
}

pub(crate) fn horizontal_rule(width: usize) -> Row {
    row(FAINT, "─".repeat(width))
}

/// The row that stands for the lines that an entry leaves out until it is opened.
pub(crate) fn more_lines_row(margin: &str, lines: usize) -> Row {
    row(FAINT, format!("{margin}… {} (ctrl+o)", count(lines, "more line")))
}

/// `text` without any character that would move the cursor or control the terminal.
pub(crate) fn sanitize_line(text: &str) -> String {
    printable(text).replace('\t', TAB_SPACES).replace('\n', " ")
}

/// Escapes each invisible character, so that the user sees exactly what they are approving.
pub(crate) fn escape_invisible(text: &str) -> String {
    let mut characters = text.chars().peekable();
    let mut escaped = String::new();
    while let Some(character) = characters.next() {
        let is_whitespace =
            matches!((character, characters.peek()), (' ' | '\t' | '\n', _) | ('\r', Some('\n')));
        // `escape_debug` leaves a combining accent alone only if a letter comes before it.
        let is_printable = || format!("a{character}").escape_debug().count() == 2;
        if character.is_ascii_graphic() || is_whitespace || is_printable() {
            escaped.push(character);
        } else {
            escaped.extend(character.escape_debug());
        }
    }
    escaped
}

/// Returns the range of `units` in each row. A unit, such as a grapheme, is never split.
///
/// A row ends at a newline, or else after its last space or wide character. One space may hang
/// over the end of a row.
pub(crate) fn break_into_rows<'a>(
    units: impl Iterator<Item = &'a str>,
    width: usize,
) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut row_start = 0;
    let mut row_width = 0;
    let mut end = 0;
    // The last index at which the row may break, and the row's width before that index.
    let mut break_point = None;

    for (index, unit) in units.enumerate() {
        end = index + 1;
        if unit == "\n" {
            rows.push(row_start..index);
            row_start = end;
            row_width = 0;
            break_point = None;
            continue;
        }

        let unit_width = unit.width();
        let max_width = if unit == " " { width + 1 } else { width };
        while row_width + unit_width > max_width && row_start < index {
            let (break_index, width_before) = break_point.take().unwrap_or((index, row_width));
            rows.push(row_start..break_index);
            row_start = break_index;
            row_width -= width_before;
        }
        row_width += unit_width;
        if unit == " " || unit_width > 1 {
            break_point = Some((end, row_width));
        }
    }
    rows.push(row_start..end);
    rows
}

/// Joins neighbouring units of the same style into one piece.
pub(crate) fn join_units(units: &[(&str, Style)]) -> Row {
    let mut row = Row::default();
    for group in units.chunk_by(|(_, left), (_, right)| left == right) {
        let (_, style) = group[0];
        row.push_span(styled_span(style, group.iter().map(|(text, _)| *text).collect::<String>()));
    }
    row
}

/// Breaks `line` into rows of at most `width` cells.
pub(crate) fn wrap(line: &Row, width: usize) -> Vec<Row> {
    let texts: Vec<_> =
        line.iter().map(|span| printable(&span.content).replace('\t', TAB_SPACES)).collect();
    let mut units = Vec::new();
    for (text, span) in texts.iter().zip(line) {
        let style = line.style.patch(span.style);
        units.extend(text.graphemes(true).map(|grapheme| (grapheme, style)));
    }

    let mut rows = Vec::new();
    for range in break_into_rows(units.iter().map(|(text, _)| *text), width) {
        let mut row_units = &units[range];
        while let [before_space @ .., (" ", _)] = row_units {
            row_units = before_space;
        }
        rows.push(join_units(row_units));
    }
    rows
}

/// Wraps `line` with a hanging indent: the first row starts with `prefix`, and the others with as
/// many spaces.
pub(crate) fn wrap_with_prefix(prefix: StyledSpan, line: &Row, width: usize) -> Vec<Row> {
    let indent = styled_span(PLAIN, " ".repeat(prefix.width()));
    let mut rows = wrap(line, width.saturating_sub(prefix.width()));
    for (index, row) in rows.iter_mut().enumerate() {
        row.spans.insert(0, if index == 0 { prefix.clone() } else { indent.clone() });
    }
    rows
}

/// Cuts `line` to one row of `width` cells, which ends with an ellipsis if anything is left out.
pub(crate) fn clip(line: &Row, width: usize) -> Row {
    let sanitize =
        |span: &StyledSpan| styled_span(line.style.patch(span.style), sanitize_line(&span.content));
    let mut row: Row = line.iter().map(sanitize).collect();
    if row.width() <= width {
        return row;
    }

    // The cells left before the ellipsis, or `None` once a grapheme has not fitted.
    let mut room = width.checked_sub(1);
    for span in &mut row.spans {
        let fits = |grapheme: &&str| {
            room = room.and_then(|room| room.checked_sub(grapheme.width()));
            room.is_some()
        };
        span.content = span.content.graphemes(true).take_while(fits).collect::<String>().into();
    }
    if width > 0 {
        row.push_span(styled_span(FAINT, "…"));
    }
    row
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub(crate) fn seeded_config() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        }
    }

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn wrapped_rows_fit_and_keep_every_visible_character(
            text in "(a|bc| |\n|\t|語|e\u{301}|👩‍🔬|\u{1b}){0,80}", width in 2..30usize,
        ) {
            let rows = wrap(&row(PLAIN, &text), width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            let visible = |text: &str| text.replace([' ', '\n', '\t'], "");
            let kept = String::from_iter(rows.iter().map(ToString::to_string));
            prop_assert_eq!(visible(&kept), visible(&printable(&text)));
            prop_assert!(clip(&row(PLAIN, &text), width).width() <= width);
        }
    }
}
