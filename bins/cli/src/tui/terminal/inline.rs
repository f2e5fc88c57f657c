//! The live area at the end of the scrollback.
//!
//! ratatui's inline viewport has a fixed height, and asks the terminal where the cursor is, which
//! costs a round trip at the start and at each resize. This one moves only relative to its caret.

use std::fmt::Write;

use ratatui::style::{Color, Modifier, Style};

use crate::tui::text::{Row, clip, one_line};

const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[?25l";
const END_FRAME: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const CLEAR_ROW: &str = "\x1b[2K";
/// From the second column, since tmux keeps a screen that is cleared from its corner as history.
const CLEAR_DOWN: &str = "\x1b[2K\x1b[C\x1b[J\r";
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

/// What the live area is to show.
#[derive(Default)]
pub(crate) struct Live {
    pub(crate) rows: Vec<Row>,
    /// The row and column where typing goes, if it goes anywhere.
    pub(crate) caret: Option<(usize, usize)>,
}

impl Live {
    pub(crate) fn append(&mut self, below: Self) {
        self.caret =
            below.caret.map(|(row, column)| (self.rows.len() + row, column)).or(self.caret);
        self.rows.extend(below.rows);
    }
}

#[derive(Default)]
pub(super) struct Inline {
    /// As they were written, each with its width.
    rows: Vec<(String, usize)>,
    cursor: (usize, usize),
    size: (usize, usize),
    has_colour: bool,
    /// Whether the terminal wraps its rows anew when it is made narrower.
    reflows: bool,
}

impl Inline {
    pub(super) fn new(has_colour: bool, reflows: bool) -> Self {
        Self { has_colour, reflows, ..Self::default() }
    }

    /// The bytes that add `settled` to the scrollback, and put `live` below it.
    pub(super) fn frame(&mut self, settled: &[Row], live: &Live, size: (usize, usize)) -> String {
        let (width, height) = (size.0.saturating_sub(1), size.1.saturating_sub(1).max(1));
        let excess = live.rows.len().saturating_sub(height);
        let first = live.caret.map_or(excess, |(row, _)| excess.min(row));
        let fitted = live.rows.iter().skip(first).take(height).map(|row| clip(row, width));
        let rows = Vec::from_iter(fitted.map(|row| (self.encode(&row), row.width())));
        let cursor = live.caret.map_or((0, 0), |(row, column)| (row - first, column.min(width)));
        let is_anew = !settled.is_empty() || size != self.size || rows.len() < self.rows.len();
        if !is_anew && rows == self.rows && cursor == self.cursor {
            return String::new();
        }

        let mut out = format!("{BEGIN_FRAME}\r{}", up(self.rows_above_cursor(size.0)));
        if is_anew {
            out += CLEAR_DOWN;
            self.rows.clear();
        }
        for row in settled {
            let _ = write!(out, "{}\r\n", self.encode(row));
        }
        // The window may be narrower already than we have been told.
        out += NO_WRAP;
        for (index, row) in rows.iter().enumerate() {
            out += if index > 0 { "\r\n" } else { "" };
            if self.rows.get(index) != Some(row) {
                let _ = write!(out, "{CLEAR_ROW}{}", row.0);
            }
        }
        let _ = write!(out, "{WRAP}\r{}", up(rows.len().saturating_sub(cursor.0 + 1)));
        if live.caret.is_some() {
            let _ = write!(out, "\x1b[{}G{SHOW_CURSOR}", cursor.1 + 1);
        }
        (self.rows, self.cursor, self.size) = (rows, cursor, size);
        out + END_FRAME
    }

    fn rows_above_cursor(&self, columns: usize) -> usize {
        let (row, column) = self.cursor;
        if !self.reflows || columns >= self.size.0 {
            return row;
        }
        let taken = self.rows.iter().take(row).map(|(_, width)| width.div_ceil(columns).max(1));
        // A cursor just past the end of a row stays on it.
        let last = self.rows.get(row).map_or(0, |(_, width)| width.saturating_sub(1));
        taken.sum::<usize>() + column.min(last) / columns
    }

    /// Every character that reaches the scrollback or the live area passes through here.
    fn encode(&self, row: &Row) -> String {
        row.spans.iter().fold(String::new(), |mut out, span| {
            let style = self.ansi(row.style.patch(span.style));
            let _ = write!(out, "{style}{}{style:#}", one_line(&span.content));
            out
        })
    }

    fn ansi(&self, style: Style) -> anstyle::Style {
        use anstyle::{AnsiColor, Effects};
        let colour = style.fg.filter(|_| self.has_colour).and_then(|colour| match colour {
            Color::Red => Some(AnsiColor::Red),
            Color::Green => Some(AnsiColor::Green),
            Color::Magenta => Some(AnsiColor::Magenta),
            Color::Cyan => Some(AnsiColor::Cyan),
            _ => None,
        });
        let effects = [
            (Modifier::BOLD, Effects::BOLD),
            (Modifier::DIM, Effects::DIMMED),
            (Modifier::ITALIC, Effects::ITALIC),
            (Modifier::UNDERLINED, Effects::UNDERLINE),
            (Modifier::REVERSED, Effects::INVERT),
            (Modifier::CROSSED_OUT, Effects::STRIKETHROUGH),
        ];
        let wanted = effects.into_iter().filter(|(it, _)| style.add_modifier.contains(*it));
        wanted.fold(anstyle::Style::new().fg_color(colour.map(Into::into)), |all, (_, it)| all | it)
    }
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
