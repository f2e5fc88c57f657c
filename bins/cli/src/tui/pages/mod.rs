//! Full-screen pages. They use the alternate screen, so the scrollback stays as it was.

mod agent_tree;
mod agent_viewer;
mod agents;
mod scroll;

use std::io;

pub(crate) use agents::{AgentSource, show_agents};
use ratatui::layout::Position;
pub(crate) use scroll::ScrollPosition;

use super::terminal::{LiveArea, Terminal};
use super::text::theme::FAINT;
use super::text::{Row, clip, horizontal_rule, row};

/// The rows left for a page's body, after one each for the title, the footer and their two rules.
pub(crate) fn body_height(terminal_height: usize) -> usize {
    terminal_height.saturating_sub(4).max(1)
}

/// `footer` has one row.
pub(crate) fn draw_page(
    terminal: &mut Terminal,
    title: Row,
    body: &[Row],
    footer: LiveArea,
) -> io::Result<()> {
    terminal.draw_page(|page| {
        let area = page.area;
        let width = usize::from(area.width);
        let rule = horizontal_rule(width);
        let blank = Row::default();

        let mut rows = vec![&title, &rule];
        let padded_body = body.iter().chain(std::iter::repeat(&blank));
        rows.extend(padded_body.take(body_height(area.height.into())));
        rows.push(&rule);
        rows.extend(&footer.rows);
        for (y, row) in (0..area.height).zip(rows) {
            page.set_line(0, y, &clip(row, width), area.width);
        }
        footer.caret.map(|caret| Position::new(caret.column as u16, area.height.saturating_sub(1)))
    })
}

/// A footer that explains the keys.
pub(crate) fn key_hint(text: &str) -> LiveArea {
    LiveArea::new(vec![row(FAINT, text)])
}
