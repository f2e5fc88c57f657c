//! Suspending a tree of sessions whose provider is not to be had.
//!
//! Nothing new begins. What a resume could not take up is let finish: the response under way, and the
//! tools that the model or a Script waits for. Scripts, sub-agents and jobs are then killed with no
//! result, as a crash would kill them, so that a resume goes on with each.

use std::collections::BTreeMap;
use std::time::Duration;

use ractor::ActorId;
use troupe_core::state::Phase;
use troupe_core::{CallId, Outcome};

use super::work::WorkerRef;
use super::{Handled, InternalMsg, Supervision};
use crate::base::actor::send_to;
use crate::session::watchdog::Alarm;

/// An actor that is killed before it has started is never reported dead.
const FORGET_KILLED_AFTER: Duration = Duration::from_secs(1);

/// How far a run's suspension has come.
pub(super) struct Suspension {
    outcome: Outcome,
    agents: BTreeMap<CallId, AgentState>,
    /// Whether all that was left has been killed.
    has_killed: bool,
}

#[derive(PartialEq)]
enum AgentState {
    /// This supervisor of it has been told. One that is started again must be told anew.
    Told(ActorId),
    Suspended,
}

impl Suspension {
    pub(super) fn new(outcome: Outcome) -> Self {
        Self { outcome, agents: BTreeMap::new(), has_killed: false }
    }
}

impl Supervision {
    pub(super) fn agent_suspended(
        &mut self,
        call: CallId,
        outcome: Outcome,
        provider: &str,
    ) -> Handled {
        if self.work.running.get(&call).is_none_or(|worker| worker.cancelled) {
            return Ok(());
        }
        // Otherwise old work on a provider that this session does not need would bar every prompt.
        let is_before_prompt = self.run.as_ref().is_some_and(|run| call < run.first_prompted_call);
        if is_before_prompt && provider != self.settings.resolved_model.setup.model.provider() {
            return self.cancel(call);
        }
        self.suspend(outcome)?;
        if let Some(suspension) = self.suspension() {
            suspension.agents.insert(call, AgentState::Suspended);
        }
        Ok(())
    }

    /// Takes a suspension one step further, if it waits for nothing.
    pub(super) fn suspend_if_quiet(&mut self) -> Handled {
        let Some(suspension) = self.suspension() else { return Ok(()) };
        let outcome = suspension.outcome.clone();
        if !suspension.has_killed {
            let agents_are_quiet = self.suspend_agents();
            if !agents_are_quiet || self.has_work_to_finish() {
                return Ok(());
            }
            self.kill_for_suspension()?;
        }
        // Their last messages must not reach the calls of a resume, which have the same ids.
        if !self.work.is_empty() || self.awaits_final_snapshot() {
            return Ok(());
        }
        self.recordings = None;
        self.end_run(outcome, true)
    }

    /// Kills what is left, if the run is being suspended. An interrupt does this without waiting.
    pub(super) fn kill_for_suspension(&mut self) -> Handled {
        let Some(suspension) = self.suspension() else { return Ok(()) };
        suspension.has_killed = true;
        self.work.queue.clear();
        self.work.waits.clear();
        self.work.writing = None;
        for (&call, worker) in &self.work.running {
            worker.actor.cell().kill();
            self.set_alarm(Alarm::Abandon(call), FORGET_KILLED_AFTER);
        }
        self.withdraw_all()
    }

    /// Forgets `call` if a suspension has killed it, and gives whether that is so.
    pub(super) fn forget_if_killed(&mut self, call: CallId) -> bool {
        let has_killed = self.suspension().is_some_and(|suspension| suspension.has_killed);
        if has_killed {
            self.work.running.remove(&call);
        }
        has_killed
    }

    /// Tells each sub-agent that is at work, and gives whether none is.
    fn suspend_agents(&mut self) -> bool {
        let mut at_work = Vec::new();
        for (&call, worker) in &self.work.running {
            let actor = worker.agent.as_ref().and_then(|agent| agent.borrow().clone());
            at_work.extend(actor.map(|actor| (call, actor)));
        }
        let Some(suspension) = self.suspension() else { return true };
        at_work.retain(|(call, _)| suspension.agents.get(call) != Some(&AgentState::Suspended));
        for (call, actor) in &at_work {
            let told = AgentState::Told(actor.get_id());
            if suspension.agents.get(call) != Some(&told) {
                send_to(actor, InternalMsg::Suspend(suspension.outcome.clone()).into());
                suspension.agents.insert(*call, told);
            }
        }
        at_work.is_empty()
    }

    fn has_work_to_finish(&self) -> bool {
        let state = self.log.state();
        let has_tool = self.work.running.iter().any(|(&call, worker)| {
            let is_tool = matches!(worker.actor, WorkerRef::Tool(_)) && worker.agent.is_none();
            worker.cancelled || (is_tool && state.is_open(call))
        });
        has_tool || matches!(state.phase, Phase::Streaming(_))
    }
}
