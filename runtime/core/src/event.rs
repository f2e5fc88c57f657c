//! Everything that can happen to a session. These types are the journal's format and what
//! `stream-json` prints, so they change only by addition.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::RunBudget;
use crate::router::Route;
use crate::{
    Approval, Autonomy, Baseline, CacheTally, CallId, Failure, FilePlan, HookRun, JobId, Note,
    Origin, Outcome, Output, Permission, ProjectSnapshot, Question, RefusedCall, Reply,
    Restrictions, Schema, SessionId, Setup, Tally, Todo, ToolSpec, Usage, Worktree,
};

/// Milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time from `earlier` to this, or zero if the clock went back.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_millis(time.0)
    }
}

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Record {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// Its place in the journal, from 1.
    pub seq: u64,
    /// When it was written.
    pub at: Timestamp,
}

impl Record {
    /// The record of `event`, as number `seq` of its journal.
    pub fn new(event: Event, seq: u64, at: Timestamp) -> Self {
        Self { event, seq, at }
    }
}

/// Something that happened to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Requests begin with this from now on.
    Configured(Arc<Setup>),
    /// The agent was set to work.
    RunStarted {
        /// The project folder.
        cwd: PathBuf,
        /// What it may do.
        auto: Autonomy,
        /// Whether this is the last run going on after a crash or a suspension.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        recovered: bool,
        /// What its answer must fit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        schema: Option<Schema>,
        /// The rules that deny or ask, and the hooks that guard its calls.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        restrictions: Vec<String>,
        /// What it may spend.
        #[serde(default, skip_serializing_if = "RunBudget::is_default")]
        budget: RunBudget,
    },
    /// These hold the session back from now on, however it is resumed, forked or rewound.
    Restricted(Arc<Restrictions>),
    /// The user said something.
    Prompt {
        /// Their words.
        text: String,
        /// The sender's name for it, so that it is taken once however often it is sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The runtime has something to tell the model in the next request.
    Note(Note),
    /// A request is about to be sent. It carries all that was said before its first attempt.
    Request {
        /// Counted from 1.
        attempt: u32,
        /// Set if it asks for a summary instead of the model's next turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<SummaryPlan>,
        /// The most output that it asks for, if a budget has no room for the model's own limit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output_limit: Option<u64>,
    },
    /// A long response is under way, and a budget must be charged for it even after a crash.
    ResponseProgress {
        /// About how much of it has come.
        output_tokens: u64,
    },
    /// The model answered the request.
    Response(Arc<Reply>),
    /// The request failed.
    RequestFailed {
        /// How.
        failure: Failure,
        /// The wait before it is sent again; `None` if it will not be.
        retry_in_ms: Option<u64>,
    },
    /// An interrupt or a crash cut the request off. The provider bills it all the same.
    RequestAbandoned {
        /// What it is estimated to have taken.
        usage: Usage,
        /// What that costs.
        cost_usd: Option<f64>,
    },
    /// The last request was sent again during a long wait, only to keep its cache entry alive.
    CacheRenewed {
        /// What that took.
        usage: Usage,
        /// What it cost, if that is known.
        cost_usd: Option<f64>,
    },
    /// Time that a task or a sub-agent spent waiting for its provider does not count against its budget.
    ClockPaused {
        /// How much.
        paused_ms: u64,
    },
    /// The router has chosen who answers.
    Routed(Arc<Route>),
    /// The user wants the history summarized before the next request.
    CompactionAsked {
        /// Whether that is all that this run is for.
        alone: bool,
    },
    /// A summary takes the place of the history. The live request and the background notes follow
    /// it in the next request, from where they were first recorded.
    Compacted {
        /// The model's summary.
        summary: String,
        /// The to-dos, jobs and stored values, from the session's state.
        standing: String,
        /// About how many tokens the history had grown to.
        tokens_before: u64,
        /// What the summary took.
        usage: Usage,
        /// What it cost, if that is known.
        cost_usd: Option<f64>,
    },
    /// The turn loop crashed or wedged, and is started again from the journal.
    Restarted {
        /// What went wrong.
        cause: String,
        /// The wait before it starts.
        restart_in_ms: u64,
    },
    /// A tool is about to run.
    ToolCall {
        /// The call.
        call: CallId,
        /// The tool's name.
        tool: String,
        /// Its input.
        input: Value,
    },
    /// A hook has changed a call's input. This is what is judged and run, after a crash too.
    InputRewritten {
        /// The call.
        call: CallId,
        /// Its input from now on.
        input: Value,
    },
    /// A call has its one result. A call that was never run has this event alone.
    ToolResult {
        /// The call.
        call: CallId,
        /// The tool's name.
        tool: String,
        /// The result.
        output: Output,
        /// The job whose final result this hands to the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        delivers: Option<JobId>,
    },
    /// A Script is about to run. With the order of its results and ticks, this is all that a replay
    /// needs.
    ScriptStarted {
        /// The call.
        call: CallId,
        /// Seeds its random numbers.
        seed: u32,
        /// How many calls it may have in flight.
        concurrency: u32,
    },
    /// A Script's timers fire.
    Tick {
        /// The Script.
        call: CallId,
        /// What its clock is set to.
        now: Timestamp,
    },
    /// Files are about to be written.
    FilesPlanned {
        /// The call that writes them; none for a rewind.
        call: Option<CallId>,
        /// What each holds before and after.
        plan: Arc<FilePlan>,
    },
    /// The project's files have been copied, so that what commands do can be told and undone.
    SnapshotTaken(Arc<ProjectSnapshot>),
    /// A call goes on in the background.
    JobStarted {
        /// Its name from now on.
        job: JobId,
        /// The call.
        call: CallId,
        /// What it is, in a line.
        label: String,
        /// Whether the run waits for it. If not, it ends with the run.
        wake: bool,
    },
    /// A job is over.
    JobEnded {
        /// The job.
        job: JobId,
        /// Its final result, with the output that was not yet read.
        output: Output,
    },
    /// The model ended its turn, and waits for its jobs.
    Asleep,
    /// The model wrote its to-do list anew.
    Todos {
        /// The whole list.
        todos: Vec<Todo>,
    },
    /// A Script kept a value for later ones.
    Stored {
        /// The Script.
        call: CallId,
        /// Its name.
        key: String,
        /// The value; null removes it.
        value: Value,
    },
    /// The model has found tools that were not declared up front. Where its API can, the next request
    /// declares them at its end.
    ToolsFound {
        /// The tools.
        tools: Vec<ToolSpec>,
    },
    /// Something that the user should know, and that does not stop the run.
    Warning {
        /// What it is.
        message: String,
    },
    /// A call of `Task` gives work to a sub-agent, which may have had some before.
    AgentStarted {
        /// The call.
        call: CallId,
        /// The sub-agent's session.
        agent: SessionId,
        /// The name of its type.
        kind: String,
    },
    /// A sub-agent, or one of its own, has spent something.
    AgentSpent {
        /// Its session.
        agent: SessionId,
        /// All that it has ever spent, so that saying it twice does no harm.
        total: Tally,
        /// What it is doing, in a line.
        doing: String,
    },
    /// A call is allowed, put to the user or refused.
    Permission(Arc<Permission>),
    /// A call here or in a sub-agent was not allowed.
    CallRefused(Arc<RefusedCall>),
    /// One of the user's hooks has run.
    Hook(Arc<HookRun>),
    /// A call here or in a sub-agent waits for the user's leave. This record's `seq` names it.
    ApprovalAsked(Arc<Approval>),
    /// That is settled.
    ApprovalAnswered {
        /// The `seq` of the question.
        approval: u64,
        /// Whether the call may run.
        allowed: bool,
    },
    /// A call here or in a sub-agent runs unasked, since the user has allowed its like always.
    AllowedAsBefore {
        /// The session that makes it.
        agent: SessionId,
        /// The call, within that session.
        call: CallId,
        /// What the user allowed.
        always: String,
    },
    /// A model here or in a sub-agent waits for the user's answer. This record's `seq` names it.
    QuestionAsked(Arc<Question>),
    /// That is settled.
    QuestionAnswered {
        /// The `seq` of the question.
        question: u64,
        /// The user's words, if there were any.
        answer: Option<String>,
    },
    /// The user has changed what the run under way may do.
    AutonomySet {
        /// To this.
        auto: Autonomy,
    },
    /// This session is a sub-agent, or a fleet's task.
    Assigned(Arc<Origin>),
    /// A worktree is about to be made for the session.
    WorktreePlanned(Arc<Worktree>),
    /// It is made and set up. What differs from this is the agent's work.
    WorktreeReady(Arc<Baseline>),
    /// The agent is at rest.
    RunEnded {
        /// How it came to that.
        outcome: Outcome,
        /// What the whole session has spent, so that a listing need only read the last line.
        total: Tally,
        /// Whether its provider was not to be had. Its calls and jobs then stay open, as after a
        /// crash, and a resume takes them up.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        suspended: bool,
    },
    /// All before this was copied from another session.
    Forked {
        /// That session.
        from: SessionId,
    },
    /// The records from an earlier prompt up to this one no longer count, but for what they spent.
    Rewound {
        /// The sequence number of that prompt.
        to: u64,
    },
    /// An event that a later release added. It changes nothing.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl Event {
    /// What the session's own model spent on this, if it is the end of a request.
    pub fn spending(&self) -> Option<Tally> {
        match self {
            Self::Response(reply) => {
                let cache = CacheTally::of(reply.cache.map(|it| it.finding), reply.saved_usd);
                Some(Tally { cache, ..Tally::new(1, reply.usage, reply.cost_usd) })
            }
            Self::CacheRenewed { usage, cost_usd } => {
                let cache =
                    CacheTally { renewals: 1, ..CacheTally::of(None, -cost_usd.unwrap_or(0.0)) };
                Some(Tally { cache, ..Tally::new(0, *usage, *cost_usd) })
            }
            Self::RequestFailed { failure, .. } => {
                Some(Tally::new(0, failure.usage, failure.cost_usd))
            }
            Self::Compacted { usage, cost_usd, .. }
            | Self::RequestAbandoned { usage, cost_usd } => Some(Tally::new(0, *usage, *cost_usd)),
            _ => None,
        }
    }
}

/// What a request for a summary asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SummaryPlan {
    /// The longest that the summary may be.
    pub summary_tokens: u64,
    /// If the history cannot be sent whole, the size to condense it to.
    pub history_tokens: Option<u64>,
}
