//! Everything that can happen to a session. These types are the journal's format and what
//! `stream-json` prints, so they change only by addition.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Autonomy, CallId, Failure, Image, JobId, Output, Reply, Setup, Tally};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time from `earlier` to this, or zero if the clock went back.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// Its place in the journal, from 1.
    pub seq: u64,
    /// When it was written.
    pub at: Timestamp,
}

/// Something that happened to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Requests begin with this from now on.
    Configured(Arc<Setup>),
    /// The agent was set to work.
    RunStarted {
        /// The project folder.
        cwd: PathBuf,
        /// What it may do.
        auto: Autonomy,
    },
    /// The user said something.
    Prompt {
        /// Their words.
        text: String,
    },
    /// The runtime has something to tell the model in the next request.
    Note(Note),
    /// A request is about to be sent. It carries all that was said before this event.
    Request,
    /// The model answered the request.
    Response(Arc<Reply>),
    /// The request failed.
    RequestFailed {
        /// How.
        failure: Failure,
        /// The wait before it is sent again; `None` if it will not be.
        retry_in_ms: Option<u64>,
    },
    /// A tool is about to run.
    ToolCall {
        /// The call.
        call: CallId,
        /// The tool's name.
        tool: String,
        /// Its input.
        input: Value,
    },
    /// A call has its one result. A call that was never run has this event alone.
    ToolResult {
        /// The call.
        call: CallId,
        /// The tool's name.
        tool: String,
        /// The result.
        output: Output,
        /// The job whose final result this hands to the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        delivers: Option<JobId>,
    },
    /// A call goes on in the background.
    JobStarted {
        /// Its name from now on.
        job: JobId,
        /// The call.
        call: CallId,
        /// What it is, in a line.
        label: String,
        /// Whether the run waits for it. If not, it ends with the run.
        wake: bool,
    },
    /// A job is over.
    JobEnded {
        /// The job.
        job: JobId,
        /// Its final result, with the output that was not yet read.
        output: Output,
    },
    /// The model ended its turn, and waits for its jobs.
    Asleep,
    /// The model wrote its to-do list anew.
    Todos {
        /// The whole list.
        todos: Vec<Todo>,
    },
    /// A Script kept a value for later ones.
    Stored {
        /// Its name.
        key: String,
        /// The value; null removes it.
        value: Value,
    },
    /// The agent is at rest.
    RunEnded {
        /// How it came to that.
        outcome: Outcome,
        /// What the whole session has spent, so that a listing need only read the last line.
        total: Tally,
    },
    /// An event that a later release added. It changes nothing.
    #[serde(other)]
    Unknown,
}

/// Something that the runtime tells the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// What it is about.
    pub topic: Topic,
    /// What it says.
    pub text: String,
    /// What it shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The jobs whose final results it carries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivers: Vec<JobId>,
}

impl Note {
    /// A note of text alone.
    pub fn new(topic: Topic, text: impl Into<String>) -> Self {
        Self { topic, text: text.into(), images: Vec::new(), delivers: Vec::new() }
    }
}

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// The date, the folder and the autonomy level.
    Environment,
    /// The project's AGENTS.md files.
    Instructions,
    /// The branch and the changed files.
    Git,
    /// The supervisor wants the model to change course.
    Nudge,
    /// News of background jobs.
    Jobs,
}

impl Topic {
    /// Whether such a note is background, which is worth no request of its own and replaces the
    /// last on its topic.
    pub fn is_background(self) -> bool {
        matches!(self, Self::Environment | Self::Instructions | Self::Git)
    }
}

/// An item of the model's to-do list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// How far along it is.
    pub status: TodoStatus,
}

/// How far along a [`Todo`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    /// Not begun.
    Pending,
    /// Under way.
    InProgress,
    /// Done.
    Completed,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model gave its answer.
    Done,
    /// The user or the supervisor stopped it.
    Stopped {
        /// The rule that did.
        reason: StopReason,
        /// The same for people.
        message: String,
    },
    /// It could not go on.
    Failed {
        /// The cause and, where there is one, the fix.
        message: String,
    },
}

/// Why a run was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The user asked.
    Interrupted,
    /// Too many responses in a row held nothing.
    Silent,
    /// Too many responses in a row were cut off.
    OutputLimit,
}
