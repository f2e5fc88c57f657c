//! Locks that allow one writer at a time for each real path, across all sessions.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;

#[derive(Default)]
pub(crate) struct PathLocks {
    locked: Mutex<HashSet<PathBuf>>,
    released: Condvar,
}

/// Unlocks its paths when dropped.
pub(crate) struct PathLockGuard<'a> {
    locks: &'a PathLocks,
    paths: Vec<PathBuf>,
}

impl PathLocks {
    /// Blocks until all `paths` are free, and locks them at once, so that two patches cannot
    /// deadlock.
    pub(crate) fn lock_all(&self, paths: Vec<PathBuf>) -> PathLockGuard<'_> {
        let is_busy =
            |locked: &mut HashSet<PathBuf>| paths.iter().any(|path| locked.contains(path));
        let locked = self.released.wait_while(lock(&self.locked), is_busy);
        locked.unwrap_or_else(PoisonError::into_inner).extend(paths.iter().cloned());
        PathLockGuard { locks: self, paths }
    }
}

impl Drop for PathLockGuard<'_> {
    fn drop(&mut self) {
        let mut locked = lock(&self.locks.locked);
        for path in &self.paths {
            locked.remove(path);
        }
        self.locks.released.notify_all();
    }
}
