//! Running the sub-agent of one call of `Task`.
//!
//! Its supervisor is linked under the call's executor, so whatever ends the call ends the whole
//! subtree. The call can be replayed: the sub-agent's id is in the parent's journal before its
//! session exists, and its prompt has a key.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::ActorRef;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use troupe_core::rules::NOT_RUN;
use troupe_core::{CallId, SessionId};
use troupe_tools::ToolError;
use troupe_tools::delegate;

use super::ChildSession;
use crate::base::actor::{call_actor, send_to};
use crate::calls::{DelegationTarget, SubAgent};
use crate::limits::AgentSlot;
use crate::session::Services;
use crate::session::opening::{ChildSpec, TreePosition};
use crate::session::supervisor::InternalMsg;
use crate::{Closed, Prompt, SessionMsg, SessionOptions};

/// A call's sub-agent, once it has been prompted. The supervisor keeps one until the call's result is
/// in the journal, so no other call takes the sub-agent before that.
pub(crate) type ChildRefSender = watch::Sender<Option<ActorRef<SessionMsg>>>;
type ChildRefReceiver = watch::Receiver<Option<ActorRef<SessionMsg>>>;

/// All that a sub-agent is started with.
pub(crate) struct SubAgentSpec {
    pub(crate) services: Arc<Services>,
    pub(crate) parent: TreePosition,
    pub(crate) options: SessionOptions,
    pub(crate) child_spec: ChildSpec,
    pub(crate) prompt: Prompt,
    /// The parent's supervisor.
    pub(crate) supervisor: ActorRef<SessionMsg>,
    pub(crate) call: CallId,
    pub(crate) child_ref: ChildRefSender,
}

/// The target for a `prompt` to an `agent` that is working for another call.
pub(crate) fn busy_target(
    agent: SessionId,
    child_ref: &ChildRefSender,
    prompt: Prompt,
) -> DelegationTarget {
    DelegationTarget::Busy { agent, steering: steer(child_ref.subscribe(), prompt).boxed() }
}

impl SubAgent for SubAgentSpec {
    fn run(
        self: Box<Self>,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, Result<delegate::Report, ToolError>> {
        self.work(cancel).boxed()
    }
}

/// Gives whether the sub-agent took `prompt` into its run. If not, it is free by then.
async fn steer(mut child_ref: ChildRefReceiver, prompt: Prompt) -> bool {
    let actor = child_ref.wait_for(Option::is_some).await.ok().and_then(|actor| actor.clone());
    if let Some(actor) = actor
        && let Ok(Ok(())) = call_actor(&actor, |reply| SessionMsg::Steer(prompt, reply)).await
    {
        return true;
    }
    while child_ref.changed().await.is_ok() {}
    false
}

impl SubAgentSpec {
    async fn work(
        self: Box<Self>,
        cancel: CancellationToken,
    ) -> Result<delegate::Report, ToolError> {
        let Self { services, parent, options, mut child_spec, prompt, supervisor, call, child_ref } =
            *self;
        let slot = cancel
            .run_until_cancelled(AgentSlot::take(
                &parent.slots,
                parent.slot.as_deref(),
                parent.depth + 1,
                &services.machine.resources,
            ))
            .await;
        let slot = Some(slot.ok_or(ToolError::failed(NOT_RUN))?.into());
        child_spec.position = Some(TreePosition { depth: parent.depth + 1, slot, ..parent });

        let agent = child_spec.id.clone();
        let failed = |error| ToolError::failed(format!("Sub-agent {agent} could not run: {error}"));
        let session = ChildSession::open(services, options, child_spec, cancel.clone());
        let mut session = Box::pin(session).await.map_err(failed)?;
        let mut result =
            session.run(prompt, |actor| drop(child_ref.send_replace(Some(actor.clone())))).await;
        if let Ok(result) = &mut result {
            send_to(
                &supervisor,
                InternalMsg::AgentRefused(std::mem::take(&mut result.refused)).into(),
            );
            if result.is_suspended {
                // The call gets no result, so that a resume takes it up, unless it is cancelled first.
                let outcome = result.outcome.clone();
                let provider = session.handle.setup().model.provider().into();
                send_to(
                    &supervisor,
                    InternalMsg::AgentSuspended { call, outcome, provider }.into(),
                );
                cancel.cancelled().await;
            }
        }
        let has_worktree = session.handle.info.has_worktree;
        let Closed { kept, files_changed, .. } = session.stop().await;
        let result = result.map_err(failed)?;
        Ok(delegate::Report {
            agent,
            outcome: result.outcome,
            answer: result.answer,
            structured: result.structured,
            files_changed: if has_worktree { files_changed } else { result.files_changed },
            kept,
            tally: result.tally,
        })
    }
}
