//! The work that an earlier daemon left running, and that this daemon has not resumed yet.

use std::sync::Mutex;

use super::record::WorkId;
use crate::protocol::PendingRecovery;
use crate::sync::lock;

#[derive(Default)]
pub(crate) struct Backlog {
    entries: Mutex<Vec<Entry>>,
    attempt: tokio::sync::Mutex<()>,
}

struct Entry {
    work: WorkId,
    /// Why the work has not been resumed.
    reason: String,
}

impl Backlog {
    pub(super) fn new(work: Vec<WorkId>) -> Self {
        let entry = |work| Entry { work, reason: "no client has connected yet".into() };
        Self { entries: Mutex::new(work.into_iter().map(entry).collect()), ..Self::default() }
    }

    /// Only one client at a time may try to resume the backlog.
    pub(crate) async fn lock_for_attempt(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.attempt.lock().await
    }

    pub(crate) fn work(&self) -> Vec<WorkId> {
        lock(&self.entries).iter().map(|entry| entry.work.clone()).collect()
    }

    pub(crate) fn describe(&self) -> Vec<PendingRecovery> {
        let describe = |entry: &Entry| PendingRecovery {
            work: entry.work.to_string(),
            reason: entry.reason.clone(),
        };
        lock(&self.entries).iter().map(describe).collect()
    }

    pub(crate) fn set_reason(&self, work: &WorkId, reason: &str) {
        for entry in lock(&self.entries).iter_mut().filter(|entry| entry.work == *work) {
            entry.reason = reason.into();
        }
    }

    /// Returns whether `work` was in the backlog.
    pub(crate) fn remove(&self, work: &WorkId) -> bool {
        lock(&self.entries).extract_if(.., |entry| entry.work == *work).count() > 0
    }
}
