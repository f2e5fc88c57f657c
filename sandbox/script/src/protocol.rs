//! The boundary between a host and the programs that it runs.

use std::io;
use std::time::Duration;

use bincode::{Decode, Encode};

/// Runs programs, on threads or in worker processes.
pub trait Engine: Send + Sync {
    /// Starts `program` on another thread. The last event is [`Event::Ended`], unless the engine
    /// crashes. In both cases `events` is dropped at the end.
    fn start(&self, program: Program, events: EventSink) -> io::Result<Box<dyn Isolate>>;

    /// Warms up for a program that is likely to start soon. Does not block, and is cheap to repeat.
    fn prepare(&self) {}

    /// Returns the restrictions that the operating system puts on programs. May block while a
    /// worker starts.
    fn confinement(&self) -> WorkerConfinement {
        WorkerConfinement::default()
    }
}

/// Which JavaScript implementation runs the programs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum EngineKind {
    /// An interpreter that starts quickly.
    #[cfg_attr(not(feature = "v8"), default)]
    QuickJs,
    /// A just-in-time compiler that runs programs quickly.
    #[cfg(feature = "v8")]
    #[default]
    V8,
}

/// What the operating system would still deny a Script that broke out of its JavaScript engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub struct WorkerConfinement {
    /// Landlock denies access to all files.
    pub landlock: bool,
    /// Seccomp denies files, sockets, starting programs and signalling other processes.
    pub seccomp: bool,
}

/// Receives a program's events. The sink must not block or call the engine.
pub type EventSink = Box<dyn FnMut(Event) + Send>;

/// A handle to a running program. Dropping the handle halts the program.
pub trait Isolate: Send {
    /// Queues `input`. The program finishes handling each input before it receives the next.
    fn send(&self, input: Input);

    /// Stops the program, even in a busy loop. Output that it has printed is still delivered.
    fn halt(&self);
}

/// A program's source and its whole initial state.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Program {
    /// The body of an async function, then any raw blocks.
    pub source: String,
    /// The functions of the `tools` object. An entry `NAME.` is a namespace that accepts any
    /// function name, called as `NAME.FUNCTION`.
    pub tools: Vec<String>,
    /// The values that `load` returns, as keys and JSON.
    pub store: Vec<(String, String)>,
    /// Seeds `Math.random`.
    pub seed: u32,
    /// The start time, in milliseconds since the Unix epoch.
    pub now: u64,
    /// The resource limits.
    pub limits: Limits,
}

/// The resource limits of one program.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Limits {
    /// Processor time. Time spent waiting does not count.
    pub cpu: Duration,
    /// Bytes of heap.
    pub memory: usize,
    /// The most calls in flight at once. Further calls queue inside the program.
    pub concurrency: u32,
}

/// A message from the host to a program. Each input also sets the program's clock.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Input {
    /// A tool call has finished.
    Settled {
        /// The call's number.
        call: u32,
        /// The call's value as JSON, or the message of the error to throw.
        result: Result<String, String>,
        /// The current time, in milliseconds since the Unix epoch.
        now: u64,
    },
    /// Fires the timers that are due by `now`.
    Tick {
        /// The current time, in milliseconds since the Unix epoch.
        now: u64,
    },
}

/// A message from a program to the host.
#[derive(Clone, Debug, PartialEq, Hash, Encode, Decode)]
pub enum Event {
    /// The program called a tool.
    Call {
        /// Calls are numbered from 1.
        call: u32,
        /// The tool's name.
        tool: String,
        /// The input as JSON.
        input: String,
    },
    /// The program printed these whole lines.
    Print(String),
    /// The program passed this JSON to `image`.
    Image(String),
    /// The program stored a value.
    Store {
        /// The value's name.
        key: String,
        /// The value as JSON; `null` removes it.
        json: String,
    },
    /// The program needs an [`Input::Tick`] at this time. Replaces any earlier request.
    WakeAt(u64),
    /// The program's body has returned, and only calls that it did not await keep it running.
    Returned,
    /// The program has handled its start or one more input, and waits for the next input.
    Idle,
    /// The program has ended. Calls may still be in flight if it failed.
    Ended(ProgramOutcome),
}

/// How a program ended.
#[derive(Clone, Debug, Default, PartialEq, Hash, Encode, Decode)]
pub struct ProgramOutcome {
    /// The error and its source line, if the program failed.
    pub error: Option<String>,
    /// Likely mistakes, such as a forgotten `await`.
    pub warnings: Vec<String>,
}

impl ProgramOutcome {
    pub(crate) fn stopped() -> Self {
        Self::failed("The Script was stopped.")
    }

    pub(crate) fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), warnings: Vec::new() }
    }
}
