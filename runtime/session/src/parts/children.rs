//! A session's place in its tree: which sub-agent gets each task, what the sub-agents spend, and what
//! the session tells its own parent.

use std::collections::{BTreeMap, HashSet};

use troupe_core::{
    CallId, Event, JobId, ModelResponse, Outcome, RefusedCall, SessionId, Spend, call_label, text,
};

use crate::context::Context;
use crate::{AgentStart, BudgetEffect, CallEffect, Progress, ReplyValue};

const ACTIVITY_CHARS: usize = 120;

/// The sub-agent that a call of `Task` is for.
#[derive(Debug, PartialEq)]
pub(crate) struct AgentChoice {
    pub(crate) agent: SessionId,
    kind: String,
    /// Whether an earlier call started the sub-agent, which may have been removed since.
    pub(crate) is_follow_up: bool,
}

#[derive(PartialEq)]
enum AgentSuspension {
    /// The actor with this number has been told. An actor that replaces it must be told again.
    Requested(u64),
    Suspended,
}

#[derive(Default)]
pub(crate) struct Children {
    suspensions: BTreeMap<CallId, AgentSuspension>,
    /// The session's own latest call or words, in a line.
    activity: String,
}

impl Children {
    pub(crate) fn activity(&self) -> &str {
        &self.activity
    }

    /// A replayed call gets the sub-agent that it had. An error is a message for the model.
    pub(crate) fn choose_agent(
        &self,
        call: CallId,
        kind: &str,
        resume: Option<&str>,
        new_id: SessionId,
        context: &Context,
    ) -> Result<AgentChoice, String> {
        let state = context.state();
        let replayed_agent = state.agents.for_call(call);
        let name = match (replayed_agent, resume) {
            (Some(agent), _) => agent.as_str(),
            (None, Some(name)) => {
                let job = name.parse::<JobId>().ok().and_then(|id| state.jobs.get(id));
                let agent_of_job = job.and_then(|job| state.agents.for_call(job.call));
                agent_of_job.map_or(name, SessionId::as_str)
            }
            (None, None) => {
                let depth = context.limits().agent_depth;
                if context.settings().depth >= depth {
                    return Err(format!(
                        "Sub-agents may nest only {depth} deep (limits.agent_depth), so you can \
                         start none. Do this work yourself."
                    ));
                }
                let kind = kind.to_lowercase();
                return Ok(AgentChoice { agent: new_id, kind, is_follow_up: false });
            }
        };
        match state.agents.find(name) {
            Some((agent, kind)) => Ok(AgentChoice {
                agent: agent.clone(),
                kind: kind.into(),
                is_follow_up: replayed_agent.is_none(),
            }),
            None => Err(format!(
                "You have started no sub-agent `{name}`. Leave out `resume` to start one."
            )),
        }
    }

    /// Journals the sub-agent's id before its session exists, so that a crash cannot orphan it.
    pub(crate) fn start_agent(
        &self,
        call: CallId,
        choice: AgentChoice,
        context: &mut Context,
    ) -> ReplyValue {
        let AgentChoice { agent, kind, .. } = choice;
        if let Err(message) = context.environment.check_agent_type(&kind) {
            return ReplyValue::NoAgent(message);
        }
        let agents = &context.state().agents;
        let start = AgentStart {
            agent: agent.clone(),
            kind: kind.clone(),
            earlier_agents: agents.count(),
            spent: agents.spent(&agent),
        };
        if agents.for_call(call).is_none() {
            context.record(Event::AgentStarted { call, agent, kind });
        }
        ReplyValue::StartAgent(start)
    }

    /// After a crash or a suspension a sub-agent reports its refused calls again, so this skips the
    /// calls that are listed already.
    pub(crate) fn record_refusals(&self, mut calls: Vec<RefusedCall>, context: &mut Context) {
        let listed = context.state().refused_in_run().iter();
        let listed: HashSet<_> = listed.map(|refused| (&refused.agent, refused.call)).collect();
        calls.retain(|refused| !listed.contains(&(&refused.agent, refused.call)));
        for refused in calls {
            context.record(Event::CallRefused(refused.into()));
        }
    }

    /// Tells the sub-agents of `calls` to suspend their runs, and gives whether none is still at work.
    pub(crate) fn suspend_agents(
        &mut self,
        calls: impl Iterator<Item = CallId>,
        outcome: &Outcome,
        context: &mut Context,
    ) -> bool {
        let mut are_all_suspended = true;
        for call in calls {
            let Some(actor) = context.environment.agent_actor(call) else { continue };
            let known = self.suspensions.get(&call);
            if known == Some(&AgentSuspension::Suspended) {
                continue;
            }
            are_all_suspended = false;
            if known != Some(&AgentSuspension::Requested(actor)) {
                context.emit_for_call(call, CallEffect::SuspendAgent(outcome.clone()));
                self.suspensions.insert(call, AgentSuspension::Requested(actor));
            }
        }
        are_all_suspended
    }

    pub(crate) fn mark_suspended(&mut self, call: CallId) {
        self.suspensions.insert(call, AgentSuspension::Suspended);
    }

    pub(crate) fn end_run(&mut self) {
        self.suspensions.clear();
    }

    /// Tells the session's owner of an event that was spending or a warning.
    pub(crate) fn report_event(&mut self, event: &Event, context: &mut Context) {
        let progress = match event {
            Event::AgentSpent { doing, .. } => Progress::Working(doing.clone()),
            Event::Warning { message } => Progress::Warning(message.clone()),
            _ if event.spending().is_none() => return,
            Event::Response(response) => {
                self.activity = describe_response(response);
                Progress::Working(self.activity.clone())
            }
            Event::RequestFailed { failure, retry_in_ms: Some(wait) } => {
                Progress::Retrying(format!("{failure}; retrying in {:.1}s", *wait as f64 / 1e3))
            }
            Event::RequestFailed { failure, .. } => Progress::Working(failure.to_string()),
            _ => Progress::Working(self.activity.clone()),
        };
        context.report_progress(progress);
    }

    /// After a crash, charges the parent for spending that was journalled but never reported.
    pub(crate) fn report_unreported_spend(&self, reported: Spend, context: &mut Context) {
        let total = context.state().total;
        if total != reported {
            context.emit(BudgetEffect::ChargeParent(total.since(reported)));
            context.report_progress(Progress::Working("resumed".into()));
        }
    }
}

fn describe_response(response: &ModelResponse) -> String {
    let words = match response.calls().next() {
        Some(call) => {
            call_label(&call.name, &serde_json::from_str(&call.arguments).unwrap_or_default())
        }
        None => response.text(),
    };
    text::first_line(words.trim(), ACTIVITY_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Effect;
    use crate::testing::{Fixture, interrupted, session_id};

    fn start(fixture: &mut Fixture, call: CallId, resume: Option<&str>, id: u8) -> ReplyValue {
        let children = Children::default();
        let context = &mut fixture.context();
        match children.choose_agent(call, "Worker", resume, session_id(id), context) {
            Ok(choice) => children.start_agent(call, choice, context),
            Err(message) => ReplyValue::NoAgent(message),
        }
    }

    #[test]
    fn a_replayed_call_gets_its_sub_agent_again_with_no_second_record() {
        let mut fixture = Fixture::new();
        let call = CallId::new(1, 0);
        start(&mut fixture, call, None, 2);

        let ReplyValue::StartAgent(replayed) = start(&mut fixture, call, None, 3) else { panic!() };

        assert_eq!(replayed.agent, session_id(2));
        assert_eq!(replayed.kind, "worker");
        assert_eq!(fixture.events().len(), 1);
    }

    #[test]
    fn nothing_is_journalled_for_an_unknown_sub_agent_or_one_too_deep() {
        let mut fixture = Fixture::new();
        let unknown = start(&mut fixture, CallId::new(1, 0), Some("j9"), 2);
        fixture.data.settings.depth = fixture.environment.limits.agent_depth;
        let too_deep = start(&mut fixture, CallId::new(1, 1), None, 2);

        assert!(matches!(unknown, ReplyValue::NoAgent(text) if text.contains("`j9`")));
        assert!(matches!(too_deep, ReplyValue::NoAgent(text) if text.contains("agent_depth")));
        assert!(fixture.events().is_empty());
    }

    #[test]
    fn each_actor_of_a_sub_agent_is_told_once_to_suspend() {
        let mut fixture = Fixture::new();
        let mut children = Children::default();
        let call = CallId::new(1, 0);
        for actor in [7, 7, 8] {
            fixture.environment.agent_actors.insert(call, actor);
            let context = &mut fixture.context();
            assert!(!children.suspend_agents([call].into_iter(), &interrupted(), context));
        }
        children.mark_suspended(call);

        assert!(children.suspend_agents(
            [call].into_iter(),
            &interrupted(),
            &mut fixture.context()
        ));
        let is_order =
            |effect: &&Effect| matches!(effect, Effect::Call(_, CallEffect::SuspendAgent(_)));
        assert_eq!(fixture.effects.iter().filter(is_order).count(), 2);
    }

    #[test]
    fn the_parent_is_charged_only_what_it_has_not_heard_of() {
        let mut fixture = Fixture::new();
        fixture.data.state.total = Spend::new(5, Default::default(), None);
        let reported = Spend::new(3, Default::default(), None);

        Children::default().report_unreported_spend(reported, &mut fixture.context());

        let [Effect::Budget(BudgetEffect::ChargeParent(charged))] = &fixture.effects[..] else {
            panic!("{:?}", fixture.effects)
        };
        assert_eq!(charged.turns, 2);
    }
}
