//! What a supervisor is told by its children, and by the clock.

use std::sync::Arc;

use tokio::sync::oneshot;
use troupe_core::turn::Step;
use troupe_core::{
    CallId, Event, Failure, Outcome, Question, RefusedCall, Reply, SessionId, Tally,
};
use troupe_git::worktree::Settlement;
use troupe_providers::Delta;
use troupe_tools::GitStatus;
use troupe_tools::Heard;

use crate::SessionMsg;
use crate::calls::CallEvent;
use crate::limits::{Admission, Outage};
use crate::session::watchdog::Alarm;

/// A message from inside the tree, which no other program can make.
pub struct Internal(pub(super) InternalMsg);

impl std::fmt::Debug for Internal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Internal").finish_non_exhaustive()
    }
}

pub(crate) enum InternalMsg {
    /// A deadline has come.
    Alarm(Alarm),
    /// Git has answered, or will not.
    GitAnswered(Option<GitStatus>),
    /// Having seen the journal up to `seen`, the Session would take `step`.
    Proposed { seen: u64, step: Step },
    /// The request that applied with this number may be sent.
    Admitted { application: u64, admission: Box<Admission> },
    /// The gate holds requests to its provider.
    Held(Arc<Outage>),
    /// A part of the response to a request has arrived.
    Streamed { request: u64, delta: Delta },
    /// An attempt at a request is over.
    Answered { request: u64, result: Result<Reply, Failure> },
    /// The provider has answered a request that only renewed its cache entry.
    Renewed(Box<Reply>),
    /// A running tool or Script has something to report.
    Call(CallEvent),
    /// The sub-agent of `call` has a new total.
    Spent { call: CallId, agent: SessionId, total: Tally, doing: String },
    /// A sub-agent's request has begun to wait after a failure, or is sent again.
    AgentBackingOff(bool),
    /// A sub-agent waits out this outage.
    AgentOutage(Arc<Outage>),
    /// That provider has answered again.
    AgentOutageOver,
    /// A sub-agent's run is over, and these of its calls were not allowed.
    AgentRefused(Vec<RefusedCall>),
    /// The sub-agent of `call` has been suspended, with all of its own.
    AgentSuspended { call: CallId, outcome: Outcome, provider: String },
    /// Its parent is being suspended.
    Suspend(Outcome),
    /// A model somewhere in this tree has a question for the user.
    Questioning { question: Box<Question>, reply: oneshot::Sender<Option<String>> },
    /// The SessionStart or SubagentStart hooks and the UserPromptSubmit hooks have run.
    Vetted { round: u64, heard: Box<[Heard; 2]> },
    /// The hooks before the end of a run have run, for the answer as it was at the record `seen`.
    StopHeard { seen: u64, heard: Box<Heard> },
    /// The hooks around a summary have run, while the request of `application` waited.
    CompactionHooksRan { application: u64, admission: Box<Admission>, heard: Box<Heard> },
    /// A hook of a sub-agent's call wants the whole run to stop.
    StoppedByHook(Outcome),
    /// The SessionEnd hooks have run.
    EndHooksRan(Box<Heard>),
    /// The worktree has been committed or removed.
    Settled(Box<Settlement>),
    /// A snapshot is to be journalled, or a warning that there is none.
    Snapshot { event: Box<Event>, recorded: oneshot::Sender<()> },
    /// The last snapshot of a run has been journalled.
    FinalSnapshotTaken,
}

impl From<InternalMsg> for SessionMsg {
    fn from(report: InternalMsg) -> Self {
        Self::Internal(Internal(report))
    }
}

impl From<Alarm> for SessionMsg {
    fn from(alarm: Alarm) -> Self {
        InternalMsg::Alarm(alarm).into()
    }
}
