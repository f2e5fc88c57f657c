//! Finds the call that a server's question belongs to, among the calls of all the sessions that
//! share the connection.
//!
//! Over HTTP, a question comes on the response stream of its call. Elsewhere it names no call, so it
//! is asked only if every call that could have caused it is from one tree of agents.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::model::{
    CancelledNotificationParam, ClientRequest, ElicitResult, ElicitationAction, RequestId,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::Instant;
use troupe_core::SessionId;
use troupe_tools::server::McpCaller;

use super::Elicitation;

/// For this long after a call is cancelled, a question may still be that call's.
const LATE_QUESTION_PERIOD: Duration = Duration::from_mins(1);
const MAX_QUEUED_EVENTS: usize = 32;

const UNKNOWN_ASKER: &str = "The server had a question, which was cancelled: calls of several \
    sessions were under way, and it did not say which one it meant. If this call lacked an answer, \
    try it again later.";

/// The calls of one connection that have had no response.
#[derive(Default)]
pub(crate) struct PendingCalls(Mutex<Vec<CallEntry>>);

#[derive(Clone)]
struct CallEntry {
    id: RequestId,
    top_session: Option<SessionId>,
    has_user: bool,
    events: mpsc::Sender<CallEvent>,
    cancelled_at: Arc<OnceLock<Instant>>,
}

/// A call's own end of its entry. Dropping it unfinished tells the server to stop.
pub(crate) struct PendingCall {
    peer: Peer<RoleClient>,
    /// `None` once the response has come.
    id: Option<RequestId>,
    events: mpsc::Receiver<CallEvent>,
    cancelled_at: Arc<OnceLock<Instant>>,
}

/// What a question means for a call. The call handles it itself, so that the question is withdrawn
/// as soon as the call ends.
pub(crate) enum CallEvent {
    /// Put the question to the user.
    Ask(Arc<Elicitation>, oneshot::Sender<ElicitResult>),
    /// Another call is asking a question that may be this call's. It is over when the sender drops.
    Wait(oneshot::Receiver<()>),
    /// Tell the model this.
    Remark(String),
}

impl PendingCalls {
    /// Sends `request`, and registers it before any question about it can be looked at.
    pub(crate) async fn send(
        &self,
        peer: &Peer<RoleClient>,
        request: ClientRequest,
        caller: &McpCaller,
    ) -> Result<(PendingCall, RequestHandle<RoleClient>), ServiceError> {
        let mut entries = self.0.lock().await;
        entries.retain(CallEntry::may_ask);
        let handle =
            peer.send_request_with_option(request, PeerRequestOptions::no_options()).await?;

        let (sender, events) = mpsc::channel(MAX_QUEUED_EVENTS);
        let cancelled_at = Arc::<OnceLock<_>>::default();
        entries.push(CallEntry {
            id: handle.id.clone(),
            top_session: caller.top_session().cloned(),
            has_user: caller.has_user(),
            events: sender,
            cancelled_at: cancelled_at.clone(),
        });
        let id = Some(handle.id.clone());
        Ok((PendingCall { peer: peer.clone(), id, events, cancelled_at }, handle))
    }

    /// Gets the answer to a question. `origin` is the request that it belongs to, if that is known.
    pub(crate) async fn ask(
        &self,
        elicitation: Elicitation,
        origin: Option<&RequestId>,
    ) -> ElicitResult {
        let is_candidate =
            |entry: &&CallEntry| entry.may_ask() && origin.is_none_or(|id| *id == entry.id);
        let mut candidates =
            Vec::from_iter(self.0.lock().await.iter().filter(is_candidate).cloned());
        let tell_all = |remark: &str| {
            for candidate in &candidates {
                let _ = candidate.events.try_send(CallEvent::Remark(remark.into()));
            }
        };
        // Calls that are part of no run cannot be told apart, so each may be another session's.
        let is_of_another_tree = |other: &CallEntry| {
            other.top_session.is_none() || other.top_session != candidates[0].top_session
        };
        if candidates.iter().skip(1).any(is_of_another_tree) {
            tell_all(UNKNOWN_ASKER);
            return ElicitResult::new(ElicitationAction::Cancel);
        }
        if !candidates.iter().any(|candidate| candidate.has_user) {
            let doubt =
                if candidates.len() > 1 { " It may have been for another call." } else { "" };
            tell_all(&(elicitation.describe_unasked() + doubt));
            return ElicitResult::new(ElicitationAction::Decline);
        }

        // If the call that asks ends first, the question was not its own, and the next one asks.
        let elicitation = Arc::new(elicitation);
        while let Some(asker) = candidates.pop() {
            let (reply, answer) = oneshot::channel();
            let mut waiting = Vec::new();
            {
                // With the lock, all calls see questions in one order, and none waits for another's.
                let _lock = self.0.lock().await;
                if asker.events.try_send(CallEvent::Ask(elicitation.clone(), reply)).is_err() {
                    continue;
                }
                for other in &candidates {
                    let (sender, receiver) = oneshot::channel();
                    let _ = other.events.try_send(CallEvent::Wait(receiver));
                    waiting.push(sender);
                }
            }
            if let Ok(answer) = answer.await {
                return answer;
            }
        }
        ElicitResult::new(ElicitationAction::Cancel)
    }
}

impl CallEntry {
    fn may_ask(&self) -> bool {
        !self.events.is_closed()
            || self.cancelled_at.get().is_some_and(|time| time.elapsed() < LATE_QUESTION_PERIOD)
    }
}

impl PendingCall {
    pub(crate) async fn next_event(&mut self) -> CallEvent {
        match self.events.recv().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }

    /// Ends a call that has its response, and passes on the remarks that came just before it.
    pub(crate) fn finish(mut self, caller: &McpCaller) {
        self.id = None;
        while let Ok(event) = self.events.try_recv() {
            if let CallEvent::Remark(remark) = event {
                caller.remark(remark);
            }
        }
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        let _ = self.cancelled_at.set(Instant::now());
        let peer = self.peer.clone();
        let cancellation = CancelledNotificationParam::new(Some(id), None);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { peer.notify_cancelled(cancellation).await });
        }
    }
}

impl CallEvent {
    pub(crate) async fn handle(self, server: &str, caller: &McpCaller) {
        match self {
            Self::Ask(elicitation, mut reply) => tokio::select! {
                biased;
                () = reply.closed() => {}
                answer = elicitation.ask(server, caller) => drop(reply.send(answer)),
            },
            Self::Wait(question) => _ = question.await,
            Self::Remark(remark) => caller.remark(remark),
        }
    }
}
