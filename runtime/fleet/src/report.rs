//! The status of tasks and fleets.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_core::{Outcome, RefusedCall, SessionId, Spend, WorktreeResult};

/// The status of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// The task has not started.
    #[default]
    Waiting,
    /// The task is running.
    Running,
    /// The agent answered, and any `verify` command succeeded.
    Done,
    /// The task failed. A resume retries it only on request.
    Failed,
    /// The task needs a task that failed.
    Skipped,
    /// The fleet stopped before the task ended. A resume continues the task.
    Unfinished,
}

/// A task's result, or its current state if it has not ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskReport {
    /// The task's id.
    pub task: String,
    /// The task's status.
    pub status: TaskStatus,
    /// How the task ended, if it has.
    pub outcome: Option<Outcome>,
    /// The model's final answer.
    pub answer: String,
    /// The answer as JSON, if the task has a schema and the answer matches it.
    pub structured: Option<Value>,
    /// The task's latest session.
    pub session_id: Option<SessionId>,
    /// The number of attempts in that session.
    pub attempts: u32,
    /// What all the task's sessions have spent.
    pub tally: Spend,
    /// How long the task ran since it was last started or resumed.
    pub duration: Duration,
    /// The files that the task changed.
    pub files_changed: Vec<PathBuf>,
    /// The calls that were refused in the latest session, including its sub-agents.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedCall>,
    /// The work that the task left in a worktree.
    pub kept: Option<WorktreeResult>,
    /// The worker that ran the task, in a fleet on many machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub worker: Option<String>,
    /// The row that the task was made from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub row: Vec<(String, String)>,
}

impl TaskReport {
    /// The reason, if the task was stopped or failed.
    pub fn message(&self) -> Option<&str> {
        match self.outcome.as_ref()? {
            Outcome::Stopped { message, .. } | Outcome::Failed { message } => Some(message),
            _ => None,
        }
    }
}

/// The number of a fleet's tasks in each status, and their spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FleetProgress {
    /// Tasks that have not begun.
    pub waiting: usize,
    /// Tasks that are running.
    pub running: usize,
    /// Tasks that are done.
    pub done: usize,
    /// Tasks that failed.
    pub failed: usize,
    /// Tasks that need a failed task.
    pub skipped: usize,
    /// Tasks that were interrupted when the fleet stopped.
    pub unfinished: usize,
    /// What all tasks have spent.
    pub tally: Spend,
}

impl FleetProgress {
    /// How many tasks there are.
    pub fn tasks(&self) -> usize {
        self.waiting + self.running + self.done + self.failed + self.skipped + self.unfinished
    }

    pub(crate) fn count_mut(&mut self, status: TaskStatus) -> &mut usize {
        match status {
            TaskStatus::Waiting => &mut self.waiting,
            TaskStatus::Running => &mut self.running,
            TaskStatus::Done => &mut self.done,
            TaskStatus::Failed => &mut self.failed,
            TaskStatus::Skipped => &mut self.skipped,
            TaskStatus::Unfinished => &mut self.unfinished,
        }
    }
}
