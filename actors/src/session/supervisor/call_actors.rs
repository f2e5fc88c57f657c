//! The actors of a session's running calls.

use std::collections::{BTreeMap, HashMap};

use ractor::{ActorCell, ActorRef};
use tracing::Span;
use troupe_core::state::RunningScript;
use troupe_core::{CallId, JOBS};
use troupe_sandbox::{Limits, Program};
use troupe_session::{AgentInput, CallEffect, ToolStart};
use troupe_tools::OutputCapture;

use super::open_session::OpenSession;
use crate::SessionMsg;
use crate::base::actor::{send_to, spawn_child};
use crate::calls::{
    Approver, CallContext, CallEventSender, ExecutorMsg, IsolateMsg, Recording, ScriptDeps,
    ScriptIsolate, ToolDeps, ToolExecutor, ToolInvocation,
};
use crate::session::internal_message::{InternalMsg, report};
use crate::session::sub_agent::ChildRefSender;

#[derive(Default)]
pub(super) struct CallActors {
    running: HashMap<CallId, RunningCall>,
    /// What the Scripts that a crash cut short had done, until they are replayed.
    recordings: BTreeMap<CallId, Recording>,
}

struct RunningCall {
    actor: CallActor,
    output: OutputCapture,
    /// For a call of `Task`: its sub-agent.
    agent: Option<ChildRefSender>,
}

enum CallActor {
    Tool(ActorRef<ExecutorMsg>),
    Script(ActorRef<IsolateMsg>),
}

impl CallActor {
    fn cell(&self) -> &ActorCell {
        match self {
            Self::Tool(actor) => actor,
            Self::Script(actor) => actor,
        }
    }
}

impl CallActors {
    pub(super) fn set_recordings(&mut self, recordings: BTreeMap<CallId, Recording>) {
        self.recordings = recordings;
    }

    pub(super) fn contains(&self, call: CallId) -> bool {
        self.running.contains_key(&call)
    }

    pub(super) fn output(&self, call: CallId) -> Option<&OutputCapture> {
        Some(&self.running.get(&call)?.output)
    }

    pub(super) fn call_of(&self, actor: &ActorCell) -> Option<CallId> {
        let mut running = self.running.iter();
        let (call, _) = running.find(|(_, call)| call.actor.cell().get_id() == actor.get_id())?;
        Some(*call)
    }

    /// The executor of a call of `Task`, and the channel that holds its sub-agent's actor.
    pub(super) fn delegation(&self, call: CallId) -> Option<(&ActorCell, &ChildRefSender)> {
        let running = self.running.get(&call)?;
        Some((running.actor.cell(), running.agent.as_ref()?))
    }

    /// The actor of a call's sub-agent, once that has been prompted.
    pub(super) fn agent_actor(&self, call: CallId) -> Option<ActorRef<SessionMsg>> {
        let (_, agent) = self.delegation(call)?;
        agent.borrow().clone()
    }

    pub(super) fn run(&mut self, call: CallId, effect: CallEffect, session: &OpenSession) {
        let actor = self.running.get(&call).map(|running| &running.actor);
        match (effect, actor) {
            (CallEffect::StartTool(start), _) => self.start_tool(call, *start, session),
            (CallEffect::StartScript { source, start }, _) => {
                self.start_script(call, source, &start, session);
            }
            (CallEffect::SendToScript(record), Some(CallActor::Script(actor))) => {
                send_to(actor, IsolateMsg::Recorded(record));
            }
            (CallEffect::Cancel, Some(CallActor::Script(actor))) => {
                send_to(actor, IsolateMsg::Cancel)
            }
            (CallEffect::Cancel, Some(CallActor::Tool(actor))) => {
                send_to(actor, ExecutorMsg::Cancel)
            }
            (CallEffect::BecomeJob(job), _) => {
                if let Some(output) = self.output(call) {
                    output.mark_as_job();
                }
                session.workspace.terminals.set_job(call, job);
            }
            (CallEffect::Kill, Some(actor)) => actor.cell().kill(),
            (CallEffect::SuspendAgent(outcome), _) => {
                if let Some(agent) = self.agent_actor(call) {
                    report(&agent, AgentInput::ParentSuspending(outcome));
                }
            }
            (CallEffect::Forget, _) => _ = self.running.remove(&call),
            (CallEffect::SendToScript(_) | CallEffect::Cancel | CallEffect::Kill, _) => {}
        }
    }

    fn start_tool(&mut self, call: CallId, start: ToolStart, session: &OpenSession) {
        let ToolStart { tool, input, is_rewritten, plan, delegates } = start;
        let parent_span = match call.parent() {
            Some(script) => script_span(script, session),
            None => session.span.clone(),
        };
        let span = tracing::info_span!(parent: &parent_span, "tool_executor", %call, tool);
        let context = call_context(call, span, session);
        let output = context.capture.clone();

        let approver = session.settings.approvals.then(|| Approver {
            top_session: event_sender(&session.position.top_actor),
            agent: session.files.id().clone(),
        });
        let deps = ToolDeps {
            toolbox: session.settings.resolved_model.toolbox.clone(),
            workspace: session.workspace.clone(),
            approver,
        };
        let invocation = ToolInvocation { tool, input, is_rewritten, plan };
        let args = (context, deps, invocation);
        let actor = CallActor::Tool(spawn_child(ToolExecutor, args, session.supervisor.get_cell()));
        let agent = delegates.then(ChildRefSender::default);
        self.running.insert(call, RunningCall { actor, output, agent });
    }

    fn start_script(
        &mut self,
        call: CallId,
        source: String,
        start: &RunningScript,
        session: &OpenSession,
    ) {
        let context = call_context(call, script_span(call, session), session);
        let output = context.capture.clone();
        output.skip_replayed(start.bytes_to_skip());

        let services = &session.services;
        let deps = ScriptDeps {
            files: session.files.clone(),
            engine: services.engine.clone(),
            resources: services.host_env.resources.clone(),
            clock: services.clock,
            depth: session.position.depth,
        };
        let recording = self.recordings.remove(&call).unwrap_or_default();
        let args = (context, deps, program(source, start, session), recording);
        let actor = spawn_child(ScriptIsolate, args, session.supervisor.get_cell());
        let actor = CallActor::Script(actor);
        self.running.insert(call, RunningCall { actor, output, agent: None });
    }
}

fn program(source: String, start: &RunningScript, session: &OpenSession) -> Program {
    let toolbox = &session.settings.resolved_model.toolbox;
    let servers =
        toolbox.mcp_servers(&session.workspace).map(|server| format!("{}.", server.name()));
    let limits = &session.services.config.limits;
    Program {
        source,
        // If a server and a tool have the same name, the later of the two is kept.
        tools: servers.chain(toolbox.names().chain([JOBS]).map(str::to_owned)).collect(),
        store: start.store.iter().map(|(key, value)| (key.clone(), value.to_string())).collect(),
        seed: start.seed,
        now: start.started.0,
        limits: Limits {
            cpu: limits.script_cpu,
            memory: limits.script_memory.as_u64() as usize,
            concurrency: start.concurrency,
        },
    }
}

fn call_context(call: CallId, span: Span, session: &OpenSession) -> CallContext {
    let chars = session.services.config.limits.output_chars.get();
    let capture = OutputCapture::new(chars, session.log_path(call));
    CallContext { events: event_sender(&session.supervisor), call, capture, span }
}

fn script_span(call: CallId, session: &OpenSession) -> Span {
    tracing::info_span!(parent: &session.span, "script_isolate", %call)
}

fn event_sender(supervisor: &ActorRef<SessionMsg>) -> CallEventSender {
    let supervisor = supervisor.clone();
    CallEventSender::new(move |event| report(&supervisor, InternalMsg::Call(event)))
}
