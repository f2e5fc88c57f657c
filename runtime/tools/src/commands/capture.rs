//! Captures output of any length: the head and tail in memory, and all of it in a bounded log file.

use std::fs::File;
use std::io::{
    Write, {self},
};
use std::path::{Path, PathBuf};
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
}

enum Log {
    /// Short output needs no file.
    NotStarted,
    Started(LogFile),
    Full,
    Failed,
}

/// The file is open only during a write, because thousands of Scripts and jobs may be waiting.
struct LogFile {
    written: usize,
    unwritten: Vec<u8>,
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
        };
        Self { state: Arc::new(Mutex::new(state)), byte_count: Arc::default() }
    }

    /// Another capture for the same call, which counts towards the same total of bytes.
    pub(crate) fn sibling(&self, max_chars: usize, log: PathBuf) -> Self {
        Self { byte_count: self.byte_count.clone(), ..Self::new(max_chars, log) }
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

    /// Like [`OutputCapture::take`], and also returns how many bytes have been taken in total.
    pub fn take_with_offset(&self) -> (String, u64) {
        let mut state = lock(&self.state);
        if matches!(&state.log, Log::Started(file) if !file.unwritten.is_empty()) {
            state.write(&[]);
        }

        let path = state.path.display();
        let hint = match state.log {
            Log::Started(_) => format!("; all of it is in {path}"),
            Log::Full => format!("; the first {} MiB are in {path}", MAX_LOG_BYTES >> 20),
            Log::NotStarted | Log::Failed => String::new(),
        };
        (state.clip.take(&hint), state.pushed.max(state.already_seen))
    }
}

impl CaptureState {
    fn write(&mut self, bytes: &[u8]) {
        if matches!(self.log, Log::NotStarted) {
            self.log =
                Log::Started(LogFile { written: 0, unwritten: self.clip.head_bytes().to_vec() });
        }
        let Log::Started(file) = &mut self.log else { return };

        let room = MAX_LOG_BYTES.saturating_sub(file.written + file.unwritten.len());
        let fitting = &bytes[..bytes.len().min(room)];
        match file.append(&self.path, fitting) {
            Ok(()) if fitting.len() < bytes.len() => self.log = Log::Full,
            Ok(()) => {}
            Err(error) if is_shortage(&error) && file.unwritten.len() < MAX_UNWRITTEN_BYTES => {
                file.unwritten.extend_from_slice(fitting);
            }
            Err(_) => self.log = Log::Failed,
        }
    }
}

impl LogFile {
    fn append(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = match self.written {
            0 => File::create(path)?,
            _ => File::options().append(true).open(path)?,
        };
        let earlier = std::mem::take(&mut self.unwritten);
        self.written += earlier.len() + bytes.len();
        file.write_all(&earlier)?;
        file.write_all(bytes)
    }
}
