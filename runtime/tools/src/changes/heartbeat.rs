//! Leaving word on the disk that a session's commands still run, so that what the user changes after a
//! crash is not taken for theirs.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::SessionFiles;

const INTERVAL: Duration = Duration::from_secs(1);

/// An empty file in a session's folder, whose time is when its commands were last known to run.
#[derive(Clone)]
pub(super) struct Heartbeat(PathBuf);

impl Heartbeat {
    pub(super) fn of(session: &SessionFiles) -> Self {
        Self(session.folder().join("heartbeat"))
    }

    /// Sets that time again and again, until what it gives is dropped.
    pub(super) fn start(&self) -> AbortOnDropHandle<()> {
        let file = self.0.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                // Without it, a change stays the user's, which loses nothing.
                let _ = File::create(&file).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }))
    }

    /// The latest that commands can have run, if the journal ends at `last_record`.
    pub(super) fn latest_end(&self, last_record: SystemTime) -> SystemTime {
        let last_beat = self.0.metadata().and_then(|found| found.modified());
        last_beat.map_or(last_record, |beat| beat.max(last_record)) + INTERVAL * 2
    }
}
