//! How tasks and fleets stand.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_core::{KeptWork, Outcome, RefusedCall, SessionId, Tally};

/// How far along a task is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It has not begun.
    #[default]
    Waiting,
    /// It is under way.
    Running,
    /// The agent answered, and any `verify` command succeeded.
    Done,
    /// It did not come to that. A resume tries it again only if asked to.
    Failed,
    /// It needs a task that failed.
    Skipped,
    /// The fleet stopped before it ended. A resume goes on with it.
    Unfinished,
}

/// How a task ended, or how it stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskReport {
    /// Its id.
    pub task: String,
    /// How far along it is.
    pub status: TaskStatus,
    /// How it ended, if it has.
    pub outcome: Option<Outcome>,
    /// The model's last words.
    pub answer: String,
    /// The same as a value, if the task has a schema and they fit it.
    pub structured: Option<Value>,
    /// Its latest session.
    pub session_id: Option<SessionId>,
    /// The attempts of that session.
    pub attempts: u32,
    /// What all its sessions have spent.
    pub tally: Tally,
    /// How long it took since it was last started or resumed.
    pub duration: Duration,
    /// The files that it changed.
    pub files_changed: Vec<PathBuf>,
    /// The calls that its latest session was not allowed, with those of its sub-agents.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedCall>,
    /// What it left in a worktree.
    pub kept: Option<KeptWork>,
    /// The worker that ran it, in a fleet on many machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub worker: Option<String>,
    /// The row that it was made from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub row: Vec<(String, String)>,
}

impl TaskReport {
    /// Why it is not done, if it has ended so.
    pub fn message(&self) -> Option<&str> {
        match self.outcome.as_ref()? {
            Outcome::Stopped { message, .. } | Outcome::Failed { message } => Some(message),
            _ => None,
        }
    }
}

/// A fleet in numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FleetProgress {
    /// Tasks that have not begun.
    pub waiting: usize,
    /// Those under way.
    pub running: usize,
    /// Those that are done.
    pub done: usize,
    /// Those that failed.
    pub failed: usize,
    /// Those that need one that failed.
    pub skipped: usize,
    /// Those that a stop cut short.
    pub unfinished: usize,
    /// What they have all spent.
    pub tally: Tally,
}

impl FleetProgress {
    /// How many tasks there are.
    pub fn tasks(&self) -> usize {
        self.waiting + self.running + self.done + self.failed + self.skipped + self.unfinished
    }

    pub(crate) fn count(&mut self, status: TaskStatus) -> &mut usize {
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
