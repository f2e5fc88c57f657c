//! Leaving: every session is stopped, unless it runs in the daemon, and the user is told how to come
//! back to it.

use std::time::Duration;

use futures_util::future::join_all;
use troupe_actors::Closed;

use super::{App, Tab};
use crate::tui::input::History;
use crate::tui::terminal::{Live, Terminal};
use crate::tui::text::theme::{FAINT, PLAIN, WARN};
use crate::tui::text::{Row, piece, row};

const AT_ONCE: Duration = Duration::from_millis(100);

impl App<'_> {
    /// The terminal may be gone, and that must not keep a session from stopping.
    pub(crate) async fn close(mut self, terminal: &mut Terminal) {
        self.awaited.clear();
        // First of all, since a window that was closed shows no farewell.
        for draft in self.tabs.iter().map(|tab| tab.editor.text()).filter(|it| !it.is_empty()) {
            self.masked(&draft).await.iter().for_each(|draft| self.history.store(draft));
        }
        let (is_daemon, history) = (self.backend.is_daemon(), &self.history);
        let mut stopping = join_all(self.tabs.iter_mut().map(|tab| tab.leave(is_daemon, history)));
        let closed = match tokio::time::timeout(AT_ONCE, &mut stopping).await {
            Ok(closed) => closed,
            Err(_) => {
                let _ =
                    terminal.draw(&[], &Live { rows: vec![row(FAINT, "Stopping…")], caret: None });
                (&mut stopping).await
            }
        };
        drop(stopping);
        if closed[self.current].is_some() {
            self.tab().conversation.rest();
        }
        let [mut rows, _] = self.print(terminal.width());
        for (tab, closed) in self.tabs.into_iter().zip(closed) {
            let lines = farewell(tab, closed, is_daemon).await;
            rows.extend((!lines.is_empty()).then(Row::default).into_iter().chain(lines));
        }
        let _ = terminal.draw(&rows, &Live::default());
    }
}

impl Tab {
    /// Gives nothing if the session stays open.
    async fn leave(&mut self, is_daemon: bool, history: &History) -> Option<Closed> {
        if is_daemon {
            self.catch_up(None, history);
            self.updates = None;
            return self.session.release().await.ok()?;
        }
        let closed = self.session.stop().await;
        while let Some(updates) = &mut self.updates
            && let Ok(Some(update)) = updates.next().await
        {
            self.catch_up(Some(update), history);
        }
        Some(closed.unwrap_or_default())
    }
}

/// These are not wrapped, so that they can be copied.
async fn farewell(tab: Tab, closed: Option<Closed>, is_daemon: bool) -> Vec<Row> {
    let mut lines = Vec::new();
    // What was sent to a session that stays open is on its way still.
    let is_reached = closed.is_none() && tab.session.summary().await.is_ok();
    let sent = tab.sent.iter().filter(|_| !is_reached);
    for draft in sent.chain(&tab.queue).chain([&tab.editor.text()]).filter(|it| !it.is_empty()) {
        lines.push(row(WARN, "Not sent:"));
        lines.extend(draft.lines().map(|line| row(PLAIN, line)));
    }
    let (is_open, kept) = (closed.is_none(), closed.and_then(|closed| closed.kept));
    // One that was never given a prompt would only clutter the list.
    if tab.title.is_empty()
        && !is_open
        && kept.is_none()
        && tab.session.summary().await.is_ok_and(|it| it.cwd.is_none())
    {
        let _ = tab.session.remove().await;
        return lines;
    }
    for (is_warning, line) in kept.iter().flat_map(crate::output::kept_work_lines) {
        lines.push(row(if is_warning { WARN } else { PLAIN }, line));
    }
    let (id, auto, rules) = (tab.session.id(), tab.auto(), crate::typed::rule_flags());
    let place = if is_daemon { " --daemon" } else { "" };
    let words = if is_reached && tab.is_busy() { "It goes on. To attach: " } else { "To go on: " };
    lines.push(Row::from_iter([
        piece(FAINT, words),
        piece(PLAIN, format!("troupe{place} -s {id} --auto {auto}{rules}")),
    ]));
    lines
}
