//! What a session asks of the user.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Autonomy, CallId, SessionId};

/// A call that its run's autonomy or the rules do not allow, put to the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// The session that makes it.
    pub agent: SessionId,
    /// The call, within that session.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// Its input.
    pub input: Value,
    /// The level that it needs, and runs at if it is allowed.
    pub needs: Autonomy,
    /// Why it is asked, in a sentence.
    #[serde(default)]
    pub reason: String,
    /// What a file tool would change, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// What it would be to allow this always, such as "edit files in the project". Unset if the
    /// user must be asked each time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub always: Option<String>,
}

impl Approval {
    /// The question about one call.
    #[doc(hidden)]
    pub fn new(
        agent: SessionId,
        call: CallId,
        tool: String,
        input: Value,
        needs: Autonomy,
        reason: String,
    ) -> Self {
        Self { agent, call, tool, input, needs, reason, diff: None, always: None }
    }
}

/// What a model asks with `AskUser`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// The session that asks.
    pub agent: SessionId,
    /// The call, within that session.
    pub call: CallId,
    /// The question.
    pub text: String,
    /// Answers to choose from. Any other will do too.
    pub options: Vec<String>,
}

impl Question {
    /// The question of one call.
    #[doc(hidden)]
    pub fn new(agent: SessionId, call: CallId, text: String, options: Vec<String>) -> Self {
        Self { agent, call, text, options }
    }
}
