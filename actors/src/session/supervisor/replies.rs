//! The senders that wait for an answer. The core knows each only by its [`ReplyId`].

use std::collections::HashMap;

use ractor::RpcReplyPort;
use tokio::sync::oneshot;
use troupe_core::{Autonomy, CallId, ModelName};
use troupe_session::{Rejection, ReplyId};
use troupe_tools::ToolError;
use troupe_tools::delegate::TaskRequest;

use crate::calls::DelegationTarget;
use crate::{
    AgentNode, Attachment, Cursor, Error, ReplyPort, RunResult, SessionHandle, Status, Updates,
};

/// Where one answer goes, with whatever of its message the core does not need.
pub(super) enum PendingReply {
    Run(ReplyPort<RunResult>, Vec<Attachment>),
    Steer(ReplyPort<()>, Vec<Attachment>),
    SetModel(ReplyPort<()>, ModelName),
    /// With the level that was set, which a policy may have capped.
    SetAutonomy(ReplyPort<Autonomy>, Autonomy),
    /// Any other command that is either done or rejected.
    Command(ReplyPort<()>),
    Bool(RpcReplyPort<bool>),
    Question(oneshot::Sender<Option<String>>),
    Recorded(oneshot::Sender<()>),
    Delegation(RpcReplyPort<Result<DelegationTarget, ToolError>>, CallId, Box<TaskRequest>),
    Status(RpcReplyPort<Status>),
    Inspect(RpcReplyPort<AgentNode>),
    Subscribe(ReplyPort<Updates>, Cursor),
    Fork(ReplyPort<SessionHandle>),
}

#[derive(Default)]
pub(super) struct PendingReplies {
    pending: HashMap<ReplyId, PendingReply>,
    last_id: u64,
}

impl PendingReplies {
    pub(super) fn insert(&mut self, reply: PendingReply) -> ReplyId {
        self.last_id += 1;
        self.pending.insert(ReplyId(self.last_id), reply);
        ReplyId(self.last_id)
    }

    pub(super) fn remove(&mut self, id: ReplyId) -> Option<PendingReply> {
        self.pending.remove(&id)
    }

    /// Only approvals and questions are ever withdrawn, so only their senders are checked.
    pub(super) fn is_waiting(&self, id: ReplyId) -> bool {
        match self.pending.get(&id) {
            Some(PendingReply::Bool(port)) => !port.is_closed(),
            Some(PendingReply::Question(port)) => !port.is_closed(),
            other => other.is_some(),
        }
    }

    pub(super) fn take_attachments(&mut self, id: ReplyId) -> Vec<Attachment> {
        match self.pending.get_mut(&id) {
            Some(PendingReply::Run(_, attachments) | PendingReply::Steer(_, attachments)) => {
                std::mem::take(attachments)
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn named_model(&self, id: ReplyId) -> Option<ModelName> {
        match self.pending.get(&id)? {
            PendingReply::SetModel(_, model) => Some(model.clone()),
            _ => None,
        }
    }
}

pub(super) fn error_for(rejection: Rejection) -> Error {
    match rejection {
        Rejection::Closing => Error::Gone,
        Rejection::Busy => Error::Busy,
        Rejection::NotRunning | Rejection::Interrupted => Error::NotRunning,
        Rejection::EmptyPrompt => Error::EmptyPrompt,
        Rejection::NothingToCompact => Error::NothingToCompact,
        Rejection::NeedsAutonomy(level) => Error::NeedsAutonomy(level),
        Rejection::NoPrice(model) => Error::NoPrice(model),
        Rejection::BlockedByHook(message) => Error::Blocked(message),
        Rejection::NoSuchApproval(seq) => Error::NoSuchApproval(seq),
        Rejection::NoSuchQuestion(seq) => Error::NoSuchQuestion(seq),
        Rejection::NoSuchJob(job) => Error::NoSuchJob(job),
    }
}
