//! What a supervisor is told: by the user, by its children, and by the clock.

use serde_json::Value;
use tokio::sync::oneshot;
use troupe_core::turn::Step;
use troupe_core::{CallId, Failure, Note, Output, Reply, Timestamp};
use troupe_providers::Delta;
use troupe_tools::Signal;

use crate::watchdog::Alarm;
use crate::{Error, RunResult, Updates};

pub(crate) enum SupervisorMsg {
    Command(Command),
    Report(Report),
    Alarm(Alarm),
}

/// From a [`SessionHandle`](crate::SessionHandle), which says what each means.
pub(crate) enum Command {
    Run {
        prompt: Option<String>,
        reply: oneshot::Sender<Result<RunResult, Error>>,
    },
    Interrupt,
    Subscribe(oneshot::Sender<Updates>),
    /// The sender is dropped once the session is closed.
    Close(oneshot::Sender<()>),
}

/// From a child.
pub(crate) enum Report {
    /// Git has answered, or will not.
    Briefed(Option<Note>),
    /// Having seen the journal up to `seen`, the Session would take `step`.
    Proposed { seen: u64, step: Step },
    /// A part of the response to a request has arrived.
    Streamed { request: u64, delta: Delta },
    /// An attempt at a request is over.
    Answered { request: u64, result: Result<Reply, Failure> },
    /// A Script calls a tool.
    Called { call: CallId, tool: String, input: Value },
    /// A tool asks for something.
    Signalled { call: CallId, signal: Signal },
    /// A Script keeps a value.
    Stored { call: CallId, key: String, value: Value },
    /// A Script's timers are due.
    Ticked { call: CallId, now: Timestamp },
    /// A Script is over but for calls that it did not wait for.
    Lingering { call: CallId, remark: String },
    /// A tool or a Script has its result.
    Finished { call: CallId, output: Box<Output> },
}

impl From<Command> for SupervisorMsg {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

impl From<Report> for SupervisorMsg {
    fn from(report: Report) -> Self {
        Self::Report(report)
    }
}
