//! The interface through which the `Task` tool has a sub-agent do some work.

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use troupe_core::limits::Budget;
use troupe_core::{ModelName, Outcome, Schema, SessionId, Spend, WorktreeResult};

use crate::error::ToolError;

/// The name of the tool that starts sub-agents.
pub const TASK: &str = "Task";

/// Starts sub-agents for one call, or sends them further prompts.
pub trait Delegate: Send + Sync {
    /// Starts or resumes the sub-agent. Its work should end soon after `cancel` is cancelled.
    fn assign(
        &self,
        request: TaskRequest,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<TaskAssignment, ToolError>>;
}

/// The validated input of a `Task` call.
#[derive(Clone)]
pub struct TaskRequest {
    /// The prompt for the sub-agent.
    pub prompt: String,
    /// The name of the agent type.
    pub agent_type: Option<String>,
    /// The model. Defaults to the agent type's, then the parent's.
    pub model: Option<ModelName>,
    /// The schema that the answer must match.
    pub schema: Option<Schema>,
    /// What the sub-agent may spend on this task.
    pub budget: Budget,
    /// Whether the sub-agent works in its own worktree.
    pub worktree: bool,
    /// The session or job id of an earlier sub-agent to prompt, instead of starting a new one.
    pub resume: Option<String>,
}

/// The outcome of [`Delegate::assign`].
pub enum TaskAssignment {
    /// The prompt went to this running sub-agent, whose answer goes to the call that started it.
    Steered(SessionId),
    /// A future that does the work.
    Working(BoxFuture<'static, Result<SubAgentReport, ToolError>>),
}

/// How a sub-agent's run ended.
pub struct SubAgentReport {
    /// The sub-agent's session.
    pub agent: SessionId,
    /// Whether the run finished, stopped or failed.
    pub outcome: Outcome,
    /// The sub-agent's final message.
    pub answer: String,
    /// The answer as JSON, if it matches the requested schema.
    pub structured: Option<Value>,
    /// The files that the sub-agent's file tools changed.
    pub files_changed: Vec<PathBuf>,
    /// The work that the sub-agent left in a worktree.
    pub worktree_result: Option<WorktreeResult>,
    /// What the sub-agent spent.
    pub spend: Spend,
}
