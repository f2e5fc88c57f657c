//! A run's progress, for a person to watch.

mod notice;
mod printer;
mod refusals;

use std::io::Write;
use std::time::{Duration, Instant};

pub(crate) use notice::notice_line;
pub(crate) use printer::{Detail, ProgressPrinter};
pub(crate) use refusals::refusal_lines;
use troupe_actors::{Event, Outcome, RunResult, WorktreeResult, text};
use troupe_daemon::protocol::{OpenedSession, Update};

use self::printer::todo_lines;
use crate::output::console;
use crate::output::style::{FAINT, PLAIN, WARN, paint};

const LISTED_FILES: usize = 10;
/// A shorter wait gets no status line, so that the line does not flicker.
const STATUS_DELAY: Duration = Duration::from_millis(200);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// With no status line, a Script's commands are named after this long a silence.
const SLOW_COMMAND_DELAY: Duration = Duration::from_secs(10);
const STATUS_COMMAND_CHARS: usize = 60;
const WRITING: &str = "writing";

/// Prints a run's progress. On a terminal, a status line shows what the run is waiting for.
pub(crate) struct Progress {
    out: Box<dyn Write>,
    printer: ProgressPrinter,
    has_status_line: bool,
    is_status_shown: bool,
    activity: &'static str,
    activity_since: Instant,
    /// The flags of the command that would resume the session.
    resume_flags: String,
}

impl Progress {
    /// Brief progress, for a command whose answer goes to stdout.
    pub(crate) fn on_stderr() -> Self {
        Self::new(Detail::Brief, Box::new(console::stderr()))
    }

    /// Full progress, as the command's whole output.
    pub(crate) fn on_stdout() -> Self {
        Self::new(Detail::Full, Box::new(console::styled_stdout()))
    }

    fn new(detail: Detail, out: Box<dyn Write>) -> Self {
        Self {
            out,
            printer: ProgressPrinter::new(detail),
            has_status_line: console::has_status_line(),
            is_status_shown: false,
            activity: "starting",
            activity_since: Instant::now(),
            resume_flags: String::new(),
        }
    }

    /// Prints the heading that names the model and the session.
    pub(crate) fn print_heading(&mut self, session: &OpenedSession, is_daemon: bool) {
        let OpenedSession { session_id, auto, model, tool_mode, .. } = session;
        let daemon_flag = if is_daemon { "--daemon " } else { "" };
        self.resume_flags = format!("{daemon_flag}-s {session_id} --auto {auto}");

        let model = if session.is_routed {
            "the router chooses the model".into()
        } else {
            format!("{model} · tools: {tool_mode}")
        };
        let heading = format!("{model} · auto: {auto} · session {session_id}");
        self.write(&(paint(FAINT, heading) + "\n"));
    }

    /// Prints the lines for `update`, and notes the run's activity for the status line.
    pub(crate) fn show(&mut self, update: &Update) {
        let activity = match update {
            Update::Record(record) => {
                let lines = self.printer.render(record);
                self.write(&lines);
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
            _ => WRITING,
        };

        if activity != self.activity {
            self.activity = activity;
            self.activity_since = Instant::now();
        }
    }

    /// Awaits `next`, and keeps the status line current meanwhile.
    pub(crate) async fn while_waiting<T>(&mut self, next: impl Future<Output = T>) -> T {
        let mut next = std::pin::pin!(next);
        if !self.has_status_line {
            if self.printer.running_command().is_some() {
                if let Ok(ready) = tokio::time::timeout(SLOW_COMMAND_DELAY, &mut next).await {
                    return ready;
                }
                let lines = self.printer.announce_running_commands();
                self.write(&lines);
            }
            return next.await;
        }

        let redraws_at_once = self.is_status_shown && self.activity != WRITING;
        let mut wait = if redraws_at_once { Duration::ZERO } else { STATUS_DELAY };
        loop {
            if let Ok(ready) = tokio::time::timeout(wait, &mut next).await {
                return ready;
            }
            let seconds = self.activity_since.elapsed().as_secs();
            let mut status = format!("{}… {seconds}s", self.activity);
            if let Some(command) = self.printer.running_command() {
                status += &format!(" · {}", text::first_line(command, STATUS_COMMAND_CHARS));
            }
            console::show_status(&paint(FAINT, status));
            self.is_status_shown = true;
            wait = STATUS_INTERVAL;
        }
    }

    /// Prints how the run ended, and how to resume it if it is unfinished.
    pub(crate) fn print_result(&mut self, result: &RunResult, kept: Option<&WorktreeResult>) {
        let mut lines =
            ProgressPrinter::run_end_lines(&result.outcome, &result.tally, Some(result.duration));
        lines += &refusal_lines(&Vec::from_iter(&result.refused), "");
        for (is_warning, line) in kept.into_iter().flat_map(crate::output::result::kept_work_lines)
        {
            lines += &(paint(if is_warning { WARN } else { PLAIN }, line) + "\n");
        }

        let has_begun = result.tally.turns > 0 || result.is_suspended;
        if result.outcome != Outcome::Done && has_begun {
            lines += &self.unfinished_run_lines(result);
        }
        self.write(&lines);
    }

    /// The changed files, the to-do list, and the command that resumes the session.
    fn unfinished_run_lines(&self, result: &RunResult) -> String {
        let mut lines = String::new();
        for path in result.files_changed.iter().take(LISTED_FILES) {
            lines += &(paint(PLAIN, format_args!("  changed {}", path.display())) + "\n");
        }
        let unlisted = result.files_changed.len().saturating_sub(LISTED_FILES);
        if unlisted > 0 {
            lines += &format!("  and {}\n", text::count(unlisted, "more file"));
        }
        lines += &todo_lines(&result.todos);

        let rule_flags = crate::output::resume_flags::rule_flags();
        let prompt = if result.is_refusal { " NEW_PROMPT" } else { "" };
        let hint = format!("To go on: troupe exec {}{rule_flags}{prompt}", self.resume_flags);
        lines + &paint(FAINT, hint) + "\n"
    }

    fn write(&mut self, text: &str) {
        if std::mem::take(&mut self.is_status_shown) {
            console::show_status("");
        }
        if !text.is_empty() {
            // The run must not fail only because its progress cannot be shown.
            let _ = self.out.write_all(text.as_bytes());
        }
    }
}
