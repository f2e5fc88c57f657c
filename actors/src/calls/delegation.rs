//! Handing the work of one call of `Task` to a sub-agent. The session chooses the sub-agent.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use troupe_core::rules::NOT_RUN_MESSAGE;
use troupe_core::{CallId, SessionId};
use troupe_tools::ToolError;
use troupe_tools::delegate::{self, Delegate, TaskAssignment, TaskRequest};

use super::{CallEvent, CallEventSender};
use crate::base::Error;

/// A sub-agent that is ready to be opened.
pub(crate) trait SubAgent: Send {
    /// Opens the sub-agent's session, runs its prompt, and stops the session.
    fn run(
        self: Box<Self>,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, Result<delegate::SubAgentReport, ToolError>>;
}

/// The session's answer to [`CallEvent::Delegating`].
pub(crate) enum DelegationTarget {
    /// The sub-agent is working for another call.
    Busy {
        agent: SessionId,
        /// Adds the prompt to the sub-agent's run. Gives `false` if that run ended first.
        steering: BoxFuture<'static, bool>,
    },
    Free(Box<dyn SubAgent>),
}

/// Lets one call of `Task` reach its session.
pub(super) struct Delegation {
    pub(super) events: CallEventSender,
    pub(super) call: CallId,
}

impl Delegation {
    async fn find_agent(
        &self,
        task_request: TaskRequest,
        cancel: CancellationToken,
    ) -> Result<TaskAssignment, ToolError> {
        loop {
            let target = self.events.request(|reply| CallEvent::Delegating {
                call: self.call,
                task_request: Box::new(task_request.clone()),
                reply,
            });
            match target.await.map_err(|_| ToolError::failed(Error::Gone))?? {
                DelegationTarget::Free(agent) => {
                    return Ok(TaskAssignment::Working(agent.run(cancel)));
                }
                DelegationTarget::Busy { agent, steering } => {
                    match cancel.run_until_cancelled(steering).await {
                        Some(true) => return Ok(TaskAssignment::Steered(agent)),
                        // The sub-agent has just finished, so this is a follow-up after all.
                        Some(false) => {}
                        None => return Err(ToolError::failed(NOT_RUN_MESSAGE)),
                    }
                }
            }
        }
    }
}

impl Delegate for Delegation {
    fn assign(
        &self,
        task_request: TaskRequest,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<TaskAssignment, ToolError>> {
        self.find_agent(task_request, cancel).boxed()
    }
}
