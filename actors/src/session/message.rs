//! The messages that a session takes.

use ractor::RpcReplyPort;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Autonomy, JobId, ModelName, Schema, Verification};

use crate::session::internal_message::Internal;
use crate::{
    AgentNode, Attachment, Cursor, Error, RunResult, SessionHandle, Status, StopReport, Updates,
};

/// The reply port of a message that can be refused.
pub type ReplyPort<T> = RpcReplyPort<Result<T, Error>>;

/// The messages of a session's actor. [`SessionHandle`] has a method for each.
#[derive(Debug)]
#[non_exhaustive]
pub enum SessionMsg {
    /// Begins a run, and replies when it ends. Refused with [`Error::Busy`] during another run,
    /// unless the prompt repeats a [key](Prompt::key).
    Prompt(Prompt, ReplyPort<RunResult>),
    /// Asks whether the session has taken a prompt with this key.
    HasKey(String, RpcReplyPort<bool>),
    /// Goes on with a run that was interrupted, stopped, suspended or cut short by a crash.
    Finish(ReplyPort<RunResult>),
    /// Adds a prompt to the run under way, for its next request. Replies once the prompt is in
    /// the journal, or with [`Error::NotRunning`]. Its `schema` and `verify` are ignored.
    Steer(Prompt, ReplyPort<()>),
    /// Stops the run and all its work, sub-agents too. The session can go on later.
    Interrupt,
    /// Answers an [`Event::ApprovalAsked`](crate::Event::ApprovalAsked).
    Approve {
        /// The `seq` of the record that asked.
        approval: u64,
        /// Whether the call may run.
        decision: Decision,
        /// Refuses with [`Error::NoSuchApproval`] if no call waits for the answer any more.
        reply: ReplyPort<()>,
    },
    /// Answers an [`Event::QuestionAsked`](crate::Event::QuestionAsked).
    Respond {
        /// The `seq` of the record that asked.
        question: u64,
        /// The user's words, or `None` if they would rather not say.
        answer: Option<String>,
        /// Refuses with [`Error::NoSuchQuestion`] if no call waits for the answer any more.
        reply: ReplyPort<()>,
    },
    /// Sets the autonomy of the session and its sub-agents, from their next calls on. Replies with the new
    /// level, which the organisation's policy may have capped.
    SetAuto(Autonomy, ReplyPort<Autonomy>),
    /// Sets the model, from the next run on. Refused with [`Error::Busy`] during a run.
    SetModel(ModelName, ReplyPort<()>),
    /// Stops one background job. The model is told, as it is when any job ends.
    StopJob(JobId, ReplyPort<()>),
    /// Replaces the history by a summary: before the next request of the run under way, or else in
    /// a run of its own. Replies when that run ends.
    Compact(ReplyPort<RunResult>),
    /// Opens a copy of the session as it is now, with the same settings, under the runtime's root.
    Fork(ReplyPort<SessionHandle>),
    /// Follows the session from a place in its journal.
    Subscribe(Cursor, ReplyPort<Updates>),
    /// Describes the session and its live sub-agents.
    Inspect(RpcReplyPort<AgentNode>),
    /// Asks for the model, autonomy level, context use, spend and running jobs.
    Status(RpcReplyPort<Status>),
    /// Interrupts any run, settles any worktree, and stops the actor. Replies once another process
    /// can open the session.
    Stop(RpcReplyPort<StopReport>),
    /// A message from the session's own actors, which no other code can make.
    #[doc(hidden)]
    Internal(Internal),
}

/// The user's answer to a call that needs approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// The call may run, this once.
    Allow,
    /// The call may not run, and the model is told so.
    Deny,
    /// The call may run, and so may every call in this tree with the same
    /// [`always`](crate::Approval::always) and level, for as long as the session stays open.
    AllowAlways,
}

/// A message to an agent. Any string converts into a prompt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The text of the message.
    pub text: String,
    /// The schema that the answer must fit. An answer that does not fit gets one round of
    /// correction, and then fails the run.
    pub schema: Option<Schema>,
    /// A command that must pass before the run is done. Its output goes back to the model if it
    /// fails. Like a fleet's `verify`, it runs at any level, and is confined below `high`.
    pub verify: Option<Verification>,
    /// An idempotency key, which makes the prompt safe to send again after a crash. A repeat gets the
    /// first prompt's result, however old. It joins the run if that is under way, and finishes
    /// the run if that was cut short and no other prompt has come since.
    pub key: Option<String>,
    /// The images and skills that go with the text.
    pub attachments: Vec<Attachment>,
}

impl Prompt {
    /// A prompt that has only text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), schema: None, verify: None, key: None, attachments: Vec::new() }
    }

    /// Sets the schema.
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Sets the command that must pass.
    pub fn verify(self, verification: Verification) -> Self {
        Self { verify: Some(verification), ..self }
    }

    /// Adds an image or a skill.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Sets the key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
