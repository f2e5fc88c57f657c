//! A program's own steps around each task of a fleet.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use troupe_core::{Autonomy, Outcome, SessionId};
use troupe_fleet::{FleetTask, TaskReport};
use troupe_tools::{Check, CheckFailed};

use crate::base::real_folder;
use crate::session::Services;
use crate::{Error, Runtime};

/// Prepares a fleet's tasks, and says how each came out. A step that is cancelled, or cut short by a
/// crash, is taken again on a resume, with the same session. A task that starts afresh has a new one.
pub trait Steward: Send + Sync + 'static {
    /// What to run instead, for whoever tries to resume the fleet without it.
    fn resume_command(&self) -> String;

    /// The runtime whose config and rules `task` runs under, if not the fleet's. It must have the same
    /// home, and should have the same [`Commons`](crate::Commons).
    fn runtime(&self, task: &FleetTask) -> Option<&Runtime>;

    /// Comes before `session` is opened. An outcome ends the task there.
    fn prepare<'a>(
        &'a self,
        task: &'a FleetTask,
        session: &'a SessionId,
    ) -> BoxFuture<'a, Option<Outcome>>;

    /// Comes once it has closed, however it ended, and gives the task's outcome.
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

pub(super) fn runtime_of<'a>(
    task: &FleetTask,
    steward: Option<&'a dyn Steward>,
    fleets: &'a Arc<Services>,
) -> &'a Arc<Services> {
    steward.and_then(|it| it.runtime(task)).map_or(fleets, |runtime| &runtime.services)
}

/// A command of the program's own that may run an agent's code, as a task's `verify` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chore {
    /// Text for bash.
    pub command: String,
    /// Where it starts, and the project that it is confined to.
    pub folder: PathBuf,
    /// The file for all its output, if that is too long for its error.
    pub log: PathBuf,
    /// What it gets beside the environment.
    pub variables: Vec<(String, String)>,
    /// The longest that it may take and the setting that says so, if not `limits.check_time`.
    pub time: Option<(Duration, &'static str)>,
}

impl Chore {
    /// One with no variables or time of its own.
    pub fn new(command: impl Into<String>, folder: PathBuf, log: PathBuf) -> Self {
        Self { command: command.into(), folder, log, variables: Vec::new(), time: None }
    }
}

impl Runtime {
    /// Runs `chore` without the providers' keys, confined as at `medium`. Whatever it started ends with
    /// it. The inner result is the command's.
    pub async fn run_chore(&self, chore: Chore) -> Result<Result<(), CheckFailed>, Error> {
        let (services, folder) = (&self.services, real_folder(Some(&chore.folder))?);
        let usual = (services.config.limits.check_time, "limits.check_time");
        let (time, limit) = chore.time.unwrap_or(usual);
        let check = Check {
            machine: &services.machine,
            rights: &services.rights(&folder, Autonomy::Medium)?,
            variables: &chore.variables,
            time,
            limit,
            log: chore.log,
        };
        Ok(check.run(&chore.command, &folder).await)
    }
}
