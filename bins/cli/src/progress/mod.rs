//! A run's progress, for a person to watch.

mod narrator;
mod notice;
pub(crate) mod style;

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

pub(crate) use narrator::{Detail, Narrator};
pub(crate) use notice::Notice;
use troupe_actors::{Autonomy, Event, KeptWork, Outcome, RunResult, text};
use troupe_daemon::protocol::{Opened, Update};

use self::style::{FAINT, PLAIN, WARN, paint};

const LISTED_FILES: usize = 10;
const CLEAR_LINE: &str = "\r\x1b[2K";

/// Narrates a run. On a terminal, a last line shows what is being waited for.
pub(crate) struct Progress {
    out: Box<dyn Write>,
    narrator: Narrator,
    live: bool,
    activity: (&'static str, Instant),
    status_shown: bool,
    /// The flags that going on with the session needs.
    flags: String,
    refused_for_want_of: Option<Autonomy>,
}

impl Progress {
    /// Beside an answer that goes to stdout.
    pub(crate) fn on_stderr() -> Self {
        Self::new(Detail::Brief, Box::new(anstream::stderr()))
    }

    /// As the whole output.
    pub(crate) fn on_stdout() -> Self {
        Self::new(Detail::Full, Box::new(anstream::stdout()))
    }

    fn new(detail: Detail, out: Box<dyn Write>) -> Self {
        let is_dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        Self {
            out,
            narrator: Narrator::new(detail),
            live: std::io::stderr().is_terminal() && !is_dumb,
            activity: ("starting", Instant::now()),
            status_shown: false,
            flags: String::new(),
            refused_for_want_of: None,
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
                if let Event::ToolResult { output, .. } = &record.event {
                    self.refused_for_want_of = self.refused_for_want_of.max(output.needs);
                }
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
            self.write("");
            let _ = write!(anstream::stderr(), "{status}");
            (self.status_shown, wait) = (true, 1000);
        }
        next.await
    }

    pub(crate) fn close(&mut self, result: &RunResult, kept: Option<&KeptWork>) {
        let mut lines = Narrator::ending(&result.outcome, &result.tally, Some(result.duration));
        if let Some(level) = self.refused_for_want_of {
            lines +=
                &(paint(WARN, format_args!("Some calls were refused; they need --auto {level}."))
                    + "\n");
        }
        if let Some(KeptWork { branch, folder, uncommitted, .. }) = kept {
            let folder = folder.display();
            lines +=
                &(paint(PLAIN, format_args!("The work is on branch {branch}, in {folder}")) + "\n");
            if uncommitted.is_none() {
                lines += &(paint(FAINT, format_args!("To take it: git merge {branch}")) + "\n");
            }
            lines.extend(
                uncommitted
                    .iter()
                    .map(|why| paint(WARN, format_args!("It is not committed: {why}")) + "\n"),
            );
        }
        if result.outcome != Outcome::Done && result.tally.turns > 0 {
            let files = result.files_changed.iter().take(LISTED_FILES);
            lines.extend(
                files.map(|path| paint(PLAIN, format_args!("  changed {}", path.display())) + "\n"),
            );
            if let more @ 1.. = result.files_changed.len().saturating_sub(LISTED_FILES) {
                lines += &format!("  and {}\n", text::count(more, "more file"));
            }
            lines += &Narrator::todos(&result.todos);
            lines += &(paint(
                FAINT,
                format_args!("To go on: troupe exec {}{}", self.flags, crate::typed::rule_flags()),
            ) + "\n");
        }
        self.write(&lines);
    }

    /// Progress is a courtesy, so failing to show it is no error.
    fn write(&mut self, text: &str) {
        if std::mem::take(&mut self.status_shown) {
            let _ = std::io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
        if !text.is_empty() {
            let _ = self.out.write_all(text.as_bytes());
        }
    }
}
