//! The page that Ctrl+O opens, which shows one tool call in full.

use std::io;

use crossterm::event::KeyCode::{Char, Esc, Left, Right};

use super::tab::Tab;
use crate::tui::input::Key::{self, Ctrl, Plain};
use crate::tui::pages::{ScrollPosition, body_height, draw_page, key_hint};
use crate::tui::terminal::Terminal;
use crate::tui::text::theme::{STRONG, WARN};
use crate::tui::text::{row, styled_span};

pub(super) struct CallViewer {
    /// The index of the call among the conversation's calls.
    index: usize,
    scroll: ScrollPosition,
}

impl CallViewer {
    /// Opens the latest call, if there is any.
    pub(super) fn at_last(call_count: usize) -> Option<Self> {
        call_count.checked_sub(1).map(Self::at)
    }

    fn at(index: usize) -> Self {
        Self { index, scroll: ScrollPosition::at_start() }
    }

    /// Returns `None` if `key` closes the viewer.
    pub(super) fn handle_key(mut self, key: Key, call_count: usize) -> Option<Self> {
        match key {
            Plain(Esc | Char('q')) | Ctrl(Char('c' | 'o')) => return None,
            Plain(Left) if self.index > 0 => self = Self::at(self.index - 1),
            Plain(Right) if self.index + 1 < call_count => self = Self::at(self.index + 1),
            _ => self.scroll.handle_key(key),
        }
        Some(self)
    }

    pub(super) fn draw(&mut self, tab: &Tab, terminal: &mut Terminal) -> io::Result<()> {
        let calls = tab.conversation().calls();
        let rows = match calls.get(self.index) {
            Some(call) => call.opened_rows(terminal.width()),
            None => Vec::new(),
        };
        let body = self.scroll.visible_rows(rows.iter(), body_height(terminal.height()));

        let mut title = row(STRONG, format!("Call {} of {}", self.index + 1, calls.len()));
        if tab.needs_user() {
            title.push_span(styled_span(WARN, " · the session needs you"));
        }
        draw_page(terminal, title, &body, key_hint("←→ other calls · ↑↓ scroll · esc goes back"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arrow_keys_stop_at_the_first_and_the_last_call() {
        let index_after = |keys: &[Key]| {
            let mut viewer = CallViewer::at_last(2)?;
            for &key in keys {
                viewer = viewer.handle_key(key, 2)?;
            }
            Some(viewer.index)
        };
        assert_eq!(index_after(&[Plain(Right)]), Some(1));
        assert_eq!(index_after(&[Plain(Left), Plain(Left)]), Some(0));
        assert_eq!(index_after(&[Plain(Esc)]), None);
        assert!(CallViewer::at_last(0).is_none());
    }
}
