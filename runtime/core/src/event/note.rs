//! What the runtime tells the model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Image, JobId};

/// A message from the runtime to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// What the note is about.
    pub topic: NoteKind,
    /// Why the supervisor intervened, if the note is a nudge or a wake-up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<NudgeCause>,
    /// The note's text.
    pub text: String,
    /// The images that are sent with the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The jobs whose final results the note delivers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivers: Vec<JobId>,
    /// The jobs among those whose results are cut, so that `Jobs` must still have them whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<JobId>,
    /// The hash of the full data, if the text shows only a part of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

impl Note {
    /// Creates a note that has only text.
    pub fn new(topic: NoteKind, text: impl Into<String>) -> Self {
        Self {
            topic,
            cause: None,
            text: text.into(),
            images: Vec::new(),
            delivers: Vec::new(),
            cuts: Vec::new(),
            digest: None,
        }
    }

    /// Sets the hash of the full data that the text shows a part of.
    #[doc(hidden)]
    pub fn with_digest(self, digest: Digest) -> Self {
        Self { digest: Some(digest), ..self }
    }
}

/// What a note is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoteKind {
    /// The instructions for working as a sub-agent.
    Role,
    /// The project's AGENTS.md files.
    Instructions,
    /// The date, the folder and the autonomy level.
    Environment,
    /// The project's top-level files, toolchains and test commands.
    Project,
    /// The branch, the changed files and the last commits.
    Git,
    /// The changes to git's status that the agent did not make.
    OutsideChanges,
    /// The types of sub-agent that the user has defined.
    AgentTypes,
    /// The form that the answer must have.
    Answer,
    /// What the user's SessionStart hooks have printed.
    Start,
    /// The output of any other hook.
    Hook,
    /// The supervisor wants the model to change course.
    Nudge,
    /// The results or the status of background jobs.
    Jobs,
    /// The skills that the model can load.
    Skills,
    /// The MCP servers, and the names of their tools.
    Servers,
    /// The AGENTS.md of a sub-folder that the agent has visited.
    Folder,
    /// An image or a skill that the user gave with a prompt.
    Attachment,
}

impl NoteKind {
    /// Whether such a note is background information, which needs no response from the model.
    pub fn is_background(self) -> bool {
        match self {
            Self::Hook | Self::Nudge | Self::Jobs | Self::Attachment => false,
            Self::Role
            | Self::Instructions
            | Self::Environment
            | Self::Project
            | Self::Git
            | Self::OutsideChanges
            | Self::AgentTypes
            | Self::Answer
            | Self::Start
            | Self::Skills
            | Self::Servers
            | Self::Folder => true,
        }
    }
}

/// Why the supervisor nudged or woke the model.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NudgeCause {
    /// The model's response was empty.
    Empty,
    /// The output limit truncated the response.
    Cut,
    /// The model keeps making the same calls with the same results.
    Repeating,
    /// The model ended its turn with open to-dos.
    OpenTodos,
    /// The model ended its turn without running anything after its last change.
    UncheckedChanges,
    /// The model ended its turn although its last check failed.
    FailedCheck,
    /// The run's `verify` command failed.
    FailedVerify,
    /// A budget is nearly spent.
    Budget,
    /// The answer does not match the schema.
    Misfit,
    /// A custom rule gave advice before a request.
    Advice,
    /// A custom rule objected to the answer.
    Objection,
    /// A Stop hook objected to the answer.
    StopHook,
    /// The model has waited long for jobs that are making progress.
    Overslept,
    /// The model has waited long for jobs that are making no progress.
    Stalled,
}
