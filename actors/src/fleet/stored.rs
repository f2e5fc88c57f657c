//! Fleets on disk, which can be read and cancelled without a runtime.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use troupe_fleet::{FleetFiles, FleetProgress, Schedule, TaskReport, TaskStatus};
use troupe_journal::{Store, Summary};

use crate::Error;

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The state of a fleet at the moment that its journal was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredFleet {
    /// The fleet's name.
    pub id: String,
    /// The project folder.
    pub cwd: PathBuf,
    /// Whether some process is running the fleet.
    pub is_running: bool,
    /// When the journal was last written.
    pub updated: SystemTime,
    /// The counts of tasks by status, and what they have spent.
    pub progress: FleetProgress,
    /// Why a running task's request is waiting for a retry, if any is.
    pub retrying: Option<String>,
    /// Every task, in the plan's order.
    pub tasks: Vec<Arc<TaskReport>>,
}

impl StoredFleet {
    /// The names of the fleets under `home`, the most recently written first.
    pub fn ids(home: &Path) -> Vec<String> {
        FleetFiles::all(home).iter().map(|files| files.id().into()).collect()
    }

    /// Reads the fleet called `id`.
    pub fn read(home: &Path, id: &str) -> Result<Self, Error> {
        let files = FleetFiles::new(home, id)?;
        let is_running = files.is_running();
        let mut schedule = files.read_schedule()?;
        if !is_running {
            schedule.mark_unfinished(None);
        }

        let updated = files.journal().metadata().and_then(|metadata| metadata.modified());
        Ok(Self {
            id: id.into(),
            cwd: schedule.plan().cwd.clone().unwrap_or_default(),
            is_running,
            updated: updated.unwrap_or(SystemTime::UNIX_EPOCH),
            progress: schedule.progress(),
            retrying: find_retry_cause(&schedule, &Store::new(home)),
            tasks: schedule.reports().collect(),
        })
    }

    /// Cancels the fleet called `id`, whichever process runs it, and waits until it has stopped. Returns
    /// whether the fleet was running.
    pub async fn cancel(home: &Path, id: &str) -> Result<bool, Error> {
        let files = FleetFiles::new(home, id)?;
        if !files.is_running() {
            // Reading fails if there is no such fleet.
            files.read_schedule()?;
            return Ok(false);
        }

        files.request_stop()?;
        // A resume that comes straight after the stop removes the request.
        while files.is_running() && files.is_stop_requested() {
            tokio::time::sleep(STOP_POLL_INTERVAL).await;
        }
        Ok(true)
    }
}

/// Finds the first running task whose request is waiting for a retry, and returns the cause.
fn find_retry_cause(schedule: &Schedule, store: &Store) -> Option<String> {
    for task in 0..schedule.plan().tasks.len() {
        if schedule.report(task).status == TaskStatus::Running
            && let Some(session) = &schedule.attempts(task).session
            && let Some(files) = store.get(session)
            && let Ok(summary) = Summary::read(&files)
            && summary.retrying.is_some()
        {
            return summary.retrying;
        }
    }
    None
}
