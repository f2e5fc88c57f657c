//! The approvals and questions that a session asks of the user.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Autonomy, CallId, SessionId};

/// A request for the user's permission to run a call that the autonomy level or the rules do not
/// allow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// The session that makes the call.
    pub agent: SessionId,
    /// The call's id within that session.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// The call's input.
    pub input: Value,
    /// The autonomy level that the call needs. An allowed call runs at this level.
    pub needs: Autonomy,
    /// Why the user is asked, in one sentence.
    #[serde(default)]
    pub reason: String,
    /// What a file tool would change, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// What an "always allow" answer would grant, such as "edit files in the project". Unset if the
    /// user must be asked each time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub always: Option<String>,
}

impl Approval {
    /// Creates an approval request with no diff and no "always allow" option.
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

/// A question that a model asks the user with the `AskUser` tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// The session that asks.
    pub agent: SessionId,
    /// The call's id within that session.
    pub call: CallId,
    /// The question.
    pub text: String,
    /// Suggested answers. The user may also give any other answer.
    pub options: Vec<String>,
}

impl Question {
    /// Creates the question of one call.
    #[doc(hidden)]
    pub fn new(agent: SessionId, call: CallId, text: String, options: Vec<String>) -> Self {
        Self { agent, call, text, options }
    }
}
