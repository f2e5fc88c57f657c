//! What a session can be told.

use ractor::RpcReplyPort;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Autonomy, JobId, ModelName, Schema};

use crate::session::supervisor::Internal;
use crate::{Attachment, Closed, Cursor, Error, Node, RunResult, SessionHandle, Status, Updates};

/// Where the answer to a message that can be refused goes.
pub type Answer<T> = RpcReplyPort<Result<T, Error>>;

/// The messages of a session's actor. [`SessionHandle`] has a method for each.
#[non_exhaustive]
pub enum SessionMsg {
    /// Begins a run, and answers when it ends. Refused with [`Error::Busy`] during another,
    /// unless it repeats a [key](Prompt::key).
    Prompt(Prompt, Answer<RunResult>),
    /// Tells whether the session has taken a prompt with this key.
    HasKey(String, RpcReplyPort<bool>),
    /// Goes on with a run that was interrupted, stopped, suspended or cut short by a crash.
    Finish(Answer<RunResult>),
    /// Adds to the run under way; the model reads it with its next request. Answers once it is in
    /// the journal, or with [`Error::NotRunning`]. A schema is ignored.
    Steer(Prompt, Answer<()>),
    /// Stops the run and all its work, sub-agents too. The session can go on later.
    Interrupt,
    /// Answers an [`Event::ApprovalAsked`](crate::Event::ApprovalAsked).
    Approve {
        /// The `seq` of its record.
        approval: u64,
        /// What is to become of the call.
        decision: Decision,
        /// Refuses with [`Error::NoSuchApproval`] if nothing waits for this any more.
        reply: Answer<()>,
    },
    /// Answers an [`Event::QuestionAsked`](crate::Event::QuestionAsked).
    Respond {
        /// The `seq` of its record.
        question: u64,
        /// The user's words, or `None` if they would rather not say.
        answer: Option<String>,
        /// Refuses with [`Error::NoSuchQuestion`] if nothing waits for this any more.
        reply: Answer<()>,
    },
    /// Changes what it and its sub-agents may do, from their next calls on. Answers with the new
    /// level, which the organisation's policy may have capped.
    SetAuto(Autonomy, Answer<Autonomy>),
    /// Changes who answers, from the next run on. Refused with [`Error::Busy`] during one.
    SetModel(ModelName, Answer<()>),
    /// Stops one background job. The model is told, as of any job's end.
    StopJob(JobId, Answer<()>),
    /// Replaces the history by a summary: before the next request of the run under way, or else in
    /// a run of its own. Answers when that run ends.
    Compact(Answer<RunResult>),
    /// Opens a copy of the session as it is now, on the same terms, under the runtime's root.
    Fork(Answer<SessionHandle>),
    /// Follows the session from a place in its journal.
    Subscribe(Cursor, Answer<Updates>),
    /// Describes the session and its live sub-agents.
    Inspect(RpcReplyPort<Node>),
    /// Tells how the session itself stands.
    Status(RpcReplyPort<Status>),
    /// Interrupts any run, settles any worktree, and stops the actor. Answers once another process
    /// can open the session.
    Stop(RpcReplyPort<Closed>),
    #[doc(hidden)]
    Internal(Internal),
}

/// The answer to a call that asks for leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// It may run, this once.
    Allow,
    /// It may not, and the model is told so.
    Deny,
    /// It may, and so may every call in this tree with the same
    /// [`always`](crate::Approval::always) and level, for as long as the session stays open.
    AllowAlways,
}

/// What to tell an agent. Any string will do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The words.
    pub text: String,
    /// What the answer must fit. One that does not gets one round of correction, then fails the run.
    pub schema: Option<Schema>,
    /// Makes it safe to send again, as after a crash: a session takes one prompt for each key. A
    /// repeat gets that prompt's result, however old. It joins the run if that is under way, and
    /// finishes it if it was cut short and no other prompt has come since.
    pub key: Option<String>,
    /// What goes with the words.
    pub attachments: Vec<Attachment>,
}

impl Prompt {
    /// A prompt with neither schema nor key.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), schema: None, key: None, attachments: Vec::new() }
    }

    /// Sets the schema.
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema: Some(schema), ..self }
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
