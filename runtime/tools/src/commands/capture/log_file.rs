//! A file of bounded size that output is appended to.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use troupe_process::resources::is_shortage;

pub(super) const MAX_LOG_BYTES: usize = 128 << 20;
/// How much is buffered while no file descriptor is available for the log.
const MAX_UNWRITTEN_BYTES: usize = 8 << 20;

/// The file is open only during a write, because thousands of Scripts and jobs may be waiting.
#[derive(Default)]
pub(super) struct LogFile {
    path: PathBuf,
    /// The bytes that are in the file, or on their way there.
    length: usize,
    /// The newlines among those bytes.
    line_count: usize,
    is_full: bool,
    has_failed: bool,
    exists: bool,
    unwritten: Vec<u8>,
    /// Whether anything has been added since the last attempt to write.
    has_new_output: bool,
}

/// One write to a log's file.
pub(super) struct LogWrite {
    path: PathBuf,
    creates_file: bool,
    bytes: Vec<u8>,
}

impl LogFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn line_count(&self) -> usize {
        self.line_count
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn has_new_output(&self) -> bool {
        self.has_new_output
    }

    /// Adds `bytes` to the next write.
    pub(super) fn add(&mut self, bytes: &[u8]) {
        if self.has_failed {
            return;
        }
        let room = MAX_LOG_BYTES.saturating_sub(self.length);
        let fitting = &bytes[..bytes.len().min(room)];
        self.is_full |= fitting.len() < bytes.len();
        self.length += fitting.len();
        self.line_count += count_lines(fitting);
        self.unwritten.extend_from_slice(fitting);
        self.has_new_output = true;
    }

    pub(super) fn write(&mut self) {
        if let Some(write) = self.begin_write() {
            let result = write.run();
            self.end_write(write, result);
        }
    }

    pub(super) fn begin_write(&mut self) -> Option<LogWrite> {
        self.has_new_output = false;
        if self.has_failed || (self.exists && self.unwritten.is_empty()) {
            return None;
        }
        let bytes = std::mem::take(&mut self.unwritten);
        Some(LogWrite { path: self.path.clone(), creates_file: !self.exists, bytes })
    }

    pub(super) fn end_write(&mut self, write: LogWrite, result: io::Result<()>) {
        match result {
            Ok(()) => self.exists = true,
            Err(error) if is_shortage(&error) && write.bytes.len() < MAX_UNWRITTEN_BYTES => {
                let later_bytes = std::mem::replace(&mut self.unwritten, write.bytes);
                self.unwritten.extend(later_bytes);
            }
            Err(_) => {
                self.has_failed = true;
                self.unwritten = Vec::new();
            }
        }
    }
}

impl LogWrite {
    pub(super) fn run(&self) -> io::Result<()> {
        let mut file = if self.creates_file {
            File::create(&self.path)?
        } else {
            File::options().append(true).open(&self.path)?
        };
        file.write_all(&self.bytes)
    }
}

/// The number of newlines in `bytes`.
pub(super) fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
