//! Captures output of any length: the head and tail in memory, and all of it in a bounded file.

mod cuts;
mod log_file;
mod redraws;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use troupe_core::text::{self, ClipBuffer};

use self::cuts::{EarlierCuts, describe_cut};
use self::log_file::LogFile;
use self::redraws::RedrawFilter;
use crate::lock;

/// The least room that a job's cut leaves, for its marker and for the job's status.
const MIN_ROOM_CHARS: usize = 500;

/// A bounded buffer of output, in which a redrawn line keeps its last frame. Clones share the
/// buffer.
#[derive(Clone)]
pub struct OutputCapture {
    state: Arc<Mutex<CaptureState>>,
    /// The bytes pushed to this capture and its siblings.
    byte_count: Arc<AtomicU64>,
}

struct CaptureState {
    clip: ClipBuffer,
    /// A shorter copy of `clip`, which is taken in its place if a job's output has to be cut.
    job_clip: Option<ClipBuffer>,
    is_job: bool,
    earlier_cuts: EarlierCuts,
    max_chars: usize,
    path: PathBuf,
    redraws: Redraws,
    /// The output as it was pushed, and what was logged. The first [`OutputCapture::log`] starts it.
    log: Option<LogFile>,
    /// The output exactly as it is taken, but uncut. Short output needs no such file.
    uncut: Option<LogFile>,
    /// The end of what has been taken while the call is a job.
    taken_from_job: String,
    /// How many lines of `uncut` were taken before what `clip` holds.
    lines_taken: usize,
    /// How many bytes have been pushed.
    pushed: u64,
    /// How many leading bytes the model already saw before a replay.
    already_seen: u64,
    /// Whether only [`OutputCapture::flush`] writes to the files.
    defers_writes: bool,
}

/// What becomes of the earlier frames of redrawn lines.
enum Redraws {
    Dropped(Box<RedrawFilter>),
    /// A program may parse the output, so it stays exact unless it would have to be cut.
    KeptWhileTheyFit,
    Kept,
}

impl OutputCapture {
    /// Keeps up to `max_chars` characters in memory, and starts the file `log` once there are more.
    pub fn new(max_chars: usize, log: PathBuf) -> Self {
        let mut state = CaptureState::new(max_chars, log, Redraws::Dropped(Box::default()));
        let room = (max_chars / 4).max(MIN_ROOM_CHARS).min(max_chars / 2);
        state.job_clip = Some(ClipBuffer::new(max_chars - room));
        Self { state: Arc::new(Mutex::new(state)), byte_count: Arc::default() }
    }

    /// A capture for a stream that a Script gets as data. It counts towards the same total of bytes.
    pub(crate) fn sibling(&self, max_chars: usize, log: PathBuf) -> Self {
        let state = CaptureState::new(max_chars, log, Redraws::KeptWhileTheyFit);
        Self { state: Arc::new(Mutex::new(state)), byte_count: self.byte_count.clone() }
    }

    /// Cuts `text` to `max_chars` characters. If it is longer, all of it goes to the file `log`.
    pub(crate) fn clip(text: &str, max_chars: usize, log: PathBuf) -> String {
        let mut state = CaptureState::new(max_chars, log, Redraws::Kept);
        state.add_shown(text.as_bytes());
        state.take()
    }

    /// Returns `text` with only the last frame of each redrawn line.
    pub fn last_frames(text: &str) -> Cow<'_, str> {
        if !redraws::may_redraw(text.as_bytes()) {
            return text.into();
        }
        let mut filter = RedrawFilter::default();
        let mut shown = filter.push(text.as_bytes());
        shown.extend(filter.finish());
        String::from_utf8_lossy(&shown).into_owned().into()
    }

    /// Leaves redrawn lines as they are pushed. Call this before the first push.
    pub fn keep_redraws(&self) {
        lock(&self.state).redraws = Redraws::Kept;
    }

    /// Makes cuts leave room, so that a Script can print a job's output without a second cut.
    pub fn mark_as_job(&self) {
        lock(&self.state).is_job = true;
    }

    /// Keeps every other method from touching the disk, for an owner that must not block. The owner
    /// then calls [`Self::flush`] on a blocking thread, one call at a time.
    pub fn defer_writes(&self) {
        lock(&self.state).defers_writes = true;
    }

    /// Whether anything has been logged since the last flush.
    pub fn needs_flush(&self) -> bool {
        lock(&self.state).files().into_iter().flatten().any(|file| file.has_new_output())
    }

    /// Writes what has been logged to the files. Other threads can add output meanwhile.
    pub fn flush(&self) {
        let writes = lock(&self.state).files().map(|file| file?.begin_write());
        let results = writes.map(|write| write.map(|write| (write.run(), write)));
        for (file, finished) in lock(&self.state).files().into_iter().zip(results) {
            if let (Some(file), Some((result, write))) = (file, finished) {
                file.end_write(write, result);
            }
        }
    }

    /// Adds output.
    pub fn push(&self, bytes: &[u8]) {
        self.byte_count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let mut state = lock(&self.state);
        if let Some(log) = &mut state.log {
            log.add(bytes);
        }

        let already_seen = state.already_seen.saturating_sub(state.pushed).min(bytes.len() as u64);
        state.pushed += bytes.len() as u64;
        state.add_unseen(&bytes[already_seen as usize..]);
        state.write_unless_deferred();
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
        let state = lock(&self.state);
        let mut output = state.clip.last_chars(max_chars);
        if let Redraws::Dropped(filter) = &state.redraws {
            output += &String::from_utf8_lossy(&filter.held_text());
        }
        text::tail(&output, max_chars).into()
    }

    /// Appends `text` to the log only, creating the file if necessary. Returns the number of the
    /// line where `text` starts, unless the log could not take it.
    pub fn log(&self, text: &str) -> Option<usize> {
        let mut state = lock(&self.state);
        let log = state.start_log();
        let first_line = log.line_count() + 1;
        log.add(text.as_bytes());
        let is_whole = !log.is_full() && !log.has_failed();
        state.write_unless_deferred();
        is_whole.then_some(first_line)
    }

    /// The log's path.
    pub fn path(&self) -> PathBuf {
        lock(&self.state).path.clone()
    }

    /// Takes the output since the last call. If some had to be cut, the text says how to read that.
    pub fn take(&self) -> String {
        self.take_with_offset().0
    }

    /// Like [`Self::take`], and also returns how many bytes have been taken in total.
    pub fn take_with_offset(&self) -> (String, u64) {
        let mut state = lock(&self.state);
        let taken = state.take();
        if state.is_job {
            let all_taken = format!("{}{taken}", state.taken_from_job);
            state.taken_from_job = text::tail(&all_taken, state.max_chars).into();
        }
        (taken, state.pushed.max(state.already_seen))
    }

    /// The end of what readers of the job have taken so far.
    pub fn taken_from_job(&self) -> String {
        lock(&self.state).taken_from_job.clone()
    }
}

impl CaptureState {
    fn new(max_chars: usize, path: PathBuf, redraws: Redraws) -> Self {
        Self {
            clip: ClipBuffer::new(max_chars),
            job_clip: None,
            is_job: false,
            earlier_cuts: EarlierCuts::default(),
            max_chars,
            path,
            redraws,
            log: None,
            uncut: None,
            taken_from_job: String::new(),
            lines_taken: 0,
            pushed: 0,
            already_seen: 0,
            defers_writes: false,
        }
    }

    fn files(&mut self) -> [Option<&mut LogFile>; 2] {
        [self.log.as_mut(), self.uncut.as_mut()]
    }

    fn overflows_with(&self, bytes: &[u8]) -> bool {
        self.clip.head_bytes().len() + bytes.len() > self.max_chars
    }

    fn add_unseen(&mut self, bytes: &[u8]) {
        if matches!(self.redraws, Redraws::KeptWhileTheyFit) && self.overflows_with(bytes) {
            let earlier = std::mem::replace(&mut self.clip, ClipBuffer::new(self.max_chars));
            self.earlier_cuts = EarlierCuts::default();
            self.redraws = Redraws::Dropped(Box::default());
            self.add_unseen(earlier.head_bytes());
        }
        match &mut self.redraws {
            Redraws::Dropped(filter) => {
                let settled = filter.push(bytes);
                self.add_shown(&settled);
            }
            Redraws::KeptWhileTheyFit | Redraws::Kept => self.add_shown(bytes),
        }
    }

    fn add_shown(&mut self, bytes: &[u8]) {
        if self.uncut.is_none() && self.overflows_with(bytes) {
            // The log has other lines too, so no range of it would be just the part that is cut.
            let path = match self.log {
                Some(_) => self.path.with_extension("output.log"),
                None => self.path.clone(),
            };
            self.uncut.insert(LogFile::new(path)).add(self.clip.head_bytes());
        }
        if let Some(uncut) = &mut self.uncut {
            uncut.add(bytes);
        }
        self.clip.push(bytes);
        if let Some(job_clip) = &mut self.job_clip {
            job_clip.push(bytes);
        }
        self.earlier_cuts.scan(bytes);
    }

    /// Accepts the lines that could still be redrawn as they are.
    fn release_held_lines(&mut self) {
        if let Redraws::Dropped(filter) = &mut self.redraws {
            let held = filter.finish();
            self.add_shown(&held);
        }
    }

    /// The file at `self.path`, with the output that has not been taken.
    fn start_log(&mut self) -> &mut LogFile {
        if self.log.is_none() {
            self.release_held_lines();
        }
        match (&mut self.log, &mut self.uncut) {
            (None, Some(uncut)) => uncut,
            (log, _) => log.get_or_insert_with(|| {
                let mut log = LogFile::new(self.path.clone());
                log.add(self.clip.head_bytes());
                log
            }),
        }
    }

    fn write_unless_deferred(&mut self) {
        if !self.defers_writes {
            self.files().into_iter().flatten().for_each(LogFile::write);
        }
    }

    fn take(&mut self) -> String {
        self.release_held_lines();
        self.write_unless_deferred();
        let uncut = self.uncut.as_ref().filter(|uncut| !uncut.has_failed());
        let line_count = uncut.map_or(0, LogFile::line_count);
        let lines_before = std::mem::replace(&mut self.lines_taken, line_count);
        let earlier_cuts = std::mem::take(&mut self.earlier_cuts);
        let describe = |start: &str, end: &str| {
            let how = uncut.map(|uncut| describe_cut(uncut, lines_before, start, end));
            how.unwrap_or_default() + &earlier_cuts.describe_between(start, end)
        };

        let mut is_cut = false;
        let text = self.clip.take_with(|start, end| {
            is_cut = true;
            describe(start, end)
        });
        let job_text = self.job_clip.as_mut().map(|clip| clip.take_with(describe));
        job_text.filter(|_| is_cut && self.is_job).unwrap_or(text)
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
