//! A frame: what is new for the scrollback, and the live area from top to bottom.

use std::io;

use super::{App, footer};
use crate::tui::conversation::{pending, prompt_rows};
use crate::tui::pages::{body_height, hint, paint};
use crate::tui::terminal::{Live, Terminal};
use crate::tui::text::theme::{ACCENT, FAINT, STRONG, WARN};
use crate::tui::text::{Row, piece, row};

impl App<'_> {
    pub(super) fn draw(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        if std::mem::take(&mut self.wants_bell) {
            terminal.ring()?;
        }
        if self.opened.is_some() {
            return self.draw_call(terminal);
        }
        self.update_dialog();
        let (width, height) = (terminal.width(), terminal.size().1);
        let [settled, rows] = self.print(width);
        let (mut live, tab) = (Live { rows, caret: None }, self.tab());
        for text in &tab.sent {
            live.rows.push(Row::default());
            live.rows.extend(prompt_rows(FAINT, text, width));
        }
        live.rows.extend(
            tab.queue
                .iter()
                .take(tab.queue.len().saturating_sub(tab.unstored))
                .map(|text| pending("after this run", text, width)),
        );
        live.rows.extend([Row::default(), rule(width)]);
        live.append(self.controls(width, height));
        live.rows.push(rule(width));
        live.rows.extend(match self.completion.is_open() {
            true => self.completion.view(width),
            false if self.is_quitting => vec![row(WARN, self.warning())],
            false => footer::rows(&self.tabs, self.current, width),
        });
        terminal.draw(&settled, &live)
    }

    /// The conversation's rows for the scrollback, and for the live area.
    pub(super) fn print(&mut self, width: usize) -> [Vec<Row>; 2] {
        let (heading, conversation) =
            (self.heading.take(), &mut self.tabs[self.current].conversation);
        heading.iter().for_each(|(_, rows)| conversation.reprint(*rows, width));
        let [mut settled, live] = conversation.print(width);
        settled.splice(..0, heading.into_iter().flat_map(|(heading, _)| [Row::default(), heading]));
        [settled, live]
    }

    /// Whatever has the keys.
    fn controls(&mut self, width: usize, height: usize) -> Live {
        let (is_armed, tab) = (self.is_dialog_armed(), &mut self.tabs[self.current]);
        let dialog = tab.dialog.as_mut().filter(|_| is_armed).map(|dialog| &mut dialog.menu);
        if let Some(menu) = self.menu.as_mut().or(dialog) {
            return menu.view(width, height);
        }
        let waiting = "? It waits for your answer. Send or clear this draft.";
        let is_held_up =
            tab.dialog.as_ref().is_some_and(|it| it.asked.is_some()) && !tab.editor.is_empty();
        let mut live =
            Live { rows: Vec::from_iter(is_held_up.then(|| row(WARN, waiting))), caret: None };
        let hint = match () {
            () if tab.is_busy() => "enter steers · tab queues · esc interrupts",
            () if tab.status.is_unfinished => "enter goes on with the unfinished run",
            () if tab.title.is_empty() => "Describe a task · / commands · @ files",
            () => "",
        };
        live.append(tab.editor.view(piece(ACCENT, "› "), hint, width, (height / 2).max(1)));
        live
    }

    fn warning(&self) -> &'static str {
        match self.tabs.iter().any(|tab| tab.is_busy()) {
            true if self.backend.is_daemon() => "The same key again quits; the daemon goes on.",
            true => "A run is under way. The same key again stops it and quits.",
            false => "The same key again quits.",
        }
    }

    fn draw_call(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let (tab, Some((index, reader))) = (&self.tabs[self.current], &mut self.opened) else {
            return Ok(());
        };
        let calls = tab.conversation.calls();
        let rows =
            calls.get(*index).map(|call| call.opened_rows(terminal.width())).unwrap_or_default();
        let body = reader.view(rows.iter(), body_height(terminal.size().1));
        let mut title = row(STRONG, format!("Call {} of {}", *index + 1, calls.len()));
        title.extend(tab.needs_user().then(|| piece(WARN, " · the session needs you")));
        terminal.draw_page(|page| {
            paint(page, title, &body, hint("←→ other calls · ↑↓ scroll · esc goes back"))
        })
    }
}

fn rule(width: usize) -> Row {
    row(FAINT, "─".repeat(width))
}
