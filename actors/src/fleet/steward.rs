//! A program's own steps around each task of a fleet.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use troupe_core::{Outcome, SessionId};
use troupe_fleet::{FleetTask, TaskReport};

use crate::Runtime;
use crate::session::Services;

/// Prepares a fleet's tasks, and decides the outcome of each.
///
/// A step that is cancelled, or cut short by a crash, runs again on a resume with the same session,
/// so steps should be idempotent. A task that starts afresh gets a new session.
pub trait Steward: Send + Sync + 'static {
    /// The command to suggest to a user who tries to resume the fleet without this steward.
    fn resume_command(&self) -> String;

    /// The runtime whose config and rules `task` runs under, if not the fleet's. That runtime must
    /// have the same home, and should have the same [`SharedResources`](crate::SharedResources).
    fn runtime(&self, task: &FleetTask) -> Option<&Runtime>;

    /// Runs before `session` is opened. Returning an outcome ends the task without a session.
    fn prepare<'a>(
        &'a self,
        task: &'a FleetTask,
        session: &'a SessionId,
    ) -> BoxFuture<'a, Option<Outcome>>;

    /// Runs after `session` has closed, whether or not it succeeded. Returns the task's outcome.
    fn judge<'a>(
        &'a self,
        task: &'a FleetTask,
        session: &'a SessionId,
        report: &'a TaskReport,
    ) -> BoxFuture<'a, Outcome>;
}

impl fmt::Debug for dyn Steward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steward").finish_non_exhaustive()
    }
}

/// The services that `task` runs with: those of the steward's runtime for the task, or the fleet's.
pub(super) fn services_for_task<'a>(
    task: &FleetTask,
    steward: Option<&'a dyn Steward>,
    fleet_services: &'a Arc<Services>,
) -> &'a Arc<Services> {
    match steward.and_then(|steward| steward.runtime(task)) {
        Some(runtime) => &runtime.services,
        None => fleet_services,
    }
}

/// A command of the program's own that may run an agent's code, as a task's `verify` does.
/// [`Runtime::run_chore`] runs it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chore {
    /// The command line, for bash.
    pub command: String,
    /// The working folder, which is also the project that the command is confined to.
    pub folder: PathBuf,
    /// The file that gets the whole output, if the output is too long for the error.
    pub log: PathBuf,
    /// Extra environment variables.
    pub variables: Vec<(String, String)>,
    /// The timeout, and the name of the setting that it comes from. Defaults to `limits.check_time`.
    pub time: Option<(Duration, &'static str)>,
}

impl Chore {
    /// A chore with no extra variables and the default timeout.
    pub fn new(command: impl Into<String>, folder: PathBuf, log: PathBuf) -> Self {
        Self { command: command.into(), folder, log, variables: Vec::new(), time: None }
    }
}
