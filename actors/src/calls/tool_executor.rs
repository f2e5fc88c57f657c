//! The actor of one tool call. Killing it drops the call, and with that any process group that the
//! call owns.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use troupe_core::{Approval, CallId, Event, FilePlan, Output, SessionId};
use troupe_tools::{Access, ApprovalFn, ApprovalRequest, CallSignal, Context, Toolbox, Workspace};

use super::delegation::Delegation;
use super::{CallContext, CallEvent, CallEventSender};
use crate::base::actor::{lock, send_to, stop_normally};

pub(crate) struct ToolExecutor;

#[derive(Debug)]
pub(crate) enum ExecutorMsg {
    /// End early, and report the output so far.
    Cancel,
    /// From the call's own task: its result, or its panic.
    Ended(std::thread::Result<Box<Output>>),
}

/// What a tool's call may use.
pub(crate) struct ToolDeps {
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) workspace: Arc<Workspace>,
    /// Without an approver, a call that needs approval is refused.
    pub(crate) approver: Option<Approver>,
}

/// Passes a call's requests for approval to the user.
pub(crate) struct Approver {
    /// The top session of the call's tree, where the user answers.
    pub(crate) top_session: CallEventSender,
    /// The session that makes the call.
    pub(crate) agent: SessionId,
}

/// The tool to run, and its input.
pub(crate) struct ToolInvocation {
    pub(crate) tool: String,
    pub(crate) input: Value,
    /// Whether a hook gave the call this input before a crash.
    pub(crate) is_rewritten: bool,
    /// The file change that the call had begun before a crash, and that only needs finishing.
    pub(crate) plan: Option<Arc<FilePlan>>,
}

pub(crate) struct ExecutorState {
    context: CallContext,
    unstarted: Option<(ToolDeps, ToolInvocation)>,
    cancel: CancellationToken,
    task: Option<AbortOnDropHandle<()>>,
}

impl Actor for ToolExecutor {
    type Msg = ExecutorMsg;
    type State = ExecutorState;
    type Arguments = (CallContext, ToolDeps, ToolInvocation);

    async fn pre_start(
        &self,
        _: ActorRef<ExecutorMsg>,
        (context, deps, invocation): Self::Arguments,
    ) -> Result<ExecutorState, ActorProcessingErr> {
        let unstarted = Some((deps, invocation));
        Ok(ExecutorState { context, unstarted, cancel: CancellationToken::new(), task: None })
    }

    async fn post_start(
        &self,
        myself: ActorRef<ExecutorMsg>,
        state: &mut ExecutorState,
    ) -> Result<(), ActorProcessingErr> {
        let Some((deps, invocation)) = state.unstarted.take() else { return Ok(()) };
        let span = state.context.span.clone();
        tracing::debug!(parent: &span, "call started");

        let toolbox = deps.toolbox.clone();
        let tool_context = state.tool_context(deps, &invocation);
        let work = async move {
            let result =
                AssertUnwindSafe(invocation.run(&toolbox, tool_context)).catch_unwind().await;
            send_to(&myself, ExecutorMsg::Ended(result.map(Box::new)));
        };
        state.task = Some(AbortOnDropHandle::new(tokio::spawn(work.instrument(span))));
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<ExecutorMsg>,
        message: ExecutorMsg,
        state: &mut ExecutorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ExecutorMsg::Cancel => {
                tracing::debug!(parent: &state.context.span, "call cancelled");
                state.cancel.cancel();
            }
            ExecutorMsg::Ended(Ok(output)) => {
                state.context.finish(*output);
                stop_normally(&myself);
            }
            // The tool's panic is this actor's failure, which its supervisor turns into a result.
            ExecutorMsg::Ended(Err(panic)) => std::panic::resume_unwind(panic),
        }
        Ok(())
    }

    /// A sub-agent is linked under this actor, but the call that drives it handles its failure.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ExecutorMsg>,
        _: SupervisionEvent,
        _: &mut ExecutorState,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl ExecutorState {
    /// Connects the tool to its session.
    fn tool_context(&self, deps: ToolDeps, invocation: &ToolInvocation) -> Context {
        let ToolDeps { toolbox, workspace, approver } = deps;
        let call = self.context.call;
        let tool = &invocation.tool;

        // The user must be asked about the input that will run, which a hook may rewrite.
        let mut current_input = None;
        let mut asker = None;
        if let Some(approver) = approver {
            let input = Arc::new(Mutex::new(invocation.input.clone()));
            asker = Some(approver.into_asker(call, tool.clone(), input.clone()));
            current_input = Some(input);
        }

        let events = self.context.events.clone();
        let on_signal = move |signal| {
            if let Some(current_input) = &current_input
                && let CallSignal::Record(event, _) = &signal
                && let Event::InputRewritten { input, .. } = &**event
            {
                lock(current_input).clone_from(input);
            }
            events.send(CallEvent::Signalled { call, signal });
        };

        let delegates = toolbox.access(tool) == Some(Access::Delegates);
        let delegation = delegates
            .then(|| Arc::new(Delegation { events: self.context.events.clone(), call }) as _);
        let capture = self.context.capture.clone();
        Context::new(workspace, call, tool, self.cancel.clone(), capture, on_signal)
            .with_delegate(delegation)
            .with_approver(asker)
    }
}

impl Drop for ExecutorState {
    fn drop(&mut self) {
        // Work on a blocking thread outlives its task, and only the token can stop it.
        self.cancel.cancel();
    }
}

impl ToolInvocation {
    async fn run(self, toolbox: &Toolbox, context: Context) -> Output {
        match self.plan {
            Some(plan) => Toolbox::finish_file_change(plan, &self.input, context).await,
            None if self.is_rewritten => toolbox.call_rewritten(self.input, context).await,
            None => toolbox.call(self.input, context).await,
        }
    }
}

impl Approver {
    fn into_asker(self, call: CallId, tool: String, input: Arc<Mutex<Value>>) -> ApprovalFn {
        Arc::new(
            move |ApprovalRequest {
                      required_autonomy: needs,
                      reason,
                      diff,
                      always_allow_scope: always,
                  }| {
                let input = lock(&input).clone();
                let mut approval = Box::new(Approval::new(
                    self.agent.clone(),
                    call,
                    tool.clone(),
                    input,
                    needs,
                    reason,
                ));
                approval.diff = diff;
                approval.always = always;
                let answer =
                    self.top_session.request(|reply| CallEvent::ApprovalNeeded { approval, reply });
                answer.map(Result::ok).boxed()
            },
        )
    }
}
