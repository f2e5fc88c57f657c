//! Records on disk that a session's commands are still running, so that the user's changes after a
//! crash are not attributed to those commands.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio_util::task::AbortOnDropHandle;
use troupe_journal::SessionFiles;

const INTERVAL: Duration = Duration::from_secs(1);

/// An empty file in a session's folder. Its modification time is when commands last ran.
#[derive(Clone)]
pub(super) struct Heartbeat(PathBuf);

impl Heartbeat {
    pub(super) fn for_session(session: &SessionFiles) -> Self {
        Self(session.folder().join("heartbeat"))
    }

    /// Keeps touching the file until the returned handle is dropped.
    pub(super) fn start(&self) -> AbortOnDropHandle<()> {
        let file = self.0.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                // If this fails, a change is attributed to the user, which loses nothing.
                let _ = File::create(&file).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }))
    }

    /// The latest time at which commands can have been running, if the journal ends at
    /// `last_record`.
    pub(super) fn latest_end(&self, last_record: SystemTime) -> SystemTime {
        let last_beat = self.0.metadata().and_then(|metadata| metadata.modified());
        last_beat.map_or(last_record, |beat| beat.max(last_record)) + INTERVAL * 2
    }
}
