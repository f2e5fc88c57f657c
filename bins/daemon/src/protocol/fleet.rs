//! The methods of a fleet.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use troupe_actors::fleet::{
    FleetOptions, FleetPlan, FleetProgress, FleetTask, StoredFleet, TaskReport,
};
use troupe_actors::{Autonomy, Budget, Effort, ModelName, Timestamp, ToolMode};

use super::{Fault, FaultKind, Servers, parse_answer_schema};

/// Declares params that only name a fleet.
macro_rules! fleet_params {
    ($($(#[$meta:meta])* $name:ident)*) => {
        super::params! {
            $($(#[$meta])* pub struct $name {
                /// The fleet's name.
                pub fleet_id: String,
            })*
        }
    };
}

fleet_params! {
    /// Follows a fleet from the start of its run. The updates report each task's end once.
    FleetSubscribe
    /// Waits for a fleet's end.
    FleetWait
    /// Interrupts a fleet's tasks and starts no more. A resume continues them.
    FleetCancel
    /// Describes the sessions of a fleet's running tasks.
    FleetInspect
    /// Reads a fleet's status from its journal, whether or not the fleet is running.
    FleetStatus
    /// Merges the branches of a fleet's finished tasks into a new branch.
    FleetMerge
}

super::params! {
    /// Checks a plan and starts its tasks. The fleet keeps running if the client disconnects.
    #[derive(Default)]
    #[serde(default)]
    pub struct FleetStart {
        /// A fleet file, on the daemon's machine.
        pub file: Option<PathBuf>,
        /// The tasks, if there is no file.
        pub tasks: Vec<Task>,
        /// The project folder.
        pub cwd: Option<PathBuf>,
        /// The model of tasks that name none.
        pub model: Option<ModelName>,
        /// The autonomy of tasks that name none.
        pub auto: Option<Autonomy>,
        /// The fleet's name and limits.
        pub options: FleetOptions,
        /// Additional MCP servers for the tasks.
        pub servers: Servers,
    }

    /// Resumes a stored fleet. A fleet that is already running in this daemon is left as it is.
    pub struct FleetResume {
        /// The fleet's name.
        pub fleet_id: String,
        /// The fleet's new limits.
        #[serde(default)]
        pub options: FleetOptions,
        /// Additional MCP servers for the tasks.
        #[serde(default)]
        pub servers: Servers,
    }

    /// Waits for a subscription's next updates.
    pub struct FleetNext {
        /// The subscription's number.
        pub subscription: u64,
    }

    /// Removes a fleet that is not running, with its sessions, checkouts and merged branches.
    pub struct FleetRemove {
        /// The fleet's name.
        pub fleet_id: String,
        /// Whether to remove unmerged work too.
        #[serde(default)]
        pub force: bool,
    }

    /// Removes old sessions, fleets, snapshots, checkouts and merged branches, and never unmerged work.
    pub struct DaemonGc {
        /// How long something must have been unused to be removed, in milliseconds.
        pub older_than_ms: u64,
        /// Whether to only report what would be removed.
        #[serde(default)]
        pub dry_run: bool,
    }

    /// Lists stored fleets without their tasks, the latest first.
    pub struct FleetList {
        /// The most fleets to list. Defaults to 20.
        pub limit: Option<usize>,
    }

    /// One task of a fleet, which runs as one session. Unset fields come from the config.
    pub struct Task {
        /// The task's name, which is unique in the fleet.
        pub id: String,
        /// What the agent is asked.
        pub prompt: String,
        /// The tasks that must be done first; `*` stands for any text. Their results follow the prompt.
        #[serde(default)]
        pub needs: Vec<String>,
        /// The model.
        pub model: Option<ModelName>,
        /// The model's reasoning effort.
        pub effort: Option<Effort>,
        /// How the model calls tools.
        pub tool_mode: Option<ToolMode>,
        /// The agent's autonomy level.
        pub auto: Option<Autonomy>,
        /// The task's folder, relative to the fleet's.
        pub cwd: Option<PathBuf>,
        /// What the task may spend over all attempts.
        #[serde(default)]
        pub budget: Budget,
        /// A JSON Schema that the agent's answer must fit.
        pub schema: Option<Value>,
        /// A command that must succeed for the task to be done.
        pub verify: Option<String>,
        /// How many times the agent may answer and be verified. Defaults to 1.
        pub attempts: Option<NonZeroU32>,
        /// Whether the task gets a git worktree and a branch of its own.
        #[serde(default)]
        pub worktree: bool,
        /// A command that prepares the worktree.
        pub setup: Option<String>,
    }
}

impl FleetStart {
    /// Builds the requested plan, with its paths as they were given. This reads the file, so it blocks.
    pub fn plan(&self) -> Result<FleetPlan, Fault> {
        let mut plan = match (&self.file, self.tasks.as_slice()) {
            (Some(file), []) => FleetPlan::load(file)?,
            (None, tasks @ [_, ..]) => {
                let tasks: Result<Vec<_>, _> = tasks.iter().cloned().map(Task::build).collect();
                FleetPlan::new(tasks?)
            }
            _ => {
                return Err(
                    FaultKind::InvalidParams.with_message("give either a `file` or `tasks`")
                );
            }
        };

        plan.cwd = self.cwd.clone();
        for task in &mut plan.tasks {
            task.model = task.model.take().or(self.model.clone());
            task.auto = task.auto.or(self.auto);
        }
        Ok(plan)
    }
}

impl Task {
    fn build(self) -> Result<FleetTask, Fault> {
        let mut task = FleetTask::new(self.id, self.prompt);
        for pattern in &self.needs {
            task = task.needs(pattern);
        }
        task.model = self.model;
        task.effort = self.effort;
        task.tool_mode = self.tool_mode;
        task.auto = self.auto;
        task.cwd = self.cwd;
        task.budget = self.budget;
        task.schema = self.schema.map(parse_answer_schema).transpose()?;
        task.verify = self.verify;
        task.attempts = self.attempts;
        task.worktree = self.worktree;
        task.setup = self.setup;
        Ok(task)
    }
}

super::results! {
    /// A fleet that has been started or resumed.
    pub struct LaunchedFleet {
        /// The fleet's name.
        pub fleet_id: String,
        /// Warnings from the launch, for the user.
        pub warnings: Vec<String>,
    }

    /// A fleet's status, as read from its journal.
    pub struct FleetStatusReport {
        /// The fleet's name.
        pub fleet_id: String,
        /// The fleet's project folder.
        pub cwd: PathBuf,
        /// Whether any process is running the fleet.
        pub is_running: bool,
        /// When the fleet's journal was last written.
        pub updated: Timestamp,
        /// How many tasks are in each state.
        pub progress: FleetProgress,
        /// Every task, in the plan's order.
        pub tasks: Vec<Arc<TaskReport>>,
    }
}

impl From<StoredFleet> for FleetStatusReport {
    fn from(fleet: StoredFleet) -> Self {
        let StoredFleet { id, cwd, is_running, updated, progress, tasks, .. } = fleet;
        Self { fleet_id: id, cwd, is_running, updated: updated.into(), progress, tasks }
    }
}
