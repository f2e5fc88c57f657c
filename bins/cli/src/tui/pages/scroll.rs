//! Scrolling through more rows than a page holds.

use crossterm::event::KeyCode::{Char, Down, End, Home, PageDown, PageUp, Up};

use crate::tui::input::Key::{self, Plain};
use crate::tui::text::Row;

/// By default, the position follows the end as rows are added.
#[derive(Default)]
pub(crate) struct ScrollPosition {
    /// The first visible row, or `None` to follow the end.
    top: Option<usize>,
    /// The greatest useful `top`, as of the last rendering.
    max_top: usize,
    /// The page's height, as of the last rendering.
    height: usize,
}

impl ScrollPosition {
    pub(crate) fn at_start() -> Self {
        Self { top: Some(0), ..Self::default() }
    }

    pub(crate) fn handle_key(&mut self, key: Key) {
        let top = self.first_visible();
        let new_top = match key {
            Plain(Up | Char('k')) => top.saturating_sub(1),
            Plain(Down | Char('j')) => top + 1,
            Plain(PageUp | Char('b')) => top.saturating_sub(self.height),
            Plain(PageDown | Char(' ')) => top + self.height,
            Plain(Home | Char('g')) => 0,
            Plain(End | Char('G')) => self.max_top,
            _ => return,
        };
        self.top = (new_top < self.max_top).then_some(new_top);
    }

    pub(crate) fn visible_rows<'a>(
        &mut self,
        rows: impl ExactSizeIterator<Item = &'a Row>,
        height: usize,
    ) -> Vec<Row> {
        self.max_top = rows.len().saturating_sub(height);
        self.height = height;
        rows.skip(self.first_visible()).take(height).cloned().collect()
    }

    fn first_visible(&self) -> usize {
        self.top.unwrap_or(self.max_top).min(self.max_top)
    }
}
