//! Everything that can happen to a session. These types are the journal's format and what
//! `stream-json` prints, so they change only by addition.

mod approval;
mod hook_run;
mod note;
mod origin;
mod output;
mod permission;
mod route;
mod snapshot;
mod todo;
mod verification;
mod worktree;

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::approval::{Approval, Question};
pub use self::hook_run::{HookOutcome, HookRun};
pub use self::note::{Note, NoteKind, NudgeCause};
pub use self::origin::Origin;
pub use self::output::{FileBlob, FileChange, FilePlan, FileVersion, Image, Output, Payload};
pub use self::permission::{CommandRole, Permission, PermissionDecision, RefusedCall};
pub use self::route::{Route, RouteReason};
pub use self::snapshot::ProjectSnapshot;
pub use self::todo::{Todo, TodoStatus};
pub use self::verification::Verification;
pub use self::worktree::{Worktree, WorktreeBaseline, WorktreeResult};
use crate::limits::RunBudget;
use crate::{
    Autonomy, CacheStats, CallId, Failure, JobId, ModelResponse, Outcome, RequestPrefix,
    Restrictions, Schema, SessionId, Spend, Timestamp, ToolSpec, Usage,
};

/// One entry of a session's journal: an event with its position and time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Record {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// The record's sequence number in the journal, from 1.
    pub seq: u64,
    /// When the record was written.
    pub at: Timestamp,
}

impl Record {
    /// Creates the record of `event`.
    #[doc(hidden)]
    pub fn new(event: Event, seq: u64, at: Timestamp) -> Self {
        Self { event, seq, at }
    }
}

/// Something that happened to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The model, system prompt or tools were set. All later requests begin with them.
    Configured(Arc<RequestPrefix>),
    /// A run began.
    RunStarted {
        /// The project folder.
        cwd: PathBuf,
        /// The run's autonomy level.
        auto: Autonomy,
        /// Whether the previous run is being resumed after a crash or a suspension.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        recovered: bool,
        /// The JSON Schema that the final answer must match.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        schema: Option<Schema>,
        /// The command that must pass before the run is done.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        verify: Option<Verification>,
        /// The names of the deny and ask rules, and of the hooks that guard the run's calls.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        restrictions: Vec<String>,
        /// What the run may spend.
        #[serde(default, skip_serializing_if = "RunBudget::is_default")]
        budget: RunBudget,
    },
    /// These restrictions apply from here on, even after a resume, a fork or a rewind.
    Restricted(Arc<Restrictions>),
    /// The user sent a prompt.
    Prompt {
        /// The prompt's text.
        text: String,
        /// An idempotency key. A prompt that is sent again with the same key is accepted only once.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The runtime added a note for the model to the next request.
    Note(Note),
    /// A request is about to be sent. It contains everything recorded before its first attempt.
    Request {
        /// The number of the attempt, from 1.
        attempt: u32,
        /// Set if the request asks for a summary instead of the model's next turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<SummaryPlan>,
        /// The request's limit on output tokens, if a budget cannot pay for the model's own limit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output_limit: Option<u64>,
    },
    /// A long response is streaming. This lets a budget be charged for it even after a crash.
    ResponseProgress {
        /// The estimated number of tokens received so far.
        output_tokens: u64,
    },
    /// The model answered the request.
    Response(Arc<ModelResponse>),
    /// The request failed.
    RequestFailed {
        /// Why the request failed.
        failure: Failure,
        /// The delay before the retry, in milliseconds. Unset if there will be no retry.
        retry_in_ms: Option<u64>,
    },
    /// An interrupt or a crash cut the request off. The provider still bills it.
    RequestAbandoned {
        /// The estimated tokens of the request.
        usage: Usage,
        /// The estimated cost in US dollars, if known.
        cost_usd: Option<f64>,
    },
    /// The last request was sent again during a long wait, only to keep its cache entry alive.
    CacheRenewed {
        /// The tokens that the renewal used.
        usage: Usage,
        /// The cost in US dollars, if known.
        cost_usd: Option<f64>,
    },
    /// A tool sent a request of its own to the session's model, as `WebSearch` does.
    ToolSpent {
        /// The call's id.
        call: CallId,
        /// The tokens that the request used.
        usage: Usage,
        /// The cost in US dollars with any fees, if known.
        cost_usd: Option<f64>,
    },
    /// A task or a sub-agent waited for its provider. The wait does not count against its time
    /// budget.
    ClockPaused {
        /// The length of the wait, in milliseconds.
        paused_ms: u64,
    },
    /// The router chose a model.
    Routed(Arc<Route>),
    /// The user wants the history summarized before the next request.
    CompactionAsked {
        /// Whether the run exists only to make the summary.
        alone: bool,
    },
    /// A summary replaced the history. The next request repeats the current prompts and the
    /// background notes, which are taken from their original records.
    Compacted {
        /// The model's summary.
        summary: String,
        /// The to-dos, jobs and stored values, from the session's state.
        standing: String,
        /// The estimated size of the history before the summary, in tokens.
        tokens_before: u64,
        /// The tokens that the summary request used.
        usage: Usage,
        /// The cost in US dollars, if known.
        cost_usd: Option<f64>,
    },
    /// The turn loop crashed or hung, and is restarted from the journal.
    Restarted {
        /// What went wrong.
        cause: String,
        /// The delay before the restart, in milliseconds.
        restart_in_ms: u64,
    },
    /// A tool is about to run.
    ToolCall {
        /// The call's id.
        call: CallId,
        /// The tool's name.
        tool: String,
        /// The call's input.
        input: Value,
    },
    /// A hook changed a call's input. The new input is what is checked and run, also after a crash.
    InputRewritten {
        /// The call's id.
        call: CallId,
        /// The new input.
        input: Value,
    },
    /// A call ended. Every call has exactly one result, and a call that never ran has only this
    /// event.
    ToolResult {
        /// The call's id.
        call: CallId,
        /// The tool's name.
        tool: String,
        /// The result.
        output: Output,
        /// The job whose final result this call delivers to the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        delivers: Option<JobId>,
    },
    /// A Script is about to run. A replay needs only this event and the order of the Script's
    /// results and ticks.
    ScriptStarted {
        /// The id of the Script's call.
        call: CallId,
        /// The seed of the Script's random numbers.
        seed: u32,
        /// How many calls the Script may run at once.
        concurrency: u32,
        /// The version of the way in which the Script's values are printed.
        #[serde(default)]
        print_format: u32,
    },
    /// A Script's timers fire.
    Tick {
        /// The id of the Script's call.
        call: CallId,
        /// The new time on the Script's clock.
        now: Timestamp,
    },
    /// Files are about to be written.
    FilesPlanned {
        /// The call that writes the files. Unset for a rewind.
        call: Option<CallId>,
        /// Each file's content before and after.
        plan: Arc<FilePlan>,
    },
    /// The project's files were copied, so that the changes of commands can be shown and undone.
    SnapshotTaken(Arc<ProjectSnapshot>),
    /// A call became a background job.
    JobStarted {
        /// The new job's id.
        job: JobId,
        /// The call that became the job.
        call: CallId,
        /// A one-line description of the job.
        label: String,
        /// Whether the run waits for the job. If not, the job is stopped when the run ends.
        wake: bool,
    },
    /// A background job ended.
    JobEnded {
        /// The job's id.
        job: JobId,
        /// The job's final result, with any output that the model has not read.
        output: Output,
    },
    /// The model ended its turn, and waits for its jobs.
    Asleep,
    /// The model replaced its to-do list.
    Todos {
        /// The whole list.
        todos: Vec<Todo>,
    },
    /// A Script stored a value for later Scripts.
    Stored {
        /// The id of the Script's call.
        call: CallId,
        /// The key that the value is stored under.
        key: String,
        /// The value. Null removes the key.
        value: Value,
    },
    /// The model found tools that were not declared up front. If the API allows it, the next
    /// request declares them at its end.
    ToolsFound {
        /// The tools.
        tools: Vec<ToolSpec>,
    },
    /// Something that the user should know, and that does not stop the run.
    Warning {
        /// The text of the warning.
        message: String,
    },
    /// A `Task` call gave work to a new or an existing sub-agent.
    AgentStarted {
        /// The id of the `Task` call.
        call: CallId,
        /// The sub-agent's session.
        agent: SessionId,
        /// The name of the sub-agent's type.
        kind: String,
    },
    /// A sub-agent, or one of its descendants, reported its spending.
    AgentSpent {
        /// The sub-agent's session.
        agent: SessionId,
        /// The sub-agent's running total, which makes the report idempotent.
        total: Spend,
        /// A one-line description of what the sub-agent is doing.
        doing: String,
    },
    /// A permission check allowed a call, denied it, or decided to ask the user.
    Permission(Arc<Permission>),
    /// A call of this session or of a sub-agent was not allowed.
    CallRefused(Arc<RefusedCall>),
    /// One of the user's hooks has run.
    Hook(Arc<HookRun>),
    /// A call of this session or of a sub-agent waits for the user's permission. This record's
    /// `seq` is the approval's id.
    ApprovalAsked(Arc<Approval>),
    /// An approval request was answered.
    ApprovalAnswered {
        /// The `seq` of the `approval_asked` record.
        approval: u64,
        /// Whether the call may run.
        allowed: bool,
    },
    /// A call of this session or of a sub-agent runs without asking, because of an earlier "always
    /// allow" answer.
    AllowedAsBefore {
        /// The session that makes the call.
        agent: SessionId,
        /// The call's id within that session.
        call: CallId,
        /// What the user allowed.
        always: String,
    },
    /// The model of this session or of a sub-agent waits for the user's answer. This record's `seq`
    /// is the question's id.
    QuestionAsked(Arc<Question>),
    /// A question was answered or dismissed.
    QuestionAnswered {
        /// The `seq` of the `question_asked` record.
        question: u64,
        /// The user's answer. Unset if the user gave none.
        answer: Option<String>,
    },
    /// The user changed the autonomy level of the current run.
    AutonomySet {
        /// The new level.
        auto: Autonomy,
    },
    /// This session is a sub-agent, or a fleet's task.
    Assigned(Arc<Origin>),
    /// A worktree is about to be made for the session.
    WorktreePlanned(Arc<Worktree>),
    /// The worktree was created and set up. Any difference from this baseline is the agent's work.
    WorktreeReady(Arc<WorktreeBaseline>),
    /// The model has only closed its to-do list since it was reminded, so its earlier answer stands.
    AnswerKept,
    /// The model has answered, and the run's `verify` command is about to run.
    VerifyStarted {
        /// The command.
        command: String,
    },
    /// The run's `verify` command has ended.
    VerifyEnded {
        /// How the command failed, with its output. Unset if it passed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    },
    /// A run ended.
    RunEnded {
        /// How the run ended.
        outcome: Outcome,
        /// What the whole session has spent, so that a listing need only read the last line.
        total: Spend,
        /// Whether the run stopped because its provider was unavailable. Its calls and jobs then
        /// stay open, as after a crash, and a resume continues them.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        suspended: bool,
    },
    /// All earlier records were copied from another session.
    Forked {
        /// The session that was forked.
        from: SessionId,
    },
    /// The records from an earlier prompt up to this one are undone. Their spending still counts.
    Rewound {
        /// The `seq` of that prompt.
        to: u64,
    },
    /// An event that a later release added. It changes nothing.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl Event {
    /// Returns what the session's own model spent, if this event ends a request.
    pub fn spending(&self) -> Option<Spend> {
        match self {
            Self::Response(reply) => {
                let status = reply.cache.map(|check| check.finding);
                let cache = CacheStats::for_request(status, reply.saved_usd);
                Some(Spend { cache, ..Spend::new(1, reply.usage, reply.cost_usd) })
            }
            Self::CacheRenewed { usage, cost_usd } => {
                let saved_usd = -cost_usd.unwrap_or(0.0);
                let cache = CacheStats { renewals: 1, saved_usd, ..CacheStats::default() };
                Some(Spend { cache, ..Spend::new(0, *usage, *cost_usd) })
            }
            Self::RequestFailed { failure, .. } => {
                Some(Spend::new(0, failure.usage, failure.cost_usd))
            }
            Self::Compacted { usage, cost_usd, .. }
            | Self::ToolSpent { usage, cost_usd, .. }
            | Self::RequestAbandoned { usage, cost_usd } => Some(Spend::new(0, *usage, *cost_usd)),
            _ => None,
        }
    }
}

/// The size limits of a summary request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SummaryPlan {
    /// The most tokens that the summary may have.
    pub summary_tokens: u64,
    /// The tokens to condense the history to, if the whole history cannot be sent.
    pub history_tokens: Option<u64>,
}
