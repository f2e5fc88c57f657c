//! All that decisions depend on, folded from the journal. It holds no history.

mod agents;
mod cache;
mod context;
mod jobs;
mod repeats;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use agents::Agents;
pub use cache::Cache;
pub use context::{Context, ContextUse};
pub use jobs::{Job, JobStatus, Jobs};
pub use repeats::Repeats;
pub use run::Run;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::RunBudget;
use crate::router::{Reason, TaskKind};
use crate::{
    Autonomy, Baseline, CallId, Cause, Digest, Event, FilePlan, ModelName, Note, Origin, Outcome,
    Output, ProjectSnapshot, Record, RefusedCall, Reply, Restrictions, Schema, SessionId, Setup,
    StopReason, Tally, Timestamp, Todo, ToolCall, ToolSpec, Topic, Worktree,
};

/// A session after some prefix of its journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// How requests begin.
    pub setup: Option<Arc<Setup>>,
    /// The session that this one was first forked from.
    pub lineage: Option<SessionId>,
    /// Who started it, if the user did not.
    pub origin: Option<Arc<Origin>>,
    /// Its worktree, if it works in one.
    pub worktree: Option<Arc<Worktree>>,
    /// That as it was when it was last made, and whether that making is the latest begun.
    pub baseline: Option<(Arc<Baseline>, bool)>,
    /// The latest snapshot and its time, if a command may have changed files since.
    #[serde(default)]
    pub open_snapshot: Option<(Arc<ProjectSnapshot>, Timestamp)>,
    /// The project folder of the latest run.
    pub cwd: PathBuf,
    /// The autonomy of the latest run.
    pub auto: Autonomy,
    /// What else held it back, by name.
    #[serde(default)]
    pub restriction_names: Vec<String>,
    /// What it keeps until the user lifts it, if that has been recorded.
    #[serde(default)]
    restrictions: Option<Arc<Restrictions>>,
    /// What it may spend.
    pub budget: RunBudget,
    /// What that run's answer must fit.
    pub schema: Option<Schema>,
    /// How the last run that ended did.
    pub outcome: Option<Outcome>,
    /// What the session is doing.
    pub phase: Phase,
    /// Whether the model has something to answer.
    pub owed: bool,
    /// Whether a prompt has come that no request has carried.
    steered: bool,
    /// The keys of the prompts that it has had.
    pub keys: BTreeSet<String>,
    /// Those of the latest run that had a prompt. Finishing that run answers them.
    pub latest_keys: BTreeSet<String>,
    /// The user's prompts since a task was last finished, word for word.
    pub prompts: Vec<String>,
    /// How many of them a response has followed, and how many a request has carried.
    answered_prompts: usize,
    sent_prompts: usize,
    /// Whether the next prompt begins a new task.
    task_over: bool,
    /// How the latest response was refused, if it was.
    pub refusal: Option<RefusalScope>,
    /// The model that gave the latest response.
    pub answered_by: Option<ModelName>,
    /// The calls that were not allowed, in all its runs, with those of its sub-agents.
    pub refused_calls: Vec<Arc<RefusedCall>>,
    /// The calls of the last response that have no result yet, in order.
    pub calls: Vec<OpenCall>,
    /// The calls of Scripts that have no result yet, with their tools.
    pub nested: BTreeMap<CallId, String>,
    /// The Scripts that have not ended.
    pub scripts: BTreeMap<CallId, RunningScript>,
    /// The file changes that may be under way.
    pub plans: BTreeMap<CallId, Arc<FilePlan>>,
    /// The inputs that hooks have given to open calls.
    #[serde(default)]
    pub rewritten_inputs: BTreeMap<CallId, Value>,
    /// Background work.
    pub jobs: Jobs,
    /// Its sub-agents.
    pub agents: Agents,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// Whether it has been reminded of this very list.
    pub todos_recalled: bool,
    /// The values that Scripts keep.
    pub store: Arc<BTreeMap<String, Value>>,
    /// What the agent last knew each file to hold.
    pub seen: BTreeMap<PathBuf, Digest>,
    /// What it changed in the runs before the latest.
    written: BTreeSet<PathBuf>,
    /// The latest note on each background topic.
    pub background: BTreeMap<Topic, String>,
    /// What the latest note on git reported on.
    #[serde(default)]
    pub git: Option<Digest>,
    /// The sub-folders' instructions that are in the context.
    #[serde(default)]
    folder_notes: Vec<Digest>,
    /// The tools that it has found, each as it first was. The APIs refuse a name twice, so if one
    /// changes, only a search's answer shows how.
    #[serde(default)]
    pub found_tools: Vec<ToolSpec>,
    /// The last response, until the model is told something that needs an answer.
    pub unanswered: Option<Arc<Reply>>,
    /// How full the window is.
    pub context: Context,
    /// The `seq` of the latest compaction, until a request follows it.
    #[serde(default)]
    pub fresh_compaction: Option<u64>,
    /// What the provider should have cached.
    #[serde(default)]
    pub cache: Cache,
    /// The kind of task that the router last chose for, if it chooses this session's model.
    #[serde(default)]
    pub routed: Option<TaskKind>,
    /// What starts afresh with each run.
    pub run: Run,
    /// What the whole session has spent.
    pub total: Tally,
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Waiting for jobs, since the record with this sequence number.
    Asleep(u64),
}

/// What a refusal takes out of the history, where it would have every later request refused too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalScope {
    /// The prompts that it answered, and any results that went with them.
    OfPrompt,
    /// The results that it answered.
    OfResults,
    /// The whole task, since the model has refused again without those results.
    OfTask,
}

/// A call that the model made, and that has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenCall {
    /// Its id.
    pub id: CallId,
    /// What the model wrote.
    pub call: ToolCall,
    /// Whether it has begun to run.
    pub started: bool,
}

/// What a Script began with, which a replay must begin with too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningScript {
    /// Its clock.
    pub started: Timestamp,
    /// The seed of its random numbers.
    pub seed: u32,
    /// How many calls it may have in flight.
    pub concurrency: u32,
    /// The stored values.
    pub store: Arc<BTreeMap<String, Value>>,
    /// How many bytes of its output the model has had.
    pub read: u64,
}

impl State {
    /// Folds in the next record.
    pub fn apply(&mut self, record: &Record) {
        if matches!(record.event, Event::RunStarted { .. }) {
            self.written.extend(self.run.files.iter().cloned());
        }
        if let Event::Prompt { key, .. } = &record.event {
            if !self.run.has_begun {
                self.latest_keys.clear();
            }
            self.latest_keys.extend(key.clone());
        }
        // These look at the work that the record is about to close.
        self.run = std::mem::take(&mut self.run).after(record, self);
        self.context = self.context.after(&record.event, self);
        self.apply_lasting(&record.event);
        self.apply_to_work(record);
        self.jobs.apply(record);
        self.cache.apply(record);
        match &record.event {
            Event::Configured(setup) => self.setup = Some(setup.clone()),
            Event::RunStarted { cwd, auto, schema, budget, .. } => {
                self.budget = *budget;
                (self.cwd, self.auto, self.phase) = (cwd.clone(), *auto, Phase::Working);
                self.schema.clone_from(schema);
            }
            Event::AutonomySet { auto } => self.auto = *auto,
            Event::Prompt { text, key } => {
                self.keys.extend(key.clone());
                self.steered = true;
                if std::mem::take(&mut self.task_over) {
                    self.clear_prompts();
                }
                self.prompts.push(text.clone());
                self.owe();
            }
            Event::Routed(route) => {
                self.routed = route.task.filter(|_| route.reason != Reason::Pinned)
            }
            Event::ToolsFound { tools } => {
                for tool in tools {
                    if self.found_tool(&tool.name).is_none() {
                        self.found_tools.push(tool.clone());
                    }
                }
            }
            Event::Note(note) if note.topic == Topic::Folder => {
                self.folder_notes.push(Digest::of(&note.text));
            }
            Event::Note(note) if note.topic.is_background() => {
                if note.topic == Topic::Git {
                    self.git = note.digest;
                }
                self.background.insert(note.topic, note.text.clone());
            }
            Event::Note(note) => {
                self.todos_recalled |= note.cause == Some(Cause::OpenTodos);
                self.owe();
            }
            Event::Request { attempt, .. } => {
                self.phase = Phase::Streaming(record.seq);
                self.fresh_compaction = None;
                if *attempt == 1 {
                    self.steered = false;
                    self.sent_prompts = self.prompts.len();
                }
            }
            Event::Response(reply) => self.take_reply(reply),
            Event::RequestFailed { .. } => self.phase = Phase::BackingOff,
            Event::Compacted { .. } => {
                self.phase = Phase::Working;
                self.fresh_compaction = Some(record.seq);
                self.folder_notes.clear();
                if self.has_answered() {
                    self.clear_prompts();
                }
            }
            Event::CallRefused(refused) => self.refused_calls.push(refused.clone()),
            Event::Asleep => self.phase = Phase::Asleep(record.seq),
            Event::Todos { todos } => (self.todos, self.todos_recalled) = (todos.clone(), false),
            Event::RunEnded { .. } if self.run.only_compacts => self.phase = Phase::Idle,
            Event::RunEnded { suspended: true, .. } => self.phase = Phase::Working,
            Event::RunEnded { outcome, .. } => {
                (self.phase, self.outcome) = (Phase::Idle, Some(outcome.clone()));
                // A prompt that did not fit must not follow every later one around.
                let too_long =
                    matches!(outcome, Outcome::Stopped { reason: StopReason::Context, .. });
                self.task_over = too_long || *outcome == Outcome::Done;
            }
            // Work that is open here belongs to another history, and must not be taken up.
            Event::Rewound { .. } | Event::Forked { .. } => {
                self.phase = Phase::Idle;
                self.open_snapshot = None;
            }
            Event::SnapshotTaken(snapshot) => {
                self.open_snapshot = (!snapshot.is_final).then(|| (snapshot.clone(), record.at));
            }
            _ => {}
        }
    }

    /// Passes over a record that was rewound. Its ids stay taken.
    pub(crate) fn pass_over(&mut self, event: &Event) {
        self.apply_lasting(event);
        if let Event::JobStarted { job, .. } = event {
            self.jobs.last = job.0;
        }
    }

    /// What it keeps until the user lifts it. A journal with no record of that has its rules' names.
    pub fn restrictions(&self) -> Arc<Restrictions> {
        let named = || Restrictions::of_names(&self.restriction_names).into();
        self.restrictions.clone().unwrap_or_else(named)
    }

    /// The files that it has changed, in all its runs.
    pub fn all_written(&self) -> Vec<PathBuf> {
        self.written.union(&self.run.files).cloned().collect()
    }

    /// The calls that were not allowed in the latest run.
    pub fn refused_in_run(&self) -> &[Arc<RefusedCall>] {
        self.refused_calls.get(self.run.earlier_refused_calls..).unwrap_or_default()
    }

    /// Whether the model has been told all that the background `note` says.
    pub fn knows(&self, note: &Note) -> bool {
        match (note.topic, note.digest) {
            (Topic::Folder, _) => self.folder_notes.contains(&Digest::of(&note.text)),
            (Topic::Git, Some(digest)) => self.git == Some(digest),
            (topic, _) => self.background.get(&topic) == Some(&note.text),
        }
    }

    /// The tool called `name`, if the model has found it.
    pub fn found_tool(&self, name: &str) -> Option<&ToolSpec> {
        self.found_tools.iter().find(|tool| tool.name == name)
    }

    /// Whether `call` has yet to get its result.
    pub fn is_open(&self, call: CallId) -> bool {
        self.nested.contains_key(&call) || self.open_call(call).is_some()
    }

    /// One of the model's own calls, if it has yet to get its result.
    pub fn open_call(&self, call: CallId) -> Option<&OpenCall> {
        self.calls.iter().find(|open| open.id == call)
    }

    /// Whether the next prompt begins a new task.
    pub(crate) fn is_between_tasks(&self) -> bool {
        self.task_over
    }

    /// Whether its prompts are dealt with, so that a summary need not be followed by them.
    fn has_answered(&self) -> bool {
        self.task_over && !self.owed
    }

    /// What no rewind takes back: money, restrictions, and things outside the journal.
    fn apply_lasting(&mut self, event: &Event) {
        let mut spent = event.spending();
        match event {
            Event::AgentStarted { call, agent, kind } => self.agents.start(*call, agent, kind),
            Event::AgentSpent { agent, total, .. } => {
                spent = Some(self.agents.spend(agent, *total))
            }
            Event::RunStarted { restrictions, .. } => {
                self.restriction_names.clone_from(restrictions)
            }
            Event::Restricted(restrictions) => self.restrictions = Some(restrictions.clone()),
            Event::Assigned(origin) => self.origin = Some(origin.clone()),
            Event::WorktreePlanned(worktree) => {
                let earlier = self.worktree.replace(worktree.clone());
                let is_same = earlier.is_some_and(|earlier| worktree.continues(&earlier));
                self.baseline = self.baseline.take().filter(|_| is_same).map(|(it, _)| (it, false));
            }
            Event::WorktreeReady(baseline) => self.baseline = Some((baseline.clone(), true)),
            // Sub-agents and a worktree stay the original's.
            Event::Forked { from } => {
                self.lineage.get_or_insert_with(|| from.clone());
                (self.agents, self.worktree, self.baseline) = Default::default();
            }
            _ => {}
        }
        if let Some(spent) = spent {
            self.run.tally += spent;
            self.total += spent;
        }
    }

    fn apply_to_work(&mut self, record: &Record) {
        match &record.event {
            Event::ToolCall { call, tool, .. } if call.parent().is_some() => {
                self.nested.insert(*call, tool.clone());
            }
            Event::ToolCall { call, .. } => {
                self.calls
                    .iter_mut()
                    .filter(|open| open.id == *call)
                    .for_each(|it| it.started = true);
            }
            &Event::ScriptStarted { call, seed, concurrency } => {
                let (started, store) = (record.at, self.store.clone());
                self.scripts
                    .insert(call, RunningScript { started, seed, concurrency, store, read: 0 });
            }
            Event::FilesPlanned { call: Some(call), plan } => {
                drop(self.plans.insert(*call, plan.clone()))
            }
            Event::InputRewritten { call, input } => {
                self.rewritten_inputs.insert(*call, input.clone());
            }
            Event::Stored { key, value, .. } => drop(match value {
                Value::Null => Arc::make_mut(&mut self.store).remove(key),
                value => Arc::make_mut(&mut self.store).insert(key.clone(), value.clone()),
            }),
            Event::ToolResult { call, output, .. } => self.take_result(*call, output),
            Event::JobEnded { job, .. } => {
                if let Some(job) = self.jobs.get(*job) {
                    self.scripts.remove(&job.call);
                }
            }
            _ => {}
        }
    }

    fn take_result(&mut self, call: CallId, output: &Output) {
        self.nested.remove(&call);
        self.calls.retain(|open| open.id != call);
        self.plans.remove(&call);
        self.rewritten_inputs.remove(&call);
        if self.scripts.contains_key(&call) && self.jobs.of_call(call).is_none() {
            self.scripts.remove(&call);
        }
        if let Some((script, read)) = output.read_up_to {
            self.scripts.entry(script).and_modify(|script| script.read = read);
        }
        self.seen.extend(output.seen.iter().map(|it| (it.path.clone(), it.digest)));
    }

    fn owe(&mut self) {
        self.owed = true;
        self.unanswered = None;
        if matches!(self.phase, Phase::Asleep(_)) {
            self.phase = Phase::Working;
        }
    }

    fn take_reply(&mut self, reply: &Arc<Reply>) {
        let ids = (1..).map(|index| CallId::new(self.total.turns, index));
        let open = |(id, call): (_, &ToolCall)| OpenCall { id, call: call.clone(), started: false };
        self.calls = ids.zip(reply.calls()).map(open).collect();
        self.owed = !self.calls.is_empty() || self.steered;
        self.unanswered = Some(reply.clone());
        self.phase = Phase::Working;
        self.answered_by = self.setup.as_ref().map(|setup| setup.model.clone());
        if reply.withdrawn {
            self.withdraw_refused_turn();
        } else {
            self.refusal = None;
            self.answered_prompts = self.sent_prompts;
        }
    }

    /// Keeps a compaction from putting back the prompts that the model refused.
    fn withdraw_refused_turn(&mut self) {
        let refusal = match self.refusal {
            Some(RefusalScope::OfResults) => RefusalScope::OfTask,
            _ if self.sent_prompts > self.answered_prompts => RefusalScope::OfPrompt,
            _ => RefusalScope::OfResults,
        };
        if refusal == RefusalScope::OfTask {
            self.answered_prompts = 0;
        }
        self.prompts.drain(self.answered_prompts..self.sent_prompts);
        self.sent_prompts = self.answered_prompts;
        self.folder_notes.clear();
        self.refusal = Some(refusal);
    }

    fn clear_prompts(&mut self) {
        self.prompts.clear();
        self.answered_prompts = 0;
        self.sent_prompts = 0;
    }
}
