//! The state that decisions depend on, built by applying a journal's records. It holds no history.
//!
//! Checkpoints store this state. Raise `RELEASE` in the journal crate when its fields change.

mod agents;
mod cache;
mod checks;
mod context;
mod jobs;
mod repeats;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use agents::SubAgents;
pub use cache::CacheState;
pub use checks::CheckState;
pub use context::{ContextSize, ContextUse};
pub use jobs::{Job, JobStatus, Jobs};
pub use repeats::RepeatCounter;
pub use run::{RunState, VerifyState};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::RouteReason;
use crate::limits::RunBudget;
use crate::model::TaskKind;
use crate::{
    Autonomy, CallId, Digest, Event, FilePlan, ModelName, ModelResponse, Note, NoteKind,
    NudgeCause, Origin, Outcome, Output, ProjectSnapshot, Record, RefusedCall, RequestPrefix,
    Restrictions, Schema, SessionId, Spend, StopReason, Timestamp, Todo, TodoStatus, ToolCall,
    ToolSpec, Verification, Worktree, WorktreeBaseline,
};

/// A session after some prefix of its journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The model, system prompt and tools that requests begin with.
    pub setup: Option<Arc<RequestPrefix>>,
    /// The session that this session was first forked from.
    pub fork_root: Option<SessionId>,
    /// The parent or the fleet that started the session, if the user did not.
    pub origin: Option<Arc<Origin>>,
    /// The session's worktree, if it works in one.
    pub worktree: Option<Arc<Worktree>>,
    /// The baseline of the last worktree that became ready, and whether no other was planned since.
    pub baseline: Option<(Arc<WorktreeBaseline>, bool)>,
    /// The latest snapshot and its time, if a command may have changed files since.
    #[serde(default)]
    pub open_snapshot: Option<(Arc<ProjectSnapshot>, Timestamp)>,

    /// The project folder of the latest run.
    pub cwd: PathBuf,
    /// The autonomy level of the latest run.
    pub auto: Autonomy,
    /// The names of the latest run's restrictions.
    #[serde(default)]
    pub restriction_names: Vec<String>,
    /// The restrictions that last until the user lifts them, if the journal has recorded any.
    #[serde(default)]
    restrictions: Option<Arc<Restrictions>>,
    /// What the latest run may spend.
    pub budget: RunBudget,
    /// The schema that the latest run's answer must match.
    pub schema: Option<Schema>,
    /// The command that must pass before the latest run is done.
    pub verify: Option<Verification>,
    /// The outcome of the last run that ended.
    pub outcome: Option<Outcome>,
    /// What the session is doing.
    pub phase: Phase,

    /// Whether the model has a prompt, a note or results to respond to.
    pub needs_response: bool,
    /// Whether a prompt has arrived that no request has contained.
    has_unsent_prompt: bool,
    /// The idempotency keys of all prompts so far.
    pub prompt_keys: BTreeSet<String>,
    /// The keys of the latest run that had a prompt. Finishing that run answers their prompts.
    pub latest_keys: BTreeSet<String>,
    /// The user's prompts since a task was last finished, word for word.
    pub prompts: Vec<String>,
    /// How many of `prompts` have had a response.
    answered_prompts: usize,
    /// How many of `prompts` have been sent in a request.
    sent_prompts: usize,
    /// Whether the next prompt begins a new task.
    task_over: bool,
    /// What was left out of the history, if the latest response was a refusal.
    pub refusal: Option<RefusalScope>,
    /// The model that gave the latest response.
    pub answered_by: Option<ModelName>,

    /// The calls that were not allowed in any run, including those of sub-agents.
    pub refused_calls: Vec<Arc<RefusedCall>>,
    /// The calls of the last response that have no result yet, in order.
    pub calls: Vec<OpenCall>,
    /// The calls of Scripts that have no result yet, with their tools' names.
    pub script_calls: BTreeMap<CallId, String>,
    /// The Scripts that have not ended.
    pub scripts: BTreeMap<CallId, RunningScript>,
    /// The planned file changes of calls that have no result yet.
    pub plans: BTreeMap<CallId, Arc<FilePlan>>,
    /// The inputs that hooks have given to open calls.
    #[serde(default)]
    pub rewritten_inputs: BTreeMap<CallId, Value>,
    /// The background jobs.
    pub jobs: Jobs,
    /// The sub-agents.
    pub agents: SubAgents,

    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// Whether the model has been reminded of the current to-do list.
    pub was_reminded_of_this_list: bool,
    /// The values that Scripts have stored.
    pub store: Arc<BTreeMap<String, Value>>,
    /// The hash of each file's content as the agent last saw it.
    pub seen_files: BTreeMap<PathBuf, Digest>,
    /// The files that the runs before the latest run changed.
    written: BTreeSet<PathBuf>,
    /// The text of the latest background note of each kind.
    pub background_notes: BTreeMap<NoteKind, String>,
    /// The hash of the git status that the latest git note reported.
    #[serde(default)]
    pub git: Option<Digest>,
    /// The hashes of the sub-folders' instructions that are in the context.
    #[serde(default)]
    folder_notes: Vec<Digest>,
    /// The tools that the model has found, each as it was first found. The APIs refuse a name
    /// twice, so a later change of a tool shows only in the result of a search.
    #[serde(default)]
    pub found_tools: Vec<ToolSpec>,
    /// The last response, until a prompt or a note that needs a response follows it.
    pub last_response: Option<Arc<ModelResponse>>,

    /// How full the context window is.
    pub context: ContextSize,
    /// The `seq` of the latest compaction, until a request follows it.
    #[serde(default)]
    pub fresh_compaction: Option<u64>,
    /// What the provider should have cached.
    #[serde(default)]
    pub cache: CacheState,
    /// The kind of task that the router last chose a model for, unless the user named the model.
    #[serde(default)]
    pub routed_task: Option<TaskKind>,
    /// The counters that are reset with each run.
    pub run: RunState,
    /// What the whole session has spent.
    pub total: Spend,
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

/// What a refusal removes from the history. Left in, it would get every later request refused too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalScope {
    /// The refused prompts, and any results that were sent with them.
    OfPrompt,
    /// The refused results.
    OfResults,
    /// The whole task, since the model has refused again without those results.
    OfTask,
}

/// A call that the model made, and that has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenCall {
    /// The call's id.
    pub id: CallId,
    /// What the model wrote.
    pub call: ToolCall,
    /// Whether the call has begun to run.
    pub started: bool,
}

/// A running Script's starting conditions, which a replay must reproduce.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningScript {
    /// The time on the Script's clock at its start.
    pub started: Timestamp,
    /// The seed of the Script's random numbers.
    pub seed: u32,
    /// How many calls the Script may run at once.
    pub concurrency: u32,
    /// The stored values at the Script's start.
    pub store: Arc<BTreeMap<String, Value>>,
    /// How many bytes of the Script's output the model has received.
    pub read: u64,
    /// The version of the printing that the Script started with.
    #[serde(default)]
    pub print_format: u32,
}

impl RunningScript {
    /// Raise this whenever the same Script would print other bytes.
    pub const PRINT_FORMAT: u32 = 1;

    /// How many bytes of a replay's output the model is sure to have. A count of bytes that were
    /// printed in another format could skip new output.
    pub fn bytes_to_skip(&self) -> u64 {
        if self.print_format == Self::PRINT_FORMAT { self.read } else { 0 }
    }
}

impl State {
    /// Applies the next record.
    pub fn apply(&mut self, record: &Record) {
        self.save_from_run(&record.event);
        // These two need to see the calls and jobs that the record is about to close.
        self.run = std::mem::take(&mut self.run).after(record, self);
        self.context = self.context.after(&record.event, self);

        self.apply_irreversible(&record.event);
        self.apply_to_calls(record);
        self.jobs.apply(record);
        self.cache.apply(record);
        self.apply_to_conversation(record);
    }

    /// Applies only the parts of a rewound event that a rewind does not undo. A job's id stays
    /// taken.
    #[doc(hidden)]
    pub fn apply_rewound(&mut self, event: &Event) {
        self.apply_irreversible(event);
        if let Event::JobStarted { job, .. } = event {
            self.jobs.last = job.0;
        }
    }

    /// Returns the restrictions that last until the user lifts them. For a journal with no
    /// `restricted` event, they are rebuilt from their names.
    pub fn restrictions(&self) -> Arc<Restrictions> {
        let named = || Restrictions::from_names(&self.restriction_names).into();
        self.restrictions.clone().unwrap_or_else(named)
    }

    /// Returns the files that the session has changed, in all its runs.
    pub fn all_changed_files(&self) -> Vec<PathBuf> {
        self.written.union(&self.run.files).cloned().collect()
    }

    /// Returns the calls that were not allowed in the latest run.
    pub fn refused_in_run(&self) -> &[Arc<RefusedCall>] {
        self.refused_calls.get(self.run.earlier_refused_calls..).unwrap_or_default()
    }

    /// Whether the model has already been told everything in the background `note`.
    pub fn has_sent_note(&self, note: &Note) -> bool {
        match (note.topic, note.digest) {
            (NoteKind::Folder, _) => self.folder_notes.contains(&Digest::of(&note.text)),
            (NoteKind::OutsideChanges, _) => false,
            (NoteKind::Git, Some(digest)) => self.git == Some(digest),
            (topic, _) => self.background_notes.get(&topic) == Some(&note.text),
        }
    }

    /// Returns the to-dos that are not completed.
    pub fn open_todos(&self) -> impl Iterator<Item = &Todo> {
        self.todos.iter().filter(|todo| todo.status != TodoStatus::Completed)
    }

    /// Returns the tool called `name`, if the model has found it.
    pub fn found_tool(&self, name: &str) -> Option<&ToolSpec> {
        self.found_tools.iter().find(|tool| tool.name == name)
    }

    /// Whether `call` has yet to get its result.
    pub fn is_open(&self, call: CallId) -> bool {
        self.script_calls.contains_key(&call) || self.open_call(call).is_some()
    }

    /// Returns one of the model's own calls, if it has no result yet.
    pub fn open_call(&self, call: CallId) -> Option<&OpenCall> {
        self.calls.iter().find(|open| open.id == call)
    }

    /// Whether the next prompt begins a new task.
    pub(crate) fn is_between_tasks(&self) -> bool {
        self.task_over
    }

    /// Whether the prompts are dealt with, so that they need not be repeated after a summary.
    fn are_prompts_answered(&self) -> bool {
        self.task_over && !self.needs_response
    }

    /// Updates the fields that depend on the run as it is before `event`.
    fn save_from_run(&mut self, event: &Event) {
        match event {
            Event::RunStarted { .. } => self.written.extend(self.run.files.iter().cloned()),
            Event::Prompt { key, .. } => {
                if !self.run.has_begun {
                    self.latest_keys.clear();
                }
                self.latest_keys.extend(key.clone());
            }
            _ => {}
        }
    }

    /// Applies what no rewind undoes: spending, restrictions, and things outside the journal.
    fn apply_irreversible(&mut self, event: &Event) {
        let mut spent = event.spending();
        match event {
            Event::AgentStarted { call, agent, kind } => self.agents.start(*call, agent, kind),
            Event::AgentSpent { agent, total, .. } => {
                spent = Some(self.agents.update_total(agent, *total));
            }
            Event::RunStarted { restrictions, .. } => {
                self.restriction_names.clone_from(restrictions);
            }
            Event::Restricted(restrictions) => self.restrictions = Some(restrictions.clone()),
            Event::Assigned(origin) => self.origin = Some(origin.clone()),
            Event::WorktreePlanned(worktree) => {
                let earlier = self.worktree.replace(worktree.clone());
                let is_same_work = earlier.is_some_and(|earlier| worktree.continues(&earlier));
                match &mut self.baseline {
                    Some((_, is_current)) if is_same_work => *is_current = false,
                    _ => self.baseline = None,
                }
            }
            Event::WorktreeReady(baseline) => self.baseline = Some((baseline.clone(), true)),
            Event::Forked { from } => {
                self.fork_root.get_or_insert_with(|| from.clone());
                // The sub-agents and the worktree stay with the original session.
                self.agents = SubAgents::default();
                self.worktree = None;
                self.baseline = None;
            }
            _ => {}
        }

        if let Some(spent) = spent {
            self.run.tally += spent;
            self.total += spent;
        }
    }

    /// Applies the events that open, change or close calls and Scripts.
    fn apply_to_calls(&mut self, record: &Record) {
        match &record.event {
            Event::ToolCall { call, tool, .. } if call.parent().is_some() => {
                self.script_calls.insert(*call, tool.clone());
            }
            Event::ToolCall { call, .. } => {
                if let Some(open) = self.calls.iter_mut().find(|open| open.id == *call) {
                    open.started = true;
                }
            }
            &Event::ScriptStarted { call, seed, concurrency, print_format } => {
                let store = self.store.clone();
                let script = RunningScript {
                    started: record.at,
                    seed,
                    concurrency,
                    store,
                    read: 0,
                    print_format,
                };
                self.scripts.insert(call, script);
            }
            Event::FilesPlanned { call: Some(call), plan } => {
                self.plans.insert(*call, plan.clone());
            }
            Event::InputRewritten { call, input } => {
                self.rewritten_inputs.insert(*call, input.clone());
            }
            Event::Stored { key, value: Value::Null, .. } => {
                Arc::make_mut(&mut self.store).remove(key);
            }
            Event::Stored { key, value, .. } => {
                Arc::make_mut(&mut self.store).insert(key.clone(), value.clone());
            }
            Event::ToolResult { call, output, .. } => self.apply_result(*call, output),
            Event::JobEnded { job, .. } => {
                if let Some(job) = self.jobs.get(*job) {
                    self.scripts.remove(&job.call);
                }
            }
            _ => {}
        }
    }

    /// Applies the events that change the settings, the phase or what the model has been told.
    fn apply_to_conversation(&mut self, record: &Record) {
        match &record.event {
            Event::Configured(setup) => self.setup = Some(setup.clone()),
            Event::RunStarted { cwd, auto, schema, verify, budget, .. } => {
                self.cwd.clone_from(cwd);
                self.auto = *auto;
                self.schema.clone_from(schema);
                self.verify.clone_from(verify);
                self.budget = *budget;
                self.phase = Phase::Working;
            }
            Event::AutonomySet { auto } => self.auto = *auto,
            Event::Prompt { text, key } => self.apply_prompt(text, key.as_deref()),
            Event::Routed(route) if route.reason == RouteReason::Pinned => self.routed_task = None,
            Event::Routed(route) => self.routed_task = route.task,
            Event::ToolsFound { tools } => {
                for tool in tools {
                    if self.found_tool(&tool.name).is_none() {
                        self.found_tools.push(tool.clone());
                    }
                }
            }
            Event::Note(note) => self.apply_note(note),
            Event::Request { attempt, .. } => {
                self.phase = Phase::Streaming(record.seq);
                self.fresh_compaction = None;
                if *attempt == 1 {
                    self.has_unsent_prompt = false;
                    self.sent_prompts = self.prompts.len();
                }
            }
            Event::Response(reply) => self.apply_response(reply),
            Event::RequestFailed { .. } => self.phase = Phase::BackingOff,
            Event::Compacted { .. } => {
                self.phase = Phase::Working;
                self.fresh_compaction = Some(record.seq);
                self.folder_notes.clear();
                if self.are_prompts_answered() {
                    self.clear_prompts();
                }
            }
            Event::CallRefused(refused) => self.refused_calls.push(refused.clone()),
            Event::AnswerKept => self.needs_response = false,
            Event::Asleep => self.phase = Phase::Asleep(record.seq),
            Event::Todos { todos } => {
                self.todos.clone_from(todos);
                self.was_reminded_of_this_list = false;
            }
            Event::RunEnded { .. } if self.run.only_compacts => self.phase = Phase::Idle,
            Event::RunEnded { suspended: true, .. } => self.phase = Phase::Working,
            Event::RunEnded { outcome, .. } => self.apply_outcome(outcome),
            // Work that is open here belongs to another history, and must not be resumed.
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

    fn apply_prompt(&mut self, text: &str, key: Option<&str>) {
        if self.task_over {
            self.task_over = false;
            self.clear_prompts();
        }
        self.prompt_keys.extend(key.map(str::to_owned));
        self.prompts.push(text.to_owned());
        self.has_unsent_prompt = true;
        self.require_response();
    }

    fn apply_note(&mut self, note: &Note) {
        match note.topic {
            NoteKind::Folder => self.folder_notes.push(Digest::of(&note.text)),
            // Such a note is news, which a compaction should not repeat.
            NoteKind::OutsideChanges => self.git = note.digest,
            topic if topic.is_background() => {
                if topic == NoteKind::Git {
                    self.git = note.digest;
                }
                self.background_notes.insert(topic, note.text.clone());
            }
            _ => {
                self.was_reminded_of_this_list |= note.cause == Some(NudgeCause::OpenTodos);
                self.require_response();
            }
        }
    }

    fn apply_response(&mut self, response: &Arc<ModelResponse>) {
        self.calls.clear();
        for (index, call) in (1..).zip(response.calls()) {
            let id = CallId::new(self.total.turns, index);
            self.calls.push(OpenCall { id, call: call.clone(), started: false });
        }
        self.needs_response = !self.calls.is_empty() || self.has_unsent_prompt;
        self.last_response = Some(response.clone());
        self.phase = Phase::Working;
        self.answered_by = self.setup.as_ref().map(|setup| setup.model.clone());

        if response.withdrawn {
            self.withdraw_refused_turn();
        } else {
            self.refusal = None;
            self.answered_prompts = self.sent_prompts;
        }
    }

    fn apply_result(&mut self, call: CallId, output: &Output) {
        self.script_calls.remove(&call);
        self.calls.retain(|open| open.id != call);
        self.plans.remove(&call);
        self.rewritten_inputs.remove(&call);
        // A Script that became a job has a result, but runs on.
        if self.scripts.contains_key(&call) && self.jobs.running_for_call(call).is_none() {
            self.scripts.remove(&call);
        }

        if let Some((script_call, read)) = output.read_up_to
            && let Some(script) = self.scripts.get_mut(&script_call)
        {
            script.read = read;
        }
        self.seen_files.extend(output.seen.iter().map(|file| (file.path.clone(), file.digest)));
    }

    fn apply_outcome(&mut self, outcome: &Outcome) {
        self.phase = Phase::Idle;
        self.outcome = Some(outcome.clone());
        // A prompt that did not fit the window must not be repeated with every later prompt.
        let did_not_fit = matches!(outcome, Outcome::Stopped { reason: StopReason::Context, .. });
        self.task_over = did_not_fit || *outcome == Outcome::Done;
    }

    fn require_response(&mut self) {
        self.needs_response = true;
        self.last_response = None;
        if matches!(self.phase, Phase::Asleep(_)) {
            self.phase = Phase::Working;
        }
    }

    /// Forgets the prompts that the model refused, so that a compaction does not repeat them.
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
