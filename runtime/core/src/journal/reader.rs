//! Reading a journal, damaged or not.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use super::{Header, JournalError, SessionFiles, at};
use crate::Record;

/// Yields every good record of a journal, and counts the rest.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    input: BufReader<File>,
    offset: u64,
    damaged: usize,
}

impl Reader {
    /// Reads from the start.
    pub fn open(files: &SessionFiles) -> Result<Self, JournalError> {
        Self::open_at(files, 0)
    }

    /// Reads from a byte offset at which a line starts.
    pub fn open_at(files: &SessionFiles, offset: u64) -> Result<Self, JournalError> {
        let path = files.journal();
        let mut file = File::open(&path).map_err(at(&path))?;
        file.seek(SeekFrom::Start(offset)).map_err(at(&path))?;
        Ok(Self { path, input: BufReader::new(file), offset, damaged: 0 })
    }

    /// The end of the last whole line that was read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// How many lines so far were not records.
    pub fn damaged(&self) -> usize {
        self.damaged
    }

    fn read(&mut self) -> Result<Option<Record>, JournalError> {
        loop {
            let mut line = Vec::new();
            self.input.read_until(b'\n', &mut line).map_err(at(&self.path))?;
            // The newline commits a record: without it, nothing was done on its strength.
            if !line.ends_with(b"\n") {
                self.damaged += usize::from(!line.is_empty());
                return Ok(None);
            }
            let first = self.offset == 0;
            self.offset += line.len() as u64;
            if first && let Ok(Header { version, .. }) = serde_json::from_slice(&line) {
                if version > Header::current().version {
                    return Err(JournalError::TooNew { path: self.path.clone(), version });
                }
                continue;
            }
            // A file system may leave NULs where a crash lost data, with good records after them.
            let json = line.rsplit(|&byte| byte == 0).next().unwrap_or_default();
            let record = serde_json::from_slice(json).ok();
            self.damaged += usize::from(record.is_none() || json.len() < line.len());
            if record.is_some() {
                return Ok(record);
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Record, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
