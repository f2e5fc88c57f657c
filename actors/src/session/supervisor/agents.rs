//! A session as a parent: who gets each errand, on what terms, and what they spend.

use std::sync::Arc;

use futures_util::future::join_all;
use ractor::RpcReplyPort;
use troupe_core::{Autonomy, CallId, Event, JobId, ModelName, Origin, SessionId, Tally, text};
use troupe_tools::agent_type::{EXPLORER, WORKER};
use troupe_tools::delegate::Errand;
use troupe_tools::{ToolError, call_label};

use super::commands::send;
use super::{Handled, InternalMsg, Supervision};
use crate::base::actor::{call_actor, send_to};
use crate::calls::DelegationTarget;
use crate::session::opening::{
    AgentTypeOverrides, ChildSpec, ChildStatus, ChildWorkspace, ParentBudget, TreePosition,
};
use crate::session::sub_agent::{ChildRefSender, SubAgentSpec, busy_target};
use crate::{Activity, Node, Prompt, SessionMsg, SessionOptions};

const DOING_CHARS: usize = 120;

impl Supervision {
    pub(super) fn delegate(
        &mut self,
        call: CallId,
        errand: Errand,
        reply: RpcReplyPort<Result<DelegationTarget, ToolError>>,
    ) -> Handled {
        let (agent, kind) = match self.choose_agent(call, &errand) {
            Ok(chosen) => chosen,
            Err(error) => return send(reply, Err(error)),
        };
        // The key makes a replayed call find its own run, and not begin another.
        let key = Some(format!("{}:{call}", self.log.files().id()));
        let prompt = Prompt { schema: errand.schema.clone(), key, ..Prompt::new(&errand.prompt) };
        let busy = self.live_agents().find(|(other, id, _)| *other != call && **id == agent);
        if let Some((_, _, child_ref)) = busy {
            return send(reply, Ok(busy_target(agent, child_ref, prompt)));
        }
        let is_follow_up =
            errand.resume.is_some() && self.log.state().agents.of_call(call).is_none();
        if is_follow_up && self.services.store.find(agent.as_str()).is_err() {
            let gone = format!(
                "Sub-agent {agent} never began, or has been removed. Start a new one, with the whole task."
            );
            return send(reply, Err(ToolError::failed(gone)));
        }
        let hire = self.hire(call, &agent, &kind, errand, prompt);
        if hire.is_ok() && self.log.state().agents.of_call(call).is_none() {
            self.record(Event::AgentStarted { call, agent, kind })?;
        }
        send(reply, hire.map(|hire| DelegationTarget::Free(Box::new(hire))))
    }

    /// The session that `errand` is for, and its type.
    fn choose_agent(
        &self,
        call: CallId,
        errand: &Errand,
    ) -> Result<(SessionId, String), ToolError> {
        let (state, depth) = (self.log.state(), self.services.config.limits.agent_depth);
        let of_job =
            |name: &str| state.agents.of_call(state.jobs.get(name.parse::<JobId>().ok()?)?.call);
        let name = match (state.agents.of_call(call), errand.resume.as_deref()) {
            (Some(agent), _) => agent.as_str(),
            (None, Some(name)) => of_job(name).map_or(name, SessionId::as_str),
            (None, None) if self.position.depth >= depth => {
                return Err(ToolError::failed(format!(
                    "Sub-agents may nest only {depth} deep (limits.agent_depth), so you can start none. Do this work yourself."
                )));
            }
            (None, None) => {
                let kind = errand.kind.as_deref().unwrap_or(WORKER);
                return Ok((SessionId::random(), kind.to_lowercase()));
            }
        };
        let unknown = || {
            ToolError::failed(format!(
                "You have started no sub-agent `{name}`. Leave out `resume` to start one."
            ))
        };
        state.agents.find(name).map(|(id, kind)| (id.clone(), kind.into())).ok_or_else(unknown)
    }

    /// A sub-agent gets no right and no tool that its parent lacks.
    fn hire(
        &self,
        call: CallId,
        agent: &SessionId,
        kind: &str,
        errand: Errand,
        prompt: Prompt,
    ) -> Result<SubAgentSpec, ToolError> {
        let running = self.work.running.get(&call).zip(self.shared_budget());
        let (worker, shared_budget) = running.ok_or(ToolError::failed("The run has ended."))?;
        let (state, settings, setup) =
            (self.log.state(), &self.settings, &self.settings.resolved_model.setup);
        let kind_of =
            self.position.types.get(kind, &self.services.toolbox).map_err(ToolError::failed)?;
        let allowed = kind_of.tools(setup.allowed.as_deref());
        // A follow-up keeps the model that the sub-agent had, unless it names another.
        let is_follow_up = errand.resume.is_some() && state.agents.spent(agent).turns > 0;
        let (own, effort, tool_mode) = match &settings.candidates {
            Some(candidates) => (ModelName::auto(), candidates.effort, candidates.tool_mode),
            None => (setup.model.clone(), setup.effort, Some(setup.tool_mode)),
        };
        let usable = || self.services.permitted_models();
        let model = errand.model.or((!is_follow_up).then(|| kind_of.model(&own, usable)));
        let is_alike = model.as_ref() == Some(&own);
        let options = SessionOptions {
            cwd: Some(settings.cwd.clone()),
            model,
            effort: effort.filter(|_| is_alike),
            tool_mode: tool_mode.filter(|_| is_alike),
            // Its rights hold it to its parent's level, as that rises and falls.
            auto: Some(if kind == EXPLORER { Autonomy::ReadOnly } else { Autonomy::High }),
            budget: errand.budget,
            worktree: errand.worktree,
            approvals: settings.approvals && kind != EXPLORER,
            interactive: settings.interactive,
            supervisor: Some(worker.actor.cell().clone()),
            resume: None,
            scratch: false,
            lift_restrictions: false,
        };
        let (myself, reporter) = (self.myself.clone(), agent.clone());
        let report = Arc::new(move |total, doing| match doing {
            ChildStatus::Working(doing) | ChildStatus::Retrying(doing) => {
                send_to(
                    &myself,
                    InternalMsg::Spent { call, agent: reporter.clone(), total, doing }.into(),
                );
            }
            ChildStatus::BackingOff(is_waiting) => {
                send_to(&myself, InternalMsg::AgentBackingOff(is_waiting).into())
            }
            ChildStatus::Outage(outage) => {
                send_to(&myself, InternalMsg::AgentOutage(outage).into())
            }
            ChildStatus::OutageOver => send_to(&myself, InternalMsg::AgentOutageOver.into()),
            ChildStatus::Warning(_) => {}
        });
        let child_spec = ChildSpec {
            id: agent.clone(),
            parent_journal: self.log.files().unsynced().clone(),
            origin: Origin::agent(self.log.files().id().clone(), kind.into(), state.agents.count())
                .into(),
            parent_budget: ParentBudget::new(
                shared_budget.clone(),
                state.agents.spent(agent),
                report,
            ),
            overrides: AgentTypeOverrides { allowed, instructions: kind_of.instructions },
            position: None,
            child_workspace: ChildWorkspace {
                variables: self.workspace.variables.clone(),
                parent: Some(self.workspace.rights.clone()),
                servers: Some(self.workspace.servers.clone()),
                ..ChildWorkspace::default()
            },
        };
        let parent = TreePosition::clone(&self.position);
        Ok(SubAgentSpec {
            services: self.services.clone(),
            parent,
            options,
            child_spec,
            prompt,
            supervisor: self.myself.clone(),
            call,
            child_ref: worker.agent.clone().unwrap_or_default(),
        })
    }

    /// The sub-agents that calls have in hand.
    fn live_agents(&self) -> impl Iterator<Item = (CallId, &SessionId, &ChildRefSender)> {
        self.work.running.iter().filter_map(|(&call, worker)| {
            let child_ref = worker.agent.as_ref()?;
            Some((call, self.log.state().agents.of_call(call)?, child_ref))
        })
    }

    pub(super) fn inspect_agents(&self) -> impl Future<Output = Vec<Node>> + use<> {
        let agents = &self.log.state().agents;
        join_all(Vec::from_iter(self.live_agents().map(|(_, id, child_ref)| {
            let queued = Node {
                session_id: id.clone(),
                name: agents.find(id.as_str()).map(|(_, kind)| kind.into()),
                actor: None,
                activity: Activity::Queued,
                title: String::new(),
                asking: 0,
                doing: String::new(),
                last_active: None,
                tally: agents.spent(id),
                children: Vec::new(),
            };
            let answer =
                child_ref.borrow().as_ref().map(|actor| call_actor(actor, SessionMsg::Inspect));
            async {
                match answer {
                    Some(answer) => answer.await.unwrap_or(queued),
                    None => queued,
                }
            }
        })))
    }

    pub(super) fn agent_spent(
        &mut self,
        call: CallId,
        agent: SessionId,
        total: Tally,
        doing: String,
    ) -> Handled {
        // A sub-agent that a suspension has killed reports the rest when it is taken up.
        if self.run.is_none() {
            return Ok(());
        }
        if let Some(worker) = self.work.running.get(&call) {
            // This is the job's output, and so its progress.
            worker.capture.push(format!("turn {}: {doing}\n", total.all_turns()).as_bytes());
        }
        self.record(Event::AgentSpent { agent, total, doing })?;
        self.withdraw_abandoned()
    }

    /// Charges what `event` cost to every budget above, and tells whoever pays.
    pub(super) fn account_for(&mut self, event: &Event) {
        let doing = match event {
            Event::AgentSpent { doing, .. } => Some(doing),
            Event::Warning { .. } => None,
            _ if let Some((mut spent, shared_budget)) =
                event.spending().zip(self.shared_budget()) =>
            {
                spent.cost_usd = spent.cost_usd.or_else(|| self.likely_spend().cost_usd);
                shared_budget.charge(spent);
                None
            }
            _ => return,
        };
        if let Event::Response(reply) = event {
            let label = |it: &troupe_core::ToolCall| {
                call_label(&it.name, &serde_json::from_str(&it.arguments).unwrap_or_default())
            };
            let words = reply.calls().next().map_or_else(|| reply.text(), label);
            self.doing = text::first_line(words.trim(), DOING_CHARS);
        }
        if let Some(parent_budget) = &self.parent_budget {
            let doing = match event {
                Event::RequestFailed { failure, retry_in_ms: Some(wait) } => ChildStatus::Retrying(
                    format!("{failure}; retrying in {:.1}s", *wait as f64 / 1e3),
                ),
                Event::Warning { message } => ChildStatus::Warning(message.clone()),
                Event::RequestFailed { failure, .. } => ChildStatus::Working(failure.to_string()),
                _ => ChildStatus::Working(doing.unwrap_or(&self.doing).clone()),
            };
            (parent_budget.report)(self.log.state().total, doing);
        }
    }

    /// Tells whoever pays of spending that a crash kept from them.
    pub(super) fn report_arrears(&self) {
        let total = self.log.state().total;
        if let Some(parent_budget) =
            self.parent_budget.as_ref().filter(|parent_budget| parent_budget.known != total)
        {
            parent_budget.shared_budget.charge(total.since(parent_budget.known));
            (parent_budget.report)(total, ChildStatus::Working("taken up again".into()));
        }
    }
}
