//! A journal store that fails or panics at a chosen record, and syncs to a simulated disk.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::harness::Harness;
use super::power_cuts::SimulatedDisk;
use crate::journal::{
    FileStore, JournalError, JournalInfo, JournalReader, JournalStore, JournalWriter, SyncTarget,
};
use crate::{Event, Record, SessionId};

/// Sees each of a supervisor's events before it is written, and may fail or panic instead.
type Fault = dyn Fn(&Event) -> Result<(), JournalError> + Send + Sync;

pub(super) struct FaultyStore {
    files: FileStore,
    home: PathBuf,
    disk: SimulatedDisk,
    fault: Arc<Fault>,
}

struct FaultyWriter {
    writer: Box<dyn JournalWriter>,
    fault: Arc<Fault>,
}

impl FaultyStore {
    pub(super) fn new(
        harness: &Harness,
        disk: SimulatedDisk,
        fault: impl Fn(&Event) -> Result<(), JournalError> + Send + Sync + 'static,
    ) -> Self {
        let home = harness.folder.path().join(".home");
        Self { files: FileStore::new(&home), home, disk, fault: Arc::new(fault) }
    }
}

impl JournalStore for FaultyStore {
    fn open(&self, session: &SessionId) -> Result<Box<dyn JournalWriter>, JournalError> {
        Ok(Box::new(FaultyWriter { writer: self.files.open(session)?, fault: self.fault.clone() }))
    }

    fn read(
        &self,
        session: &SessionId,
        position: u64,
    ) -> Result<Box<dyn JournalReader>, JournalError> {
        self.files.read(session, position)
    }

    fn info(&self, session: &SessionId) -> Result<Option<JournalInfo>, JournalError> {
        self.files.info(session)
    }

    fn list(&self) -> Result<Vec<JournalInfo>, JournalError> {
        self.files.list()
    }

    fn is_locked(&self, session: &SessionId) -> bool {
        self.files.is_locked(session)
    }

    fn sync(&self, session: &SessionId) -> Result<(), JournalError> {
        self.disk.sync(&self.home.join(format!("sessions/{session}/journal.jsonl")));
        Ok(())
    }

    fn sync_batch(&self, targets: &BTreeSet<SyncTarget>) -> Vec<(SyncTarget, JournalError)> {
        for target in targets {
            match target {
                SyncTarget::File(path) => self.disk.sync(path),
                SyncTarget::Journal(session) => self.sync(session).unwrap(),
            }
        }
        Vec::new()
    }

    fn load_checkpoint(&self, session: &SessionId) -> Option<Vec<u8>> {
        self.files.load_checkpoint(session)
    }
}

impl JournalWriter for FaultyWriter {
    fn append(&mut self, record: &Record) -> Result<u64, JournalError> {
        // These are written while a session is opened, before it has a supervisor.
        if !matches!(record.event, Event::Assigned(_) | Event::Restricted(_)) {
            (self.fault)(&record.event)?;
        }
        self.writer.append(record)
    }

    fn position(&self) -> u64 {
        self.writer.position()
    }

    fn delete(self: Box<Self>) -> Result<(), JournalError> {
        self.writer.delete()
    }

    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> Result<(), JournalError> {
        self.writer.save_checkpoint(checkpoint)
    }

    fn removed_torn_record(&self) -> bool {
        self.writer.removed_torn_record()
    }
}
