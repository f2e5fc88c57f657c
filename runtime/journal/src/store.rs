//! The interface between sessions and the place where their journals are kept.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::SystemTime;

use troupe_core::{Record, SessionId};

use super::JournalError;
use super::error::io_error;
use super::file_sync::sync_path;

/// Keeps the journals of sessions. Run [`conformance::check`](super::conformance::check) on a store
/// of your own.
///
/// A journal is a list of records that only grows. A *position* is a place between two records. The
/// start is 0, and each append gives a higher position. Otherwise the numbers are the store's own
/// choice, such as byte offsets or a stream's sequence numbers.
///
/// Every method may block. A session's blobs and logs are not in the store: they stay in its folder
/// under Troupe's home, where tools and commands read them by path.
pub trait JournalStore: Send + Sync + 'static {
    /// Takes the session's lock, and creates its journal if there is none.
    ///
    /// Fails with [`JournalError::InUse`] while another writer exists. Wait about a second before
    /// that: the writer of a session that was just killed is dropped a moment later.
    fn open(&self, session: &SessionId) -> Result<Box<dyn JournalWriter>, JournalError>;

    /// Reads the records after `position`, without the lock. Fails if there is no such journal.
    fn read(
        &self,
        session: &SessionId,
        position: u64,
    ) -> Result<Box<dyn JournalReader>, JournalError>;

    /// Describes the session's journal, or returns `None` if there is none.
    fn info(&self, session: &SessionId) -> Result<Option<JournalInfo>, JournalError>;

    /// Describes every journal, in any order.
    fn list(&self) -> Result<Vec<JournalInfo>, JournalError>;

    /// Whether a writer holds the session's lock.
    fn is_locked(&self, session: &SessionId) -> bool;

    /// Returns once every record appended so far would survive a power cut. It is called before an
    /// effect that must not happen twice, while the session's writer may be in use on another thread.
    fn sync(&self, session: &SessionId) -> Result<(), JournalError>;

    /// Syncs several journals, with the local files that their records refer to, and returns the
    /// failures. Override this if the store can do that in fewer steps.
    fn sync_batch(&self, targets: &BTreeSet<SyncTarget>) -> Vec<(SyncTarget, JournalError)> {
        let mut failures = Vec::new();
        for target in targets {
            let synced = match target {
                SyncTarget::File(path) => sync_path(path).map_err(io_error(path)),
                SyncTarget::Journal(session) => self.sync(session),
            };
            if let Err(error) = synced {
                failures.push((target.clone(), error));
            }
        }
        failures
    }

    /// The bytes last given to [`JournalWriter::save_checkpoint`]. A checkpoint is only a cache, so a
    /// store may lose it or keep none.
    fn load_checkpoint(&self, _session: &SessionId) -> Option<Vec<u8>> {
        None
    }

    /// The position that lies `records` records before `end`, or the start if there are too few.
    /// Override this if the store need not read the whole journal to find it.
    fn position_before(
        &self,
        session: &SessionId,
        end: u64,
        records: usize,
    ) -> Result<u64, JournalError> {
        let mut reader = self.read(session, 0)?;
        let mut positions = VecDeque::from([0]);
        while reader.next_record()?.is_some() && reader.position() <= end {
            positions.push_back(reader.position());
            if positions.len() - 1 > records {
                positions.pop_front();
            }
        }
        Ok(positions[0])
    }

    /// Copies the journal of `original`, which may be in use, to the new session `copy`.
    fn copy(&self, original: &SessionId, copy: &SessionId) -> Result<(), JournalError> {
        let mut reader = self.read(original, 0)?;
        let mut writer = self.open(copy)?;
        while let Some(record) = reader.next_record()? {
            writer.append(&record)?;
        }
        Ok(())
    }
}

/// The only writer of one journal. Dropping it releases the session's lock.
pub trait JournalWriter: Send + Sync {
    /// Appends `record` as it is, and returns the position after it. From then on readers see the
    /// record, and it outlives this process. A failed append must leave no part of it to be read.
    fn append(&mut self, record: &Record) -> Result<u64, JournalError>;

    /// The position after the last record.
    fn position(&self) -> u64;

    /// Removes the journal and its checkpoint.
    fn delete(self: Box<Self>) -> Result<(), JournalError>;

    /// Replaces the session's checkpoint, which lets a resume skip the start of a long journal.
    fn save_checkpoint(&mut self, _checkpoint: &[u8]) -> Result<(), JournalError> {
        Ok(())
    }

    /// Whether opening the journal removed a record that a crash had left half written.
    fn removed_torn_record(&self) -> bool {
        false
    }
}

/// Reads one journal's records in order.
pub trait JournalReader: Send + Sync {
    /// The next record, or `None` at the end.
    fn next_record(&mut self) -> Result<Option<Record>, JournalError>;

    /// The position after what has been read.
    fn position(&self) -> u64;

    /// How many entries were skipped so far because they could not be parsed.
    fn damaged(&self) -> usize {
        0
    }
}

/// What a store knows of a journal without reading it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JournalInfo {
    /// The session that the journal belongs to.
    pub session: SessionId,
    /// The position after the last record.
    pub end: u64,
    /// When the journal was last written.
    pub updated: SystemTime,
}

/// Something that has changed, and must survive a power cut. Files sort before journals.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncTarget {
    /// A local file or folder, such as a blob.
    File(PathBuf),
    /// A session's journal.
    Journal(SessionId),
}
