//! Everything that can happen to a session.

#![allow(missing_docs, reason = "each variant's comment explains its fields")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use troupe_core::router::Candidate;
use troupe_core::turn::Step;
use troupe_core::{
    Approval, CallId, Event, Failure, HookResults, JobId, ModelResponse, Note, Outcome, Output,
    Question, RefusedCall, Schema, SessionId, Spend, StopReason, Timestamp, Verification,
};

use crate::{Alarm, HookStage, SessionModel};

/// Names a sender that waits for an [`Effect::Reply`](crate::Effect::Reply). Each id gets exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReplyId(pub u64);

/// One thing that has happened to a session.
#[derive(Debug)]
pub enum Input {
    /// The session has been opened. If it has a parent, that knows of this much of its spending.
    Opened { spend_known_to_parent: Option<Spend> },
    /// A user or a program asks for something.
    Command(Command),
    /// A deadline has come.
    Alarm(Alarm),
    /// The turn loop has seen the journal up to the record `seen`, and would take `step`.
    StepProposed { seen: u64, step: Step },
    /// The turn loop's actor has crashed.
    TurnLoopCrashed { reason: String },
    /// An actor that the session has killed, and forgotten, has ended.
    KilledActorGone,
    /// Something has happened to a request to the model.
    Request(RequestInput),
    /// A running tool or Script reports.
    Call(CallId, CallInput),
    /// A sub-agent or the parent reports.
    Agent(AgentInput),
    /// A background task reports.
    Task(TaskInput),
    /// The [`DiskRequest`](crate::DiskRequest) has been carried out.
    Disk(DiskResult),
}

/// What a user or a program can ask of a session.
#[derive(Debug)]
pub enum Command {
    /// Start or steer a run.
    Run(RunCommand, ReplyId),
    /// Stop the run and all its work.
    Interrupt,
    /// Interrupt the run, and then close the session.
    Close,
    /// Reply whether the session has taken a prompt with this key.
    HasKey(String, ReplyId),
    /// Answer the record with the `seq` `approval`. With `always`, similar calls are allowed too.
    Approve { approval: u64, allowed: bool, always: bool, reply: ReplyId },
    /// Answer the record with the `seq` `question`.
    Respond { question: u64, answer: Option<String>, reply: ReplyId },
    /// The level that [`Environment::autonomy`](crate::Environment::autonomy) gives has changed.
    AutonomyChanged(ReplyId),
    /// Use the model that this sender named, from the next run on.
    SetModel(ReplyId),
    /// Stop one background job.
    StopJob(JobId, ReplyId),
    /// Reply once all earlier inputs have been handled, and their records written.
    Flush(ReplyId),
}

/// A command that starts or steers a run. These wait in one queue while hooks run for them.
#[derive(Debug)]
pub enum RunCommand {
    /// Start a run with a prompt.
    Prompt(PromptInput),
    /// Go on with the last run.
    Finish,
    /// Add a prompt to the current run.
    Steer(PromptInput),
    /// Replace the history by a summary.
    Compact,
}

/// A prompt. Its attachments stay with the Supervisor until they are saved.
#[derive(Debug, Default)]
pub struct PromptInput {
    pub text: String,
    pub schema: Option<Schema>,
    pub verify: Option<Verification>,
    /// The idempotency key.
    pub key: Option<String>,
    pub has_attachments: bool,
    pub has_image: bool,
}

/// The output limit that the budgets set for a request, if any; or why they cannot pay for it.
pub type BudgetDecision = Result<Option<u64>, (StopReason, String)>;

/// What can happen to a request to the model. `request` is the `seq` of its record.
#[derive(Debug)]
pub enum RequestInput {
    /// The request that asked for admission with this `number` may be sent.
    Admitted { number: u64, budget: BudgetDecision },
    /// The rate limiter holds all requests to a provider.
    HeldByOutage(Arc<Outage>),
    /// A part of the response has arrived.
    Streamed { request: u64, part: StreamPart },
    /// The attempt is over.
    Answered { request: u64, result: Box<Result<ModelResponse, Failure>> },
    /// The provider has answered a request that only renewed its cache entry.
    CacheRenewed(Box<ModelResponse>),
}

/// A part of a response that is still arriving.
#[derive(Debug)]
pub enum StreamPart {
    /// The provider has read the request.
    Began,
    Text(String),
    Reasoning(String),
    /// So many bytes of a tool call's input.
    CallInput(usize),
}

/// A time in which a provider is unavailable.
#[derive(Debug, PartialEq)]
pub struct Outage {
    pub provider: String,
    /// The failure that began the outage.
    pub cause: Failure,
    /// When it began, as [`Now::uptime`](crate::Now::uptime).
    pub began: Duration,
    /// When it began, for messages.
    pub began_at: Timestamp,
}

/// What a running tool or Script reports.
#[derive(Debug)]
pub enum CallInput {
    /// A Script makes this call.
    MadeByScript { tool: String, input: Value },
    /// A tool wants `event` journalled before it goes on.
    Record { event: Box<Event>, reply: ReplyId },
    /// The call should become a job. The run waits for it if `wake` is set. `is_queued` says that it
    /// has not started, for lack of descriptors or processes.
    Detach { wake: bool, is_queued: bool },
    /// A command on a terminal should become a job, and its caller should get this report.
    DetachTerminal(Box<troupe_core::TerminalReport>),
    /// The call's result will hold the final result of this job.
    DeliversJob(JobId),
    /// The call waits for the user, so no other call should wait for it.
    WaitingForUser,
    /// A Script stores a value.
    Stored { key: String, value: Value },
    /// A Script's timers are due.
    Ticked { now: Timestamp },
    /// A Script has no call in flight, and waits for a timer.
    Sleeping { until: Timestamp },
    /// A Script has returned, but calls that it did not await are still running.
    Returned { remark: String },
    /// A call of `Task` needs a sub-agent: the earlier one that `resume` names, or else a new one of
    /// the type `kind`, with the id `new_id`.
    Delegate { kind: String, resume: Option<String>, new_id: SessionId, reply: ReplyId },
    /// The call has its result.
    Finished(Box<Output>),
    /// The call's actor has ended with no result.
    Crashed { reason: String },
}

/// What another session of the same tree reports.
#[derive(Debug)]
pub enum AgentInput {
    /// The sub-agent of `call` has a new running total.
    Spent { call: CallId, agent: SessionId, total: Spend, activity: String },
    /// A sub-agent's request has begun to wait after a failure, or is sent again.
    BackingOff(bool),
    /// A sub-agent waits for this outage to end.
    Outage(Arc<Outage>),
    /// That outage is over.
    OutageOver,
    /// A sub-agent's run is over, and these calls of it were not allowed.
    Refused(Vec<RefusedCall>),
    /// The sub-agent of `call`, which uses `provider`, has been suspended.
    Suspended { call: CallId, outcome: Outcome, provider: String },
    /// The parent is being suspended.
    ParentSuspending(Outcome),
    /// A hook of a sub-agent wants the whole run to stop.
    StoppedByHook(Outcome),
    /// A call somewhere in this tree needs the user's approval.
    ApprovalNeeded(Box<Approval>, ReplyId),
    /// A model somewhere in this tree has a question for the user.
    QuestionAsked(Box<Question>, ReplyId),
}

/// What a task that a [`TaskEffect`](crate::TaskEffect) started reports.
#[derive(Debug)]
pub enum TaskInput {
    /// Git has run. There is a note if the model should hear of its output.
    GitStatus(Option<Note>),
    /// The `verify` command that the record `seq` announced has ended.
    Verified { seq: u64, result: VerifyResult },
    /// The hooks of this `round` have run. There is one result for each hook call.
    HooksFinished { stage: HookStage, round: u64, results: Vec<HookResults> },
    /// A snapshot should be journalled, or a warning that none could be taken.
    RecordSnapshot { event: Box<Event>, reply: ReplyId },
    /// The last snapshot of the run has been journalled.
    FinalSnapshotTaken,
}

/// How a `verify` command ended. Each text is a phrase of which the command is the subject.
#[derive(Debug)]
pub enum VerifyResult {
    Passed,
    Failed(String),
    NotStarted(String),
}

/// The result of the [`DiskRequest`](crate::DiskRequest) of the same name.
#[derive(Debug)]
pub enum DiskResult {
    PrepareRun(Box<RunInputs>),
    SaveAttachments(Vec<Result<Note, String>>),
    /// `candidates` is set if the router may switch to another model.
    ChooseModel {
        model: Arc<dyn SessionModel>,
        candidates: Option<Vec<Candidate>>,
    },
    /// No model could be chosen, and the Supervisor has replied with the error.
    ChooseModelFailed,
    SessionExists(bool),
}

/// What a run needs from the disk before it can start.
#[derive(Debug, Default)]
pub struct RunInputs {
    /// The user's and the project's instruction files.
    pub instructions: Option<Note>,
    /// The project's files, toolchains and tests, if the request asked for them.
    pub project: Option<Note>,
    /// How long the first request should wait for `git status`.
    pub git_wait: Duration,
    /// A note for each of the prompt's attachments, or why it could not be saved.
    pub attachments: Vec<Result<Note, String>>,
    pub unfinished: UnfinishedWork,
    /// The logs that the last run's open calls have left.
    pub logs: BTreeMap<CallId, PathBuf>,
}

/// What the journal holds of work that a crash or a suspension cut short.
#[derive(Debug, Default)]
pub struct UnfinishedWork {
    /// The tool and the input of each call that began and did not end.
    pub calls: BTreeMap<CallId, (String, Value)>,
    /// The calls among them that were permitted to do more than read.
    pub may_have_acted: BTreeSet<CallId>,
    /// The records that asked the user and got no answer, by `seq`.
    pub unanswered: BTreeMap<u64, UnansweredRecord>,
    /// How many calls each unfinished Script had made.
    pub scripts: BTreeMap<CallId, usize>,
}

/// A record that asked the user something.
#[derive(Debug)]
pub enum UnansweredRecord {
    /// An approval, with its call unless that is a sub-agent's.
    Approval(Option<CallId>),
    Question,
}
