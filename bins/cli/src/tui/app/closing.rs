//! Quitting: stops every session that is not in the daemon, and prints how to resume each session.

use std::time::Duration;

use futures_util::future::join_all;
use troupe_actors::StopReport;

use super::project::Project;
use super::screen::Screen;
use super::tab::Tab;
use super::tabs::Tabs;
use crate::output::result::kept_work_lines;
use crate::output::resume_flags::rule_flags;
use crate::tui::input::History;
use crate::tui::terminal::{LiveArea, Terminal};
use crate::tui::text::theme::{FAINT, PLAIN, WARN};
use crate::tui::text::{Row, row, styled_span};

/// If the sessions take longer than this to stop, the UI says that it is waiting for them.
const STOPPING_NOTICE_DELAY: Duration = Duration::from_millis(100);

/// Errors of the terminal are ignored: it may be gone, and the sessions must stop all the same.
pub(super) async fn close(
    mut tabs: Tabs,
    project: &Project,
    history: &History,
    mut screen: Screen,
    terminal: &mut Terminal,
) {
    // This comes first, because a closed window cannot show the drafts.
    for tab in tabs.iter() {
        if !tab.editor().is_empty()
            && let Ok(draft) = project.mask_secrets(&tab.editor().text()).await
        {
            history.save(&draft);
        }
    }

    let reports = close_sessions(&mut tabs, project.is_daemon(), history, terminal).await;
    if reports[tabs.current_index()].is_some() {
        tabs.current_mut().conversation_mut().cut_short();
    }

    let [mut rows, _] = screen.render_conversation(tabs.current_mut(), terminal.width());
    for (tab, report) in tabs.iter().zip(reports) {
        let summary = summarize(tab, report, project.is_daemon()).await;
        if !summary.is_empty() {
            rows.push(Row::default());
            rows.extend(summary);
        }
    }
    let _ = terminal.draw(&rows, &LiveArea::default());
}

/// Returns each tab's report, or `None` for a session that stays open in the daemon.
async fn close_sessions(
    tabs: &mut Tabs,
    is_daemon: bool,
    history: &History,
    terminal: &mut Terminal,
) -> Vec<Option<StopReport>> {
    let mut closing = join_all(tabs.iter_mut().map(|tab| tab.close(is_daemon, history)));
    if let Ok(reports) = tokio::time::timeout(STOPPING_NOTICE_DELAY, &mut closing).await {
        return reports;
    }
    let _ = terminal.draw(&[], &LiveArea::new(vec![row(FAINT, "Stopping…")]));
    closing.await
}

/// The last rows about one session, which is removed if it was never used. The rows are not
/// wrapped, so that they can be copied.
async fn summarize(tab: &Tab, report: Option<StopReport>, is_daemon: bool) -> Vec<Row> {
    let is_stopped = report.is_some();
    let is_still_open = !is_stopped && tab.session().summary().await.is_ok();
    let kept_work = report.and_then(|report| report.kept);

    let mut rows = Vec::new();
    for prompt in tab.unsent_prompts(is_still_open) {
        rows.push(row(WARN, "Not sent:"));
        rows.extend(prompt.lines().map(|line| row(PLAIN, line)));
    }

    // A session that never had a prompt would only clutter the list.
    if tab.title().is_empty()
        && is_stopped
        && kept_work.is_none()
        && tab.session().summary().await.is_ok_and(|summary| summary.cwd.is_none())
    {
        let _ = tab.session().remove().await;
        return rows;
    }

    for (is_warning, line) in kept_work.iter().flat_map(kept_work_lines) {
        rows.push(row(if is_warning { WARN } else { PLAIN }, line));
    }
    let label =
        if is_still_open && tab.is_busy() { "It goes on. To attach: " } else { "To go on: " };
    let daemon_flag = if is_daemon { " --daemon" } else { "" };
    let command =
        format!("troupe{daemon_flag} -s {} --auto {}{}", tab.id(), tab.autonomy(), rule_flags());
    rows.push(Row::from_iter([styled_span(FAINT, label), styled_span(PLAIN, command)]));
    rows
}
