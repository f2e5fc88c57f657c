//! Setting up the sub-agent that the core has chosen for a call of `Task`.

use std::sync::Arc;

use ractor::{ActorCell, ActorRef};
use troupe_context::agent_type::AgentType;
use troupe_core::{Autonomy, CallId, EXPLORER, ModelName, Origin, SessionId, Spend};
use troupe_session::{AgentInput, AgentStart, Progress, ReplyValue};
use troupe_tools::delegate::TaskRequest;

use super::call_actors::CallActors;
use super::open_session::OpenSession;
use crate::calls::DelegationTarget;
use crate::session::internal_message::report;
use crate::session::opening::{AgentTypeOverrides, ChildSpec, ChildWorkspace, ParentBudget};
use crate::session::sub_agent::{SubAgentSpec, busy_target};
use crate::{Prompt, SessionMsg, SessionOptions};

const RUN_ENDED: &str = "The run has ended.";

/// An error is a message for the model.
pub(super) fn target(
    call: CallId,
    task_request: TaskRequest,
    choice: ReplyValue,
    calls: &CallActors,
    session: &OpenSession,
) -> Result<DelegationTarget, String> {
    // The key makes a replayed call find its own run, and not begin another.
    let key = Some(format!("{}:{call}", session.files.id()));
    let prompt =
        Prompt { schema: task_request.schema.clone(), key, ..Prompt::new(&task_request.prompt) };
    let start = match choice {
        ReplyValue::StartAgent(start) => start,
        ReplyValue::SteerAgent { agent, other_call } => {
            let (_, child_ref) = calls.delegation(other_call).ok_or(RUN_ENDED)?;
            return Ok(busy_target(agent, child_ref, prompt));
        }
        ReplyValue::NoAgent(message) => return Err(message),
        _ => return Err(RUN_ENDED.into()),
    };

    let (executor, child_ref) = calls.delegation(call).ok_or(RUN_ENDED)?;
    let agent_type = session.position.agent_types.get(&start.kind, &session.services.toolbox);
    let agent_type = agent_type.map_err(|error| error.to_string())?;
    Ok(DelegationTarget::Free(Box::new(SubAgentSpec {
        services: session.services.clone(),
        parent: session.position.clone(),
        options: options(task_request, &start, &agent_type, executor, session),
        child_spec: child_spec(call, start, agent_type, session)?,
        prompt,
        supervisor: session.supervisor.clone(),
        call,
        child_ref: child_ref.clone(),
    })))
}

fn options(
    task_request: TaskRequest,
    start: &AgentStart,
    agent_type: &AgentType,
    executor: &ActorCell,
    session: &OpenSession,
) -> SessionOptions {
    let settings = &session.settings;
    let setup = &settings.resolved_model.setup;
    let (parent_model, effort, tool_mode) = match &settings.candidates {
        Some(router) => (ModelName::auto(), router.effort, router.tool_mode),
        None => (setup.model.clone(), setup.effort, Some(setup.tool_mode)),
    };
    // A follow-up keeps the model that the sub-agent had, unless it names another.
    let is_follow_up = task_request.resume.is_some() && start.spent.turns > 0;
    let model = match task_request.model {
        Some(named) => Some(named),
        None if is_follow_up => None,
        None => Some(agent_type.model(&parent_model, || session.services.permitted_models())),
    };
    let has_parent_model = model.as_ref() == Some(&parent_model);
    let is_explorer = start.kind == EXPLORER;

    SessionOptions {
        cwd: Some(settings.cwd.clone()),
        model,
        effort: effort.filter(|_| has_parent_model),
        tool_mode: tool_mode.filter(|_| has_parent_model),
        // Its permissions hold it to its parent's level, as that rises and falls.
        auto: Some(if is_explorer { Autonomy::ReadOnly } else { Autonomy::High }),
        budget: task_request.budget,
        worktree: task_request.worktree,
        approvals: settings.approvals && !is_explorer,
        interactive: settings.interactive,
        supervisor: Some(executor.clone()),
        resume: None,
        scratch: false,
        lift_restrictions: false,
    }
}

/// A sub-agent gets no permission and no tool that its parent lacks.
fn child_spec(
    call: CallId,
    start: AgentStart,
    agent_type: AgentType,
    session: &OpenSession,
) -> Result<ChildSpec, String> {
    let AgentStart { agent, kind, earlier_agents, spent } = start;
    let run_budget = session.run_budget.clone().ok_or(RUN_ENDED)?;
    let reporter = progress_reporter(session.supervisor.clone(), call, agent.clone());
    let allowed = agent_type.tools(session.settings.resolved_model.setup.allowed.as_deref());
    let workspace = &session.workspace;
    Ok(ChildSpec {
        id: agent,
        parent_journal: session.files.unsynced().clone(),
        origin: Origin::for_sub_agent(session.files.id().clone(), kind, earlier_agents).into(),
        parent_budget: ParentBudget::new(run_budget, spent, Arc::new(reporter)),
        overrides: AgentTypeOverrides {
            allowed_tools: allowed,
            instructions: agent_type.instructions,
        },
        is_verified: false,
        position: None,
        child_workspace: ChildWorkspace {
            variables: workspace.variables.clone(),
            parent_permissions: Some(workspace.permissions.clone()),
            servers: Some(workspace.servers.clone()),
            ..ChildWorkspace::default()
        },
    })
}

fn progress_reporter(
    parent: ActorRef<SessionMsg>,
    call: CallId,
    agent: SessionId,
) -> impl Fn(Spend, Progress) {
    move |total, progress| {
        let input = match progress {
            Progress::Working(activity) | Progress::Retrying(activity) => {
                AgentInput::Spent { call, agent: agent.clone(), total, activity }
            }
            Progress::BackingOff(is_waiting) => AgentInput::BackingOff(is_waiting),
            Progress::Outage(outage) => AgentInput::Outage(outage),
            Progress::OutageOver => AgentInput::OutageOver,
            Progress::Warning(_) => return,
        };
        report(&parent, input);
    }
}
