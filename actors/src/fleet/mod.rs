//! Fleets: many tasks, each a supervised session, under one budget and one journal.
//!
//! ```no_run
//! use troupe_actors::fleet::{FleetOptions, FleetPlan, FleetTask};
//!
//! # async fn example(runtime: troupe_actors::Runtime) -> Result<(), troupe_actors::Error> {
//! let read = |name| FleetTask::new(format!("read-{name}"), format!("What does {name} do?"));
//! let summary = FleetTask::new("summary", "Describe the project.").needs("read-*");
//! let plan = FleetPlan::new([read("core"), read("cli"), summary]);
//! let result = runtime.start_fleet(plan, FleetOptions::default()).await?.wait().await?;
//! println!("{}", result.tasks[2].answer);
//! # Ok(()) }
//! ```

mod actor;
#[cfg(feature = "nats")]
#[path = "../cluster/mod.rs"]
pub mod cluster;
mod dependencies;
mod handle;
mod journal_queue;
mod options;
mod preflight;
mod restrictions;
mod run;
mod runtime;
mod steward;
mod stored;
mod task;
mod updates;

pub use actor::{FleetInternalMsg, FleetMsg};
pub use handle::FleetHandle;
pub use options::FleetOptions;
pub use steward::{Chore, Steward};
pub use stored::StoredFleet;
pub use troupe_fleet::{
    DependencyPattern, FleetError, FleetPlan, FleetProgress, FleetRestrictions, FleetTask,
    PlanIssue, TaskReport, TaskStatus,
};
pub use troupe_git::{Conflict, Merged};
pub use troupe_tools::CheckFailed;
pub use updates::{FleetResult, FleetUpdate, FleetUpdates, Retry};
