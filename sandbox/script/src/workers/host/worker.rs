//! The host's side of one worker process. Nothing here blocks on the worker.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::Instant;

use super::validation::ProtocolViolation;
use crate::workers::frame::{self, FrameDecoder, FrameError, READ_BYTES};
use crate::workers::launch::{Launcher, SHORTAGE_EXIT_CODE, is_shortage};
use crate::workers::message::{HostToWorker, ProgramId, WorkerToHost};

/// Why a worker can no longer be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum WorkerFailure {
    #[error("it did not start: {0}")]
    LaunchFailed(io::Error),
    #[error("{0}")]
    Exited(ExitStatus),
    #[error("it closed its socket")]
    Closed,
    #[error("it stopped responding")]
    Unresponsive,
    #[error(transparent)]
    Malformed(#[from] FrameError),
    #[error(transparent)]
    ProtocolViolation(#[from] ProtocolViolation),
}

impl WorkerFailure {
    /// Whether the system lacked resources for the worker, which is no fault of its programs.
    pub(super) fn is_shortage(&self) -> bool {
        match self {
            Self::LaunchFailed(error) => is_shortage(error),
            Self::Exited(status) => status.code() == Some(SHORTAGE_EXIT_CODE),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum WorkerRole {
    /// Runs any number of programs.
    #[default]
    SharedPool,
    /// Runs a single program that is suspected of killing another worker.
    Quarantine,
}

#[derive(Default)]
pub(super) struct Worker {
    /// `None` until the pool's thread has launched the process.
    process: Option<(Child, Arc<UnixStream>)>,
    incoming: FrameDecoder,
    outgoing: VecDeque<u8>,
    pub(super) programs: BTreeSet<ProgramId>,
    pub(super) is_ready: bool,
    pub(super) was_used: bool,
    pub(super) role: WorkerRole,
    /// When the worker's silence began, if a reply may be due.
    pub(super) silent_since: Option<Instant>,
    pub(super) was_pinged: bool,
}

impl Worker {
    pub(super) fn socket(&self) -> Option<&Arc<UnixStream>> {
        self.process.as_ref().map(|(_, socket)| socket)
    }

    pub(super) fn launch(&mut self, launcher: &Launcher) -> Result<(), WorkerFailure> {
        if self.process.is_none() {
            let (child, socket) = launcher.launch().map_err(WorkerFailure::LaunchFailed)?;
            tracing::debug!(pid = child.id(), "started a Script worker");
            self.process = Some((child, socket.into()));
        }
        Ok(())
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// Queues `frame` and writes what fits now. Returns whether the pool's thread has anything new
    /// to wait for.
    pub(super) fn send_frame(&mut self, frame: &[u8]) -> bool {
        self.outgoing.extend(frame);
        self.flush();
        let was_quiet = self.silent_since.is_none();
        self.silent_since.get_or_insert_with(Instant::now);
        was_quiet || self.has_unsent()
    }

    /// Sends a message that holds no text, and so always fits in a frame.
    pub(super) fn send_control(&mut self, message: &HostToWorker) {
        self.send_frame(&frame::encode(message).unwrap_or_default());
    }

    pub(super) fn flush(&mut self) {
        let Some((_, socket)) = &self.process else { return };
        while !self.outgoing.is_empty() {
            // If the worker is gone, the next read reports it.
            let Ok(count @ 1..) = (&**socket).write(self.outgoing.as_slices().0) else { return };
            self.outgoing.drain(..count);
        }
        self.outgoing.shrink_to(READ_BYTES);
    }

    /// Reads once, so that a worker which never stops sending does not keep the others waiting.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<(), WorkerFailure> {
        let Some(socket) = self.socket() else { return Ok(()) };
        match (&**socket).read(buffer) {
            Ok(count @ 1..) => {
                self.incoming.push(&buffer[..count]);
                self.silent_since = Some(Instant::now());
                self.was_pinged = false;
                Ok(())
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(())
            }
            _ => Err(self.kill().map_or(WorkerFailure::Closed, WorkerFailure::Exited)),
        }
    }

    pub(super) fn next_message(&mut self) -> Result<Option<WorkerToHost>, FrameError> {
        self.incoming.next()
    }

    fn kill(&mut self) -> Option<ExitStatus> {
        let (mut child, _) = self.process.take()?;
        let _ = child.kill();
        child.wait().ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
