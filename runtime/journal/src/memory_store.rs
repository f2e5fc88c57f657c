//! Journals in memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use troupe_core::{Record, SessionId};

use super::{JournalError, JournalInfo, JournalReader, JournalStore, JournalWriter, SyncTarget};

/// How long an opening waits for another writer to be dropped.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps journals in memory, for tests and for sessions that need not outlive the process. Clones
/// share the journals. A position is a count of records.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    shared: Arc<SharedJournals>,
}

#[derive(Debug, Default)]
struct SharedJournals {
    journals: Mutex<HashMap<SessionId, MemoryJournal>>,
    unlocked: Condvar,
}

#[derive(Debug)]
struct MemoryJournal {
    records: Vec<Record>,
    checkpoint: Option<Vec<u8>>,
    updated: SystemTime,
    is_locked: bool,
}

struct MemoryWriter {
    store: MemoryStore,
    session: SessionId,
    position: u64,
    deletes_on_drop: bool,
}

struct MemoryReader {
    store: MemoryStore,
    session: SessionId,
    position: u64,
}

impl MemoryStore {
    fn journals(&self) -> MutexGuard<'_, HashMap<SessionId, MemoryJournal>> {
        self.shared.journals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_journal<T>(
        &self,
        session: &SessionId,
        action: impl FnOnce(&mut MemoryJournal) -> T,
    ) -> Result<T, JournalError> {
        match self.journals().get_mut(session) {
            Some(journal) => Ok(action(journal)),
            None => Err(JournalError::NotFound(session.to_string())),
        }
    }
}

impl MemoryJournal {
    fn new() -> Self {
        Self { records: Vec::new(), checkpoint: None, updated: SystemTime::now(), is_locked: false }
    }

    fn end(&self) -> u64 {
        self.records.len() as u64
    }

    fn info(&self, session: &SessionId) -> JournalInfo {
        JournalInfo { session: session.clone(), end: self.end(), updated: self.updated }
    }
}

impl JournalStore for MemoryStore {
    fn open(&self, session: &SessionId) -> Result<Box<dyn JournalWriter>, JournalError> {
        let is_locked = |journals: &mut HashMap<SessionId, MemoryJournal>| {
            journals.get(session).is_some_and(|journal| journal.is_locked)
        };
        let waited =
            self.shared.unlocked.wait_timeout_while(self.journals(), LOCK_TIMEOUT, is_locked);
        let (mut journals, _) = waited.unwrap_or_else(PoisonError::into_inner);

        let journal = journals.entry(session.clone()).or_insert_with(MemoryJournal::new);
        if journal.is_locked {
            return Err(JournalError::InUse(session.clone()));
        }
        journal.is_locked = true;
        Ok(Box::new(MemoryWriter {
            store: self.clone(),
            session: session.clone(),
            position: journal.end(),
            deletes_on_drop: false,
        }))
    }

    fn read(
        &self,
        session: &SessionId,
        position: u64,
    ) -> Result<Box<dyn JournalReader>, JournalError> {
        let reader = MemoryReader { store: self.clone(), session: session.clone(), position };
        self.with_journal(session, |_| Box::new(reader) as Box<dyn JournalReader>)
    }

    fn info(&self, session: &SessionId) -> Result<Option<JournalInfo>, JournalError> {
        Ok(self.journals().get(session).map(|journal| journal.info(session)))
    }

    fn list(&self) -> Result<Vec<JournalInfo>, JournalError> {
        Ok(self.journals().iter().map(|(session, journal)| journal.info(session)).collect())
    }

    fn is_locked(&self, session: &SessionId) -> bool {
        self.journals().get(session).is_some_and(|journal| journal.is_locked)
    }

    fn sync(&self, _session: &SessionId) -> Result<(), JournalError> {
        Ok(())
    }

    /// No record survives a power cut, so the files that records refer to need not either.
    fn sync_batch(&self, _targets: &BTreeSet<SyncTarget>) -> Vec<(SyncTarget, JournalError)> {
        Vec::new()
    }

    fn load_checkpoint(&self, session: &SessionId) -> Option<Vec<u8>> {
        self.journals().get(session)?.checkpoint.clone()
    }

    fn position_before(
        &self,
        _session: &SessionId,
        end: u64,
        records: usize,
    ) -> Result<u64, JournalError> {
        Ok(end.saturating_sub(records as u64))
    }
}

impl JournalWriter for MemoryWriter {
    fn append(&mut self, record: &Record) -> Result<u64, JournalError> {
        self.position = self.store.with_journal(&self.session, |journal| {
            journal.records.push(record.clone());
            journal.updated = SystemTime::now();
            journal.end()
        })?;
        Ok(self.position)
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn delete(mut self: Box<Self>) -> Result<(), JournalError> {
        self.deletes_on_drop = true;
        Ok(())
    }

    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> Result<(), JournalError> {
        self.store.with_journal(&self.session, |journal| {
            journal.checkpoint = Some(checkpoint.to_vec());
        })
    }
}

impl Drop for MemoryWriter {
    fn drop(&mut self) {
        let mut journals = self.store.journals();
        if self.deletes_on_drop {
            journals.remove(&self.session);
        } else if let Some(journal) = journals.get_mut(&self.session) {
            journal.is_locked = false;
        }
        self.store.shared.unlocked.notify_all();
    }
}

impl JournalReader for MemoryReader {
    fn next_record(&mut self) -> Result<Option<Record>, JournalError> {
        let index = self.position as usize;
        let record = self
            .store
            .with_journal(&self.session, |journal| journal.records.get(index).cloned())?;
        if record.is_some() {
            self.position += 1;
        }
        Ok(record)
    }

    fn position(&self) -> u64 {
        self.position
    }
}
