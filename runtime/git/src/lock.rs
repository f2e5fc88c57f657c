//! Advisory file locks, which exclude other tasks and other processes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use troupe_process::resources::retry;

use crate::error::{Result, failed_to};

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A lock on a file. Dropping it unlocks the file.
pub(crate) struct FileLock(Arc<File>);

impl FileLock {
    /// Takes the exclusive lock. Returns `None` if the file is already locked.
    pub(crate) async fn try_acquire(path: &Path) -> Result<Option<Self>> {
        Self::try_with(path, File::try_lock).await
    }

    /// Takes a shared lock. Returns `None` if the file is locked exclusively.
    pub(crate) async fn try_acquire_shared(path: &Path) -> Result<Option<Self>> {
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
        retry(attempt).await.map_err(failed_to("take a lock"))
    }

    /// Polls for the exclusive lock. A blocking wait would occupy a thread, and could not be cancelled.
    pub(crate) async fn acquire(path: &Path) -> Result<Self> {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(lock) = Self::try_acquire(path).await? {
                return Ok(lock);
            }
            tokio::time::sleep(pause).await;
            pause = MAX_POLL_INTERVAL.min(pause * 2);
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
