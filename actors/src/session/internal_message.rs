//! What a Supervisor is told by its children and its own tasks.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ractor::ActorRef;
use tokio::sync::oneshot;
use troupe_core::{CallId, Event, Question};
use troupe_git::worktree::FinalizedWorktree;
use troupe_journal::JournalError;
use troupe_session::{AgentInput, Alarm, Input, ReplyId, RequestInput, RunInputs, TaskInput};

use crate::base::actor::send_to;
use crate::calls::{CallEvent, Recording};
use crate::limits::Admission;
use crate::session::opening::{ResolvedModel, RouterCandidates};
use crate::{Error, SessionMsg};

/// A message from inside the tree, which no other program can make.
pub struct Internal(pub(super) InternalMsg);

/// Most messages are ready to be inputs. The others carry a handle that the Supervisor keeps.
pub(crate) enum InternalMsg {
    Input(Input),
    /// A running tool or Script reports.
    Call(CallEvent),
    /// A model somewhere in this tree has a question for the user.
    Question {
        question: Box<Question>,
        reply: oneshot::Sender<Option<String>>,
    },
    /// A handle needs the session's MCP servers and rules.
    Workspace(ractor::RpcReplyPort<Arc<troupe_tools::Workspace>>),
    /// A snapshot should be journalled, or a warning that none could be taken.
    Snapshot {
        event: Box<Event>,
        recorded: oneshot::Sender<()>,
    },
    /// The request that asked for admission with this number may be sent.
    Admitted {
        number: u64,
        admission: Box<Admission>,
    },
    /// The journal's offset after each write of a batch, up to the first that failed.
    Written {
        offsets: Vec<u64>,
        error: Option<JournalError>,
    },
    /// What a run needs has been read, with what its unfinished Scripts had done.
    RunPrepared {
        reply: ReplyId,
        result: Result<(Box<RunInputs>, BTreeMap<CallId, Recording>), JournalError>,
    },
    /// The model that the sender of `reply` named has been resolved.
    ModelChosen {
        reply: ReplyId,
        result: Result<(Arc<ResolvedModel>, Option<RouterCandidates>), Error>,
    },
    /// The worktree has been committed or removed.
    WorktreeSettled(Box<FinalizedWorktree>),
}

impl fmt::Debug for Internal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Internal").finish_non_exhaustive()
    }
}

impl From<InternalMsg> for SessionMsg {
    fn from(message: InternalMsg) -> Self {
        Self::Internal(Internal(message))
    }
}

impl From<Input> for InternalMsg {
    fn from(input: Input) -> Self {
        Self::Input(input)
    }
}

impl From<Alarm> for InternalMsg {
    fn from(alarm: Alarm) -> Self {
        Input::Alarm(alarm).into()
    }
}

impl From<RequestInput> for InternalMsg {
    fn from(input: RequestInput) -> Self {
        Input::Request(input).into()
    }
}

impl From<AgentInput> for InternalMsg {
    fn from(input: AgentInput) -> Self {
        Input::Agent(input).into()
    }
}

impl From<TaskInput> for InternalMsg {
    fn from(input: TaskInput) -> Self {
        Input::Task(input).into()
    }
}

/// Sends `message` to a Supervisor. If that has stopped, nothing waits for the message.
pub(crate) fn report(supervisor: &ActorRef<SessionMsg>, message: impl Into<InternalMsg>) {
    send_to(supervisor, SessionMsg::from(message.into()));
}
