//! Describing a session, and the live sub-agents below it.

use futures_util::future::join_all;
use ractor::RpcReplyPort;
use troupe_core::state::Phase;
use troupe_core::{Outcome, SessionId, State, text};
use troupe_session::{Environment, SessionCore, WaitingFor};

use super::environment::SessionEnvironment;
use crate::base::actor::call_actor;
use crate::{Activity, AgentNode, RunningJob, SessionMsg, Status};

const JOB_OUTPUT_CHARS: usize = 200;
const TITLE_CHARS: usize = 100;
const CAUSE_CHARS: usize = 120;

pub(super) fn status(core: &SessionCore, environment: &SessionEnvironment) -> Status {
    let state = core.state();
    let settings = &environment.session.settings;
    let model = &settings.resolved_model;

    let mut jobs = Vec::new();
    if core.has_run() {
        jobs.extend(state.jobs.running().map(|job| RunningJob {
            id: job.id,
            label: job.label.clone(),
            started: job.started,
            output: environment.peek_output(job.call, JOB_OUTPUT_CHARS),
        }));
    }
    let was_cut_short = state.phase != Phase::Idle
        || state.outcome.as_ref().is_some_and(|outcome| *outcome != Outcome::Done);
    let context_limit = environment.limits().context_tokens;

    Status {
        cwd: settings.cwd.clone(),
        model: model.setup.model.clone(),
        effort: model.setup.effort,
        is_routed: settings.candidates.is_some(),
        auto: environment.autonomy(),
        is_unfinished: !core.has_run() && was_cut_short && !state.prompts.is_empty(),
        context: state.context.breakdown(),
        window: context_limit.map_or(model.profile.window, |tokens| tokens.get().into()),
        total: state.total,
        todos: state.todos.clone(),
        jobs,
    }
}

/// Replies once every sub-agent has described itself.
pub(super) fn inspect(
    port: RpcReplyPort<AgentNode>,
    core: &SessionCore,
    environment: &SessionEnvironment,
) {
    let state = core.state();
    let mut children = Vec::new();
    for call in core.delegating_calls() {
        let Some(agent) = state.agents.for_call(call) else { continue };
        let queued = queued_agent(agent, state);
        let actor = environment.calls.agent_actor(call);
        let answer = actor.map(|actor| call_actor(&actor, SessionMsg::Inspect));
        children.push(async {
            match answer {
                Some(answer) => answer.await.unwrap_or(queued),
                None => queued,
            }
        });
    }

    let node = own_node(core, environment);
    let task = environment.session.spawn(async move {
        let _ = port.send(AgentNode { children: join_all(children).await, ..node });
    });
    task.detach();
}

fn own_node(core: &SessionCore, environment: &SessionEnvironment) -> AgentNode {
    let state = core.state();
    let waiting_for = core.waiting_for(environment);
    let activity = match (state.phase, &waiting_for) {
        _ if !core.has_run() => Activity::Idle,
        (Phase::Streaming(_), _) => Activity::Thinking,
        (Phase::Asleep(_), _) => Activity::Asleep,
        (_, Some(WaitingFor::Outage(_))) => Activity::Outage,
        (_, Some(WaitingFor::Admission)) => Activity::Queued,
        (Phase::BackingOff, None) => Activity::BackingOff,
        (Phase::Working | Phase::Idle, None) => Activity::Working,
    };
    let doing = match waiting_for {
        Some(WaitingFor::Outage(cause)) => text::first_line(&cause.message, CAUSE_CHARS),
        _ => core.activity().to_owned(),
    };
    let first_prompt = state.prompts.first();
    AgentNode {
        session_id: environment.session.files.id().clone(),
        name: state.origin.as_ref().map(|origin| origin.name.clone()),
        actor: Some(environment.session.supervisor.clone()),
        activity,
        title: first_prompt.map(|text| text::first_line(text, TITLE_CHARS)).unwrap_or_default(),
        asking: core.pending_questions(),
        doing,
        last_active: core.last_recorded(),
        tally: state.total,
        children: Vec::new(),
    }
}

/// A sub-agent that waits for a slot, and so has no actor yet.
fn queued_agent(agent: &SessionId, state: &State) -> AgentNode {
    AgentNode {
        session_id: agent.clone(),
        name: state.agents.find(agent.as_str()).map(|(_, kind)| kind.into()),
        actor: None,
        activity: Activity::Queued,
        title: String::new(),
        asking: 0,
        doing: String::new(),
        last_active: None,
        tally: state.agents.spent(agent),
        children: Vec::new(),
    }
}
