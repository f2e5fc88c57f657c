//! A place in more rows than a page holds.

use crossterm::event::KeyCode::{Char, Down, End, Home, PageDown, PageUp, Up};

use crate::tui::input::Key::{self, Plain};
use crate::tui::text::Row;

#[derive(Default)]
pub(crate) struct Reader {
    /// The first row that is shown; `None` keeps to the end.
    top: Option<usize>,
    /// The highest that may be, and the height, as they last were.
    last: usize,
    height: usize,
}

impl Reader {
    pub(crate) fn at_start() -> Self {
        Self { top: Some(0), ..Self::default() }
    }

    pub(crate) fn key(&mut self, key: Key) {
        let top = self.top.unwrap_or(self.last).min(self.last);
        let top = match key {
            Plain(Up | Char('k')) => top.saturating_sub(1),
            Plain(Down | Char('j')) => top + 1,
            Plain(PageUp | Char('b')) => top.saturating_sub(self.height),
            Plain(PageDown | Char(' ')) => top + self.height,
            Plain(Home | Char('g')) => 0,
            Plain(End | Char('G')) => self.last,
            _ => return,
        };
        self.top = Some(top).filter(|&top| top < self.last);
    }

    /// Those of `rows` that are shown.
    pub(crate) fn view<'a>(
        &mut self,
        rows: impl ExactSizeIterator<Item = &'a Row>,
        height: usize,
    ) -> Vec<Row> {
        (self.last, self.height) = (rows.len().saturating_sub(height), height);
        rows.skip(self.top.unwrap_or(self.last).min(self.last)).take(height).cloned().collect()
    }
}
