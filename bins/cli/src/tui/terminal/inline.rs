//! Draws the live area, which is the part at the end of the scrollback that is redrawn in place.
//!
//! ratatui's inline viewport has a fixed height, and asks the terminal where the cursor is, which
//! costs a round trip at the start and at each resize. This renderer only moves relative to the
//! cursor.

use std::fmt::Write;

use anstyle::{AnsiColor, Effects};
use ratatui::style::{Color, Modifier, Style};

use crate::tui::text::{Row, clip, sanitize_line};

/// Begins a synchronized update, and hides the cursor.
const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[?25l";
const END_FRAME: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const CLEAR_ROW: &str = "\x1b[2K";
/// Clears from the second column, because tmux copies a screen that is cleared from its corner
/// into the scrollback.
const CLEAR_DOWN: &str = "\x1b[2K\x1b[C\x1b[J\r";
const DISABLE_WRAP: &str = "\x1b[?7l";
const ENABLE_WRAP: &str = "\x1b[?7h";

const EFFECTS: [(Modifier, Effects); 6] = [
    (Modifier::BOLD, Effects::BOLD),
    (Modifier::DIM, Effects::DIMMED),
    (Modifier::ITALIC, Effects::ITALIC),
    (Modifier::UNDERLINED, Effects::UNDERLINE),
    (Modifier::REVERSED, Effects::INVERT),
    (Modifier::CROSSED_OUT, Effects::STRIKETHROUGH),
];

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Position {
    pub(crate) row: usize,
    pub(crate) column: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct WindowSize {
    pub(super) columns: usize,
    pub(super) rows: usize,
}

/// The contents of the live area, or of a part of it.
#[derive(Default)]
pub(crate) struct LiveArea {
    pub(crate) rows: Vec<Row>,
    /// Where typing goes. Without a caret, the cursor is hidden.
    pub(crate) caret: Option<Position>,
}

impl LiveArea {
    pub(crate) fn new(rows: Vec<Row>) -> Self {
        Self { rows, caret: None }
    }

    /// If `below` has a caret, that becomes the caret of the whole.
    pub(crate) fn append(&mut self, below: Self) {
        if let Some(caret) = below.caret {
            self.caret = Some(Position { row: self.rows.len() + caret.row, ..caret });
        }
        self.rows.extend(below.rows);
    }
}

/// Remembers the last frame, so that the next one rewrites only the rows that have changed.
#[derive(Default)]
pub(super) struct InlineRenderer {
    rows: Vec<EncodedRow>,
    cursor: Position,
    size: WindowSize,
    has_colour: bool,
    /// Whether the terminal wraps its rows again when its window becomes narrower.
    reflows: bool,
}

#[derive(PartialEq)]
struct EncodedRow {
    /// The row as it is written, with escape sequences.
    text: String,
    width: usize,
}

impl InlineRenderer {
    pub(super) fn new(has_colour: bool, reflows: bool) -> Self {
        Self { has_colour, reflows, ..Self::default() }
    }

    /// Returns the output that adds `scrollback` to the scrollback, and shows `live` below it.
    pub(super) fn render(
        &mut self,
        scrollback: &[Row],
        live: &LiveArea,
        size: WindowSize,
    ) -> String {
        let (rows, cursor) = self.fit_to_window(live, size);
        let needs_full_redraw =
            !scrollback.is_empty() || size != self.size || rows.len() < self.rows.len();
        if !needs_full_redraw && rows == self.rows && cursor == self.cursor {
            return String::new();
        }

        let mut out = format!("{BEGIN_FRAME}\r{}", cursor_up(self.rows_above_cursor(size.columns)));
        if needs_full_redraw {
            out += CLEAR_DOWN;
            self.rows.clear();
        }
        for row in scrollback {
            let _ = write!(out, "{}\r\n", self.encode(row));
        }

        // The window may have become narrower since its size was read.
        out += DISABLE_WRAP;
        for (index, row) in rows.iter().enumerate() {
            if index > 0 {
                out += "\r\n";
            }
            if self.rows.get(index) != Some(row) {
                let _ = write!(out, "{CLEAR_ROW}{}", row.text);
            }
        }
        let _ =
            write!(out, "{ENABLE_WRAP}\r{}", cursor_up(rows.len().saturating_sub(cursor.row + 1)));
        if live.caret.is_some() {
            let _ = write!(out, "\x1b[{}G{SHOW_CURSOR}", cursor.column + 1);
        }

        self.rows = rows;
        self.cursor = cursor;
        self.size = size;
        out + END_FRAME
    }

    /// Returns the rows that fit, and the cursor's position among them. Rows are dropped from the
    /// top, but never the caret's row.
    fn fit_to_window(&self, live: &LiveArea, size: WindowSize) -> (Vec<EncodedRow>, Position) {
        let width = size.columns.saturating_sub(1);
        let height = size.rows.saturating_sub(1).max(1);
        let excess = live.rows.len().saturating_sub(height);
        let first = live.caret.map_or(excess, |caret| excess.min(caret.row));

        let mut rows = Vec::new();
        for row in live.rows.iter().skip(first).take(height) {
            let row = clip(row, width);
            rows.push(EncodedRow { text: self.encode(&row), width: row.width() });
        }
        let cursor = match live.caret {
            Some(caret) => Position { row: caret.row - first, column: caret.column.min(width) },
            None => Position::default(),
        };
        (rows, cursor)
    }

    /// How far the cursor is below the top of the last frame, in a window of `columns`.
    fn rows_above_cursor(&self, columns: usize) -> usize {
        if !self.reflows || columns >= self.size.columns {
            return self.cursor.row;
        }
        let earlier_rows = self.rows.iter().take(self.cursor.row);
        let reflowed: usize = earlier_rows.map(|row| row.width.div_ceil(columns).max(1)).sum();
        // A cursor just past the end of a row stays on that row.
        let last_column =
            self.rows.get(self.cursor.row).map_or(0, |row| row.width.saturating_sub(1));
        reflowed + self.cursor.column.min(last_column) / columns
    }

    /// Every character for the scrollback or the live area passes through here, and loses any
    /// power to control the terminal.
    fn encode(&self, row: &Row) -> String {
        let mut out = String::new();
        for span in &row.spans {
            let style = self.ansi_style(row.style.patch(span.style));
            let _ = write!(out, "{style}{}{style:#}", sanitize_line(&span.content));
        }
        out
    }

    fn ansi_style(&self, style: Style) -> anstyle::Style {
        let colour = match style.fg {
            _ if !self.has_colour => None,
            Some(Color::Red) => Some(AnsiColor::Red),
            Some(Color::Green) => Some(AnsiColor::Green),
            Some(Color::Magenta) => Some(AnsiColor::Magenta),
            Some(Color::Cyan) => Some(AnsiColor::Cyan),
            _ => None,
        };
        let mut ansi = anstyle::Style::new().fg_color(colour.map(Into::into));
        for (modifier, effect) in EFFECTS {
            if style.add_modifier.contains(modifier) {
                ansi |= effect;
            }
        }
        ansi
    }
}

fn cursor_up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
