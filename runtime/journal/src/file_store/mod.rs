//! Journals as files: `sessions/ID/journal.jsonl` has a header line, and then a line for each record.

mod reader;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use troupe_core::SessionId;

use self::reader::{FileReader, start_of_last_lines};
use self::writer::FileWriter;
pub use self::writer::lock_with_timeout;
use super::error::io_error;
use super::file_sync::FileSyncer;
use super::files::{CHECKPOINT_FILE, JOURNAL_FILE, SESSIONS_FOLDER};
use super::sync_queue::lock;
use super::{JournalError, JournalInfo, JournalReader, JournalStore, JournalWriter, SyncTarget};
use crate::disk;

/// A new journal's name is kept in its folder, that folder's in `sessions`, and so on up to the
/// folder that holds Troupe's home.
const FOLDERS_ABOVE_JOURNAL: usize = 4;

/// The first line of a journal.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Header {
    fn current() -> Self {
        Self { format: "troupe-journal".into(), version: 1 }
    }
}

/// Keeps each journal as a file of JSON Lines in its session's folder. This is the default store.
/// A position is a byte offset.
#[derive(Debug)]
pub struct FileStore {
    sessions_folder: PathBuf,
    syncer: Mutex<FileSyncer>,
    /// The sessions whose folders have not been synced since they were opened. An earlier process
    /// may have created a journal and never synced it.
    unsynced_folders: Mutex<BTreeSet<SessionId>>,
}

impl FileStore {
    /// The store under Troupe's `home`. Nothing is created until a journal is.
    pub fn new(home: &Path) -> Self {
        Self {
            sessions_folder: home.join(SESSIONS_FOLDER),
            syncer: Mutex::default(),
            unsynced_folders: Mutex::default(),
        }
    }

    fn folder(&self, session: &SessionId) -> PathBuf {
        self.sessions_folder.join(session.as_str())
    }

    fn journal(&self, session: &SessionId) -> PathBuf {
        self.folder(session).join(JOURNAL_FILE)
    }

    fn checkpoint(&self, session: &SessionId) -> PathBuf {
        self.folder(session).join(CHECKPOINT_FILE)
    }

    fn create_folder(&self, session: &SessionId) -> Result<PathBuf, JournalError> {
        let folder = self.folder(session);
        disk::make_private_folder(&folder).map_err(io_error(&folder))?;
        Ok(folder)
    }

    fn read_info(&self, session: &SessionId) -> io::Result<JournalInfo> {
        let metadata = fs::metadata(self.journal(session))?;
        let updated = metadata.modified()?;
        Ok(JournalInfo { session: session.clone(), end: metadata.len(), updated })
    }

    fn paths_to_sync(&self, target: &SyncTarget) -> Vec<PathBuf> {
        match target {
            SyncTarget::File(path) => vec![path.clone()],
            SyncTarget::Journal(session) => {
                let is_first_sync = lock(&self.unsynced_folders).remove(session);
                let folders = if is_first_sync { FOLDERS_ABOVE_JOURNAL } else { 0 };
                self.journal(session).ancestors().take(1 + folders).map(Path::to_owned).collect()
            }
        }
    }
}

impl JournalStore for FileStore {
    fn open(&self, session: &SessionId) -> Result<Box<dyn JournalWriter>, JournalError> {
        let writer = FileWriter::open(session, &self.create_folder(session)?)?;
        lock(&self.unsynced_folders).insert(session.clone());
        Ok(Box::new(writer))
    }

    fn read(
        &self,
        session: &SessionId,
        position: u64,
    ) -> Result<Box<dyn JournalReader>, JournalError> {
        Ok(Box::new(FileReader::open(self.journal(session), position)?))
    }

    fn info(&self, session: &SessionId) -> Result<Option<JournalInfo>, JournalError> {
        match self.read_info(session) {
            Ok(info) => Ok(Some(info)),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) => Err(io_error(&self.journal(session))(error)),
        }
    }

    fn list(&self) -> Result<Vec<JournalInfo>, JournalError> {
        let entries = match fs::read_dir(&self.sessions_folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(io_error(&self.sessions_folder))?,
        };
        let mut journals = Vec::new();
        for entry in entries.flatten() {
            if let Ok(name) = entry.file_name().into_string() {
                journals.extend(self.read_info(&SessionId::from(name)).ok());
            }
        }
        Ok(journals)
    }

    /// This holds a shared lock for a moment, which a writer that is opening waits out.
    fn is_locked(&self, session: &SessionId) -> bool {
        let attempt = File::open(self.journal(session)).map(|file| file.try_lock_shared());
        matches!(attempt, Ok(Err(TryLockError::WouldBlock)))
    }

    fn sync(&self, session: &SessionId) -> Result<(), JournalError> {
        match self.sync_batch(&BTreeSet::from([SyncTarget::Journal(session.clone())])).pop() {
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }

    fn sync_batch(&self, targets: &BTreeSet<SyncTarget>) -> Vec<(SyncTarget, JournalError)> {
        let mut syncer = lock(&self.syncer);
        let mut targets_by_path = BTreeMap::<PathBuf, Vec<&SyncTarget>>::new();
        for target in targets {
            for path in self.paths_to_sync(target) {
                targets_by_path.entry(path).or_default().push(target);
            }
        }

        let paths = targets_by_path.keys().map(PathBuf::as_path).collect();
        let mut failures = Vec::new();
        for (path, error) in syncer.sync(&paths) {
            for &target in &targets_by_path[&path] {
                let source = io::Error::new(error.kind(), error.to_string());
                failures.push((target.clone(), io_error(&path)(source)));
            }
        }
        failures
    }

    fn load_checkpoint(&self, session: &SessionId) -> Option<Vec<u8>> {
        fs::read(self.checkpoint(session)).ok()
    }

    /// Damaged lines count as records.
    fn position_before(
        &self,
        session: &SessionId,
        end: u64,
        records: usize,
    ) -> Result<u64, JournalError> {
        let path = self.journal(session);
        let file = File::open(&path).map_err(io_error(&path))?;
        start_of_last_lines(&file, end, records).map_err(io_error(&path))
    }

    fn copy(&self, original: &SessionId, copy: &SessionId) -> Result<(), JournalError> {
        let folder = self.create_folder(copy)?;
        // The checkpoint goes first, so that the copied journal has the record that it points to.
        let _ = fs::copy(self.checkpoint(original), self.checkpoint(copy));
        fs::copy(self.journal(original), self.journal(copy)).map_err(io_error(&folder))?;
        Ok(())
    }
}
