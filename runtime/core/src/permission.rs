//! What the journal holds of permissions and hooks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Autonomy, CallId, SessionId};

/// Whether a call may do something, and what decided that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Permission {
    /// The call.
    pub call: CallId,
    /// What comes of it.
    pub decision: Leave,
    /// The rule that decided, such as `auto medium` or `permissions.deny Execute(git push)`.
    pub rule: String,
    /// The part of the call that it turned on.
    pub subject: String,
    /// The level that the call needs.
    pub needs: Autonomy,
}

impl Permission {
    /// The decision on one call.
    #[doc(hidden)]
    pub fn new(
        call: CallId,
        decision: Leave,
        rule: String,
        subject: String,
        needs: Autonomy,
    ) -> Self {
        Self { call, decision, rule, subject, needs }
    }
}

/// A call that the level, a rule, a hook or the user did not allow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RefusedCall {
    /// The session that made it.
    pub agent: SessionId,
    /// The call, within that session.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// The tool and the main part of its input, in a line.
    pub label: String,
    /// Why it was not allowed.
    pub reason: String,
    /// The level that would allow it, if one would.
    pub needs: Option<Autonomy>,
}

impl RefusedCall {
    /// The refusal of one call.
    #[doc(hidden)]
    pub fn new(
        agent: SessionId,
        call: CallId,
        tool: String,
        label: String,
        reason: String,
        needs: Option<Autonomy>,
    ) -> Self {
        Self { agent, call, tool, label, reason, needs }
    }
}

/// What a [`Permission`] decides.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Leave {
    /// It runs.
    Allow,
    /// It is put to the user.
    Ask,
    /// It is refused.
    Deny,
}

/// When a hook runs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum HookPoint {
    /// Before the first run after a session is opened, and before the first request after a summary.
    SessionStart,
    /// Before a prompt is taken.
    UserPromptSubmit,
    /// Before a call is judged.
    PreToolUse,
    /// After a call has succeeded.
    PostToolUse,
    /// Before a run ends with an answer.
    Stop,
    /// After a call has failed.
    PostToolUseFailure,
    /// Before a sub-agent's run.
    SubagentStart,
    /// Before a sub-agent's run ends with an answer.
    SubagentStop,
    /// Before the history is summarized.
    PreCompact,
    /// After that.
    PostCompact,
    /// When a session that has run is closed.
    SessionEnd,
}

impl HookPoint {
    pub(crate) const ALL: [Self; 11] = [
        Self::SessionStart,
        Self::UserPromptSubmit,
        Self::PreToolUse,
        Self::PostToolUse,
        Self::Stop,
        Self::PostToolUseFailure,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::PreCompact,
        Self::PostCompact,
        Self::SessionEnd,
    ];

    /// Whether its hooks are about one call of a tool.
    pub fn is_about_a_call(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure)
    }

    /// Whether an objection keeps a prompt, a call or an answer from being taken.
    pub fn is_gate(self) -> bool {
        matches!(self, Self::UserPromptSubmit | Self::PreToolUse | Self::Stop | Self::SubagentStop)
    }
}

/// One run of a hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HookRun {
    /// When.
    pub point: HookPoint,
    /// Its command.
    pub command: String,
    /// The call that it was run for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// What came of it.
    pub outcome: HookOutcome,
    /// Its reason, or how it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether it wants the whole run to stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stops_run: bool,
    /// What it has for the user to read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub notice: String,
}

impl HookRun {
    /// A run that raised no objection.
    #[doc(hidden)]
    pub fn passed(point: HookPoint, command: String, call: Option<CallId>) -> Self {
        Self {
            point,
            command,
            call,
            outcome: HookOutcome::Passed,
            message: String::new(),
            stops_run: false,
            notice: String::new(),
        }
    }
}

/// What came of a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HookOutcome {
    /// It raised no objection.
    Passed,
    /// It wants the user to be asked.
    Asked,
    /// It objected.
    Blocked,
    /// It failed or ran out of time, which blocks nothing.
    Failed,
}
