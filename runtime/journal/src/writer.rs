//! Writing a session's records to any store.

use std::io::ErrorKind;
use std::{fmt, fs};

use troupe_core::{Event, Record, State, Timestamp};

use super::error::io_error;
use super::{History, JournalError, JournalWriter, SessionFiles, checkpoint};
use crate::disk;

/// Appends to a session's journal, and holds the session's lock until it is dropped.
pub struct Journal {
    files: SessionFiles,
    writer: Box<dyn JournalWriter>,
    last_seq: u64,
}

impl Journal {
    /// Locks the journal and folds it. The journal of a new session is created.
    pub fn open(files: SessionFiles) -> Result<(Self, History), JournalError> {
        let folder = files.folder();
        if !folder.is_dir() {
            // The session has been removed, unless it began on another machine with the same store.
            if !files.has_journal() {
                return Err(io_error(&files.journal_path())(ErrorKind::NotFound.into()));
            }
            disk::make_private_folder(folder).map_err(io_error(folder))?;
        }

        let writer = files.store().journals().open(files.id())?;
        let mut history = History::load(&files, u64::MAX)?;
        history.damaged += usize::from(writer.removed_torn_record());

        // An earlier process may have left the journal unsynced, with its folder, `sessions` and
        // the home.
        files.unsynced().add_journal(files.id());
        files.unsynced().add_new(folder, 2);
        Ok((Self { files, writer, last_seq: history.fold.seq }, history))
    }

    /// Removes the session, with its blobs and logs.
    pub fn delete(self) -> Result<(), JournalError> {
        // The folder goes first, while the lock keeps anyone from making the session anew.
        match fs::remove_dir_all(self.files.folder()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.map_err(io_error(self.files.folder()))?,
        }
        self.writer.delete()
    }

    /// Lets later openings skip everything before the next record, which must be a compaction.
    /// `state` is the fold of the records so far.
    pub fn checkpoint(&mut self, state: &State) {
        // Without a checkpoint, an opening reads the whole journal and comes to the same state.
        if let Ok(bytes) = checkpoint::encode(state, self.offset(), self.last_seq) {
            let _ = self.writer.save_checkpoint(&bytes);
        }
    }

    /// Appends `event` with the next sequence number, and returns its record.
    pub fn append(&mut self, event: Event, now: Timestamp) -> Result<Record, JournalError> {
        let record = Record::new(event, self.last_seq + 1, now);
        self.append_record(&record)?;
        Ok(record)
    }

    /// Appends a record whose `seq` and time the caller chose, and returns the offset after it. The
    /// record then outlives this process, but outlives a power cut only after a sync.
    pub fn append_record(&mut self, record: &Record) -> Result<u64, JournalError> {
        self.files.unsynced().check()?;
        let offset = self.writer.append(record)?;
        self.files.unsynced().add_journal(self.files.id());
        self.last_seq = record.seq;
        Ok(offset)
    }

    /// Blocks until every record and blob so far would survive a power cut.
    pub fn sync(&self) -> Result<(), JournalError> {
        self.files.sync()
    }

    /// The session that is being written.
    pub fn files(&self) -> &SessionFiles {
        &self.files
    }

    /// The offset at which the next record will start.
    pub fn offset(&self) -> u64 {
        self.writer.position()
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("session", self.files.id()).finish_non_exhaustive()
    }
}
