//! Reading a journal's file, which may be damaged.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::Deserialize;
use troupe_core::Record;

use super::super::error::io_error;
use super::super::{JournalError, JournalReader};
use super::Header;

/// A record wraps values that may be as deep as serde_json allows, which is 127.
const MAX_DEPTH: usize = 144;
/// More records than can have been lost. A sequence number beyond that is damage, and might leave
/// no room for the next.
const MAX_LOST_RECORDS: u64 = 1 << 32;
const BLOCK_BYTES: u64 = 1 << 16;

/// Yields every good record of a file, and counts the other lines.
pub(super) struct FileReader {
    path: PathBuf,
    input: BufReader<File>,
    /// The end of the last whole line that was read.
    offset: u64,
    damaged: usize,
}

impl FileReader {
    /// Reads from `offset`, at which a line starts.
    pub(super) fn open(path: PathBuf, offset: u64) -> Result<Self, JournalError> {
        let mut file = File::open(&path).map_err(io_error(&path))?;
        file.seek(SeekFrom::Start(offset)).map_err(io_error(&path))?;
        Ok(Self { path, input: BufReader::new(file), offset, damaged: 0 })
    }

    /// Fails if the next line is the header of a newer format.
    pub(super) fn check_version(mut self) -> Result<(), JournalError> {
        if let Some(line) = self.read_line()? {
            self.is_header(&line)?;
        }
        Ok(())
    }

    fn read_line(&mut self) -> Result<Option<Vec<u8>>, JournalError> {
        let mut line = Vec::new();
        self.input.read_until(b'\n', &mut line).map_err(io_error(&self.path))?;
        // The newline commits a record: nothing has acted on a line that lacks it.
        if !line.ends_with(b"\n") {
            self.damaged += usize::from(!line.is_empty());
            return Ok(None);
        }
        self.offset += line.len() as u64;
        Ok(Some(line))
    }

    fn is_header(&self, line: &[u8]) -> Result<bool, JournalError> {
        let Ok(Header { version, .. }) = serde_json::from_slice(line) else { return Ok(false) };
        if version > Header::current().version {
            return Err(JournalError::TooNew { path: self.path.clone(), version });
        }
        Ok(true)
    }
}

impl JournalReader for FileReader {
    fn next_record(&mut self) -> Result<Option<Record>, JournalError> {
        loop {
            let is_first_line = self.offset == 0;
            let Some(line) = self.read_line()? else { return Ok(None) };
            if is_first_line && self.is_header(&line)? {
                continue;
            }

            // A file system may leave NULs where a crash lost data, with good records after them.
            let json = line.rsplit(|&byte| byte == 0).next().unwrap_or_default();
            let highest_seq = self.offset + MAX_LOST_RECORDS;
            let record = parse_record(json).filter(|record| record.seq <= highest_seq);
            self.damaged += usize::from(record.is_none() || json.len() < line.len());
            if record.is_some() {
                return Ok(record);
            }
        }
    }

    fn position(&self) -> u64 {
        self.offset
    }

    fn damaged(&self) -> usize {
        self.damaged
    }
}

/// The offset at which the last `lines` whole lines before `end` start. The file is read backwards.
pub(super) fn start_of_last_lines(file: &File, end: u64, lines: usize) -> io::Result<u64> {
    let mut buffer = vec![0; end.min(BLOCK_BYTES) as usize];
    let mut newlines_left = lines.saturating_add(1);
    let mut block_start = end;
    while block_start > 0 {
        let block = &mut buffer[..block_start.min(BLOCK_BYTES) as usize];
        block_start -= block.len() as u64;
        file.read_exact_at(block, block_start)?;

        for index in (0..block.len()).rev().filter(|&index| block[index] == b'\n') {
            newlines_left -= 1;
            if newlines_left == 0 {
                return Ok(block_start + index as u64 + 1);
            }
        }
    }
    Ok(0)
}

fn parse_record(json: &[u8]) -> Option<Record> {
    if let Ok(record) = serde_json::from_slice(json) {
        return Some(record);
    }
    if nesting_depth(json) > MAX_DEPTH {
        return None;
    }
    let mut input = serde_json::Deserializer::from_slice(json);
    input.disable_recursion_limit();
    let record = Record::deserialize(&mut input).ok()?;
    input.end().ok()?;
    Some(record)
}

/// How deeply the arrays and objects in `json` are nested.
fn nesting_depth(json: &[u8]) -> usize {
    let mut depth = 0usize;
    let mut deepest = 0;
    let mut in_string = false;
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
