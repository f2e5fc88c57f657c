//! The text that is being typed. The caret moves by grapheme, and a large paste counts as one.

use std::ops::Range;

use crossterm::event::KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
use troupe_actors::text::count;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Key::{self, Alt, Ctrl, Plain};
use crate::input::MAX_BYTES;
use crate::tui::terminal::Live;
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN};
use crate::tui::text::{Piece, Row, breaks, one_line, piece};

/// A paste past either of these is shown as a label.
const PASTE_LINES: usize = 10;
const PASTE_BYTES: usize = 1000;
/// The same for text that the user means to edit.
const EDITED_BYTES: usize = 20_000;

#[derive(Clone, Default)]
pub(crate) struct Editor {
    text: String,
    caret: usize,
    /// Each label, and what it stands for.
    pastes: Vec<(String, String)>,
    /// What was last deleted by word or line.
    cut: String,
    /// The width that it was last laid out in.
    width: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "That paste is over the prompt's limit of {} MiB. Put it in a file, and name that with @.",
    MAX_BYTES >> 20
)]
pub(crate) struct TooLong;

impl Editor {
    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// The text up to the caret, with labels for pastes.
    pub(crate) fn before_caret(&self) -> &str {
        &self.text[..self.caret]
    }

    /// The whole text, with the pastes themselves.
    pub(crate) fn text(&self) -> String {
        let units = self.units().into_iter().map(|range| &self.text[range]);
        units.map(|unit| self.paste_at(unit).map_or(unit, |(_, text)| text)).collect()
    }

    pub(crate) fn take(&mut self) -> String {
        let text = self.text();
        self.set("");
        text
    }

    pub(crate) fn set(&mut self, text: &str) {
        *self = Self { cut: std::mem::take(&mut self.cut), width: self.width, ..Self::default() };
        let text = with_newlines(text);
        self.insert_or_label(text.len() > EDITED_BYTES, text);
    }

    pub(crate) fn paste(&mut self, text: &str) -> Result<(), TooLong> {
        if self.text().len() + text.len() > MAX_BYTES {
            return Err(TooLong);
        }
        let text = with_newlines(text);
        self.insert_or_label(text.len() > PASTE_BYTES || text.lines().count() > PASTE_LINES, text);
        Ok(())
    }

    fn insert_or_label(&mut self, is_large: bool, text: String) {
        if !is_large {
            return self.replace_from(self.caret, &text);
        }
        let size = match text.lines().count() {
            1 => count(text.chars().count(), "character"),
            lines => count(lines, "line"),
        };
        let label = format!("[paste {}: {size}]", self.pastes.len() + 1);
        self.replace_from(self.caret, &label);
        self.pastes.push((label, text));
    }

    /// Puts `text` in place of all from `start` to the caret.
    pub(crate) fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.caret, text);
        self.caret = start + text.len();
    }

    /// Tells whether it had a use for `key`. Up on the first row and Down on the last have none.
    pub(crate) fn key(&mut self, key: Key) -> bool {
        match key {
            Plain(Char(typed)) => self.replace_from(self.caret, &typed.to_string()),
            Alt(Enter) | Ctrl(Char('j') | Enter) => self.replace_from(self.caret, "\n"),
            Plain(Enter) if self.before_caret().ends_with('\\') => {
                self.replace_from(self.caret - 1, "\n")
            }
            Ctrl(Char('y')) => self.replace_from(self.caret, &self.cut.clone()),
            Plain(Left) | Ctrl(Char('b')) => self.caret = self.back(|_| false),
            Plain(Right) | Ctrl(Char('f')) => self.caret = self.ahead(|_| false),
            Alt(Left | Char('b')) | Ctrl(Left) => self.caret = self.back(is_word),
            Alt(Right | Char('f')) | Ctrl(Right) => self.caret = self.ahead(is_word),
            Plain(Home) | Ctrl(Char('a')) => self.caret = self.line().start,
            Plain(End) | Ctrl(Char('e')) => self.caret = self.line().end,
            Plain(Backspace) | Ctrl(Char('h')) => self.replace_from(self.back(|_| false), ""),
            Plain(Delete) | Ctrl(Char('d')) => {
                self.text.replace_range(self.caret..self.ahead(|_| false), "")
            }
            Alt(Backspace) | Ctrl(Backspace) => self.cut_to(self.back(is_word)),
            Ctrl(Char('w')) => self.cut_to(self.back(|unit| !unit.trim().is_empty())),
            Alt(Char('d')) => self.cut_to(self.ahead(is_word)),
            Ctrl(Char('u')) => self.cut_to(self.line().start.min(self.back(|_| false))),
            Ctrl(Char('k')) => self.cut_to(self.line().end.max(self.ahead(|_| false))),
            Plain(Up) | Ctrl(Char('p')) => return self.climb(-1).is_some(),
            Plain(Down) | Ctrl(Char('n')) => return self.climb(1).is_some(),
            _ => return false,
        }
        true
    }

    /// At most `height` rows around the caret, beside `mark`. `hint` stands in for no text.
    pub(crate) fn view(&mut self, mark: Piece, hint: &str, width: usize, height: usize) -> Live {
        let margin = mark.width();
        self.width = width.saturating_sub(margin + 1);
        let Layout { shown, rows, caret: (caret_row, column), .. } = self.layout();
        let first = (caret_row + 1).saturating_sub(height.max(1));
        let paint = |(index, range): (usize, &Range<usize>)| {
            let mark = if index == 0 { mark.clone() } else { piece(PLAIN, " ".repeat(margin)) };
            let styled = shown[range.clone()].iter().map(|unit| {
                (if self.paste_at(unit).is_some() { ACCENT } else { PLAIN }, unit.as_str())
            });
            let styled = Vec::from_iter(styled);
            let pieces = styled
                .chunk_by(|a, b| a.0 == b.0)
                .map(|units| piece(units[0].0, String::from_iter(units.iter().map(|it| it.1))));
            let hint = self.is_empty().then(|| piece(FAINT, hint));
            Row::from_iter([mark].into_iter().chain(pieces).chain(hint))
        };
        let rows = rows.iter().enumerate().skip(first).take(height.max(1)).map(paint).collect();
        Live { rows, caret: Some((caret_row - first, margin + column)) }
    }

    fn layout(&self) -> Layout {
        let units = self.units();
        let show = |range: &Range<usize>| match &self.text[range.clone()] {
            "\n" => "\n".into(),
            unit => one_line(unit),
        };
        let shown = Vec::from_iter(units.iter().map(show));
        let rows = breaks(shown.iter().map(String::as_str), self.width.max(2));
        let index = units.partition_point(|unit| unit.start < self.caret);
        let row = rows.iter().rposition(|row| row.start <= index).unwrap_or(0);
        let column = shown[rows[row].start..index].iter().map(|unit| unit.width()).sum();
        Layout { units, shown, rows, caret: (row, column) }
    }

    fn climb(&mut self, by: isize) -> Option<()> {
        let Layout { units, shown, rows, caret: (row, column) } = self.layout();
        let row = row.checked_add_signed(by)?;
        let (mut index, mut cells) = (rows.get(row)?.start, 0);
        // The end of a row that wraps is the start of the next.
        let end = rows.get(row + 1).map_or(rows[row].end, |next| next.start - 1);
        while index < end && cells + shown[index].width() <= column {
            (cells, index) = (cells + shown[index].width(), index + 1);
        }
        self.caret = units.get(index).map_or(self.text.len(), |unit| unit.start);
        Some(())
    }

    fn paste_at(&self, text: &str) -> Option<&(String, String)> {
        self.pastes.iter().find(|(label, _)| text.starts_with(label))
    }

    fn units(&self) -> Vec<Range<usize>> {
        let (mut units, mut start) = (Vec::new(), 0);
        while let Some(grapheme) = self.text[start..].graphemes(true).next() {
            let label = self.paste_at(&self.text[start..]).map(|(label, _)| label.len());
            let end = start + label.unwrap_or(grapheme.len());
            units.push(start..end);
            start = end;
        }
        units
    }

    /// The start of the word before the caret; or of one unit, if nothing is a word.
    fn back(&self, is_word: impl Fn(&str) -> bool) -> usize {
        let before = self.units().into_iter().rev().filter(|unit| unit.start < self.caret);
        self.stride(before, is_word).map_or(0, |unit| unit.start)
    }

    fn ahead(&self, is_word: impl Fn(&str) -> bool) -> usize {
        let after = self.units().into_iter().filter(|unit| unit.end > self.caret);
        self.stride(after, is_word).map_or(self.text.len(), |unit| unit.end)
    }

    fn stride(
        &self,
        units: impl Iterator<Item = Range<usize>> + Clone,
        is_word: impl Fn(&str) -> bool,
    ) -> Option<Range<usize>> {
        let is_word = |unit: &Range<usize>| is_word(&self.text[unit.clone()]);
        let word = units.clone().skip_while(|unit| !is_word(unit)).take_while(is_word);
        word.last().or(units.into_iter().next())
    }

    fn line(&self) -> Range<usize> {
        let start = self.before_caret().rfind('\n').map_or(0, |end| end + 1);
        start..self.text[self.caret..].find('\n').map_or(self.text.len(), |it| self.caret + it)
    }

    fn cut_to(&mut self, place: usize) {
        let range = place.min(self.caret)..place.max(self.caret);
        self.caret = range.start;
        self.cut = self.text.drain(range).collect();
    }
}

struct Layout {
    units: Vec<Range<usize>>,
    /// Each unit as it is shown.
    shown: Vec<String>,
    /// By the units in them.
    rows: Vec<Range<usize>>,
    caret: (usize, usize),
}

fn is_word(unit: &str) -> bool {
    unit.chars().any(char::is_alphanumeric)
}

/// Terminals send a pasted newline as a carriage return.
fn with_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn after(text: &str, keys: &[Key]) -> String {
        let mut editor = Editor { width: 10, ..Editor::default() };
        editor.set(text);
        keys.iter().chain([&Plain(Char('|'))]).for_each(|&key| _ = editor.key(key));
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
        let (mut editor, pasted) = (Editor::default(), "line\r".repeat(500));
        editor.paste(&pasted).unwrap();
        assert_eq!(editor.before_caret(), "[paste 1: 500 lines]");
        [Plain(Left), Plain(Char('>'))].into_iter().for_each(|key| _ = editor.key(key));
        assert_eq!(editor.text(), format!(">{}", "line\n".repeat(500)));
        assert!(editor.paste(&"x".repeat(MAX_BYTES)).is_err());
        editor.key(Plain(Delete));
        assert_eq!(editor.text(), ">");
    }

    proptest! {
        #![proptest_config(crate::tui::text::tests::seeded())]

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
                editor.key(key);
                let Live { rows, caret } = editor.view(piece(PLAIN, "> "), "", width, 3);
                let (row, column) = caret.unwrap();
                prop_assert!(row < rows.len() && rows.len() <= 3 && column <= width);
            }
        }
    }
}
