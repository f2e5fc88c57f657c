//! Fleets on disk, which can be read and cancelled without a runtime.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use troupe_fleet::{FleetFiles, FleetProgress, TaskReport, TaskStatus};
use troupe_journal::{Store, Summary};

use crate::Error;

const POLL: Duration = Duration::from_millis(50);

/// A fleet as its journal had it when it was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredFleet {
    /// Its name.
    pub id: String,
    /// Its project folder.
    pub cwd: PathBuf,
    /// Whether some process runs it.
    pub is_running: bool,
    /// When its journal was last written.
    pub updated: SystemTime,
    /// Its tasks in numbers.
    pub progress: FleetProgress,
    /// Why a running task's request is waiting to be sent again, if one is.
    pub retrying: Option<String>,
    /// Every task, in the plan's order.
    pub tasks: Vec<Arc<TaskReport>>,
}

impl StoredFleet {
    /// The names of the fleets under `home`, the last written first.
    pub fn ids(home: &Path) -> Vec<String> {
        FleetFiles::all(home).iter().map(|files| files.id().into()).collect()
    }

    /// Reads the fleet called `id`.
    pub fn read(home: &Path, id: &str) -> Result<Self, Error> {
        let files = FleetFiles::new(home, id)?;
        let (is_running, mut schedule) = (files.is_running(), files.read()?);
        if !is_running {
            schedule.leave_unfinished(None);
        }
        let updated = files.journal().metadata().and_then(|it| it.modified());
        let (progress, tasks) = (schedule.progress(), schedule.reports().collect());
        let store = Store::new(home);
        let retrying = |task| {
            let files = store.exactly(schedule.attempts(task).session.as_ref()?)?;
            Summary::read(&files).ok()?.retrying
        };
        let is_running_task = |task: &usize| schedule.report(*task).status == TaskStatus::Running;
        Ok(Self {
            retrying: (0..schedule.plan().tasks.len()).filter(is_running_task).find_map(retrying),
            id: id.into(),
            cwd: schedule.plan().cwd.clone().unwrap_or_default(),
            is_running,
            updated: updated.unwrap_or(SystemTime::UNIX_EPOCH),
            progress,
            tasks,
        })
    }

    /// Cancels the fleet called `id`, whichever process runs it, and waits until it has stopped. Gives
    /// whether it was running.
    pub async fn cancel(home: &Path, id: &str) -> Result<bool, Error> {
        let files = FleetFiles::new(home, id)?;
        if !files.is_running() {
            return Ok(files.read().map(|_| false)?);
        }
        files.ask_to_stop()?;
        // A resume that comes straight after takes the request away.
        while files.is_running() && files.is_asked_to_stop() {
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    }
}
