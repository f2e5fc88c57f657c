//! Styled text, measured in cells and broken into rows.

pub(crate) mod code;
pub(crate) mod diff;
pub(crate) mod markdown;
mod table;
pub(crate) mod theme;

use std::ops::Range;
use std::time::{Duration, SystemTime};

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use troupe_actors::Timestamp;
use troupe_actors::text::count;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use self::theme::{FAINT, PLAIN};
use crate::progress::style::printable;

pub(crate) type Row = Line<'static>;
pub(crate) type Piece = Span<'static>;

const TAB: &str = "    ";

pub(crate) fn piece(style: Style, text: impl Into<String>) -> Piece {
    Span::styled(text.into(), style)
}

pub(crate) fn row(style: Style, text: impl Into<String>) -> Row {
    piece(style, text).into()
}

/// `text` as it is shown: with nothing that moves the cursor.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).replace('\t', TAB).replace('\n', " ")
}

/// `text` with an escape for each character that cannot be seen, for when the user answers for it.
pub(crate) fn spelled_out(text: &str) -> String {
    let mut chars = text.chars().peekable();
    let mut spelled = String::new();
    while let Some(it) = chars.next() {
        let is_plain = it.is_ascii_graphic()
            || matches!((it, chars.peek()), (' ' | '\t' | '\n', _) | ('\r', Some('\n')))
            // After a letter, an accent is not escaped.
            || format!("a{it}").escape_debug().count() == 2;
        if is_plain { spelled.push(it) } else { spelled.extend(it.escape_debug()) }
    }
    spelled
}

/// Where to break `units`, each of which is kept whole. A row ends at a newline, or else after its
/// last space or wide character, and one space may hang over its end.
pub(crate) fn breaks<'a>(units: impl Iterator<Item = &'a str>, width: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start, mut used, mut end) = (Vec::new(), 0, 0, 0);
    // The last place to break at, and the cells before it.
    let mut chance = None;
    for (index, unit) in units.enumerate() {
        end = index + 1;
        if unit == "\n" {
            rows.push(start..index);
            (start, used, chance) = (end, 0, None);
            continue;
        }
        let cells = unit.width();
        while used + cells > width + usize::from(unit == " ") && start < index {
            let (place, before) = chance.take().unwrap_or((index, used));
            rows.push(start..place);
            (start, used) = (place, used - before);
        }
        used += cells;
        if unit == " " || cells > 1 {
            chance = Some((end, used));
        }
    }
    rows.push(start..end);
    rows
}

/// The rows that `line` takes in `width` cells.
pub(crate) fn wrap(line: &Row, width: usize) -> Vec<Row> {
    let texts = Vec::from_iter(line.iter().map(|it| printable(&it.content).replace('\t', TAB)));
    let styled = texts.iter().zip(line).flat_map(|(text, span)| {
        text.graphemes(true).map(|unit| (unit, line.style.patch(span.style)))
    });
    let units = Vec::from_iter(styled);
    let join = |range: Range<usize>| {
        let mut units = &units[range];
        while let [rest @ .., (" ", _)] = units {
            units = rest;
        }
        let alike = units.chunk_by(|a, b| a.1 == b.1);
        Row::from_iter(alike.map(|it| piece(it[0].1, String::from_iter(it.iter().map(|it| it.0)))))
    };
    breaks(units.iter().map(|it| it.0), width).into_iter().map(join).collect()
}

/// `line` wrapped beside `mark`, which only its first row has.
pub(crate) fn hang(mark: Piece, line: &Row, width: usize) -> Vec<Row> {
    let gap = piece(PLAIN, " ".repeat(mark.width()));
    let rows = wrap(line, width.saturating_sub(mark.width()));
    let marks = [mark].into_iter().chain(std::iter::repeat(gap));
    marks.zip(rows).map(|(mark, row)| behind(mark, row)).collect()
}

pub(crate) fn behind(mark: Piece, mut row: Row) -> Row {
    row.spans.insert(0, mark);
    row
}

/// As much of `line` as one row of `width` cells holds.
pub(crate) fn clip(line: &Row, width: usize) -> Row {
    let clean = |it: &Piece| piece(line.style.patch(it.style), one_line(&it.content));
    let mut whole = Row::from_iter(line.iter().map(clean));
    if whole.width() <= width {
        return whole;
    }
    let mut room = width.checked_sub(1);
    for span in &mut whole.spans {
        let fits = |unit: &&str| {
            room = room.and_then(|room| room.checked_sub(unit.width()));
            room.is_some()
        };
        span.content = String::from_iter(span.content.graphemes(true).take_while(fits)).into();
    }
    whole.spans.extend((width > 0).then(|| piece(FAINT, "…")));
    whole
}

/// Stands for the lines that an entry leaves out until it is opened.
pub(crate) fn more_lines(margin: &str, lines: usize) -> Row {
    row(FAINT, format!("{margin}… {} (ctrl+o)", count(lines, "more line")))
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Such as `7s`, `3m 05s`, `2h 10m` or `4d`.
pub(crate) fn span_of(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ ..172_800 => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub(crate) fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        }
    }

    proptest! {
        #![proptest_config(seeded())]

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
