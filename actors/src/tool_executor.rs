//! One tool call. Killing it drops the call, and with that any process group that it owns.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};
use troupe_core::{Approval, CallId, Event, FilePlan, Output, SessionId};
use troupe_tools::{Asker, Capture, Context, Plea, Signal, Toolbox, Workspace};

use crate::SessionMsg;
use crate::delegation::Delegation;
use crate::opening::Cast;
use crate::runtime::Shared;
use crate::supervisor::Report;
use crate::tree::{ask, lock, retire, tell};

pub(crate) struct ToolExecutor;

pub(crate) enum ExecutorMsg {
    /// End early, and report what there is.
    Cancel,
    /// From its own task: the result, or the panic.
    Ended(std::thread::Result<Box<Output>>),
}

/// What a call is run with, whether it is a tool's or a Script's.
pub(crate) struct Assignment {
    pub(crate) supervisor: ActorRef<SessionMsg>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) call: CallId,
    pub(crate) capture: Capture,
    pub(crate) span: Span,
}

/// What a tool's call may use.
pub(crate) struct Means {
    pub(crate) cast: Arc<Cast>,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) delegation: Option<Delegation>,
    pub(crate) approver: Option<Approver>,
}

/// Where a call that needs leave is put to the user.
pub(crate) struct Approver {
    pub(crate) top: ActorRef<SessionMsg>,
    pub(crate) agent: SessionId,
}

/// What an executor is to do.
pub(crate) struct Task {
    pub(crate) tool: String,
    pub(crate) input: Value,
    /// Whether a hook gave it that input before a crash.
    pub(crate) is_rewritten: bool,
    /// The file change that the call had begun before a crash, and that only needs finishing.
    pub(crate) plan: Option<Arc<FilePlan>>,
}

pub(crate) struct Execution {
    assignment: Assignment,
    unstarted: Option<(Means, Task)>,
    cancel: CancellationToken,
    task: Option<AbortOnDropHandle<()>>,
}

impl Drop for Execution {
    fn drop(&mut self) {
        // Work on a blocking thread outlives its task, and has only this to go by.
        self.cancel.cancel();
    }
}

impl Actor for ToolExecutor {
    type Msg = ExecutorMsg;
    type State = Execution;
    type Arguments = (Assignment, Means, Task);

    async fn pre_start(
        &self,
        _: ActorRef<ExecutorMsg>,
        (assignment, means, task): Self::Arguments,
    ) -> Result<Execution, ActorProcessingErr> {
        let unstarted = Some((means, task));
        Ok(Execution { assignment, unstarted, cancel: CancellationToken::new(), task: None })
    }

    async fn post_start(
        &self,
        myself: ActorRef<ExecutorMsg>,
        this: &mut Execution,
    ) -> Result<(), ActorProcessingErr> {
        let Some((means, task)) = this.unstarted.take() else { return Ok(()) };
        let Means { cast, workspace, delegation, approver } = means;
        let Assignment { supervisor, call, capture, span, .. } = &this.assignment;
        let (supervisor, call) = (supervisor.clone(), *call);
        let Task { tool, input, is_rewritten, plan } = task;
        // The user must be asked about what will run, which a hook may change.
        let shown_input = approver.as_ref().map(|_| Arc::new(Mutex::new(input.clone())));
        let asker = approver.zip(shown_input.clone());
        let signal = move |signal| {
            if let (Signal::Record(event, _), Some(shown)) = (&signal, &shown_input)
                && let Event::InputRewritten { input, .. } = &**event
            {
                lock(shown).clone_from(input);
            }
            tell(&supervisor, Report::Signalled { call, signal }.into());
        };
        let context =
            Context::new(workspace, call, &tool, this.cancel.clone(), capture.clone(), signal);
        let context = context.delegating(delegation.map(|it| Arc::new(it) as _));
        let context =
            context.asking(asker.map(|(approver, shown)| approver.asker(call, tool, shown)));
        let work = async move {
            let running = std::panic::AssertUnwindSafe(async {
                match plan {
                    None if is_rewritten => cast.toolbox.call_rewritten(input, context).await,
                    None => cast.toolbox.call(input, context).await,
                    Some(plan) => Toolbox::finish(plan, &input, context).await,
                }
            });
            tell(&myself, ExecutorMsg::Ended(running.catch_unwind().await.map(Box::new)));
        };
        this.task = Some(AbortOnDropHandle::new(tokio::spawn(work.instrument(span.clone()))));
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<ExecutorMsg>,
        message: ExecutorMsg,
        this: &mut Execution,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ExecutorMsg::Cancel => this.cancel.cancel(),
            ExecutorMsg::Ended(Ok(output)) => {
                this.assignment.finish(*output);
                retire(&myself);
            }
            // The tool's panic is this actor's failure, which its supervisor turns into a result.
            ExecutorMsg::Ended(Err(panic)) => std::panic::resume_unwind(panic),
        }
        Ok(())
    }

    /// A sub-agent hangs from here, and the call that drives it sees to its death.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ExecutorMsg>,
        _: SupervisionEvent,
        _: &mut Execution,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl Approver {
    fn asker(self, call: CallId, tool: String, input: Arc<Mutex<Value>>) -> Asker {
        Arc::new(move |Plea { needs, reason, diff, always }| {
            let mut approval = Box::new(Approval::new(
                self.agent.clone(),
                call,
                tool.clone(),
                lock(&input).clone(),
                needs,
                reason,
            ));
            (approval.diff, approval.always) = (diff, always);
            let answer = ask(&self.top, |reply| Report::Asking { approval, reply }.into());
            answer.map(Result::ok).boxed()
        })
    }
}

impl Assignment {
    pub(crate) fn report(&self, report: Report) {
        tell(&self.supervisor, report.into());
    }

    pub(crate) fn finish(&self, output: Output) {
        tracing::debug!(parent: &self.span, output.is_error, output.summary, "call over");
        self.report(Report::Finished { call: self.call, output: output.into() });
    }
}
