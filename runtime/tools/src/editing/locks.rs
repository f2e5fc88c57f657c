//! One writer at a time for each real path, across all sessions.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;

#[derive(Default)]
pub(crate) struct PathLocks {
    held: Mutex<HashSet<PathBuf>>,
    released: Condvar,
}

pub(super) struct Held<'a> {
    locks: &'a PathLocks,
    paths: Vec<PathBuf>,
}

impl PathLocks {
    /// Takes all of `paths` at once, so that two patches cannot deadlock.
    pub(super) fn hold(&self, paths: Vec<PathBuf>) -> Held<'_> {
        let busy = |held: &mut HashSet<PathBuf>| paths.iter().any(|path| held.contains(path));
        let held = self.released.wait_while(lock(&self.held), busy);
        held.unwrap_or_else(PoisonError::into_inner).extend(paths.iter().cloned());
        Held { locks: self, paths }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut held = lock(&self.locks.held);
        for path in &self.paths {
            held.remove(path);
        }
        self.locks.released.notify_all();
    }
}
