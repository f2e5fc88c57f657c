//! Turns a run's records into lines of text.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anstyle::Style;
use troupe_actors::view::{
    CallStatus, CallView, Notice, NoticeKind, NoticeTone, SessionView, ViewChange,
};
use troupe_actors::{
    CallId, Event, ModelResponse, Outcome, Output, Record, Spend, Todo, TodoStatus, text,
};

use super::notice_line;
use crate::output::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARN, format_spending, paint};

const LINE_CHARS: usize = 160;
// How many lines of each thing are shown at `Detail::Brief`.
const PROMPT_LINES: usize = 10;
const SOURCE_LINES: usize = 12;
const OUTPUT_LINES: usize = 6;
const NESTED_CALL_LINES: usize = 8;
const FAILURE_LINES_PER_TOOL: usize = 24;
/// How many times as many lines `Detail::Full` shows.
const FULL_DETAIL_FACTOR: usize = 5;

/// How much of a run is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// The start of each Script, of its calls and of its output.
    Brief,
    /// More of each Script, and the prompts and answers too.
    Full,
}

/// The more important a line about a Script's call, the longer such lines keep being shown. The
/// value multiplies the Script's allowance of lines. Commands and failures use none of it.
#[derive(Clone, Copy)]
enum Importance {
    Routine = 1,
    Change = 3,
}

/// What has been shown of one Script's calls.
#[derive(Default)]
struct ShownCalls {
    line_count: usize,
    /// Each tool has its own allowance for failures, so that failed reads hide no failed edit.
    failures_by_tool: HashMap<String, usize>,
    hidden_failures: usize,
}

/// A command that a Script waits for.
struct RunningCommand {
    label: String,
    /// Whether a line has named the command, because it is slow.
    is_announced: bool,
}

/// Renders the records of one session, in order.
pub(crate) struct ProgressPrinter {
    detail: Detail,
    view: SessionView,
    /// For each Script that the model waits for, which of its calls have been shown.
    nested_calls_shown: HashMap<CallId, ShownCalls>,
    running_commands: BTreeMap<CallId, RunningCommand>,
    /// The calls whose sub-agents' turns are shown.
    followed_tasks: HashSet<CallId>,
    /// The model's latest text. It is held back while it may be the run's answer, which is
    /// printed elsewhere.
    held_text: String,
}

impl ProgressPrinter {
    pub(crate) fn new(detail: Detail) -> Self {
        Self {
            detail,
            view: SessionView::default(),
            nested_calls_shown: HashMap::new(),
            running_commands: BTreeMap::new(),
            followed_tasks: HashSet::new(),
            held_text: String::new(),
        }
    }

    /// The lines for `record`, which may be none.
    pub(crate) fn render(&mut self, record: &Record) -> String {
        let mut lines = String::new();
        for change in self.view.apply(record) {
            lines += &self.render_change(&change, &record.event);
        }

        match &record.event {
            Event::Prompt { text, .. } if self.detail == Detail::Full => {
                lines += &format!("\n{}", self.quote(STRONG, "> ", text, PROMPT_LINES));
            }
            Event::Todos { todos } => lines += &todo_lines(todos),
            Event::Response(reply) => return lines + &self.render_response(reply),
            Event::RunEnded { .. } => {
                self.held_text.clear();
                return if self.detail == Detail::Brief { "\n".into() } else { String::new() };
            }
            _ => {}
        }

        if lines.is_empty() {
            return lines;
        }
        std::mem::take(&mut self.held_text) + &lines
    }

    /// The label of the oldest command that a Script waits for.
    pub(crate) fn running_command(&self) -> Option<&str> {
        self.running_commands.values().next().map(|command| command.label.as_str())
    }

    /// Names the commands that Scripts wait for. Their results will then give only the call's id.
    pub(crate) fn announce_running_commands(&mut self) -> String {
        let mut lines = String::new();
        for (call, command) in &mut self.running_commands {
            if !std::mem::replace(&mut command.is_announced, true) {
                lines += &line(PLAIN, format!("  ├ {} … call {call}", command.label));
            }
        }
        lines
    }

    /// The lines that say how a run ended and what it spent.
    pub(crate) fn run_end_lines(
        outcome: &Outcome,
        tally: &Spend,
        duration: Option<Duration>,
    ) -> String {
        let mut spent = format_spending(tally);
        if let Some(duration) = duration {
            spent += &format!(" · {:.1}s", duration.as_secs_f64());
        }
        let spent = paint(FAINT, spent);

        match outcome {
            Outcome::Done => format!("\n{} {spent}\n", paint(GOOD, "Done ·")),
            Outcome::Stopped { message, .. } => {
                format!("{} {}\n{spent}\n", paint(WARN, "Stopped:"), paint(PLAIN, message))
            }
            Outcome::Failed { message } if *tally == Spend::default() => {
                format!("{} {}\n", paint(BAD, "error:"), paint(PLAIN, message))
            }
            Outcome::Failed { message } => {
                format!("{} {}\n{spent}\n", paint(BAD, "error:"), paint(PLAIN, message))
            }
            _ => spent + "\n",
        }
    }

    fn render_response(&mut self, reply: &ModelResponse) -> String {
        let text = reply.text();
        if !text.trim().is_empty() {
            self.held_text += &format!("\n{}\n", paint(PLAIN, text.trim()));
        }

        let may_be_answer = reply.calls().next().is_none();
        if may_be_answer && self.detail == Detail::Brief {
            return String::new();
        }
        std::mem::take(&mut self.held_text)
    }

    fn render_change(&mut self, change: &ViewChange, event: &Event) -> String {
        if let ViewChange::CallEnded { call } = change {
            self.followed_tasks.remove(&call.id);
        }
        if let Some((call, output)) = change.result_for_caller() {
            return self.render_result(call, output);
        }

        match (change, event) {
            (ViewChange::CallStarted { call }, _) => self.render_start(call),
            (ViewChange::CallEnded { call }, _) if self.running_commands.contains_key(&call.id) => {
                self.render_nested_command(call, BAD, "cut short")
            }
            (ViewChange::CallUpdated { call }, Event::AgentStarted { .. }) => {
                self.render_agent_start(call)
            }
            (ViewChange::CallUpdated { call }, Event::AgentSpent { .. }) => {
                self.render_agent_turn(call)
            }
            (ViewChange::Notice { notice }, _) => self.render_notice(notice),
            _ => String::new(),
        }
    }

    fn render_start(&mut self, call: &CallView) -> String {
        if call.parent.is_none()
            && let Some(source) = call.script_source()
        {
            self.nested_calls_shown.insert(call.id, ShownCalls::default());
            return line(STRONG, "● Script") + &self.quote(FAINT, "  │ ", source, SOURCE_LINES);
        }

        if call.tool != "Execute" {
            return String::new();
        }
        if call.parent.is_none() {
            return line(STRONG, format!("● {}", call.label()));
        }
        // A Script's commands may overlap, so each waits for its result, to share a line with it.
        let command = RunningCommand { label: call.label(), is_announced: false };
        self.running_commands.insert(call.id, command);
        String::new()
    }

    fn render_nested_command(&mut self, call: &CallView, style: Style, summary: &str) -> String {
        let name = match self.running_commands.remove(&call.id) {
            Some(command) if command.is_announced => format!("call {}", call.id),
            _ => call.label(),
        };
        // A Script that has become a job has no open list of calls to add to.
        let is_listed =
            call.parent.is_some_and(|script| self.nested_calls_shown.contains_key(&script));
        let margin = if is_listed { "  ├" } else { "● In a job:" };
        line(style, format!("{margin} {name} → {summary}"))
    }

    /// Of a Script's many sub-agents, only the first few are followed.
    fn render_agent_start(&mut self, call: &CallView) -> String {
        let Some(agent) = &call.agent else { return String::new() };
        let heading = format!("{} … {} {}", call.label(), agent.kind, agent.session);
        let rendered = match call.parent {
            None => line(STRONG, format!("● {heading}")),
            Some(script) if self.take_room(script, Importance::Routine) => {
                line(PLAIN, format!("  ├ {heading}"))
            }
            Some(_) => return String::new(),
        };

        self.followed_tasks.insert(call.id);
        rendered
    }

    fn render_agent_turn(&self, call: &CallView) -> String {
        match &call.agent {
            Some(agent) if self.followed_tasks.contains(&call.id) => {
                line(FAINT, format!("  ┆ {}, turn {}: {}", agent.session, agent.turns, agent.doing))
            }
            _ => String::new(),
        }
    }

    fn render_result(&mut self, call: &CallView, output: &Output) -> String {
        let style = if output.is_error || call.status == CallStatus::Failed { BAD } else { PLAIN };
        let label = call.label();
        let summary = &match call.tool.as_str() {
            "Jobs" => without_job_label(&output.summary),
            _ => output.summary.clone(),
        };

        if let Some(script) = call.parent {
            if call.tool == "Execute" {
                return self.render_nested_command(call, style, summary);
            }
            let has_room = if style == BAD {
                self.take_room_for_failure(script, &call.tool)
            } else if output.changed {
                self.take_room(script, Importance::Change)
            } else {
                self.take_room(script, Importance::Routine)
            };
            if !has_room {
                return String::new();
            }
            return line(style, format!("  ├ {label} → {summary}"));
        }

        let shown_calls = self.nested_calls_shown.remove(&call.id);
        let is_shown_command = call.tool == "Execute" && !call.input.is_null();
        if shown_calls.is_none() && !is_shown_command {
            return line(style, format!("● {label} → {summary}"));
        }

        let mut lines = String::new();
        if let Some(ShownCalls { hidden_failures: hidden @ 1.., .. }) = shown_calls {
            lines += &line(BAD, format!("  ├ … {}", text::count(hidden, "more failed call")));
        }
        lines += &line(style, format!("  └ {summary}"));
        // The output's last line is the status, which the summary repeats.
        let printed = output.text.rsplit_once('\n').map_or("", |(printed, _)| printed);
        lines + &self.quote(FAINT, "    ", printed, OUTPUT_LINES)
    }

    fn render_notice(&self, notice: &Notice) -> String {
        let is_hidden = match notice.kind {
            NoticeKind::CacheRewritten => self.detail == Detail::Brief,
            // The user did these, or they show in a heading, a call's result or the run's ending.
            NoticeKind::Answered
            | NoticeKind::Attachment
            | NoticeKind::AutonomySet
            | NoticeKind::CompactionQueued
            | NoticeKind::Forked
            | NoticeKind::JobStarted
            | NoticeKind::Rewound
            | NoticeKind::RunFailed
            | NoticeKind::RunStopped
            | NoticeKind::Worktree => true,
            _ => false,
        };
        if is_hidden {
            return String::new();
        }

        let style = match notice.tone {
            NoticeTone::Bad => BAD,
            NoticeTone::Warn => WARN,
            _ if notice.kind == NoticeKind::JobEnded => PLAIN,
            _ => FAINT,
        };
        line(style, notice_line(notice))
    }

    /// Whether another of `script`'s calls may be shown. If so, the call is counted as shown.
    fn take_room(&mut self, script: CallId, importance: Importance) -> bool {
        let allowance = self.scale(NESTED_CALL_LINES) * importance as usize;
        match self.nested_calls_shown.get_mut(&script) {
            Some(shown) if shown.line_count < allowance => {
                shown.line_count += 1;
                true
            }
            _ => false,
        }
    }

    /// Whether another failed call of `tool` by `script` may be shown. It is counted either way.
    fn take_room_for_failure(&mut self, script: CallId, tool: &str) -> bool {
        let allowance = self.scale(FAILURE_LINES_PER_TOOL);
        let Some(shown) = self.nested_calls_shown.get_mut(&script) else { return false };
        let failures = shown.failures_by_tool.entry(tool.into()).or_default();
        *failures += 1;
        let has_room = *failures <= allowance;
        shown.hidden_failures += usize::from(!has_room);
        has_room
    }

    fn scale(&self, brief_lines: usize) -> usize {
        match self.detail {
            Detail::Brief => brief_lines,
            Detail::Full => brief_lines * FULL_DETAIL_FACTOR,
        }
    }

    /// The first lines of `text`, each after `margin`.
    fn quote(&self, style: Style, margin: &str, text: &str, brief_lines: usize) -> String {
        let mut text_lines = text.trim_matches('\n').lines();
        let mut quoted = String::new();
        for text_line in text_lines.by_ref().take(self.scale(brief_lines)) {
            quoted += &line(style, format!("{margin}{text_line}").trim_end());
        }

        let hidden = text_lines.count();
        if hidden > 0 {
            quoted += &line(FAINT, format!("{margin}… {}", text::count(hidden, "more line")));
        }
        quoted
    }
}

pub(super) fn todo_lines(todos: &[Todo]) -> String {
    let mut lines = String::new();
    for todo in todos {
        let style = match todo.status {
            TodoStatus::Completed => FAINT,
            TodoStatus::InProgress => STRONG,
            TodoStatus::Pending => PLAIN,
        };
        lines += &line(style, format!("  {todo}"));
    }
    lines
}

/// Shortens `j1 (Execute make) ended` to `j1 ended`, since the job's start has shown its label.
fn without_job_label(summary: &str) -> String {
    match summary.split_once(" (") {
        Some((job, rest)) if job.ends_with(|last: char| last.is_ascii_digit()) => {
            let status = rest.rsplit_once(") ").map_or("…", |(_, status)| status);
            format!("{job} {status}")
        }
        _ => summary.into(),
    }
}

/// `text` as one line of limited length.
fn line(style: Style, text: impl AsRef<str>) -> String {
    let text = text.as_ref().replace('\n', " ");
    // Warnings and errors get more room, because they are worth reading whole.
    let max_chars = if style == WARN || style == BAD { 3 * LINE_CHARS } else { LINE_CHARS };
    let kept = text::head(&text, max_chars);
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    paint(style, format_args!("{kept}{ellipsis}")) + "\n"
}
