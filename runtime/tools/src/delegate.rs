//! What `Task` needs of whoever runs it: a way to have another session do some work.

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use troupe_core::config::Budget;
use troupe_core::{KeptWork, ModelName, Outcome, Schema, SessionId, Tally};

use crate::ToolError;

/// The name of the tool that delegates.
pub const TASK: &str = "Task";

/// Starts and steers the sub-agents of one call.
pub trait Delegate: Send + Sync {
    /// Finds or chooses the sub-agent. The work is to end soon after `cancel` does.
    fn assign(
        &self,
        errand: Errand,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<Assigned, ToolError>>;
}

/// A checked call of `Task`.
#[derive(Clone)]
pub struct Errand {
    /// What to tell the sub-agent.
    pub prompt: String,
    /// The name of its type.
    pub kind: Option<String>,
    /// Its model, if not its type's or its parent's.
    pub model: Option<ModelName>,
    /// What its answer must fit.
    pub schema: Option<Schema>,
    /// What it may spend on this.
    pub budget: Budget,
    /// Whether it gets a worktree.
    pub worktree: bool,
    /// The session or job of an earlier sub-agent, to tell instead of a new one.
    pub resume: Option<String>,
}

/// What came of handing out an [`Errand`].
pub enum Assigned {
    /// It was passed to this sub-agent, whose answer goes to the call that set it to work.
    Steered(SessionId),
    /// The work, which has yet to be done.
    Working(BoxFuture<'static, Result<Report, ToolError>>),
}

/// How a sub-agent's run ended.
pub struct Report {
    /// Its session.
    pub agent: SessionId,
    /// Whether it finished.
    pub outcome: Outcome,
    /// Its last words.
    pub answer: String,
    /// The same as a value, if they fit a schema.
    pub structured: Option<Value>,
    /// What its file tools changed.
    pub files_changed: Vec<PathBuf>,
    /// What it left in a worktree.
    pub kept: Option<KeptWork>,
    /// What it spent.
    pub tally: Tally,
}
