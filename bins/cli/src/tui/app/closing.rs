//! Leaving: every session is stopped, and the user is told how to come back to it.

use std::time::Duration;

use futures_util::future::join_all;
use troupe_actors::journal::{self, Summary};
use troupe_actors::{Closed, KeptWork};

use super::{App, Tab};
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
            self.history.store(&self.runtime.masked(draft));
        }
        let mut stopping = join_all(self.tabs.iter().map(|tab| tab.session.stop()));
        let closed = match tokio::time::timeout(AT_ONCE, &mut stopping).await {
            Ok(closed) => closed,
            Err(_) => {
                let _ =
                    terminal.draw(&[], &Live { rows: vec![row(FAINT, "Stopping…")], caret: None });
                stopping.await
            }
        };
        self.tabs.iter_mut().for_each(|tab| tab.catch_up(None, &self.history));
        self.tab().conversation.rest();
        let [mut rows, _] = self.print(terminal.width());
        for (tab, closed) in self.tabs.into_iter().zip(closed) {
            let lines = farewell(tab, closed.unwrap_or_default());
            rows.extend((!lines.is_empty()).then(Row::default).into_iter().chain(lines));
        }
        let _ = terminal.draw(&rows, &Live::default());
    }
}

/// These are not wrapped, so that they can be copied.
fn farewell(tab: Tab, Closed { kept, .. }: Closed) -> Vec<Row> {
    let mut lines = Vec::new();
    for draft in
        tab.sent.iter().chain(&tab.queue).chain([&tab.editor.text()]).filter(|it| !it.is_empty())
    {
        lines.push(row(WARN, "Not sent:"));
        lines.extend(draft.lines().map(|line| row(PLAIN, line)));
    }
    // One that was never given a prompt would only clutter the list.
    if tab.title.is_empty()
        && kept.is_none()
        && Summary::read(&tab.files).is_ok_and(|it| it.cwd.is_none())
    {
        let _ = journal::remove(&tab.files);
        return lines;
    }
    if let Some(KeptWork { branch, folder, uncommitted, .. }) = kept {
        lines.push(row(PLAIN, format!("The work is on branch {branch}, in {}", folder.display())));
        lines.extend(uncommitted.map(|why| row(WARN, format!("It is not committed: {why}"))));
    }
    let (id, auto, rules) = (tab.session.id(), tab.auto(), crate::args::rule_flags());
    lines.push(Row::from_iter([
        piece(FAINT, "To go on: "),
        piece(PLAIN, format!("troupe -s {id} --auto {auto}{rules}")),
    ]));
    lines
}
