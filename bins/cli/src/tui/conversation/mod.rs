//! A session's conversation as the terminal UI shows it, built only from the session's updates.

mod activity;
mod call;
mod entry;
mod running_calls;
mod transcript;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use entry::prompt_rows;
use ratatui::style::Style;
use troupe_actors::view::{
    CallView, Notice, NoticeKind, NoticeTone, SessionView, UserAsk, ViewChange,
};
use troupe_actors::{
    Approval, CallId, Event, Outcome, Record, SessionId, Timestamp, Todo, TodoStatus, text,
};
use troupe_daemon::protocol::Update;

use self::activity::Activity;
use self::call::CallEntry;
use self::entry::{Entry, todo_rows};
use self::running_calls::RunningCalls;
use self::transcript::Transcript;
use super::text::theme::{BAD, FAINT, WARN};
use super::text::{Row, clip, row};
use crate::output::progress::notice_line;
use crate::output::time::{format_duration, now};

/// How many of a session's last records are read when it is opened.
pub(crate) const RECORDS_READ: usize = 600;
/// A successful run gets a closing line only if it took at least this long.
const LONG_RUN: Duration = Duration::from_secs(30);
/// How many to-dos the live area shows.
const LIVE_TODOS: usize = 5;

pub(crate) struct Conversation {
    id: SessionId,
    view: SessionView,
    transcript: Transcript,
    running_calls: RunningCalls,
    /// The `seq` of the last record.
    seq: u64,
    run: Option<ActiveRun>,
    /// Prompts that the model has not read yet, each with the `seq` of its record.
    unread_prompts: Vec<(u64, String)>,
    /// The to-do list, if the current run has written it.
    todos: Vec<Todo>,
    /// What waits for the user, by the `seq` of the record that asks. The app removes an entry as
    /// soon as the user answers, before the answer's record arrives.
    pub(crate) asks: BTreeMap<u64, UserAsk>,
}

/// The run that is under way.
struct ActiveRun {
    started_at: Timestamp,
    activity: Activity,
    /// Once the run has made a request, a new prompt waits for the next request.
    has_requested: bool,
}

impl ActiveRun {
    fn new(started_at: Timestamp) -> Self {
        Self { started_at, activity: Activity::default(), has_requested: false }
    }
}

impl Conversation {
    pub(crate) fn new(id: SessionId) -> Self {
        Self {
            view: SessionView::new(id.clone()),
            id,
            transcript: Transcript::default(),
            running_calls: RunningCalls::default(),
            seq: 0,
            run: None,
            unread_prompts: Vec::new(),
            todos: Vec::new(),
            asks: BTreeMap::new(),
        }
    }

    pub(crate) fn apply(&mut self, update: &Update) {
        if let Some(run) = &mut self.run {
            run.activity.apply(update);
        }
        let is_summarizing = self.run.as_ref().is_some_and(|run| run.activity.is_summarizing());

        match update {
            Update::Record(record) => self.apply_record(record),
            Update::Diff { call, diff } => self.running_calls.set_planned_diff(*call, diff),
            Update::Text { text } if !is_summarizing => self.transcript.append_text(self.seq, text),
            _ => {}
        }
    }

    fn apply_record(&mut self, record: &Record) {
        self.seq = record.seq;
        let changes = self.view.apply(record);
        self.apply_changes(&changes);
        self.apply_event(record);

        // Notices come last, so that the line that ends a run follows all that the run left open.
        for change in &changes {
            if let ViewChange::Notice { notice } = change {
                let ended_call = changes.iter().find_map(ended_call);
                self.show_notice(notice, ended_call);
            }
        }
    }

    fn apply_changes(&mut self, changes: &[ViewChange]) {
        for change in changes {
            if let Some(ended) = self.running_calls.apply(change) {
                self.push(Entry::Call(Box::new(ended)));
            }
            match change {
                ViewChange::AskOpened { seq, ask } => {
                    self.asks.insert(*seq, ask.clone());
                }
                ViewChange::AskClosed { seq, .. } => {
                    self.asks.remove(seq);
                }
                _ => {}
            }
        }
    }

    fn apply_event(&mut self, record: &Record) {
        match &record.event {
            Event::RunStarted { recovered, .. } => {
                if !recovered {
                    self.close_run();
                }
                self.run = Some(ActiveRun::new(record.at));
            }
            Event::Prompt { text, .. } => {
                if self.run.as_ref().is_some_and(|run| run.has_requested) {
                    self.unread_prompts.push((record.seq, text.clone()));
                } else {
                    self.push(Entry::Prompt(text.clone()));
                }
            }
            Event::Request { .. } => {
                self.transcript.interrupt_text();
                self.flush_unread_prompts();
                // The run may have begun before the first record that was read.
                self.run.get_or_insert_with(|| ActiveRun::new(record.at)).has_requested = true;
            }
            Event::Response(reply) => self.transcript.finish_text(record.seq, reply.text()),
            Event::RequestFailed { .. } => self.transcript.finish_text(record.seq, String::new()),
            Event::Todos { todos } => self.todos.clone_from(todos),
            Event::RunEnded { outcome, .. } => {
                let duration = self.run.as_ref().map(|run| record.at.since(run.started_at));
                self.close_run();
                if let Some(duration) = duration
                    && duration >= LONG_RUN
                    && *outcome == Outcome::Done
                {
                    self.add_notice(FAINT, format!("■ Done in {}", format_duration(duration)));
                }
            }
            Event::Rewound { to } => {
                self.close_run();
                self.transcript.rewind(*to);
            }
            _ => {}
        }
    }

    /// `ended_call` is the call that the notice's record has ended, if there is one.
    fn show_notice(&mut self, notice: &Notice, ended_call: Option<&CallView>) {
        let mut line = notice_line(notice);
        match (notice.kind, ended_call) {
            // The app shows these in its own way.
            (
                NoticeKind::Answered
                | NoticeKind::AutonomySet
                | NoticeKind::CacheRewritten
                | NoticeKind::Rewound
                | NoticeKind::Worktree,
                _,
            ) => return,
            // The model's own call has just been shown with the job's result.
            (NoticeKind::JobEnded, Some(call)) if call.parent.is_none() => return,
            // A Script's call has no entry of its own, so its job is named in full.
            (NoticeKind::JobEnded, Some(call)) => {
                line = line.replacen(" ended", &format!(" ({}) ended", call.label()), 1);
            }
            _ => {}
        }

        let style = match notice.tone {
            NoticeTone::Bad => BAD,
            NoticeTone::Warn => WARN,
            NoticeTone::Quiet | NoticeTone::Good => FAINT,
        };
        self.add_notice(style, line);
    }

    /// Ends everything that is under way. Call this when the session's process has died.
    pub(crate) fn cut_short(&mut self) {
        let changes = self.view.cut_short();
        self.apply_changes(&changes);
        self.close_run();
    }

    /// Moves the run's unread prompts and its to-do list from the live area to the transcript.
    fn close_run(&mut self) {
        self.transcript.interrupt_text();
        self.flush_unread_prompts();
        let todos = std::mem::take(&mut self.todos);
        if !todos.is_empty() {
            self.push(Entry::Todos(todos));
        }
        self.run = None;
    }

    fn flush_unread_prompts(&mut self) {
        for (seq, text) in self.unread_prompts.drain(..) {
            self.transcript.push(seq, Entry::Prompt(text));
        }
    }

    fn push(&mut self, entry: Entry) {
        self.transcript.push(self.seq, entry);
    }

    /// Adds a notice. Its `line` starts with a sign and a space.
    pub(crate) fn add_notice(&mut self, style: Style, line: impl Into<String>) {
        self.push(Entry::Notice(style, line.into()));
    }

    /// Adds a notice of an error.
    pub(crate) fn add_error(&mut self, error: impl std::fmt::Display) {
        self.add_notice(BAD, format!("✗ {error}"));
    }

    /// Adds the output of a `/command`.
    pub(crate) fn add_lines(&mut self, lines: Vec<Row>) {
        self.push(Entry::Lines(lines));
    }

    /// Adds the whole of what the user is asked to approve.
    pub(crate) fn show_approval(&mut self, approval: &Arc<Approval>) {
        if approval.agent == self.id && approval.diff.is_some() {
            self.running_calls.mark_diff_previewed(approval.call);
        }
        let caller = self.describe_caller(&approval.agent, approval.call);
        self.push(Entry::Approval { approval: approval.clone(), caller });
    }

    /// Names the maker of `call` in the session `agent`, as the subject of a sentence.
    pub(crate) fn describe_caller(&self, agent: &SessionId, call: CallId) -> String {
        let is_from_script = call.parent().is_some();
        if *agent == self.id {
            return if is_from_script { "A Script" } else { "The agent" }.into();
        }

        let known = self.view.call_of_agent(agent).and_then(|task| task.agent.as_ref());
        let kind = known.map(|known| format!("{} ", known.kind)).unwrap_or_default();
        if is_from_script {
            format!("A Script of the {kind}sub-agent {agent}")
        } else {
            format!("The {kind}sub-agent {agent}")
        }
    }

    /// The model's calls: first the ended calls, then the running calls.
    pub(crate) fn calls(&self) -> Vec<&CallEntry> {
        self.transcript.calls().chain(self.running_calls.iter()).collect()
    }

    /// The `seq` of the last record that was applied.
    pub(crate) fn seq(&self) -> u64 {
        self.seq
    }

    pub(crate) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// Whether no text is streaming in, so that a new entry goes straight into the scrollback.
    pub(crate) fn is_text_complete(&self) -> bool {
        !self.transcript.is_streaming()
    }

    /// Makes the next `print` repeat roughly the last `max_rows` rows.
    pub(crate) fn reprint(&mut self, max_rows: usize, width: usize) {
        self.transcript.reprint(max_rows, width);
    }

    /// Returns the new rows for the scrollback, and the rows of the live area.
    pub(crate) fn print(&mut self, width: usize) -> [Vec<Row>; 2] {
        let [scrollback, mut live] = self.transcript.print(width);
        let Some(run) = &self.run else { return [scrollback, live] };

        let now = now();
        live.extend(self.running_calls.live_rows(now));
        live.push(Row::default());
        live.push(run.activity.row(run.started_at, now, !self.asks.is_empty()));
        live.extend(self.live_todo_rows());
        for (_, prompt) in &self.unread_prompts {
            live.push(pending_prompt_row("at the next step", prompt, width));
        }
        [scrollback, live]
    }

    /// The first row of each of a few to-dos, starting just before the first unfinished to-do.
    fn live_todo_rows(&self) -> impl Iterator<Item = Row> {
        let done =
            self.todos.iter().take_while(|todo| todo.status == TodoStatus::Completed).count();
        let first = done.saturating_sub(1).min(self.todos.len().saturating_sub(LIVE_TODOS));
        let shown = self.todos.iter().skip(first).take(LIVE_TODOS);
        shown.filter_map(|todo| todo_rows(todo, usize::MAX / 2).into_iter().next())
    }
}

fn ended_call(change: &ViewChange) -> Option<&CallView> {
    match change {
        ViewChange::CallEnded { call } => Some(call),
        _ => None,
    }
}

/// The row for a prompt that the model has not read yet. `when` says when the model will read it.
pub(crate) fn pending_prompt_row(when: &str, prompt: &str, width: usize) -> Row {
    clip(&row(FAINT, format!("  ↳ {when}: {}", text::first_line(prompt, width))), width)
}
