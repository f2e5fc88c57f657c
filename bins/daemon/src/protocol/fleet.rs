//! The methods of a fleet.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use troupe_actors::fleet::{
    FleetOptions, FleetPlan, FleetProgress, FleetTask, StoredFleet, TaskReport,
};
use troupe_actors::{Autonomy, Budget, Effort, ModelName, Timestamp, ToolMode};

use super::{Cause, Fault, Servers, parse_answer_schema};

/// Params that only name a fleet.
macro_rules! of_a_fleet {
    ($($(#[$meta:meta])* $name:ident)*) => {
        super::params! {
            $($(#[$meta])* pub struct $name {
                /// The fleet's name.
                pub fleet_id: String,
            })*
        }
    };
}

of_a_fleet! {
    /// Follows a fleet from the start of its run. Every task ends in the updates once.
    FleetSubscribe
    /// Waits for a fleet's end.
    FleetWait
    /// Interrupts a fleet's tasks and starts no more. A resume goes on with them.
    FleetCancel
    /// Describes the sessions of a fleet's running tasks.
    FleetInspect
    /// Reads a fleet's journal, whether or not it runs.
    FleetStatus
    /// Joins the branches of a fleet's tasks that are done on a new branch.
    FleetMerge
}

super::params! {
    /// Checks a plan and starts its tasks. The fleet goes on if the client leaves.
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
        /// Its name and limits.
        pub options: FleetOptions,
        /// More MCP servers for its tasks.
        pub servers: Servers,
    }

    /// Goes on with a stored fleet. One that runs in this daemon is joined as it is.
    pub struct FleetResume {
        /// The fleet's name.
        pub fleet_id: String,
        /// Its limits from now on.
        #[serde(default)]
        pub options: FleetOptions,
        /// More MCP servers for its tasks.
        #[serde(default)]
        pub servers: Servers,
    }

    /// Waits for a subscription's next updates.
    pub struct FleetNext {
        /// Its number.
        pub subscription: u64,
    }

    /// Removes a fleet that is not running, with its sessions, checkouts and merged branches.
    pub struct FleetRemove {
        /// Its name.
        pub fleet_id: String,
        /// Whether its unmerged work goes too.
        #[serde(default)]
        pub force: bool,
    }

    /// Removes old sessions, fleets, snapshots, checkouts and merged branches, and never unmerged work.
    pub struct DaemonGc {
        /// For how long they have not been used.
        pub older_than_ms: u64,
        /// Whether it only tells what it would remove.
        #[serde(default)]
        pub dry_run: bool,
    }

    /// Lists stored fleets without their tasks, the latest first.
    pub struct FleetList {
        /// How many; 20 unless set.
        pub limit: Option<usize>,
    }

    /// The work of one session. What is left unset comes from the config.
    pub struct Task {
        /// Its name, which no other task has.
        pub id: String,
        /// What the agent is asked.
        pub prompt: String,
        /// The tasks that must be done first; `*` stands for any text. Their results follow the prompt.
        #[serde(default)]
        pub needs: Vec<String>,
        /// Who answers.
        pub model: Option<ModelName>,
        /// How long it reasons.
        pub effort: Option<Effort>,
        /// How it calls tools.
        pub tool_mode: Option<ToolMode>,
        /// What it may do.
        pub auto: Option<Autonomy>,
        /// Its folder, from the fleet's.
        pub cwd: Option<PathBuf>,
        /// What it may spend over all attempts.
        #[serde(default)]
        pub budget: Budget,
        /// A JSON Schema that its answer must fit.
        pub schema: Option<Value>,
        /// A command that must succeed for the task to be done.
        pub verify: Option<String>,
        /// How often the agent may answer and be verified; once unless set.
        pub attempts: Option<NonZeroU32>,
        /// Whether it gets a git worktree and a branch of its own.
        #[serde(default)]
        pub worktree: bool,
        /// A command that prepares that worktree.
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
            _ => return Err(Cause::InvalidParams.because("give either a `file` or `tasks`")),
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
    /// A fleet that runs.
    pub struct Launched {
        /// Its name.
        pub fleet_id: String,
        /// What the user should know of its start.
        pub warnings: Vec<String>,
    }

    /// A fleet as its journal has it.
    pub struct FleetStanding {
        /// Its name.
        pub fleet_id: String,
        /// Its project folder.
        pub cwd: PathBuf,
        /// Whether some process runs it.
        pub is_running: bool,
        /// When its journal was last written.
        pub updated: Timestamp,
        /// Its tasks in numbers.
        pub progress: FleetProgress,
        /// Every task, in the plan's order.
        pub tasks: Vec<Arc<TaskReport>>,
    }
}

impl From<StoredFleet> for FleetStanding {
    fn from(fleet: StoredFleet) -> Self {
        let StoredFleet { id, cwd, is_running, updated, progress, tasks, .. } = fleet;
        Self { fleet_id: id, cwd, is_running, updated: updated.into(), progress, tasks }
    }
}
