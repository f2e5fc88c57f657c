//! Running the sub-agent of one call of `Task`.
//!
//! The sub-agent's supervisor is linked under the call's executor, so whatever ends the call ends the whole
//! subtree. The call can be replayed: the sub-agent's id is in the parent's journal before its
//! session exists, and its prompt has a key.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::ActorRef;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use troupe_core::rules::NOT_RUN_MESSAGE;
use troupe_core::{CallId, SessionId};
use troupe_session::AgentInput;
use troupe_tools::{ToolError, delegate};

use super::internal_message::report;
use super::opening::{ChildSpec, TreePosition};
use super::{ChildSession, Prompt, RunResult, Services, SessionMsg, SessionOptions, StopReport};
use crate::base::actor::call_actor;
use crate::calls::{DelegationTarget, SubAgent};
use crate::limits::AgentSlot;

/// Publishes the actor of a call's sub-agent, once that has been prompted. The supervisor keeps a
/// sender until the call's result is in the journal, so no other call takes the sub-agent before that.
pub(crate) type ChildRefSender = watch::Sender<Option<ActorRef<SessionMsg>>>;
type ChildRefReceiver = watch::Receiver<Option<ActorRef<SessionMsg>>>;

/// Everything that a sub-agent is started with.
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
    ) -> BoxFuture<'static, Result<delegate::SubAgentReport, ToolError>> {
        self.run_to_end(cancel).boxed()
    }
}

/// Returns whether the sub-agent took `prompt` into its run. If not, the sub-agent is free by then.
async fn steer(mut child_ref: ChildRefReceiver, prompt: Prompt) -> bool {
    let actor = child_ref.wait_for(Option::is_some).await.ok().and_then(|actor| actor.clone());
    if let Some(actor) = actor
        && let Ok(Ok(())) = call_actor(&actor, |reply| SessionMsg::Steer(prompt, reply)).await
    {
        return true;
    }
    // The last sender is dropped when the other call has its result.
    while child_ref.changed().await.is_ok() {}
    false
}

impl SubAgentSpec {
    async fn run_to_end(
        self: Box<Self>,
        cancel: CancellationToken,
    ) -> Result<delegate::SubAgentReport, ToolError> {
        let Self { services, parent, options, mut child_spec, prompt, supervisor, call, child_ref } =
            *self;
        let agent = child_spec.id.clone();
        let to_tool_error = |error| {
            tracing::warn!(%agent, %error, "a sub-agent could not run");
            ToolError::failed(format!("Sub-agent {agent} could not run: {error}"))
        };

        tracing::debug!(%agent, "a sub-agent waits for a slot");
        let position = cancel.run_until_cancelled(wait_for_position(parent, &services)).await;
        child_spec.position = Some(position.ok_or(ToolError::failed(NOT_RUN_MESSAGE))?);

        let opening = ChildSession::open(services, options, child_spec, cancel.clone());
        let mut session = Box::pin(opening).await.map_err(to_tool_error)?;
        tracing::info!(%agent, "sub-agent started");

        let publish_actor = |actor: &ActorRef<SessionMsg>| {
            child_ref.send_replace(Some(actor.clone()));
        };
        let mut result = session.run(prompt, publish_actor).await;
        if let Ok(result) = &mut result {
            let provider = session.handle.setup().model.provider();
            report_to_parent(&supervisor, call, provider, result);
            if result.is_suspended {
                // The call gets no result unless it is cancelled, so that a resume takes it up.
                tracing::info!(%agent, "sub-agent suspended");
                cancel.cancelled().await;
            }
        }

        let has_worktree = session.handle.info.has_worktree;
        let StopReport { kept, files_changed, .. } = session.stop().await;
        let result = result.map_err(to_tool_error)?;
        tracing::info!(%agent, outcome = ?result.outcome, "sub-agent finished");
        Ok(delegate::SubAgentReport {
            agent,
            outcome: result.outcome,
            answer: result.answer,
            structured: result.structured,
            files_changed: if has_worktree { files_changed } else { result.files_changed },
            worktree_result: kept,
            spend: result.tally,
        })
    }
}

/// Waits for a slot, and returns the position of a child of `parent`.
async fn wait_for_position(parent: TreePosition, services: &Services) -> TreePosition {
    let depth = parent.depth + 1;
    let resources = &services.host_env.resources;
    let slot = AgentSlot::take(&parent.slots, parent.slot.as_deref(), depth, resources).await;
    TreePosition { depth, slot: Some(slot.into()), ..parent }
}

/// Passes on the calls that the sub-agent was refused, and its suspension.
fn report_to_parent(
    supervisor: &ActorRef<SessionMsg>,
    call: CallId,
    provider: &str,
    result: &mut RunResult,
) {
    report(supervisor, AgentInput::Refused(std::mem::take(&mut result.refused)));
    if result.is_suspended {
        let outcome = result.outcome.clone();
        let provider = provider.into();
        report(supervisor, AgentInput::Suspended { call, outcome, provider });
    }
}
