//! All that decisions depend on, folded from the journal. It holds no history.

mod jobs;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use jobs::{Job, JobStatus, Jobs};
use serde_json::Value;

use crate::{
    Autonomy, CallId, Event, FailureKind, Record, Reply, Setup, Stop, Tally, Todo, ToolCall, Topic,
};

/// A session after some prefix of its journal.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// How requests begin.
    pub setup: Option<Arc<Setup>>,
    /// The project folder of the latest run.
    pub cwd: PathBuf,
    /// The autonomy of the latest run.
    pub auto: Autonomy,
    /// What the session is doing.
    pub phase: Phase,
    /// Whether the model has something to answer.
    pub owed: bool,
    /// The calls of the last response that have no result yet, in order.
    pub calls: Vec<OpenCall>,
    /// The calls of Scripts that have no result yet, with their tools.
    pub nested: BTreeMap<CallId, String>,
    /// Background work.
    pub jobs: Jobs,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// The values that Scripts keep.
    pub store: BTreeMap<String, Value>,
    /// The latest note on each background topic.
    pub background: BTreeMap<Topic, String>,
    /// The last response, until the model is told something that needs an answer.
    pub unanswered: Option<Arc<Reply>>,
    /// What starts afresh with each run.
    pub run: Run,
    /// What the whole session has spent.
    pub total: Tally,
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// No run is under way.
    #[default]
    Idle,
    /// Between requests.
    Working,
    /// Awaiting the response to the request with this sequence number.
    Streaming(u64),
    /// Waiting to send a failed request again.
    BackingOff,
    /// Waiting for jobs.
    Asleep,
}

/// A call that the model made, and that has no result yet.
#[derive(Clone, Debug)]
pub struct OpenCall {
    /// Its id.
    pub id: CallId,
    /// What the model wrote.
    pub call: ToolCall,
    /// Whether it has begun to run.
    pub started: bool,
}

/// The counters of one run.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// What it has spent.
    pub tally: Tally,
    /// The model's latest words since the last prompt.
    pub answer: String,
    /// How each attempt at the current request has failed.
    pub failures: Vec<FailureKind>,
    /// Responses in a row with neither text nor a call.
    pub silent: u32,
    /// Responses in a row that the output limit cut.
    pub cut: u32,
    /// Whether the last response was text that the next one is to finish.
    answer_continues: bool,
}

impl State {
    /// Folds in the next record.
    pub fn apply(&mut self, record: &Record) {
        self.jobs.apply(record);
        match &record.event {
            Event::Configured(setup) => self.setup = Some(setup.clone()),
            Event::RunStarted { cwd, auto } => {
                (self.cwd, self.auto) = (cwd.clone(), *auto);
                self.phase = Phase::Working;
                self.run = Run { answer: std::mem::take(&mut self.run.answer), ..Run::default() };
            }
            Event::Prompt { .. } => {
                self.run.answer.clear();
                self.owe();
            }
            Event::Note(note) if note.topic.is_background() => {
                self.background.insert(note.topic, note.text.clone());
            }
            Event::Note(_) => self.owe(),
            Event::Request => self.phase = Phase::Streaming(record.seq),
            Event::Response(reply) => self.take_reply(reply),
            Event::RequestFailed { failure, .. } => {
                self.phase = Phase::BackingOff;
                self.run.failures.push(failure.kind);
                for tally in [&mut self.run.tally, &mut self.total] {
                    tally.spend(failure.usage, failure.cost_usd);
                }
            }
            Event::ToolCall { call, tool, .. } if call.parent().is_some() => {
                self.nested.insert(*call, tool.clone());
            }
            Event::ToolCall { call, .. } => {
                if let Some(open) = self.calls.iter_mut().find(|open| open.id == *call) {
                    open.started = true;
                }
            }
            Event::ToolResult { call, .. } => {
                self.nested.remove(call);
                self.calls.retain(|open| open.id != *call);
            }
            Event::Asleep => self.phase = Phase::Asleep,
            Event::Todos { todos } => self.todos.clone_from(todos),
            Event::Stored { key, value: Value::Null } => drop(self.store.remove(key)),
            Event::Stored { key, value } => drop(self.store.insert(key.clone(), value.clone())),
            Event::RunEnded { .. } => self.phase = Phase::Idle,
            Event::JobStarted { .. } | Event::JobEnded { .. } | Event::Unknown => {}
        }
    }

    /// Whether `call` has yet to get its result.
    pub fn is_open(&self, call: CallId) -> bool {
        self.nested.contains_key(&call) || self.calls.iter().any(|open| open.id == call)
    }

    fn owe(&mut self) {
        self.owed = true;
        self.unanswered = None;
        if self.phase == Phase::Asleep {
            self.phase = Phase::Working;
        }
    }

    fn take_reply(&mut self, reply: &Arc<Reply>) {
        for tally in [&mut self.run.tally, &mut self.total] {
            tally.turns += 1;
            tally.spend(reply.usage, reply.cost_usd);
        }
        let ids = (1..).map(|index| CallId::new(self.total.turns, index));
        let open = |(id, call): (_, &ToolCall)| OpenCall { id, call: call.clone(), started: false };
        self.calls = ids.zip(reply.calls()).map(open).collect();
        self.owed = !self.calls.is_empty();
        self.unanswered = Some(reply.clone());
        self.phase = Phase::Working;

        let (run, text) = (&mut self.run, reply.text());
        let (blank, cut) = (text.trim().is_empty(), reply.stop == Stop::Cut);
        if run.answer_continues {
            run.answer += &text;
        } else if !blank {
            run.answer = text;
        }
        run.answer_continues = cut && !blank && self.calls.is_empty();
        run.silent = if blank && self.calls.is_empty() { run.silent + 1 } else { 0 };
        run.cut = if cut { run.cut + 1 } else { 0 };
        run.failures.clear();
    }
}
