//! Output of any length: its head and tail in memory, and all of it in a file of bounded size.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use troupe_core::text::Clip;

use crate::lock;

const MAX_LOG_BYTES: usize = 128 << 20;

/// A bounded channel of output. Clones are ends of the same one.
#[derive(Clone)]
pub struct Capture(Arc<Mutex<Inner>>);

struct Inner {
    clip: Clip,
    chars: usize,
    path: PathBuf,
    log: Log,
}

enum Log {
    /// Short output needs no file.
    Unopened,
    Open(File, usize),
    Full,
    Failed,
}

impl Capture {
    /// Gives `chars` characters at a time, and spills to `log` once there are more.
    pub fn new(chars: usize, log: PathBuf) -> Self {
        let inner = Inner { clip: Clip::new(chars), chars, path: log, log: Log::Unopened };
        Self(Arc::new(Mutex::new(inner)))
    }

    /// Adds output.
    pub fn push(&self, bytes: &[u8]) {
        let mut inner = lock(&self.0);
        if !matches!(inner.log, Log::Unopened)
            || inner.clip.held().len() + bytes.len() > inner.chars
        {
            inner.write(bytes);
        }
        inner.clip.push(bytes);
    }

    /// Adds to the log alone, creating it if need be.
    pub fn log(&self, text: &str) {
        lock(&self.0).write(text.as_bytes());
    }

    /// The log's path.
    pub fn path(&self) -> PathBuf {
        lock(&self.0).path.clone()
    }

    /// The output since the last taking, saying where the rest is if some had to be cut.
    pub fn take(&self) -> String {
        let mut inner = lock(&self.0);
        let path = inner.path.display();
        let hint = match inner.log {
            Log::Open(..) => format!("; all of it is in {path}"),
            Log::Full => format!("; the first {} MiB are in {path}", MAX_LOG_BYTES >> 20),
            Log::Unopened | Log::Failed => String::new(),
        };
        inner.clip.take(&hint)
    }
}

impl Inner {
    fn write(&mut self, bytes: &[u8]) {
        if matches!(self.log, Log::Unopened) {
            let held = self.clip.held();
            let file = File::create(&self.path).and_then(|mut it| it.write_all(held).map(|()| it));
            self.log = file.map_or(Log::Failed, |file| Log::Open(file, held.len()));
        }
        if let Log::Open(file, length) = &mut self.log {
            let fits = &bytes[..bytes.len().min(MAX_LOG_BYTES.saturating_sub(*length))];
            *length += fits.len();
            match file.write_all(fits) {
                Err(_) => self.log = Log::Failed,
                Ok(()) if fits.len() < bytes.len() => self.log = Log::Full,
                Ok(()) => {}
            }
        }
    }
}
