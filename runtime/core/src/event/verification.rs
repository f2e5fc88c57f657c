//! The user's command that decides whether a run is done.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command that must exit with 0 before a run is done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Verification {
    /// The shell command. It runs in the session's folder after each answer.
    pub command: String,
    /// How many answers the model may give. The run fails if the command fails after the last.
    #[serde(default = "default_attempts")]
    pub attempts: NonZeroU32,
}

impl Verification {
    /// Creates a verification that allows three answers.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), attempts: default_attempts() }
    }

    /// Sets how many answers the model may give.
    pub fn attempts(self, attempts: NonZeroU32) -> Self {
        Self { attempts, ..self }
    }
}

fn default_attempts() -> NonZeroU32 {
    const { NonZeroU32::new(3).unwrap() }
}
