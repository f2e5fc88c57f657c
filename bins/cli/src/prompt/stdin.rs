//! Reading stdin to its end, unless the process that holds it open shows no sign of writing.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::MAX_PROMPT_BYTES;
use super::writers::{self, Writers};
use crate::output::print_stderr_line;
use crate::output::style::{FAINT, paint};

/// How long stdin is idle before its writers are inspected, and between inspections. A parent
/// that has input for its child starts to write within this time.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// A parent that has written, and then only holds stdin open for this long, counts as done.
const HOLDER_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the command can do anything without input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InputNeed {
    Required,
    Optional,
}

/// The input that has been read, up to one chunk past [`MAX_PROMPT_BYTES`].
#[derive(Default)]
pub(super) struct Stdin {
    bytes: Vec<u8>,
    has_ended: bool,
}

impl Stdin {
    /// Whether more input may arrive, and there is room for it.
    pub(super) fn is_open(&self) -> bool {
        !self.has_ended && self.bytes.len() <= MAX_PROMPT_BYTES
    }

    pub(super) fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }

    pub(super) fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// Reads to the end, or leaves stdin open if no input is to be expected.
    pub(super) fn read_all(&mut self, need: InputNeed) -> io::Result<()> {
        let mut has_explained = false;
        let mut idle_time = Duration::ZERO;
        while self.is_open() {
            if self.read_some(Some(IDLE_INTERVAL))? {
                idle_time = Duration::ZERO;
                continue;
            }
            idle_time += IDLE_INTERVAL;
            let writers = writers::inspect_stdin();
            // The last writer may have written and exited during the inspection.
            if self.read_some(Some(Duration::ZERO))? {
                idle_time = Duration::ZERO;
                continue;
            }

            let has_input = !self.bytes.is_empty();
            let name = match writers {
                Writers::Producer(name) => name,
                Writers::Relay(name) | Writers::Holder(name) if need == InputNeed::Required => name,
                Writers::Relay(name) if has_input => name,
                Writers::Holder(name) if has_input && idle_time < HOLDER_TIMEOUT => name,
                Writers::Relay(_) | Writers::Holder(_) | Writers::NeverClosing => break,
            };
            if !has_explained {
                print_stderr_line(paint(FAINT, format_args!("Waiting for {name} to close stdin.")));
                has_explained = true;
            }
        }
        Ok(())
    }

    /// Reads once. Returns false if stdin was idle for the whole `timeout`.
    pub(super) fn read_some(&mut self, timeout: Option<Duration>) -> io::Result<bool> {
        let stdin = rustix::stdio::stdin();
        let kind = FileType::from_raw_mode(rustix::fs::fstat(stdin)?.st_mode);
        let has_writers = matches!(kind, FileType::Fifo | FileType::Socket);
        let timeout = timeout.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
        if has_writers {
            match poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref()) {
                Ok(0) => return Ok(false),
                Ok(_) => {}
                Err(Errno::INTR) => return Ok(true),
                Err(errno) => return Err(errno.into()),
            }
        }
        let mut buffer = [0; 16 << 10];
        match rustix::io::read(stdin, &mut buffer) {
            Ok(0) => self.has_ended = true,
            Ok(count) => self.bytes.extend_from_slice(&buffer[..count]),
            Err(Errno::INTR) => {}
            // Another reader of a non-blocking pipe was quicker.
            Err(Errno::AGAIN) if has_writers => {}
            Err(errno) => return Err(errno.into()),
        }
        Ok(true)
    }
}
