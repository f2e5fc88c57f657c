//! Everything that a session can ask its Supervisor to do.

#![allow(missing_docs, reason = "each variant's comment explains its fields")]

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use troupe_core::gate::RateFeedback;
use troupe_core::limits::Budget;
use troupe_core::reservation::RequestNeed;
use troupe_core::state::RunningScript;
use troupe_core::{
    Autonomy, CallId, Failure, FilePlan, HookPoint, JobId, ModelName, Outcome, Record,
    RequestPrefix, SessionId, Spend, State,
};

use crate::{Alarm, Outage, ReplyId};

/// One thing to do. No effect may run until the [`Journal`](Self::Journal) effects before it have
/// succeeded, so every action follows from a record that is already written.
#[derive(Debug)]
pub enum Effect {
    Journal(JournalEffect),
    /// Do this off the actor, and answer with [`Input::Disk`](crate::Input::Disk). Until then the
    /// session keeps all other inputs waiting.
    Disk(DiskRequest),
    Timer(TimerEffect),
    TurnLoop(TurnLoopEffect),
    Request(RequestEffect),
    Publish(PublishEffect),
    Budget(BudgetEffect),
    Call(CallId, CallEffect),
    Task(TaskEffect),
    /// Answer a sender.
    Reply(ReplyId, ReplyValue),
    /// Have the top session of the tree end its run with this outcome.
    StopTopSession(Outcome),
    /// Commit any worktree, free the journal and stop the actor.
    Close,
}

/// A write to the session's storage.
#[derive(Debug)]
pub enum JournalEffect {
    /// Append the record, and then show it to subscribers.
    Append(Arc<Record>),
    /// Save this state, so that later openings can skip all before the next record.
    Checkpoint(Arc<State>),
    /// Make this session the latest one of the project in this folder.
    MarkLatest(PathBuf),
    /// Add a line to the output of a running call.
    WriteCallOutput(CallId, String),
}

/// File work whose result the session needs before it can go on.
#[derive(Debug)]
pub enum DiskRequest {
    /// Gather the [`RunInputs`](crate::RunInputs) for the command of `reply`. `unfinished` is the
    /// state if the last run did not end, and `open_calls` are that run's calls with no result.
    /// `describes_project` says that the model has not been told of the project's files.
    PrepareRun {
        reply: ReplyId,
        unfinished: Option<Box<State>>,
        open_calls: Vec<CallId>,
        describes_project: bool,
    },
    /// Save the attachments of this sender's prompt.
    SaveAttachments(ReplyId),
    /// Resolve the model that this sender named, for a session in this state.
    ChooseModel(ReplyId, Box<State>),
    /// Find out whether a session is stored.
    SessionExists(SessionId),
}

/// A change to the Watchdog's alarms.
#[derive(Debug, PartialEq)]
pub enum TimerEffect {
    /// Ring after this long, unless the alarm is set to ring sooner.
    Set(Alarm, Duration),
    Clear(Alarm),
    ClearAll,
}

/// An order for the actor that proposes steps and sends requests.
#[derive(Debug)]
pub enum TurnLoopEffect {
    /// Start a turn loop that reads the journal up to the record `until`.
    Start { until: u64 },
    /// Kill the turn loop and its stream.
    Kill,
    /// Pass a record on.
    Send(Arc<Record>),
    /// Use the router's candidate with this setup from now on.
    UseModel(Arc<RequestPrefix>),
    /// Keep the cache entry of the last request alive.
    RenewCache,
}

/// Something to do for the current request.
#[derive(Debug)]
pub enum RequestEffect {
    /// Wait for a slot, room in the budgets and the rate limiter, in place of any earlier admission.
    Admit { number: u64, need: RequestNeed },
    /// Give up the admission, or the wait for it.
    Release,
    /// Let requests that wait to read this one's cache entry go ahead.
    MarkPrefixCached,
    /// Tell the rate limiter how the request went, when the admission is released.
    Feedback(RateFeedback),
    /// Tell the rate limiter that the retries are spent, and the session will wait.
    ReportOutage(Failure),
    /// Remember, for all sessions, that this model has just answered.
    NoteAnswer(ModelName),
    /// Have the routers of all sessions avoid this provider for a while.
    AvoidProvider(String),
    /// Keep routers from ever returning to this provider, whose trouble will not end by itself.
    ForgetProvider(String),
    /// Have a Script worker ready.
    PrepareScriptEngine,
}

/// Something to show subscribers of a response that is still arriving.
#[derive(Debug)]
pub enum PublishEffect {
    Text(String),
    Reasoning(String),
    /// The text so far need not be kept any longer for subscribers who come late.
    EndOfResponse,
}

/// A change to the run's budget, or a report to whoever pays for the session.
#[derive(Debug)]
pub enum BudgetEffect {
    /// Make the budget that the run and its sub-agents draw on.
    Open { limits: Budget, spent: Spend },
    /// Charge the run's budget, and all budgets above it.
    Charge(Spend),
    /// Charge only the budgets above the run's.
    ChargeParent(Spend),
    /// Tell the parent or the fleet the session's running total, and what it is doing.
    Report(Spend, Progress),
    /// Drop the run's budget.
    Close,
}

/// What a sub-agent or a fleet's task tells its owner.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Its latest call or words, in a line.
    Working(String),
    /// Its request has failed, and will be sent again.
    Retrying(String),
    /// It has journalled a warning for the user.
    Warning(String),
    /// A request in its tree has begun to wait after a failure, or is sent again.
    BackingOff(bool),
    /// A session in its tree waits for this outage to end.
    Outage(Arc<Outage>),
    /// That outage is over.
    OutageOver,
}

/// An order for the actor of one call.
#[derive(Debug)]
pub enum CallEffect {
    StartTool(Box<ToolStart>),
    /// Run `source`, after replaying whatever the journal holds of it.
    StartScript {
        source: String,
        start: RunningScript,
    },
    /// Give a Script the record of a result or a tick.
    SendToScript(Arc<Record>),
    /// The call goes on as this job.
    BecomeJob(troupe_core::JobId),
    /// Ask the call to stop and report.
    Cancel,
    /// Kill the call's actor.
    Kill,
    /// Have the call's sub-agent suspend its run.
    SuspendAgent(Outcome),
    /// Drop all that is kept for the call, which is over.
    Forget,
}

/// What a tool is run with.
#[derive(Debug)]
pub struct ToolStart {
    pub tool: String,
    pub input: Value,
    /// Whether a hook gave it that input before a crash.
    pub is_rewritten: bool,
    /// The file change that the call had begun before a crash, and that only needs finishing.
    pub plan: Option<Arc<FilePlan>>,
    /// Whether it may start a sub-agent.
    pub delegates: bool,
}

/// Background work to start or stop.
#[derive(Debug, PartialEq)]
pub enum TaskEffect {
    /// Run `hooks` in order, in place of any that are running for this `stage`.
    RunHooks {
        stage: HookStage,
        round: u64,
        hooks: Vec<HookCall>,
    },
    CancelHooks(HookStage),
    /// Run `git status`, in place of any that is running. `is_first` says that the model has been
    /// told nothing of git.
    ReadGitStatus {
        is_first: bool,
    },
    /// End the processes that finished commands left running, and run the `verify` command that the
    /// record `seq` announced.
    RunVerify {
        seq: u64,
        command: String,
    },
    CancelVerify,
    /// Find the secrets to mask while the model answers, so that the first call need not wait.
    ScanForSecrets,
    /// End the processes that finished commands left running, and then take the run's last snapshot.
    TakeFinalSnapshot,
    /// End those processes, and the run's git, secret and snapshot tasks.
    EndRun,
}

/// What a group of hooks is run for. At most one group runs for each stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HookStage {
    /// Before a [`RunCommand`](crate::RunCommand) is carried out.
    Command,
    /// Before or after a summary, while the next request waits with its admission.
    Compaction,
    /// Before a run ends as done.
    Finish,
    /// Before the session closes.
    Close,
}

/// The hooks of one point.
#[derive(Debug, PartialEq)]
pub struct HookCall {
    pub point: HookPoint,
    /// What the hooks' matchers are compared with.
    pub name: Option<String>,
    /// What the hooks are told beside the usual fields.
    pub fields: Value,
}

/// The answer to a sender.
#[derive(Debug, PartialEq)]
pub enum ReplyValue {
    /// It has been done.
    Done,
    /// It was not done, and the sender gets no answer.
    Cancelled,
    Rejected(Rejection),
    /// Whether a key is known, or whether a call is approved.
    Bool(bool),
    /// The user's answer to a question, if the user gave one.
    UserAnswer(Option<String>),
    /// The run has ended. The rest of its result is in the session's state.
    RunEnded {
        outcome: Outcome,
        is_suspended: bool,
        duration: Duration,
    },
    /// The result is that of the earlier run which took the prompt with this key.
    StoredResult {
        key: String,
    },
    /// The call of `Task` should open this sub-agent and prompt it.
    StartAgent(AgentStart),
    /// The call of `Task` should steer `agent`, which is at work for `other_call`.
    SteerAgent {
        agent: SessionId,
        other_call: CallId,
    },
    /// The call of `Task` fails with this message for the model.
    NoAgent(String),
}

/// The sub-agent that a call of `Task` gets.
#[derive(Debug, PartialEq)]
pub struct AgentStart {
    pub agent: SessionId,
    /// The name of its type.
    pub kind: String,
    /// How many sub-agents the session had started before this call.
    pub earlier_agents: usize,
    /// How much of its spending the session knows of.
    pub spent: Spend,
}

/// Why a command was not carried out.
#[derive(Debug, PartialEq)]
pub enum Rejection {
    /// The session is closing.
    Closing,
    /// A run is under way.
    Busy,
    /// No run is there to steer.
    NotRunning,
    EmptyPrompt,
    NothingToCompact,
    /// Finishing the last run's work needs this level.
    NeedsAutonomy(Autonomy),
    /// The budget is in dollars, and this model has no known price.
    NoPrice(ModelName),
    /// A hook objected, with this message.
    BlockedByHook(String),
    /// An interrupt came while the command waited for hooks.
    Interrupted,
    NoSuchApproval(u64),
    NoSuchQuestion(u64),
    NoSuchJob(JobId),
}

macro_rules! effect_from {
    ($($variant:ident($group:ty)),*) => {$(
        impl From<$group> for Effect {
            fn from(effect: $group) -> Self {
                Self::$variant(effect)
            }
        }
    )*};
}

effect_from!(
    Journal(JournalEffect),
    Disk(DiskRequest),
    Timer(TimerEffect),
    TurnLoop(TurnLoopEffect),
    Request(RequestEffect),
    Publish(PublishEffect),
    Budget(BudgetEffect),
    Task(TaskEffect)
);
