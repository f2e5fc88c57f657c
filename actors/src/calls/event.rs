//! What running calls tell their session.

use std::sync::Arc;

use ractor::RpcReplyPort;
use serde_json::Value;
use tokio::sync::oneshot;
use tracing::Span;
use troupe_core::{Approval, CallId, Output, Timestamp};
use troupe_tools::delegate::TaskRequest;
use troupe_tools::{CallSignal, OutputCapture, ToolError};

use super::DelegationTarget;

/// A message from a running tool or Script.
pub(crate) enum CallEvent {
    /// A Script calls a tool.
    Called { call: CallId, tool: String, input: Value },
    /// A tool asks its session for something.
    Signalled { call: CallId, signal: CallSignal },
    /// A Script stores a value.
    Stored { call: CallId, key: String, value: Value },
    /// A Script's timers are due.
    Ticked { call: CallId, now: Timestamp },
    /// A Script has no call in flight, and waits for a timer.
    Sleeping { call: CallId, until: Timestamp },
    /// A Script is over, except for calls that it did not await.
    Lingering { call: CallId, remark: String },
    /// A tool or a Script has its result.
    Finished { call: CallId, output: Box<Output> },
    /// A call of `Task` needs a sub-agent for its work.
    Delegating {
        call: CallId,
        task_request: Box<TaskRequest>,
        reply: RpcReplyPort<Result<DelegationTarget, ToolError>>,
    },
    /// A call needs the user's approval. This goes to the top session of the call's tree.
    ApprovalNeeded { approval: Box<Approval>, reply: RpcReplyPort<bool> },
}

/// Delivers events to one session. An event is dropped if the session has stopped.
#[derive(Clone)]
pub(crate) struct CallEventSender(Arc<dyn Fn(CallEvent) + Send + Sync>);

impl CallEventSender {
    pub(crate) fn new(deliver: impl Fn(CallEvent) + Send + Sync + 'static) -> Self {
        Self(Arc::new(deliver))
    }

    pub(super) fn send(&self, event: CallEvent) {
        (self.0)(event);
    }

    /// Sends an event that carries a reply port. The receiver fails if the session never replies.
    pub(super) fn request<T>(
        &self,
        make_event: impl FnOnce(RpcReplyPort<T>) -> CallEvent,
    ) -> oneshot::Receiver<T> {
        let (reply, receiver) = oneshot::channel();
        self.send(make_event(reply.into()));
        receiver
    }
}

/// What every call runs with, whether it is a tool's or a Script's.
pub(crate) struct CallContext {
    pub(crate) events: CallEventSender,
    pub(crate) call: CallId,
    pub(crate) capture: OutputCapture,
    pub(crate) span: Span,
}

impl CallContext {
    /// Reports the call's result.
    pub(super) fn finish(&self, output: Output) {
        tracing::debug!(parent: &self.span, output.is_error, output.summary, "call finished");
        self.events.send(CallEvent::Finished { call: self.call, output: output.into() });
    }
}
