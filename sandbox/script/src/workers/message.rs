//! The messages between a host and a worker. Both are the same executable, so there is no version.

use bincode::{Decode, Encode};

use crate::{EngineKind, Event, Input, Program, WorkerConfinement};

/// Identifies a program within its pool.
pub(crate) type ProgramId = u64;

/// The first message that a worker receives.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct WorkerConfig {
    pub(crate) kind: EngineKind,
    /// The memory limit that most programs will have.
    pub(crate) memory: usize,
    /// The host's environment variables that select its time zone.
    pub(crate) time_zone: Vec<(String, String)>,
}

/// Every message to a worker after its [`WorkerConfig`].
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) enum HostToWorker {
    Start(ProgramId, Program),
    Input(ProgramId, Input),
    Halt(ProgramId),
    Ping,
}

/// A message from a worker to its host.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) enum WorkerToHost {
    /// The worker has confined itself and can run programs.
    Ready(WorkerConfinement),
    Event(ProgramId, Event),
    /// An event did not fit in a frame.
    TooLarge(ProgramId),
    /// The program is about to be reported as ended, but its thread cannot be stopped.
    Stuck(ProgramId),
    /// No thread could be started for the program, so it has not begun.
    NoThread(ProgramId),
    Pong,
}
