//! A session as the user sees it: a fold of its updates, and nothing else.

mod activity;
mod call;
mod entry;
mod transcript;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use entry::prompt_rows;
use ratatui::style::Style;
use serde_json::Value;
use troupe_actors::{
    Approval, CallId, Event, JobId, Outcome, Output, Question, Record, SessionId, StopReason,
    Timestamp, Todo, TodoStatus, Topic, text,
};
use troupe_daemon::protocol::Update;

use self::activity::Activity;
use self::call::Call;
use self::entry::{Entry, todo_rows};
use self::transcript::Transcript;
use super::text::theme::{BAD, FAINT, WARN};
use super::text::{Row, clip, now, row, span_of};
use crate::progress::Notice;

/// How far back a conversation is read when it is opened.
pub(crate) const RECORDS_READ: usize = 600;
/// A shorter run ends without a word.
const LONG_RUN: Duration = Duration::from_secs(30);
const LIVE_CALLS: usize = 4;
const LIVE_TODOS: usize = 5;

/// What waits for the user.
#[derive(Clone)]
pub(crate) enum Ask {
    Approval(Arc<Approval>),
    Question(Arc<Question>),
}

pub(crate) struct Conversation {
    id: SessionId,
    transcript: Transcript,
    seq: u64,
    /// When the run under way began, and what it is doing.
    run: Option<(Timestamp, Activity)>,
    /// Whether that run has made a request, so that a prompt steers it.
    has_requested: bool,
    /// Prompts that the model has not read yet.
    steers: Vec<(u64, String)>,
    running: BTreeMap<CallId, Call>,
    /// What calls that are running would change.
    diffs: HashMap<CallId, String>,
    /// Calls whose diffs have been shown for approval.
    previewed: HashSet<CallId>,
    jobs: HashMap<JobId, (CallId, String)>,
    /// The call and the type of each sub-agent.
    agents: HashMap<SessionId, (CallId, String)>,
    /// As this run has written them.
    todos: Vec<Todo>,
    /// By the records that ask.
    pub(crate) asks: BTreeMap<u64, Ask>,
}

impl Conversation {
    pub(crate) fn new(id: SessionId) -> Self {
        let (transcript, seq, run, has_requested, steers, running) = Default::default();
        let (diffs, previewed, jobs, agents, todos, asks) = Default::default();
        Self {
            id,
            transcript,
            seq,
            run,
            has_requested,
            steers,
            running,
            diffs,
            previewed,
            jobs,
            agents,
            todos,
            asks,
        }
    }

    pub(crate) fn apply(&mut self, update: &Update) {
        self.run.iter_mut().for_each(|(_, activity)| activity.follow(update));
        let is_summary = self.run.as_ref().is_some_and(|(_, activity)| activity.is_summarizing());
        match update {
            Update::Record(record) => self.record(record),
            Update::Diff { call, diff } => drop(self.diffs.insert(*call, diff.clone())),
            Update::Text { text } if !is_summary => self.transcript.grow(self.seq, text),
            _ => {}
        }
    }

    fn record(&mut self, Record { event, seq, at, .. }: &Record) {
        self.seq = *seq;
        match event {
            Event::RunStarted { recovered, .. } => {
                if !recovered {
                    self.rest();
                }
                (self.run, self.has_requested) = (Some((*at, Activity::default())), false);
            }
            Event::Prompt { text, .. } if self.has_requested => {
                self.steers.push((*seq, text.clone()))
            }
            Event::Prompt { text, .. } => self.push(Entry::Prompt(text.clone())),
            Event::Note(note) if note.topic == Topic::Attachment => {
                let what = text::first_line(note.text.trim_start_matches("The user "), 200);
                self.notice(FAINT, format!("+ You {what}"));
            }
            Event::Request { .. } => {
                self.transcript.break_off();
                self.settle_steers();
                self.has_requested = true;
                // The run may have begun before the records that were read.
                self.run.get_or_insert((*at, Activity::default()));
            }
            Event::Response(reply) => {
                self.transcript.finish(*seq, reply.text());
                self.tell(reply.cache.and_then(|check| Notice::of_cache(&check, false)));
            }
            Event::RequestFailed { .. } => self.transcript.finish(*seq, String::new()),
            Event::Todos { todos } => self.todos.clone_from(todos),
            Event::ApprovalAsked(it) => drop(self.asks.insert(*seq, Ask::Approval(it.clone()))),
            Event::QuestionAsked(it) => drop(self.asks.insert(*seq, Ask::Question(it.clone()))),
            Event::ApprovalAnswered { approval: asked, .. }
            | Event::QuestionAnswered { question: asked, .. } => drop(self.asks.remove(asked)),
            Event::RunEnded { outcome, .. } => self.end_run(outcome, *at),
            Event::Forked { from } => {
                self.notice(FAINT, format!("→ From here on, a copy of {from}"))
            }
            Event::CompactionAsked { alone: false } => {
                self.notice(FAINT, "… the history will be summarized before the next step")
            }
            Event::Rewound { to } => {
                self.rest();
                self.transcript.rewind(*to);
            }
            event => self.follow_calls(event, *at),
        }
        self.tell(Notice::of(event));
    }

    fn follow_calls(&mut self, event: &Event, at: Timestamp) {
        match event {
            Event::ToolCall { call, tool, input } => {
                if call.parent().is_none() {
                    self.running.insert(*call, Call::new(tool, input.clone(), at));
                }
                if let Some(owner) = self.owner(*call).filter(|_| tool != "Script") {
                    owner.begin_step(*call, tool, input);
                }
            }
            Event::ToolResult { call, tool, output, .. } => self.result(*call, tool, output, at),
            Event::JobStarted { job, call, label, .. } => {
                self.jobs.insert(*job, (*call, label.clone()));
                self.running.entry(*call).and_modify(|it| it.job = Some(*job));
                self.notice(FAINT, format!("… job {job} goes on in the background: {label}"));
            }
            Event::JobEnded { job, output } => match self.jobs.remove(job) {
                Some((call, _)) if self.running.contains_key(&call) => self.end_call(call, output),
                known => {
                    let label = known.map(|(_, label)| format!(" ({label})")).unwrap_or_default();
                    let style = if output.is_error { BAD } else { FAINT };
                    self.notice(style, format!("● Job {job}{label} ended: {}", output.summary));
                }
            },
            Event::AgentStarted { call, agent, kind } => {
                self.agents.insert(agent.clone(), (*call, kind.clone()));
            }
            Event::AgentSpent { agent, doing, .. } => {
                if let Some(&(call, _)) = self.agents.get(agent)
                    && let Some(step) = self.owner(call).and_then(|it| it.step(call))
                {
                    step.tell(doing);
                }
            }
            _ => {}
        }
    }

    /// The model's call that `call` is, or is made by.
    fn owner(&mut self, call: CallId) -> Option<&mut Call> {
        self.running.get_mut(&call.parent().unwrap_or(call))
    }

    fn result(&mut self, call: CallId, tool: &str, output: &Output, at: Timestamp) {
        let diff = self.diffs.remove(&call).filter(|_| !output.is_error);
        let is_seen = self.previewed.remove(&call);
        if call.parent().is_none() {
            // One that was never run has only its result.
            self.running.entry(call).or_insert_with(|| Call::new(tool, Value::Null, at));
        }
        let Some(owner) = self.owner(call) else { return };
        diff.into_iter().for_each(|diff| owner.add_diff(diff, is_seen));
        if call.parent().is_some() {
            owner.end_step(call, tool, output);
        } else if owner.job.is_none() {
            self.end_call(call, output);
        }
    }

    fn end_call(&mut self, id: CallId, output: &Output) {
        if let Some(mut call) = self.running.remove(&id) {
            call.output = Some(output.clone());
            self.push(Entry::Call(call.into()));
        }
    }

    fn end_run(&mut self, outcome: &Outcome, at: Timestamp) {
        let took = self.run.as_ref().map(|(started, _)| at.since(*started));
        self.rest();
        match outcome {
            Outcome::Stopped { reason: StopReason::Interrupted, .. } => {
                self.notice(WARN, "■ Interrupted")
            }
            Outcome::Stopped { message, .. } => self.notice(WARN, format!("■ Stopped: {message}")),
            Outcome::Failed { message } => self.fail(message),
            _ => {
                let took = took.filter(|took| *took >= LONG_RUN).map(span_of);
                took.into_iter().for_each(|took| self.notice(FAINT, format!("■ Done in {took}")));
            }
        }
    }

    /// Settles all that is under way, as when a run has ended or its process has died.
    pub(crate) fn rest(&mut self) {
        self.transcript.break_off();
        for call in std::mem::take(&mut self.running).into_values() {
            self.push(Entry::Call(call.into()));
        }
        self.settle_steers();
        if let todos @ [_, ..] = &*std::mem::take(&mut self.todos) {
            self.push(Entry::Todos(todos.into()));
        }
        (self.run, self.has_requested) = (None, false);
        (self.asks, self.diffs, self.previewed) = Default::default();
    }

    fn settle_steers(&mut self) {
        self.steers
            .drain(..)
            .for_each(|(seq, text)| self.transcript.push(seq, Entry::Prompt(text)));
    }

    fn push(&mut self, entry: Entry) {
        self.transcript.push(self.seq, entry);
    }

    fn tell(&mut self, notice: Option<Notice>) {
        if let Some(Notice { is_warning, words }) = notice {
            self.notice(if is_warning { WARN } else { FAINT }, words);
        }
    }

    /// `words` start with a sign and a space.
    pub(crate) fn notice(&mut self, style: Style, words: impl Into<String>) {
        self.push(Entry::Notice(style, words.into()));
    }

    pub(crate) fn fail(&mut self, error: impl std::fmt::Display) {
        self.notice(BAD, format!("✗ {error}"));
    }

    pub(crate) fn show(&mut self, lines: Vec<Row>) {
        self.push(Entry::Lines(lines));
    }

    pub(crate) fn show_approval(&mut self, approval: &Arc<Approval>) {
        if approval.agent == self.id && approval.diff.is_some() {
            self.previewed.insert(approval.call);
        }
        self.push(Entry::Approval(approval.clone(), self.who(&approval.agent, approval.call)));
    }

    /// Who makes `call`, as the subject of a sentence.
    pub(crate) fn who(&self, agent: &SessionId, call: CallId) -> String {
        let kind = self.agents.get(agent).map(|(_, kind)| format!("{kind} ")).unwrap_or_default();
        match (*agent == self.id, call.parent()) {
            (true, None) => "The agent".into(),
            (true, Some(_)) => "A Script".into(),
            (false, None) => format!("The {kind}sub-agent {agent}"),
            (false, Some(_)) => format!("A Script of the {kind}sub-agent {agent}"),
        }
    }

    /// Those that are over, then those that are not.
    pub(crate) fn calls(&self) -> Vec<&Call> {
        self.transcript.calls().chain(self.running.values()).collect()
    }

    /// The last record that it has had.
    pub(crate) fn seq(&self) -> u64 {
        self.seq
    }

    pub(crate) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        self.transcript.is_at_rest()
    }

    /// Has about `most` of the last rows printed again.
    pub(crate) fn reprint(&mut self, most: usize, width: usize) {
        self.transcript.reprint(most, width);
    }

    /// The rows that are new for the scrollback, and those of what is under way.
    pub(crate) fn print(&mut self, width: usize) -> [Vec<Row>; 2] {
        let ([settled, mut live], now) = (self.transcript.print(width), now());
        let Some((started, activity)) = &self.run else { return [settled, live] };
        if !self.running.is_empty() {
            live.push(Row::default());
            live.extend(self.running.values().take(LIVE_CALLS).flat_map(|it| it.live_rows(now)));
            let more = self.running.len().saturating_sub(LIVE_CALLS);
            live.extend((more > 0).then(|| row(FAINT, format!("  and {more} more"))));
        }
        live.extend([Row::default(), activity.row(*started, now, !self.asks.is_empty())]);
        let done = self.todos.iter().take_while(|it| it.status == TodoStatus::Completed).count();
        let first = done.saturating_sub(1).min(self.todos.len().saturating_sub(LIVE_TODOS));
        let todos = self.todos.iter().skip(first).take(LIVE_TODOS);
        live.extend(todos.flat_map(|it| todo_rows(it, usize::MAX / 2).into_iter().take(1)));
        let steer = |(_, text): &(u64, String)| pending("at the next step", text, width);
        live.extend(self.steers.iter().map(steer));
        [settled, live]
    }
}

/// A prompt that the model is yet to read, and when it will.
pub(crate) fn pending(when: &str, prompt: &str, width: usize) -> Row {
    clip(&row(FAINT, format!("  ↳ {when}: {}", text::first_line(prompt, width))), width)
}
