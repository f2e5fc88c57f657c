//! What a session has done to the project's files, by any means.
//!
//! The file tools journal each change that they make. Other changes are found with snapshots, which
//! are taken around the commands, hooks and sub-agents of each response, and before a command that
//! may discard work.

mod attribution;
mod heartbeat;
mod history;
mod tracker;

pub(crate) use attribution::SessionActivity;
pub use history::FileHistory;
pub(crate) use history::FileVersions;
pub(crate) use tracker::{ChangePeriod, TrackedProject, may_discard_work};
pub use tracker::{ChangeTracker, EventRecorder, snapshot_unfinished_run};
