//! Appending to a journal's file.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use troupe_core::{Record, SessionId};

use super::super::error::io_error;
use super::super::files::{CHECKPOINT_FILE, JOURNAL_FILE, write_atomically};
use super::super::{JournalError, JournalWriter};
use super::Header;
use super::reader::{FileReader, start_of_last_lines};

/// A writer that was just killed, as a process or as an actor, releases its lock a moment after it is
/// known to be dead.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Takes the lock on a journal's file, and waits about a second if another writer holds it.
pub fn lock_with_timeout(file: &File) -> Result<(), TryLockError> {
    let mut pause = Duration::from_millis(1);
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if pause < LOCK_TIMEOUT => std::thread::sleep(pause),
            result => return result,
        }
        pause *= 2;
    }
}

pub(super) struct FileWriter {
    path: PathBuf,
    file: File,
    length: u64,
    removed_torn_record: bool,
}

impl FileWriter {
    /// Locks the journal in `folder`, and cuts off a torn last line. A missing journal is created.
    pub(super) fn open(session: &SessionId, folder: &Path) -> Result<Self, JournalError> {
        let path = folder.join(JOURNAL_FILE);
        let opened =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        let file = opened.map_err(io_error(&path))?;
        lock_with_timeout(&file).map_err(|error| match error {
            TryLockError::WouldBlock => JournalError::InUse(session.clone()),
            TryLockError::Error(source) => io_error(&path)(source),
        })?;
        let mut writer = Self { path: path.clone(), file, length: 0, removed_torn_record: false };

        // A journal in a newer format must be left exactly as it is.
        FileReader::open(path.clone(), 0)?.check_version()?;
        writer.prepare_to_append().map_err(io_error(&path))?;
        Ok(writer)
    }

    fn prepare_to_append(&mut self) -> io::Result<()> {
        let file_length = self.file.metadata()?.len();
        self.length = start_of_last_lines(&self.file, file_length, 0)?;
        if self.length < file_length {
            self.file.set_len(self.length)?;
            self.removed_torn_record = true;
        }
        if self.length == 0 {
            self.write_line(&Header::current())?;
        }
        Ok(())
    }

    fn write_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        if let Err(error) = self.file.write_all(&line) {
            // If this fails too, the next opening cuts off the torn line.
            let _ = self.file.set_len(self.length);
            return Err(error);
        }
        self.length += line.len() as u64;
        Ok(())
    }
}

impl JournalWriter for FileWriter {
    fn append(&mut self, record: &Record) -> Result<u64, JournalError> {
        self.write_line(record).map_err(io_error(&self.path))?;
        Ok(self.length)
    }

    fn position(&self) -> u64 {
        self.length
    }

    fn delete(self: Box<Self>) -> Result<(), JournalError> {
        let Some(folder) = self.path.parent() else { return Ok(()) };
        // Once the locked file is gone, a folder at this path is another writer's.
        let metadata = self.file.metadata().map_err(io_error(&self.path))?;
        let is_in_place = self.path.metadata().is_ok_and(|found| found.ino() == metadata.ino());
        if !is_in_place {
            return Ok(());
        }
        fs::remove_dir_all(folder).map_err(io_error(folder))
    }

    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> Result<(), JournalError> {
        let path = self.path.with_file_name(CHECKPOINT_FILE);
        write_atomically(&path, checkpoint).map_err(io_error(&path))
    }

    fn removed_torn_record(&self) -> bool {
        self.removed_torn_record
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds the file open too.
        let _ = self.file.unlock();
    }
}
