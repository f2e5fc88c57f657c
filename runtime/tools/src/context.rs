//! What one call may use and ask for.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use troupe_core::{Autonomy, CallId, Event, HookRun, Question};

use crate::changes::ChangePeriod;
use crate::delegate::Delegate;
use crate::resources::WorkKind;
use crate::{Capture, ToolError, Toolbox, Workspace};

/// What a running call asks of the supervisor that runs it.
#[derive(Debug)]
pub enum Signal {
    /// Journal this event, then say so.
    Record(Box<Event>, oneshot::Sender<()>),
    /// Answer the caller with a job's id, and let the call go on.
    Detach {
        /// Whether the run waits for the job.
        wake: bool,
        /// Whether it has yet to start, for want of descriptors or processes.
        is_queued: bool,
    },
    /// The call waits for the user, so no other should wait for it.
    Pause,
    /// Put this to the user, and give the answer if one comes.
    Ask(Box<Question>, oneshot::Sender<Option<String>>),
}

/// What the user is told of a call that needs leave, as in an `Approval`.
#[allow(missing_docs, reason = "they are documented there")]
pub struct Plea {
    pub needs: Autonomy,
    pub reason: String,
    pub diff: Option<String>,
    pub always: Option<String>,
}

/// Puts a call to the user.
pub type Asker = Arc<dyn Fn(Plea) -> BoxFuture<'static, Option<bool>> + Send + Sync>;

/// One call's view of its session.
#[derive(Clone)]
pub struct Context {
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) call: CallId,
    pub(crate) tool: Arc<str>,
    /// The tools that it is one of.
    pub(crate) toolbox: Toolbox,
    pub(crate) asker: Option<Asker>,
    /// The hook that wants the user to be asked about it.
    pub(crate) question: Option<Arc<HookRun>>,
    /// Its input, if a hook is to be told of it afterwards.
    pub(crate) watched_input: Option<Arc<Value>>,
    pub(crate) delegate: Option<Arc<dyn Delegate>>,
    pub(crate) cancel: CancellationToken,
    /// Output that the model can read while the call still runs.
    pub(crate) capture: Capture,
    pub(crate) signal: Arc<dyn Fn(Signal) + Send + Sync>,
    detached: Arc<std::sync::OnceLock<()>>,
    /// Set once it may change files in ways of its own, and dropped when it ends.
    changing: Arc<std::sync::OnceLock<ChangePeriod>>,
}

impl Context {
    /// For the host of a call.
    #[doc(hidden)]
    pub fn new(
        workspace: Arc<Workspace>,
        call: CallId,
        tool: &str,
        cancel: CancellationToken,
        capture: Capture,
        signal: impl Fn(Signal) + Send + Sync + 'static,
    ) -> Self {
        let (signal, detached) = (Arc::new(signal), Arc::default());
        Self {
            tool: tool.into(),
            toolbox: Toolbox::empty(),
            asker: None,
            question: None,
            watched_input: None,
            delegate: None,
            workspace,
            call,
            cancel,
            capture,
            signal,
            detached,
            changing: Arc::default(),
        }
    }

    /// For the host of a call that may start sub-agents.
    #[doc(hidden)]
    pub fn delegating(self, delegate: Option<Arc<dyn Delegate>>) -> Self {
        Self { delegate, ..self }
    }

    /// For the host of a call that can be put to the user.
    #[doc(hidden)]
    pub fn asking(self, asker: Option<Asker>) -> Self {
        Self { asker, ..self }
    }

    /// The project's folder.
    pub fn project(&self) -> &std::path::Path {
        &self.workspace.root
    }

    /// Ends when the call is to stop.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// The same call, under another of its tool's names.
    pub(crate) fn as_tool(&self, tool: Arc<str>) -> Self {
        Self { tool, ..self.clone() }
    }

    /// Whether the result goes to a program, which wants all of it, and not into the context.
    pub(crate) fn feeds_script(&self) -> bool {
        self.call.parent().is_some() && self.detached.get().is_none()
    }

    pub(crate) fn detach(&self, wake: bool, is_queued: bool) {
        self.detached.get_or_init(|| (self.signal)(Signal::Detach { wake, is_queued }));
    }

    /// Ends once what the call does to the project's files can be told and undone.
    pub(crate) async fn before_change(&self, discards_work: bool) -> Result<(), ToolError> {
        let period = self.cancel.run_until_cancelled(self.workspace.before_change(discards_work));
        if let Some(period) = period.await.ok_or(ToolError::Cancelled)? {
            let _ = self.changing.set(period);
        }
        Ok(())
    }

    pub(crate) fn check_cancelled(&self) -> Result<(), ToolError> {
        if self.cancel.is_cancelled() { Err(ToolError::Cancelled) } else { Ok(()) }
    }

    /// Journals `event`. What is returned ends once that is done, and fails if it cannot be.
    pub(crate) fn record(&self, event: Event) -> oneshot::Receiver<()> {
        let (done, recorded) = oneshot::channel();
        (self.signal)(Signal::Record(event.into(), done));
        recorded
    }

    /// Runs `work` off the async threads, once there is room for it. A panic in it is the caller's.
    pub(crate) async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let kind = match &*self.tool {
            "Grep" | "Glob" => WorkKind::Search,
            _ => WorkKind::FileTool,
        };
        let permit = self.workspace.machine.resources.acquire(kind).await;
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
