//! The boundary between a host and the programs that it runs.

use std::io;
use std::time::Duration;

use bincode::{Decode, Encode};

/// Something that can run programs.
pub trait Engine: Send + Sync {
    /// Starts `program` off the calling thread. The last of its events is [`Event::Ended`], unless
    /// the engine crashes; either way `events` is then dropped.
    fn start(&self, program: Program, events: EventSink) -> io::Result<Box<dyn Isolate>>;

    /// Says that a program is likely to come. It does not wait, and costs little to repeat.
    fn prepare(&self) {}

    /// What the system keeps programs from. It may block while a worker starts.
    fn confinement(&self) -> Confinement {
        Confinement::default()
    }
}

/// An implementation of JavaScript.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Kind {
    /// An interpreter that starts quickly.
    #[cfg_attr(not(feature = "v8"), default)]
    QuickJs,
    /// A compiler that runs quickly.
    #[cfg(feature = "v8")]
    #[default]
    V8,
}

/// What the operating system would still deny a Script that broke out of its JavaScript engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub struct Confinement {
    /// Landlock denies it every file.
    pub landlock: bool,
    /// Seccomp denies it files, sockets, other programs and other processes.
    pub seccomp: bool,
}

/// Receives a program's events. It must not block, nor call the engine.
pub type EventSink = Box<dyn FnMut(Event) + Send>;

/// A running program. Dropping it halts the program.
pub trait Isolate: Send {
    /// Queues `input`. Each input's consequences run to their end before the next is seen.
    fn send(&self, input: Input);

    /// Ends the program, even in a busy loop. What it printed is still sent.
    fn halt(&self);
}

/// A program, and all that it can know at its start.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Program {
    /// The body of an async function, then any raw blocks.
    pub source: String,
    /// The functions of its `tools` object. `NAME.` stands for an object of functions by any name,
    /// which are called as `NAME.FUNCTION`.
    pub tools: Vec<String>,
    /// What `load` gives, as keys and JSON.
    pub store: Vec<(String, String)>,
    /// Seeds `Math.random`.
    pub seed: u32,
    /// The time, in milliseconds since the Unix epoch.
    pub now: u64,
    /// What it may use.
    pub limits: Limits,
}

/// What one program may use.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Limits {
    /// Processor time. Waiting is free.
    pub cpu: Duration,
    /// Bytes of heap.
    pub memory: usize,
    /// Calls in flight. More wait inside the program.
    pub concurrency: u32,
}

/// From the host to a program. Each input also sets the program's clock.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Input {
    /// A call is over.
    Settled {
        /// Its number.
        call: u32,
        /// Its value as JSON, or the message that it throws.
        result: Result<String, String>,
        /// The time.
        now: u64,
    },
    /// Timers that are due by `now` fire.
    Tick {
        /// The time.
        now: u64,
    },
}

/// From a program to the host.
#[derive(Clone, Debug, PartialEq, Hash, Encode, Decode)]
pub enum Event {
    /// It called a tool.
    Call {
        /// Calls are numbered from 1.
        call: u32,
        /// The tool's name.
        tool: String,
        /// The input as JSON.
        input: String,
    },
    /// It printed these whole lines.
    Print(String),
    /// It passed this JSON to `image`.
    Image(String),
    /// It stored a value.
    Store {
        /// The value's name.
        key: String,
        /// The value as JSON; `null` removes it.
        json: String,
    },
    /// It wants an [`Input::Tick`] at this time, instead of any that it asked for before.
    WakeAt(u64),
    /// Its body has returned, and only calls that it did not wait for keep it alive.
    Returned,
    /// It has dealt with its start or with one more input, and waits for the next.
    Idle,
    /// It is over. Calls may still be in flight if it failed.
    Ended(Ending),
}

/// How a program ended.
#[derive(Clone, Debug, Default, PartialEq, Hash, Encode, Decode)]
pub struct Ending {
    /// What went wrong, with its line.
    pub error: Option<String>,
    /// Likely mistakes, such as a forgotten `await`.
    pub warnings: Vec<String>,
}

impl Ending {
    pub(crate) fn stopped() -> Self {
        Self::failed("The Script was stopped.")
    }

    pub(crate) fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), warnings: Vec::new() }
    }
}
