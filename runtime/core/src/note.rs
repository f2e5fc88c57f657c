//! What the runtime tells the model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Image, JobId};

/// Something that the runtime tells the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// What it is about.
    pub topic: Topic,
    /// Why the supervisor spoke up, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What it says.
    pub text: String,
    /// What it shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The jobs whose final results it carries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivers: Vec<JobId>,
    /// The hash of all that it reports on, if its text gives only a part of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

impl Note {
    /// A note of text alone.
    pub fn new(topic: Topic, text: impl Into<String>) -> Self {
        let (cause, images, delivers, digest) = Default::default();
        Self { topic, cause, text: text.into(), images, delivers, digest }
    }

    /// Sets the hash of all that it reports on.
    #[doc(hidden)]
    pub fn reporting_on(self, digest: Digest) -> Self {
        Self { digest: Some(digest), ..self }
    }
}

/// What a [`Note`] is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// What it means to be a sub-agent.
    Role,
    /// The project's AGENTS.md files.
    Instructions,
    /// The date, the folder and the autonomy level.
    Environment,
    /// The branch and the changed files.
    Git,
    /// The types of sub-agent that the user has defined.
    AgentTypes,
    /// The form that the answer must have.
    Answer,
    /// What the user's SessionStart hooks have printed.
    Start,
    /// What another of the user's hooks has to say.
    Hook,
    /// The supervisor wants the model to change course.
    Nudge,
    /// News of background jobs.
    Jobs,
    /// The skills that it can load.
    Skills,
    /// The MCP servers, and the names of their tools.
    Servers,
    /// The AGENTS.md of a sub-folder that it has come to.
    Folder,
    /// An image or a skill that the user gave with a prompt.
    Attachment,
}

impl Topic {
    /// Whether such a note is background, which is worth no request of its own.
    pub fn is_background(self) -> bool {
        !matches!(self, Self::Hook | Self::Nudge | Self::Jobs | Self::Attachment)
    }
}

/// Why the supervisor nudged or woke the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Its response held nothing.
    Empty,
    /// The output limit cut its response off.
    Cut,
    /// It keeps making the same calls with the same results.
    Repeating,
    /// It ended its turn with open to-dos.
    OpenTodos,
    /// A budget is nearly spent.
    Budget,
    /// Its answer does not fit the schema.
    Misfit,
    /// A rule of the embedding program spoke up before a request.
    Advice,
    /// Such a rule objected to its answer.
    Objection,
    /// A Stop hook objected to its answer.
    StopHook,
    /// It has slept long, though its jobs are making progress.
    Overslept,
    /// It has slept long, and its jobs have made none.
    Stalled,
}
