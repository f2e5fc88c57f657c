//! Making journals survive a power cut, with group commit.
//!
//! Writers only note what they have written. A sync is requested before an effect that cannot be
//! run again, and all the requests that arrive during one round of syncing share the next round.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fmt, io, mem};

use troupe_core::SessionId;

use super::{JournalError, JournalStore, SyncTarget};

/// What one session or fleet has written since it was last synced.
#[derive(Debug, Default)]
pub struct UnsyncedWrites {
    targets: Mutex<BTreeSet<SyncTarget>>,
    parent: OnceLock<Arc<UnsyncedWrites>>,
    /// A failure is permanent: the system drops what it failed to write, so a later sync would
    /// succeed without that data.
    failure: OnceLock<SyncFailure>,
}

#[derive(Debug)]
struct SyncFailure {
    path: Option<PathBuf>,
    reason: String,
}

impl UnsyncedWrites {
    /// Notes that the content of `path` has changed.
    pub fn add(&self, path: &Path) {
        lock(&self.targets).insert(SyncTarget::File(path.to_owned()));
    }

    /// Notes that `path` may be new, and so may the `levels` folders above it. A name is kept in the
    /// folder that holds it, so each of these folders needs a sync too.
    pub fn add_new(&self, path: &Path, levels: usize) {
        for ancestor in path.ancestors().take(levels + 2) {
            self.add(ancestor);
        }
    }

    /// Notes that the journal of `session` has grown.
    pub(super) fn add_journal(&self, session: &SessionId) {
        lock(&self.targets).insert(SyncTarget::Journal(session.clone()));
    }

    /// Makes every sync of these writes cover the `parent`'s too. Without the parent's record that
    /// names a sub-agent or a task, a resume would start a second one.
    pub fn set_parent(&self, parent: Arc<Self>) {
        let _ = self.parent.set(parent);
    }

    /// Fails if a sync of these writes or of an ancestor's has ever failed.
    pub(super) fn check(&self) -> Result<(), JournalError> {
        match self.with_ancestors().find_map(|writes| writes.failure.get()) {
            Some(failure) => Err(failure.to_error()),
            None => Ok(()),
        }
    }

    fn with_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |writes| writes.parent.get().map(Arc::as_ref))
    }
}

impl SyncFailure {
    fn new(error: &JournalError) -> Self {
        match error {
            JournalError::Io { path, source } => {
                Self { path: Some(path.clone()), reason: source.to_string() }
            }
            JournalError::Store(source) => Self { path: None, reason: source.to_string() },
            other => Self { path: None, reason: other.to_string() },
        }
    }

    fn to_error(&self) -> JournalError {
        let message = format!("it could not be synced: {}", self.reason);
        match &self.path {
            Some(path) => {
                JournalError::Io { path: path.clone(), source: io::Error::other(message) }
            }
            None => JournalError::Store(message.into()),
        }
    }
}

/// The sessions of one store that wait for a sync.
pub struct SyncQueue {
    waiting: Mutex<Vec<SyncRequest>>,
    /// Locked for the whole of a round.
    store: Mutex<Arc<dyn JournalStore>>,
}

struct SyncRequest {
    writes: Arc<UnsyncedWrites>,
    on_done: Box<dyn FnOnce(Result<(), JournalError>) + Send>,
}

impl SyncQueue {
    pub(super) fn new(store: Arc<dyn JournalStore>) -> Self {
        Self { waiting: Mutex::default(), store: Mutex::new(store) }
    }

    /// Adds a request, and returns whether it is the first of its round. If so, the caller must see
    /// that [`run_round`](Self::run_round) is called.
    pub(super) fn push(
        &self,
        writes: Arc<UnsyncedWrites>,
        on_done: Box<dyn FnOnce(Result<(), JournalError>) + Send>,
    ) -> bool {
        let mut waiting = lock(&self.waiting);
        waiting.push(SyncRequest { writes, on_done });
        waiting.len() == 1
    }

    /// Blocks until every request that was made before the call has been answered.
    pub fn run_round(&self) {
        let store = lock(&self.store);
        let requests = mem::take(&mut *lock(&self.waiting));

        let mut taken = Vec::new();
        for writes in requests.iter().flat_map(|request| request.writes.with_ancestors()) {
            taken.push((writes, mem::take(&mut *lock(&writes.targets))));
        }
        let batch = taken.iter().flat_map(|(_, targets)| targets).cloned().collect();
        for (target, error) in store.sync_batch(&batch) {
            for (writes, _) in taken.iter().filter(|(_, targets)| targets.contains(&target)) {
                let _ = writes.failure.set(SyncFailure::new(&error));
            }
        }

        for request in requests {
            (request.on_done)(request.writes.check());
        }
    }
}

impl fmt::Debug for SyncQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SyncQueue").finish_non_exhaustive()
    }
}

/// Locks `mutex`, whose data stays sound if a holder panics.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::super::{JournalInfo, JournalReader, JournalWriter};
    use super::*;

    /// Reports each journal that it syncs, and fails on the journal called `bad`.
    struct RecordingStore(mpsc::Sender<String>);

    impl JournalStore for RecordingStore {
        fn sync(&self, session: &SessionId) -> Result<(), JournalError> {
            self.0.send(session.to_string()).unwrap();
            match session.as_str() {
                "bad" => Err(JournalError::Store("worn out".into())),
                _ => Ok(()),
            }
        }

        fn open(&self, _: &SessionId) -> Result<Box<dyn JournalWriter>, JournalError> {
            unreachable!("the queue only syncs")
        }

        fn read(&self, _: &SessionId, _: u64) -> Result<Box<dyn JournalReader>, JournalError> {
            unreachable!("the queue only syncs")
        }

        fn info(&self, _: &SessionId) -> Result<Option<JournalInfo>, JournalError> {
            unreachable!("the queue only syncs")
        }

        fn list(&self) -> Result<Vec<JournalInfo>, JournalError> {
            unreachable!("the queue only syncs")
        }

        fn is_locked(&self, _: &SessionId) -> bool {
            unreachable!("the queue only syncs")
        }
    }

    fn unsynced_journal(id: &str) -> Arc<UnsyncedWrites> {
        let writes = Arc::new(UnsyncedWrites::default());
        writes.add_journal(&SessionId::from(id.to_owned()));
        writes
    }

    #[test]
    fn waiting_journals_share_a_round_and_a_failure_stays_with_its_own() {
        let (sender, synced) = mpsc::channel();
        let queue = SyncQueue::new(Arc::new(RecordingStore(sender)));
        let [parent, child, bad] = ["parent", "child", "bad"].map(unsynced_journal);
        child.set_parent(parent);
        let (answer, answers) = mpsc::channel();
        let push = |writes: &Arc<UnsyncedWrites>| {
            let answer = answer.clone();
            queue.push(writes.clone(), Box::new(move |result| answer.send(result.is_ok()).unwrap()))
        };

        assert_eq!([push(&child), push(&bad), push(&child)], [true, false, false]);
        queue.run_round();
        assert_eq!(Vec::from_iter(synced.try_iter()), ["bad", "child", "parent"]);
        assert_eq!(Vec::from_iter(answers.try_iter()), [true, false, true]);

        assert_eq!([push(&child), push(&bad)], [true, false]);
        queue.run_round();
        assert!(synced.try_recv().is_err(), "nothing was written since");
        assert_eq!(Vec::from_iter(answers.try_iter()), [true, false]);
    }
}
