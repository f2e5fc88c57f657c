//! One tool call. Killing it drops the call, and with that any process group that it owns.

use std::sync::Arc;

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};
use troupe_core::{CallId, FilePlan, Output};
use troupe_tools::{Capture, Context, Toolbox, Workspace};

use crate::runtime::Shared;
use crate::supervisor::{Report, SupervisorMsg};
use crate::tree::{retire, tell};

pub(crate) struct ToolExecutor;

pub(crate) enum ExecutorMsg {
    /// End early, and report what there is.
    Cancel,
    /// From its own task: the result, or the panic.
    Ended(std::thread::Result<Box<Output>>),
}

/// What a call is run with, whether it is a tool's or a Script's.
pub(crate) struct Assignment {
    pub(crate) supervisor: ActorRef<SupervisorMsg>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) call: CallId,
    pub(crate) capture: Capture,
    pub(crate) span: Span,
}

/// What an executor is to do.
pub(crate) enum Task {
    Call {
        tool: String,
        input: Value,
    },
    /// Finish a file change that a crash cut short.
    Finish(Arc<FilePlan>),
}

pub(crate) struct Execution {
    assignment: Assignment,
    unstarted: Option<(Arc<Workspace>, Task)>,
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
    type Arguments = (Assignment, Arc<Workspace>, Task);

    async fn pre_start(
        &self,
        _: ActorRef<ExecutorMsg>,
        (assignment, workspace, task): Self::Arguments,
    ) -> Result<Execution, ActorProcessingErr> {
        let unstarted = Some((workspace, task));
        Ok(Execution { assignment, unstarted, cancel: CancellationToken::new(), task: None })
    }

    async fn post_start(
        &self,
        myself: ActorRef<ExecutorMsg>,
        this: &mut Execution,
    ) -> Result<(), ActorProcessingErr> {
        let Some((workspace, task)) = this.unstarted.take() else { return Ok(()) };
        let Assignment { supervisor, shared, call, capture, span } = &this.assignment;
        let (supervisor, shared, call) = (supervisor.clone(), shared.clone(), *call);
        let signal = move |signal| tell(&supervisor, Report::Signalled { call, signal }.into());
        let context = Context::new(workspace, call, this.cancel.clone(), capture.clone(), signal);
        let work = async move {
            let running = std::panic::AssertUnwindSafe(async {
                match task {
                    Task::Call { tool, input } => shared.toolbox.call(&tool, input, context).await,
                    Task::Finish(plan) => Toolbox::finish(plan, context).await,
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
