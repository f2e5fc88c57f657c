//! What a session has done to the project's files, by any means.
//!
//! The file tools journal each change that they make. For all else, snapshots are taken before a run's
//! first command, hook or sub-agent, around a command that may discard work, and when the run ends.

mod attribution;
mod history;
mod tracker;

pub(crate) use attribution::RecentWrites;
pub use history::FileHistory;
pub(crate) use history::FileVersions;
pub(crate) use tracker::{ChangePeriod, may_discard_work};
pub use tracker::{ChangeTracker, EventRecorder, close_after_crash};
