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
use troupe_tools::delegate::{self, Assigned, Delegate, Errand};

use crate::admission::Seat;
use crate::opening::{Commission, Rank};
use crate::runtime::Shared;
use crate::supervisor::Report;
use crate::tree::{ask, tell};
use crate::{Closed, Prompt, SessionMsg, SessionOptions, commissioned};

/// A call's sub-agent, once it has been prompted. The supervisor keeps one until the call's result is
/// in the journal, so no other call takes the sub-agent before that.
pub(crate) type Announcer = watch::Sender<Option<ActorRef<SessionMsg>>>;
type Presence = watch::Receiver<Option<ActorRef<SessionMsg>>>;

/// The supervisor's answer to an errand.
pub(crate) enum Placement {
    /// Its sub-agent is at work for another call.
    Busy {
        agent: SessionId,
        prompt: Prompt,
        presence: Presence,
    },
    Free(Box<Hire>),
}

/// All that a sub-agent is started with.
pub(crate) struct Hire {
    pub(crate) shared: Arc<Shared>,
    pub(crate) parent: Rank,
    pub(crate) options: SessionOptions,
    pub(crate) commission: Commission,
    pub(crate) prompt: Prompt,
}

#[derive(Clone)]
pub(crate) struct Delegation {
    supervisor: ActorRef<SessionMsg>,
    call: CallId,
    announcer: Announcer,
}

impl Delegation {
    pub(crate) fn new(supervisor: ActorRef<SessionMsg>, call: CallId) -> (Self, Announcer) {
        let announcer = Announcer::default();
        (Self { supervisor, call, announcer: announcer.clone() }, announcer)
    }

    async fn place(
        &self,
        errand: Errand,
        cancel: CancellationToken,
    ) -> Result<Assigned, ToolError> {
        loop {
            let (call, errand) = (self.call, Box::new(errand.clone()));
            let placement =
                ask(&self.supervisor, |reply| Report::Delegating { call, errand, reply }.into());
            match placement.await.map_err(ToolError::failed)?? {
                Placement::Free(hire) => {
                    return Ok(Assigned::Working(hire.work(self.clone(), cancel).boxed()));
                }
                Placement::Busy { agent, prompt, presence } => {
                    match cancel.run_until_cancelled(steer(presence, prompt)).await {
                        Some(true) => return Ok(Assigned::Steered(agent)),
                        // It has just finished, so this is a follow-up after all.
                        Some(false) => {}
                        None => return Err(ToolError::failed(NOT_RUN)),
                    }
                }
            }
        }
    }
}

impl Delegate for Delegation {
    fn assign(
        &self,
        errand: Errand,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<Assigned, ToolError>> {
        self.place(errand, cancel).boxed()
    }
}

/// Gives whether the sub-agent took `prompt` into its run. If not, it is free by then.
async fn steer(mut presence: Presence, prompt: Prompt) -> bool {
    let actor = presence.wait_for(Option::is_some).await.ok().and_then(|actor| actor.clone());
    if let Some(actor) = actor
        && let Ok(Ok(())) = ask(&actor, |reply| SessionMsg::Steer(prompt, reply)).await
    {
        return true;
    }
    while presence.changed().await.is_ok() {}
    false
}

impl Hire {
    async fn work(
        self: Box<Self>,
        delegation: Delegation,
        cancel: CancellationToken,
    ) -> Result<delegate::Report, ToolError> {
        let Delegation { supervisor, call, announcer } = delegation;
        let Self { shared, parent, options, mut commission, prompt } = *self;
        let seat = cancel.run_until_cancelled(Seat::take(&parent, &shared.machine.resources)).await;
        let seat = Some(seat.ok_or(ToolError::failed(NOT_RUN))?.into());
        commission.rank = Some(Rank { depth: parent.depth + 1, seat, ..parent });

        let agent = commission.id.clone();
        let failed = |error| ToolError::failed(format!("Sub-agent {agent} could not run: {error}"));
        let session = commissioned::Session::open(shared, options, commission, cancel.clone());
        let mut session = Box::pin(session).await.map_err(failed)?;
        let mut result =
            session.run(prompt, |actor| drop(announcer.send_replace(Some(actor.clone())))).await;
        if let Ok(result) = &mut result {
            tell(&supervisor, Report::AgentRefused(std::mem::take(&mut result.refused)).into());
            if result.is_suspended {
                // The call gets no result, so that a resume takes it up, unless it is cancelled first.
                let outcome = result.outcome.clone();
                let provider = session.handle.setup().model.provider().into();
                tell(&supervisor, Report::AgentSuspended { call, outcome, provider }.into());
                cancel.cancelled().await;
            }
        }
        let has_worktree = session.handle.particulars.has_worktree;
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
