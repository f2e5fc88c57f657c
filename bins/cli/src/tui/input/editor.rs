//! A multi-line text editor with Emacs keys.
//!
//! The caret moves by *unit*. A unit is a grapheme, or the label that stands for a large paste.

use std::ops::Range;

use crossterm::event::KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
use troupe_actors::text::count;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Key::{self, Alt, Ctrl, Plain};
use crate::prompt::MAX_PROMPT_BYTES;
use crate::tui::terminal::{LiveArea, Position};
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN};
use crate::tui::text::{Row, StyledSpan, break_into_rows, join_units, sanitize_line, styled_span};

/// A paste with more lines or more bytes than these is shown as a label.
const MAX_INLINE_PASTE_LINES: usize = 10;
const MAX_INLINE_PASTE_BYTES: usize = 1000;
/// The higher limit for [`Editor::set_text`], whose text the user means to edit.
const MAX_INLINE_TEXT_BYTES: usize = 20_000;

#[derive(Clone, Default)]
pub(crate) struct Editor {
    /// The text as it is edited, with a label in place of each large paste.
    buffer: String,
    /// A byte offset in `buffer`.
    caret: usize,
    pastes: Vec<LargePaste>,
    /// What was last deleted by word or by line. Ctrl+Y inserts it.
    clipboard: String,
    /// The width of the last rendering, which Up and Down depend on.
    width: usize,
}

#[derive(Clone)]
struct LargePaste {
    label: String,
    text: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "That paste is over the prompt's limit of {} MiB. Put it in a file, and name that with @.",
    MAX_PROMPT_BYTES >> 20
)]
pub(crate) struct PasteTooLong;

/// The buffer, wrapped to the editor's width.
struct Layout {
    /// The byte range of each unit.
    units: Vec<Range<usize>>,
    /// Each unit as it is displayed.
    displayed: Vec<String>,
    /// The range of units in each row.
    rows: Vec<Range<usize>>,
    caret: Position,
}

impl Editor {
    pub(crate) fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// The text up to the caret, with labels in place of large pastes.
    pub(crate) fn before_caret(&self) -> &str {
        &self.buffer[..self.caret]
    }

    /// The whole text, with large pastes expanded.
    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        for range in self.units() {
            let unit = &self.buffer[range];
            text += self.paste_at_start_of(unit).map_or(unit, |paste| &paste.text);
        }
        text
    }

    /// Empties the editor, and returns its text.
    pub(crate) fn take(&mut self) -> String {
        let text = self.text();
        self.set_text("");
        text
    }

    pub(crate) fn set_text(&mut self, text: &str) {
        self.buffer.clear();
        self.pastes.clear();
        self.caret = 0;

        let text = normalize_newlines(text);
        if text.len() > MAX_INLINE_TEXT_BYTES {
            self.insert_as_label(text);
        } else {
            self.insert(&text);
        }
    }

    pub(crate) fn paste(&mut self, text: &str) -> Result<(), PasteTooLong> {
        if self.text().len() + text.len() > MAX_PROMPT_BYTES {
            return Err(PasteTooLong);
        }
        let text = normalize_newlines(text);
        if text.len() > MAX_INLINE_PASTE_BYTES || text.lines().count() > MAX_INLINE_PASTE_LINES {
            self.insert_as_label(text);
        } else {
            self.insert(&text);
        }
        Ok(())
    }

    /// Replaces the bytes from `start` to the caret with `text`.
    pub(crate) fn replace_before_caret(&mut self, start: usize, text: &str) {
        self.buffer.replace_range(start..self.caret, text);
        self.caret = start + text.len();
    }

    /// Returns whether the editor used `key`. Up on the first row and Down on the last are unused.
    pub(crate) fn handle_key(&mut self, key: Key) -> bool {
        match key {
            Plain(Char(character)) => self.insert(&character.to_string()),
            Alt(Enter) | Ctrl(Char('j') | Enter) => self.insert("\n"),
            Plain(Enter) if self.before_caret().ends_with('\\') => {
                self.replace_before_caret(self.caret - 1, "\n")
            }
            Ctrl(Char('y')) => self.insert(&self.clipboard.clone()),

            Plain(Left) | Ctrl(Char('b')) => self.caret = self.previous_unit_start(),
            Plain(Right) | Ctrl(Char('f')) => self.caret = self.next_unit_end(),
            Alt(Left | Char('b')) | Ctrl(Left) => self.caret = self.word_start(is_alphanumeric),
            Alt(Right | Char('f')) | Ctrl(Right) => self.caret = self.word_end(is_alphanumeric),
            Plain(Home) | Ctrl(Char('a')) => self.caret = self.line_start(),
            Plain(End) | Ctrl(Char('e')) => self.caret = self.line_end(),
            Plain(Up) | Ctrl(Char('p')) => return self.move_by_rows(-1),
            Plain(Down) | Ctrl(Char('n')) => return self.move_by_rows(1),

            Plain(Backspace) | Ctrl(Char('h')) => {
                self.replace_before_caret(self.previous_unit_start(), "")
            }
            Plain(Delete) | Ctrl(Char('d')) => {
                self.buffer.replace_range(self.caret..self.next_unit_end(), "")
            }
            Alt(Backspace) | Ctrl(Backspace) => self.cut_to(self.word_start(is_alphanumeric)),
            Ctrl(Char('w')) => self.cut_to(self.word_start(|unit| !unit.trim().is_empty())),
            Alt(Char('d')) => self.cut_to(self.word_end(is_alphanumeric)),
            // At the edge of a line, these cut the newline.
            Ctrl(Char('u')) => self.cut_to(self.line_start().min(self.previous_unit_start())),
            Ctrl(Char('k')) => self.cut_to(self.line_end().max(self.next_unit_end())),
            _ => return false,
        }
        true
    }

    /// Renders at most `height` rows, including the caret's. The first row starts with `prefix`.
    pub(crate) fn render(
        &mut self,
        prefix: StyledSpan,
        placeholder: &str,
        width: usize,
        height: usize,
    ) -> LiveArea {
        let margin = prefix.width();
        let height = height.max(1);
        self.width = width.saturating_sub(margin + 1);
        let layout = self.layout();
        let first = (layout.caret.row + 1).saturating_sub(height);

        let mut rows = Vec::new();
        for (index, range) in layout.rows.iter().enumerate().skip(first).take(height) {
            let mut styled_units = Vec::new();
            for unit in &layout.displayed[range.clone()] {
                let is_label = self.paste_at_start_of(unit).is_some();
                styled_units.push((unit.as_str(), if is_label { ACCENT } else { PLAIN }));
            }
            let start =
                if index == 0 { prefix.clone() } else { styled_span(PLAIN, " ".repeat(margin)) };
            let mut row = Row::from(start);
            row.extend(join_units(&styled_units));
            if self.is_empty() {
                row.push_span(styled_span(FAINT, placeholder));
            }
            rows.push(row);
        }

        let caret =
            Position { row: layout.caret.row - first, column: margin + layout.caret.column };
        LiveArea { rows, caret: Some(caret) }
    }

    fn insert(&mut self, text: &str) {
        self.replace_before_caret(self.caret, text);
    }

    fn insert_as_label(&mut self, text: String) {
        let size = match text.lines().count() {
            1 => count(text.chars().count(), "character"),
            lines => count(lines, "line"),
        };
        let label = format!("[paste {}: {size}]", self.pastes.len() + 1);
        self.insert(&label);
        self.pastes.push(LargePaste { label, text });
    }

    /// Moves the text between the caret and `offset` to the clipboard.
    fn cut_to(&mut self, offset: usize) {
        let range = offset.min(self.caret)..offset.max(self.caret);
        self.caret = range.start;
        self.clipboard = self.buffer.drain(range).collect();
    }

    /// Keeps the caret's column as far as possible. Returns false if there is no such row.
    fn move_by_rows(&mut self, offset: isize) -> bool {
        let Layout { units, displayed, rows, caret } = self.layout();
        let Some(target) = caret.row.checked_add_signed(offset) else { return false };
        let Some(row) = rows.get(target) else { return false };
        // The end of a wrapped row is the start of the next, so the caret stops one unit sooner.
        let end = rows.get(target + 1).map_or(row.end, |next| next.start - 1);

        let mut index = row.start;
        let mut column = 0;
        while index < end && column + displayed[index].width() <= caret.column {
            column += displayed[index].width();
            index += 1;
        }
        self.caret = units.get(index).map_or(self.buffer.len(), |unit| unit.start);
        true
    }

    fn layout(&self) -> Layout {
        let units = self.units();
        let display = |range: &Range<usize>| match &self.buffer[range.clone()] {
            "\n" => "\n".into(),
            unit => sanitize_line(unit),
        };
        let displayed: Vec<_> = units.iter().map(display).collect();
        let rows = break_into_rows(displayed.iter().map(String::as_str), self.width.max(2));

        let caret_unit = units.partition_point(|unit| unit.start < self.caret);
        let row = rows.iter().rposition(|row| row.start <= caret_unit).unwrap_or(0);
        let column = displayed[rows[row].start..caret_unit].iter().map(|unit| unit.width()).sum();
        Layout { units, displayed, rows, caret: Position { row, column } }
    }

    fn paste_at_start_of(&self, text: &str) -> Option<&LargePaste> {
        self.pastes.iter().find(|paste| text.starts_with(&paste.label))
    }

    /// The byte range of each unit in the buffer.
    fn units(&self) -> Vec<Range<usize>> {
        let mut units = Vec::new();
        let mut start = 0;
        while let Some(grapheme) = self.buffer[start..].graphemes(true).next() {
            let length = match self.paste_at_start_of(&self.buffer[start..]) {
                Some(paste) => paste.label.len(),
                None => grapheme.len(),
            };
            units.push(start..start + length);
            start += length;
        }
        units
    }

    fn previous_unit_start(&self) -> usize {
        self.word_start(|_| false)
    }

    fn next_unit_end(&self) -> usize {
        self.word_end(|_| false)
    }

    /// The start of the word before the caret or, if there is no word, of the unit before it.
    fn word_start(&self, is_in_word: impl Fn(&str) -> bool) -> usize {
        let backwards = self.units().into_iter().rev().filter(|unit| unit.start < self.caret);
        self.last_unit_of_first_word(backwards, is_in_word).map_or(0, |unit| unit.start)
    }

    /// The end of the word after the caret or, if there is no word, of the unit after it.
    fn word_end(&self, is_in_word: impl Fn(&str) -> bool) -> usize {
        let forwards = self.units().into_iter().filter(|unit| unit.end > self.caret);
        let last = self.last_unit_of_first_word(forwards, is_in_word);
        last.map_or(self.buffer.len(), |unit| unit.end)
    }

    /// If `units` has no word, this returns their first.
    fn last_unit_of_first_word(
        &self,
        mut units: impl Iterator<Item = Range<usize>> + Clone,
        is_in_word: impl Fn(&str) -> bool,
    ) -> Option<Range<usize>> {
        let is_in_word = |unit: &Range<usize>| is_in_word(&self.buffer[unit.clone()]);
        let word = units.clone().skip_while(|unit| !is_in_word(unit)).take_while(is_in_word);
        word.last().or(units.next())
    }

    fn line_start(&self) -> usize {
        self.before_caret().rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self) -> usize {
        let after_caret = &self.buffer[self.caret..];
        self.caret + after_caret.find('\n').unwrap_or(after_caret.len())
    }
}

fn is_alphanumeric(unit: &str) -> bool {
    unit.chars().any(char::is_alphanumeric)
}

/// Terminals send a pasted newline as a carriage return.
fn normalize_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The text after `keys`, with `|` at the caret.
    fn after(text: &str, keys: &[Key]) -> String {
        let mut editor = Editor { width: 10, ..Editor::default() };
        editor.set_text(text);
        for &key in keys {
            editor.handle_key(key);
        }
        editor.handle_key(Plain(Char('|')));
        editor.text()
    }

    #[test]
    fn keys_move_and_delete_by_grapheme_word_line_and_row() {
        assert_eq!(after("a👩‍🔬e\u{301}", &[Plain(Left), Plain(Backspace)]), "a|e\u{301}");
        assert_eq!(after("see src/main.rs ", &[Ctrl(Char('w'))]), "see |");
        assert_eq!(after("see src/main.rs", &[Alt(Backspace), Alt(Left)]), "see src/|main.");
        assert_eq!(after("a\nb c", &[Ctrl(Char('u')), Plain(Left), Ctrl(Char('y'))]), "ab c|\n");
        assert_eq!(after("你好你好\nabcd", &[Plain(Up)]), "你好|你好\nabcd");
        assert_eq!(after("one two three", &[Plain(Up)]), "one t|wo three");
        assert_eq!(after("a\\", &[Plain(Enter)]), "a\n|");
    }

    #[test]
    fn a_large_paste_is_one_unit_and_comes_back_whole() {
        let mut editor = Editor::default();
        editor.paste(&"line\r".repeat(500)).unwrap();
        assert_eq!(editor.before_caret(), "[paste 1: 500 lines]");
        editor.handle_key(Plain(Left));
        editor.handle_key(Plain(Char('>')));
        assert_eq!(editor.text(), format!(">{}", "line\n".repeat(500)));
        assert!(editor.paste(&"x".repeat(MAX_PROMPT_BYTES)).is_err());
        editor.handle_key(Plain(Delete));
        assert_eq!(editor.text(), ">");
    }

    proptest! {
        #![proptest_config(crate::tui::text::tests::seeded_config())]

        #[test]
        fn the_caret_is_always_in_view(
            keys in proptest::collection::vec(proptest::sample::select(vec![
                Plain(Char('a')), Plain(Char(' ')), Plain(Char('語')), Plain(Char('\u{301}')), Alt(Enter),
                Plain(Left), Plain(Right), Plain(Up), Plain(Down), Plain(Backspace), Plain(Delete),
                Alt(Left), Ctrl(Char('w')), Ctrl(Char('k')), Ctrl(Char('u')), Ctrl(Char('y')), Plain(Home),
            ]), 0..60),
            width in 6..20usize,
        ) {
            let mut editor = Editor::default();
            for key in keys {
                editor.handle_key(key);
                let LiveArea { rows, caret } = editor.render(styled_span(PLAIN, "> "), "", width, 3);
                let Position { row, column } = caret.unwrap();
                prop_assert!(row < rows.len() && rows.len() <= 3 && column <= width);
            }
        }
    }
}
