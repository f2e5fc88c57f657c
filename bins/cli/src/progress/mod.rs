//! A run's progress, for a person to watch.

mod narrator;
mod notice;
mod refusals;
pub(crate) mod style;

use std::io::Write;
use std::time::{Duration, Instant};

pub(crate) use narrator::{Detail, Narrator};
pub(crate) use notice::Notice;
pub(crate) use refusals::refusal_lines;
use troupe_actors::{Event, KeptWork, Outcome, RunResult, text};
use troupe_daemon::protocol::{Opened, Update};

use self::style::{FAINT, PLAIN, WARN, paint};
use crate::console;

const LISTED_FILES: usize = 10;

/// Narrates a run. On a terminal, a last line shows what is being waited for.
pub(crate) struct Progress {
    out: Box<dyn Write>,
    narrator: Narrator,
    live: bool,
    activity: (&'static str, Instant),
    status_shown: bool,
    /// The flags that going on with the session needs.
    flags: String,
}

impl Progress {
    /// Beside an answer that goes to stdout.
    pub(crate) fn on_stderr() -> Self {
        Self::new(Detail::Brief, Box::new(console::stderr()))
    }

    /// As the whole output.
    pub(crate) fn on_stdout() -> Self {
        Self::new(Detail::Full, Box::new(console::styled_stdout()))
    }

    fn new(detail: Detail, out: Box<dyn Write>) -> Self {
        Self {
            out,
            narrator: Narrator::new(detail),
            live: console::has_status_line(),
            activity: ("starting", Instant::now()),
            status_shown: false,
            flags: String::new(),
        }
    }

    pub(crate) fn open(&mut self, session: &Opened, is_daemon: bool) {
        let Opened { session_id: id, auto, model, tool_mode, .. } = session;
        self.flags = format!("{}-s {id} --auto {auto}", if is_daemon { "--daemon " } else { "" });
        let model = match session.is_routed {
            true => "the router chooses the model".into(),
            false => format!("{model} · tools: {tool_mode}"),
        };
        let heading = format!("{model} · auto: {auto} · session {id}");
        self.write(&(paint(FAINT, heading) + "\n"));
    }

    pub(crate) fn show(&mut self, update: &Update) {
        let activity = match update {
            Update::Record(record) => {
                let told = self.narrator.tell(&record.event);
                self.write(&told);
                match record.event {
                    Event::Request { .. } => "waiting for the model",
                    Event::RequestFailed { .. } => "waiting to retry",
                    Event::ToolCall { .. } => "running",
                    Event::Asleep => "asleep",
                    Event::AgentSpent { .. } => "waiting for sub-agents",
                    _ => return,
                }
            }
            Update::Reasoning { .. } => "thinking",
            _ => "writing",
        };
        if activity != self.activity.0 {
            self.activity = (activity, Instant::now());
        }
    }

    /// Keeps the status line current until `next` is ready.
    pub(crate) async fn while_waiting<T>(&mut self, next: impl Future<Output = T>) -> T {
        let mut next = std::pin::pin!(next);
        let mut wait = if self.status_shown && self.activity.0 != "writing" { 0 } else { 200 };
        while self.live {
            if let Ok(ready) = tokio::time::timeout(Duration::from_millis(wait), &mut next).await {
                return ready;
            }
            let (activity, since) = self.activity;
            let status = paint(FAINT, format_args!("{activity}… {}s", since.elapsed().as_secs()));
            console::show_status(&status);
            (self.status_shown, wait) = (true, 1000);
        }
        next.await
    }

    pub(crate) fn close(&mut self, result: &RunResult, kept: Option<&KeptWork>) {
        let mut lines = Narrator::ending(&result.outcome, &result.tally, Some(result.duration));
        lines += &refusal_lines(&Vec::from_iter(&result.refused), "");
        for (is_warning, line) in kept.into_iter().flat_map(crate::output::kept_work_lines) {
            lines += &(paint(if is_warning { WARN } else { PLAIN }, line) + "\n");
        }
        if result.outcome != Outcome::Done && (result.tally.turns > 0 || result.is_suspended) {
            let files = result.files_changed.iter().take(LISTED_FILES);
            lines.extend(
                files.map(|path| paint(PLAIN, format_args!("  changed {}", path.display())) + "\n"),
            );
            if let more @ 1.. = result.files_changed.len().saturating_sub(LISTED_FILES) {
                lines += &format!("  and {}\n", text::count(more, "more file"));
            }
            lines += &Narrator::todos(&result.todos);
            let prompt = if result.is_refusal { " NEW_PROMPT" } else { "" };
            lines += &(paint(
                FAINT,
                format_args!(
                    "To go on: troupe exec {}{}{prompt}",
                    self.flags,
                    crate::typed::rule_flags()
                ),
            ) + "\n");
        }
        self.write(&lines);
    }

    /// Progress is a courtesy, so failing to show it is no error.
    fn write(&mut self, text: &str) {
        if std::mem::take(&mut self.status_shown) {
            console::show_status("");
        }
        if !text.is_empty() {
            let _ = self.out.write_all(text.as_bytes());
        }
    }
}
