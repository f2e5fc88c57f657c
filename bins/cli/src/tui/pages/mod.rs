//! What takes the whole screen for a while, and leaves the scrollback as it was.

mod agents;
mod reader;
mod tree;
mod watched;

pub(crate) use agents::{Agents, show_agents};
use ratatui::buffer::Buffer;
use ratatui::layout::Position;
pub(crate) use reader::Reader;

use super::terminal::Live;
use super::text::theme::FAINT;
use super::text::{Row, clip, row};

/// The rows that a page has for its body, between a title and a foot of one row, each with a rule.
pub(crate) fn body_height(height: usize) -> usize {
    height.saturating_sub(4).max(1)
}

/// Gives the place of the foot's caret.
pub(crate) fn paint(page: &mut Buffer, title: Row, body: &[Row], foot: Live) -> Option<Position> {
    let (width, height) = (usize::from(page.area.width), usize::from(page.area.height));
    let (rule, blank) = (row(FAINT, "─".repeat(width)), Row::default());
    let body = body.iter().chain(std::iter::repeat(&blank)).take(body_height(height));
    let rows = [&title, &rule].into_iter().chain(body).chain([&rule]).chain(&foot.rows);
    for (y, line) in (0..page.area.height).zip(rows) {
        page.set_line(0, y, &clip(line, width), page.area.width);
    }
    foot.caret.map(|(_, column)| Position::new(column as u16, page.area.height.saturating_sub(1)))
}

pub(crate) fn hint(words: &str) -> Live {
    Live { rows: vec![row(FAINT, words)], caret: None }
}
