//! What a running call can use, and what it can ask of its supervisor.

use std::any::Any;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use troupe_core::{Autonomy, CallId, Event, HookRun, JobId, Question, Spend, TerminalReport};
use troupe_process::resources::WorkKind;

use super::Toolbox;
use super::delegate::Delegate;
use crate::changes::ChangePeriod;
use crate::commands::OutputCapture;
use crate::error::ToolError;
use crate::workspace::Workspace;

/// A message from a running call to its supervisor.
#[derive(Debug)]
pub enum CallSignal {
    /// Journal this event, and reply once it is written.
    Record(Box<Event>, oneshot::Sender<()>),
    /// Answer the caller with a job's id, and let the call continue in the background.
    Detach {
        /// Whether the run waits for the job.
        wake: bool,
        /// Whether the job is still waiting for file descriptors or processes to start.
        is_queued: bool,
    },
    /// Like `Detach`, for a command on a terminal that has gone quiet or has ended.
    DetachTerminal(Box<TerminalReport>),
    /// The call's result holds the final result of this job.
    DeliversJob(JobId),
    /// The call is waiting for the user or a terminal, so other calls should not wait for it.
    Pause,
    /// Ask the user this question, and reply with the answer, if there is one.
    Ask(Box<Question>, oneshot::Sender<Option<String>>),
    /// Reserve this much in every budget. Reply with what holds the room until it is dropped, or
    /// with why a budget cannot pay.
    Reserve(Box<Spend>, oneshot::Sender<Result<Box<dyn Any + Send>, String>>),
    /// Drop this reservation, after the spending that was recorded before it has been charged.
    Release(Box<dyn Any + Send>),
}

/// A request for the user's approval of a call.
pub struct ApprovalRequest {
    /// The autonomy level that the call needs.
    pub required_autonomy: Autonomy,
    /// Why the call needs approval.
    pub reason: String,
    /// The changes that the call would make to files.
    pub diff: Option<String>,
    /// What "always allow" would cover, if the user may choose that.
    pub always_allow_scope: Option<String>,
}

/// Asks the user to approve a call. Returns `None` if no answer comes.
pub type ApprovalFn =
    Arc<dyn Fn(ApprovalRequest) -> BoxFuture<'static, Option<bool>> + Send + Sync>;

/// One call's access to its session.
#[derive(Clone)]
pub struct Context {
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) call: CallId,
    pub(crate) tool: Arc<str>,
    /// The toolbox that the tool was called from.
    pub(crate) toolbox: Toolbox,
    /// Set if the user can be asked for approval.
    pub(crate) approver: Option<ApprovalFn>,
    /// The hook that requires the user's approval of this call, if any.
    pub(super) asking_hook: Option<Arc<HookRun>>,
    /// The call's input, kept only if a hook runs after the call.
    pub(super) input_for_hooks: Option<Arc<Value>>,
    pub(crate) delegate: Option<Arc<dyn Delegate>>,
    pub(crate) cancel: CancellationToken,
    /// Output that the model can read while the call is still running.
    pub(crate) capture: OutputCapture,
    pub(crate) signal: Arc<dyn Fn(CallSignal) + Send + Sync>,
    /// Set once the call has become a background job.
    detached: Arc<OnceLock<()>>,
    /// Set once the call may change files without journalling them. Closes when the call ends.
    change_period: Arc<OnceLock<ChangePeriod>>,
}

impl Context {
    /// Creates the context for one call. Only the runtime uses this.
    #[doc(hidden)]
    pub fn new(
        workspace: Arc<Workspace>,
        call: CallId,
        tool: &str,
        cancel: CancellationToken,
        capture: OutputCapture,
        signal: impl Fn(CallSignal) + Send + Sync + 'static,
    ) -> Self {
        Self {
            workspace,
            call,
            tool: tool.into(),
            toolbox: Toolbox::empty(),
            approver: None,
            asking_hook: None,
            input_for_hooks: None,
            delegate: None,
            cancel,
            capture,
            signal: Arc::new(signal),
            detached: Arc::default(),
            change_period: Arc::default(),
        }
    }

    /// Lets the call start sub-agents.
    #[doc(hidden)]
    pub fn with_delegate(self, delegate: Option<Arc<dyn Delegate>>) -> Self {
        Self { delegate, ..self }
    }

    /// Lets the call ask the user for approval.
    #[doc(hidden)]
    pub fn with_approver(self, approver: Option<ApprovalFn>) -> Self {
        Self { approver, ..self }
    }

    /// The project's folder.
    pub fn project(&self) -> &Path {
        &self.workspace.root
    }

    /// Completes when the call is cancelled.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    pub(crate) fn check_cancelled(&self) -> Result<(), ToolError> {
        if self.cancel.is_cancelled() { Err(ToolError::Cancelled) } else { Ok(()) }
    }

    /// A copy of the context under another name for the tool, for checking rules against that name.
    pub(super) fn with_tool_name(&self, tool: Arc<str>) -> Self {
        Self { tool, ..self.clone() }
    }

    /// Whether the result goes to a Script, which needs all of it, rather than to the model.
    pub(crate) fn returns_to_script(&self) -> bool {
        self.call.parent().is_some() && self.detached.get().is_none()
    }

    /// Turns the call into a background job, unless it already is one. See [`CallSignal::Detach`].
    pub(crate) fn detach(&self, wake: bool, is_queued: bool) {
        self.detached.get_or_init(|| (self.signal)(CallSignal::Detach { wake, is_queued }));
    }

    /// Whether the call has become a background job.
    pub(crate) fn is_detached(&self) -> bool {
        self.detached.get().is_some()
    }

    /// Turns the call into a background job, and answers the caller with `report`.
    pub(crate) fn detach_terminal(&self, report: TerminalReport) {
        self.detached.get_or_init(|| (self.signal)(CallSignal::DetachTerminal(report.into())));
    }

    /// Waits for any snapshot that is needed to list and undo the call's changes to files.
    pub(crate) async fn before_change(&self, discards_work: bool) -> Result<(), ToolError> {
        let period = self.cancel.run_until_cancelled(self.workspace.before_change(discards_work));
        let _ = self.change_period.set(period.await.ok_or(ToolError::Cancelled)?);
        Ok(())
    }

    /// Cuts an error's `text` to the size of a result. The cut says how to read the rest.
    pub(crate) fn clip_error(&self, text: &str) -> String {
        let mut text = text.to_owned();
        // Mask first, because clipping could leave an unrecognisable part of a secret.
        self.workspace.host_env.secrets.mask(&mut text);
        let log = self.workspace.files.log_path(self.call, "error.log");
        OutputCapture::clip(&text, self.workspace.output_chars, log)
    }

    /// Journals `event`. The receiver completes once the event is written, and fails if it is not.
    pub(crate) fn record(&self, event: Event) -> oneshot::Receiver<()> {
        record_event(&*self.signal, event)
    }

    /// Runs `work` on a blocking thread, once the machine has room for work of this `kind`. A panic
    /// in `work` is resumed in the caller.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        self,
        kind: WorkKind,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let permit = self.workspace.host_env.resources.acquire(kind).await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&self)
        });

        match task.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => Err(ToolError::Cancelled),
        }
    }
}

pub(super) fn record_event(signal: &dyn Fn(CallSignal), event: Event) -> oneshot::Receiver<()> {
    let (sender, receiver) = oneshot::channel();
    signal(CallSignal::Record(event.into(), sender));
    receiver
}
