//! Keeping other tasks and processes from what a file stands for.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use troupe_process::resources::retry;

use crate::error::{Result, cannot};

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// A lock on a file. Dropping it unlocks the file.
pub(crate) struct FileLock(Arc<File>);

impl FileLock {
    /// Takes the lock, unless someone holds it.
    pub(crate) async fn try_take(path: &Path) -> Result<Option<Self>> {
        Self::try_with(path, File::try_lock).await
    }

    /// Takes it along with any others who share it, unless someone has taken it alone.
    pub(crate) async fn try_share(path: &Path) -> Result<Option<Self>> {
        Self::try_with(path, File::try_lock_shared).await
    }

    async fn try_with(
        path: &Path,
        try_lock: fn(&File) -> std::result::Result<(), TryLockError>,
    ) -> Result<Option<Self>> {
        let attempt = || {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            match try_lock(&file) {
                Ok(()) => Ok(Some(Self(file.into()))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => io::Result::Err(error),
            }
        };
        retry(attempt).await.map_err(cannot("take a lock"))
    }

    /// Waits for the lock. A blocking wait would take a thread, and could not be cancelled.
    pub(crate) async fn take(path: &Path) -> Result<Self> {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(lock) = Self::try_take(path).await? {
                return Ok(lock);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub(crate) fn file(&self) -> &Arc<File> {
        &self.0
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds the file open too.
        let _ = self.0.unlock();
    }
}
