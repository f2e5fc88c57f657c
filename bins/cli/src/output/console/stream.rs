//! Stdout or stderr, written by a dedicated thread so that no other thread blocks in `write`.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

/// A reader that takes nothing for this long counts as stalled.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a background write waits for its message, so that output usually stays in order.
const BACKGROUND_WRITE_WAIT: Duration = Duration::from_millis(50);
/// Background messages are dropped, and counted, while this much is queued.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// A pipe writes this much atomically, so the queue knows exactly what a blocked write has left.
const CHUNK_BYTES: usize = libc::PIPE_BUF;

pub(super) struct Stream {
    descriptor: BorrowedFd<'static>,
    stat: Option<Stat>,
    has_thread: OnceLock<bool>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Bytes stay here until they have been written.
    bytes: VecDeque<u8>,
    /// The latest status line, which is written after `bytes`.
    status: Option<Vec<u8>>,
    /// How many bytes have been written in all.
    written: u64,
    dropped_messages: usize,
    /// Once set, nothing more is written.
    failure: Option<Errno>,
}

impl Stream {
    pub(super) fn new(descriptor: BorrowedFd<'static>) -> Self {
        Self {
            descriptor,
            stat: rustix::fs::fstat(descriptor).ok(),
            has_thread: OnceLock::new(),
            queue: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        let identity = |stream: &Self| stream.stat.map(|stat| (stat.st_dev, stat.st_ino));
        identity(self) == identity(other)
    }

    /// Waits until `bytes` are written, or until the reader stalls and `should_give_up` returns true.
    pub(super) fn write_and_wait(
        &'static self,
        bytes: Vec<u8>,
        should_give_up: fn() -> bool,
    ) -> io::Result<()> {
        if !self.has_thread() {
            return self.write_directly(&bytes);
        }
        self.enqueue(&mut self.lock(), bytes);
        if !self.wait_until_written(should_give_up) {
            self.abandon();
        }
        self.lock().failure.map_or(Ok(()), |errno| Err(errno.into()))
    }

    /// Queues `bytes` for whenever the reader takes them.
    pub(super) fn write_in_background(&'static self, bytes: Vec<u8>) {
        if !self.has_thread() {
            let _ = self.write_directly(&bytes);
            return;
        }
        let mut queue = self.lock();
        if queue.bytes.len() >= MAX_QUEUED_BYTES {
            queue.dropped_messages += 1;
            return;
        }
        let was_keeping_up = queue.bytes.is_empty();
        self.enqueue(&mut queue, bytes);
        if was_keeping_up {
            drop(
                self.changed
                    .wait_timeout_while(queue, BACKGROUND_WRITE_WAIT, |queue| !queue.is_empty()),
            );
        }
    }

    /// Queues a status line, which replaces any status line that is still waiting.
    pub(super) fn write_status(&'static self, line: Vec<u8>) {
        if !self.has_thread() {
            let _ = self.write_directly(&line);
            return;
        }
        let mut queue = self.lock();
        if queue.failure.is_none() {
            queue.status = Some(line);
            self.changed.notify_all();
        }
    }

    /// Returns false if the reader stalls with output left, and `should_give_up` returns true.
    pub(super) fn wait_until_written(&self, should_give_up: fn() -> bool) -> bool {
        let mut queue = self.lock();
        while !queue.is_empty() {
            let written = queue.written;
            let began = Instant::now();
            let has_not_advanced =
                |queue: &mut Queue| queue.written == written && !queue.is_empty();
            let waited = self.changed.wait_timeout_while(queue, STALL_TIMEOUT, has_not_advanced);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
            // Time also passes while the process is suspended or the thread waits for a core.
            let is_stalled =
                began.elapsed() >= STALL_TIMEOUT && has_not_advanced(&mut queue) && self.is_full();
            if is_stalled && should_give_up() {
                return false;
            }
        }
        true
    }

    /// Ends all writing, and returns the unwritten bytes.
    pub(super) fn abandon(&self) -> Vec<u8> {
        let mut queue = self.lock();
        queue.report_dropped();
        queue.fail(Errno::TIMEDOUT).into()
    }

    /// Starts the thread at the first call. A regular file needs none, since it has no reader. If
    /// the thread cannot be started, writes are direct and may block.
    fn has_thread(&'static self) -> bool {
        *self.has_thread.get_or_init(|| {
            let kind = self.stat.map(|stat| FileType::from_raw_mode(stat.st_mode));
            let thread = std::thread::Builder::new().name("output".into());
            kind != Some(FileType::RegularFile) && thread.spawn(|| self.write_forever()).is_ok()
        })
    }

    fn enqueue(&self, queue: &mut Queue, bytes: Vec<u8>) {
        if queue.failure.is_none() {
            queue.commit_status();
            queue.bytes.extend(bytes);
            self.changed.notify_all();
        }
    }

    fn write_forever(&self) {
        loop {
            let chunk = self.next_chunk();
            let result = self.write_some(&chunk);
            let mut queue = self.lock();
            if queue.failure.is_some() {
                return;
            }
            match result {
                Ok(count) => {
                    queue.bytes.drain(..count);
                    queue.written += count as u64;
                    if queue.bytes.len() < MAX_QUEUED_BYTES {
                        queue.report_dropped();
                    }
                }
                Err(errno) => drop(queue.fail(errno)),
            }
            self.changed.notify_all();
        }
    }

    fn next_chunk(&self) -> Vec<u8> {
        let waited = self.changed.wait_while(self.lock(), |queue| queue.is_empty());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        if queue.bytes.is_empty() {
            queue.commit_status();
        }
        let (front, _) = queue.bytes.as_slices();
        front[..front.len().min(CHUNK_BYTES)].to_vec()
    }

    fn write_directly(&self, mut bytes: &[u8]) -> io::Result<()> {
        // The lock keeps two threads' messages apart.
        let _queue = self.lock();
        while !bytes.is_empty() {
            bytes = &bytes[self.write_some(bytes)?..];
        }
        Ok(())
    }

    fn write_some(&self, bytes: &[u8]) -> Result<usize, Errno> {
        loop {
            match rustix::io::write(self.descriptor, bytes) {
                Ok(0) => return Err(Errno::IO),
                Err(Errno::INTR) => {}
                // A process that shares the descriptor, as Node.js does, has made it non-blocking.
                Err(Errno::AGAIN) => {
                    let _ = poll(&mut [PollFd::new(&self.descriptor, PollFlags::OUT)], None);
                }
                result => return result,
            }
        }
    }

    fn is_full(&self) -> bool {
        let mut descriptors = [PollFd::new(&self.descriptor, PollFlags::OUT)];
        let _ = poll(&mut descriptors, Some(&Default::default()));
        !descriptors[0].revents().contains(PollFlags::OUT)
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.status.is_none()
    }

    /// Moves the status line into `bytes`, after which no later status line replaces it.
    fn commit_status(&mut self) {
        if let Some(line) = self.status.take() {
            self.bytes.extend(line);
        }
    }

    fn report_dropped(&mut self) {
        let count = std::mem::take(&mut self.dropped_messages);
        if count > 0 {
            let notice = format!("[Messages dropped here, while nothing read them: {count}]\n");
            self.bytes.extend(notice.into_bytes());
        }
    }

    /// Returns the unwritten bytes.
    fn fail(&mut self, errno: Errno) -> VecDeque<u8> {
        self.failure = Some(errno);
        self.status = None;
        std::mem::take(&mut self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, PipeReader};
    use std::os::fd::AsFd;

    use super::*;

    fn piped() -> (&'static Stream, PipeReader) {
        let (reader, writer) = io::pipe().unwrap();
        let writer: &'static _ = Box::leak(Box::new(writer));
        (Box::leak(Box::new(Stream::new(writer.as_fd()))), reader)
    }

    #[test]
    fn an_unread_stream_keeps_a_bounded_queue_and_counts_what_it_drops() {
        let (stream, reader) = piped();
        let message = format!("{}\n", "x".repeat(1 << 20));
        for _ in 0..20 {
            stream.write_in_background(message.clone().into_bytes());
        }
        let dropped = stream.lock().dropped_messages;
        assert!((3..=4).contains(&dropped), "{dropped}");
        let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
        assert!(lines.by_ref().take(20 - dropped).all(|line| line == message.trim_end()));
        assert!(lines.next().unwrap().ends_with(&format!("nothing read them: {dropped}]")));
    }

    #[test]
    fn a_blocked_stream_gets_only_the_latest_status_in_order() {
        let (stream, reader) = piped();
        stream.write_in_background(format!("{}\n", "x".repeat(2 << 20)).into_bytes());
        stream.write_status(b"old\n".into());
        stream.write_status(b"new\n".into());
        stream.write_in_background(b"after\n".into());
        let lines = BufReader::new(reader).lines().map(Result::unwrap);
        assert_eq!(Vec::from_iter(lines.skip(1).take(2)), ["new", "after"]);
    }
}
