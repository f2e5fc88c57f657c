//! Captures output of any length: the head and tail in memory, and all of it in a bounded log file.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use troupe_core::text::ClipBuffer;
use troupe_process::resources::is_shortage;

use crate::lock;

const MAX_LOG_BYTES: usize = 128 << 20;
/// How much is buffered while no file descriptor is available for the log.
const MAX_UNWRITTEN_BYTES: usize = 8 << 20;

/// A bounded buffer of output. Clones share the buffer.
#[derive(Clone)]
pub struct OutputCapture {
    state: Arc<Mutex<CaptureState>>,
    /// The bytes pushed to this capture and its siblings.
    byte_count: Arc<AtomicU64>,
}

struct CaptureState {
    clip: ClipBuffer,
    max_chars: usize,
    path: PathBuf,
    log: Log,
    /// How many bytes have been pushed.
    pushed: u64,
    /// How many leading bytes the model already saw before a replay.
    already_seen: u64,
    /// Whether only [`OutputCapture::flush`] writes to the file.
    defers_writes: bool,
}

enum Log {
    /// Short output needs no file.
    NotStarted,
    Started(LogFile),
    Failed,
}

/// The file is open only during a write, because thousands of Scripts and jobs may be waiting.
#[derive(Default)]
struct LogFile {
    /// The bytes that are in the file, or on their way there.
    length: usize,
    is_full: bool,
    exists: bool,
    unwritten: Vec<u8>,
    /// Whether anything has been logged since the last attempt to write.
    has_new_output: bool,
}

/// One write to a log's file.
struct LogWrite {
    path: PathBuf,
    creates_file: bool,
    bytes: Vec<u8>,
}

impl OutputCapture {
    /// Keeps up to `max_chars` characters in memory, and starts the file `log` once there are more.
    pub fn new(max_chars: usize, log: PathBuf) -> Self {
        let state = CaptureState {
            clip: ClipBuffer::new(max_chars),
            max_chars,
            path: log,
            log: Log::NotStarted,
            pushed: 0,
            already_seen: 0,
            defers_writes: false,
        };
        Self { state: Arc::new(Mutex::new(state)), byte_count: Arc::default() }
    }

    /// Another capture for the same call, which counts towards the same total of bytes.
    pub(crate) fn sibling(&self, max_chars: usize, log: PathBuf) -> Self {
        Self { byte_count: self.byte_count.clone(), ..Self::new(max_chars, log) }
    }

    /// Keeps every other method from touching the disk, for an owner that must not block. The owner
    /// then calls [`Self::flush`] on a blocking thread, one call at a time.
    pub fn defer_writes(&self) {
        lock(&self.state).defers_writes = true;
    }

    /// Whether anything has been logged since the last flush.
    pub fn needs_flush(&self) -> bool {
        matches!(&lock(&self.state).log, Log::Started(file) if file.has_new_output)
    }

    /// Writes what has been logged to the file. Other threads can add output meanwhile.
    pub fn flush(&self) {
        let Some(write) = lock(&self.state).begin_write() else { return };
        let result = write.run();
        lock(&self.state).end_write(write, result);
    }

    /// Adds output.
    pub fn push(&self, bytes: &[u8]) {
        self.byte_count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let mut state = lock(&self.state);
        let overflows = state.clip.head_bytes().len() + bytes.len() > state.max_chars;
        if overflows || !matches!(state.log, Log::NotStarted) {
            state.write(bytes);
        }

        let already_seen = state.already_seen.saturating_sub(state.pushed).min(bytes.len() as u64);
        state.pushed += bytes.len() as u64;
        state.clip.push(&bytes[already_seen as usize..]);
    }

    /// Sends the first `bytes` only to the log, because a replay prints them again.
    pub fn skip_replayed(&self, bytes: u64) {
        lock(&self.state).already_seen = bytes;
    }

    /// How many bytes this capture and its siblings have received.
    pub fn total_bytes(&self) -> u64 {
        self.byte_count.load(Ordering::Relaxed)
    }

    /// The last `max_chars` characters of the output that has not been taken.
    pub fn peek(&self, max_chars: usize) -> String {
        lock(&self.state).clip.last_chars(max_chars)
    }

    /// Appends `text` to the log only, creating the file if necessary.
    pub fn log(&self, text: &str) {
        lock(&self.state).write(text.as_bytes());
    }

    /// The log's path.
    pub fn path(&self) -> PathBuf {
        lock(&self.state).path.clone()
    }

    /// Takes the output since the last call. If some had to be cut, the text names the log file.
    pub fn take(&self) -> String {
        self.take_with_offset().0
    }

    /// Like [`Self::take`], and also returns how many bytes have been taken in total.
    pub fn take_with_offset(&self) -> (String, u64) {
        let mut state = lock(&self.state);
        if matches!(&state.log, Log::Started(file) if !file.unwritten.is_empty()) {
            state.write(&[]);
        }

        let path = state.path.display();
        let hint = match &state.log {
            Log::Started(file) if file.is_full => {
                format!("; the first {} MiB are in {path}", MAX_LOG_BYTES >> 20)
            }
            Log::Started(_) => format!("; all of it is in {path}"),
            Log::NotStarted | Log::Failed => String::new(),
        };
        (state.clip.take(&hint), state.pushed.max(state.already_seen))
    }
}

impl CaptureState {
    fn write(&mut self, bytes: &[u8]) {
        if matches!(self.log, Log::NotStarted) {
            let mut file = LogFile::default();
            file.add(self.clip.head_bytes());
            self.log = Log::Started(file);
        }
        let Log::Started(file) = &mut self.log else { return };
        file.add(bytes);

        if !self.defers_writes
            && let Some(write) = self.begin_write()
        {
            let result = write.run();
            self.end_write(write, result);
        }
    }

    fn begin_write(&mut self) -> Option<LogWrite> {
        let Log::Started(file) = &mut self.log else { return None };
        file.has_new_output = false;
        if file.exists && file.unwritten.is_empty() {
            return None;
        }
        let bytes = std::mem::take(&mut file.unwritten);
        Some(LogWrite { path: self.path.clone(), creates_file: !file.exists, bytes })
    }

    fn end_write(&mut self, write: LogWrite, result: io::Result<()>) {
        let Log::Started(file) = &mut self.log else { return };
        match result {
            Ok(()) => file.exists = true,
            Err(error) if is_shortage(&error) && write.bytes.len() < MAX_UNWRITTEN_BYTES => {
                let later_bytes = std::mem::replace(&mut file.unwritten, write.bytes);
                file.unwritten.extend(later_bytes);
            }
            Err(_) => self.log = Log::Failed,
        }
    }
}

impl LogFile {
    fn add(&mut self, bytes: &[u8]) {
        let room = MAX_LOG_BYTES.saturating_sub(self.length);
        let fitting = &bytes[..bytes.len().min(room)];
        self.is_full |= fitting.len() < bytes.len();
        self.length += fitting.len();
        self.unwritten.extend_from_slice(fitting);
        self.has_new_output = true;
    }
}

impl LogWrite {
    fn run(&self) -> io::Result<()> {
        let mut file = if self.creates_file {
            File::create(&self.path)?
        } else {
            File::options().append(true).open(&self.path)?
        };
        file.write_all(&self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deferred_log_reaches_the_disk_whole_and_only_when_it_is_flushed() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let capture = OutputCapture::new(100, log.clone());
        capture.defer_writes();
        capture.push(b"printed ");
        capture.log("logged ");
        assert_eq!(capture.take(), "printed ");
        assert!(capture.needs_flush() && !log.exists());

        capture.flush();
        assert!(!capture.needs_flush());
        capture.push(b"later");
        capture.flush();

        assert_eq!(std::fs::read_to_string(log).unwrap(), "printed logged later");
    }
}
