//! Reading a journal, damaged or not.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Header, JournalError, SessionFiles, at};
use crate::Record;

/// A record wraps values that may be as deep as serde_json allows, which is 127.
const MAX_DEPTH: usize = 144;
/// More records than can have been lost. A sequence number beyond that is damage, and might leave
/// no room for the next.
const MAX_LOST: u64 = 1 << 32;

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

    /// Reads the last `lines` lines before the offset `end`, and on from there.
    pub fn open_before(files: &SessionFiles, end: u64, lines: usize) -> Result<Self, JournalError> {
        let path = files.journal();
        let file = File::open(&path).map_err(at(&path))?;
        let (mut block, mut start, mut wanted) = (vec![0; 1 << 16], end, lines.saturating_add(1));
        while start > 0 {
            let length = start.min(block.len() as u64) as usize;
            start -= length as u64;
            file.read_exact_at(&mut block[..length], start).map_err(at(&path))?;
            for index in (0..length).rev().filter(|&index| block[index] == b'\n') {
                wanted -= 1;
                if wanted == 0 {
                    return Self::open_at(files, start + index as u64 + 1);
                }
            }
        }
        Self::open(files)
    }

    /// Reads from somewhere no later than the record after `seq`, without going through all before.
    pub fn open_near(files: &SessionFiles, end: u64, seq: u64) -> Result<Self, JournalError> {
        let lines = Self::last_seq(files, end)?.saturating_sub(seq) as usize;
        let start = Self::open_before(files, end, lines.saturating_add(1))?.offset;
        // Damaged lines throw the count out.
        let first = Self::open_at(files, start)?.next().transpose()?;
        Self::open_at(files, if first.is_some_and(|it| it.seq <= seq) { start } else { 0 })
    }

    /// The number of the last record before the offset `end`, or of one that was written since.
    pub fn last_seq(files: &SessionFiles, end: u64) -> Result<u64, JournalError> {
        let last = match Self::open_before(files, end, 1)?.next() {
            None => Self::open(files)?.last(),
            last => last,
        };
        Ok(last.transpose()?.map_or(0, |record| record.seq))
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
            let record = parse(json).filter(|it| it.seq <= self.offset + MAX_LOST);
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

fn parse(json: &[u8]) -> Option<Record> {
    serde_json::from_slice(json).ok().or_else(|| {
        (depth(json) <= MAX_DEPTH).then_some(())?;
        let mut input = serde_json::Deserializer::from_slice(json);
        input.disable_recursion_limit();
        Record::deserialize(&mut input).ok().filter(|_| input.end().is_ok())
    })
}

/// How deeply the arrays and objects in `json` are nested.
fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
