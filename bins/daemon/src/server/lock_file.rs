//! The lock that gives a home folder at most one daemon.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::sync::block_in_place;

pub(super) struct LockFile {
    file: File,
    path: PathBuf,
}

impl LockFile {
    /// Returns `None` if another process holds the lock. This blocks.
    pub(super) fn try_acquire(path: PathBuf) -> io::Result<Option<Self>> {
        let file = File::create(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Whether the path still names the locked file.
    pub(super) fn is_in_place(&self) -> bool {
        let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        block_in_place(|| {
            self.file.metadata().ok().map(identity) == self.path.metadata().ok().map(identity)
        })
    }

    /// Keeps the lock for as long as the process lasts, since the process may still hold journals.
    pub(super) fn hold_until_exit(self) {
        std::mem::forget(self.file);
    }
}
