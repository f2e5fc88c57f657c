//! Lays out a frame: the rows that are new for the scrollback, and the live area below them.

use std::io;
use std::path::Path;

use troupe_actors::text;

use super::tab::Tab;
use crate::tui::terminal::{LiveArea, Terminal};
use crate::tui::text::theme::{ACCENT, FAINT, STRONG};
use crate::tui::text::{Row, horizontal_rule, styled_span};

/// How many rows of a conversation are printed when its session is opened.
pub(super) const ROWS_AT_OPENING: usize = 400;
/// How many rows are printed again when the user switches back to a session.
pub(super) const ROWS_AT_SWITCHING: usize = 40;

/// What the next frame adds to the current tab's own rows.
pub(super) struct Screen {
    heading: Option<Heading>,
    is_bell_requested: bool,
}

/// A row that introduces a conversation in the scrollback.
struct Heading {
    row: Row,
    /// About how many of the conversation's last rows to print below the heading.
    reprinted_rows: usize,
}

impl Screen {
    /// The first frame starts with Troupe's version and the project's folder.
    pub(super) fn new(project: &Path) -> Self {
        let below_home = std::env::home_dir().and_then(|home| project.strip_prefix(home).ok());
        let folder = match below_home {
            Some(relative) => Path::new("~").join(relative),
            None => project.to_owned(),
        };
        let details = format!(" {} · {}", env!("CARGO_PKG_VERSION"), folder.display());
        let row = Row::from_iter([styled_span(STRONG, "Troupe"), styled_span(FAINT, details)]);
        let heading = Heading { row, reprinted_rows: ROWS_AT_OPENING };
        Self { heading: Some(heading), is_bell_requested: false }
    }

    /// Starts the next frame with the name of `tab`'s session and the end of its conversation.
    pub(super) fn announce_session(&mut self, tab: &Tab, reprinted_rows: usize) {
        let name = styled_span(ACCENT, format!("━━ Session {} ━━ ", tab.id()));
        let title = styled_span(FAINT, text::first_line(tab.title(), 60));
        self.heading = Some(Heading { row: Row::from_iter([name, title]), reprinted_rows });
    }

    pub(super) fn request_bell(&mut self) {
        self.is_bell_requested = true;
    }

    pub(super) fn ring_bell_if_requested(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        if std::mem::take(&mut self.is_bell_requested) {
            terminal.ring_bell()?;
        }
        Ok(())
    }

    /// `controls` is the editor, or the menu that has the focus instead.
    pub(super) fn draw(
        &mut self,
        tab: &mut Tab,
        controls: LiveArea,
        footer: Vec<Row>,
        terminal: &mut Terminal,
    ) -> io::Result<()> {
        let width = terminal.width();
        let [scrollback, unfinished] = self.render_conversation(tab, width);

        let mut live = LiveArea::new(unfinished);
        live.rows.extend(tab.render_pending_prompts(width));
        live.rows.extend([Row::default(), horizontal_rule(width)]);
        live.append(controls);
        live.rows.push(horizontal_rule(width));
        live.rows.extend(footer);
        terminal.draw(&scrollback, &live)
    }

    /// Returns the rows that are new for the scrollback, and the rows that may still change.
    pub(super) fn render_conversation(&mut self, tab: &mut Tab, width: usize) -> [Vec<Row>; 2] {
        let conversation = tab.conversation_mut();
        let mut scrollback = Vec::new();
        if let Some(heading) = self.heading.take() {
            conversation.reprint(heading.reprinted_rows, width);
            scrollback.extend([Row::default(), heading.row]);
        }

        let [finished, unfinished] = conversation.print(width);
        scrollback.extend(finished);
        [scrollback, unfinished]
    }
}
