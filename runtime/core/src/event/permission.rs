//! The journal's records of permission checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Autonomy, CallId, SessionId};

/// The result of one permission check, and the rule that decided it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Permission {
    /// The call's id.
    pub call: CallId,
    /// Whether the call is allowed, denied or needs approval.
    pub decision: PermissionDecision,
    /// The rule that decided, such as `auto medium` or `permissions.deny Execute(git push)`.
    pub rule: String,
    /// The part of the call that the rule applied to, such as a command or a path.
    pub subject: String,
    /// The autonomy level that the call needs.
    pub needs: Autonomy,
    /// What the command is for, if the call runs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<CommandRole>,
}

/// What a command is for, as far as its text shows. Of several parts, the last check or edit counts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CommandRole {
    /// It neither edits nor checks, as `ls`, `git commit` and `rm` do not.
    Other,
    /// It changes the content of the project's files, as `sed -i` and `git merge` do.
    Edit,
    /// It runs code, but ends in a search or a comparison, whose exit code says nothing of that code.
    Run,
    /// It runs code or tests a condition, so its exit code says whether something works.
    Check,
}

impl Permission {
    /// Creates the record of one check.
    #[doc(hidden)]
    pub fn new(
        call: CallId,
        decision: PermissionDecision,
        rule: String,
        subject: String,
        needs: Autonomy,
    ) -> Self {
        Self { call, decision, rule, subject, needs, role: None }
    }
}

/// A call that the autonomy level, a rule, a hook or the user did not allow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RefusedCall {
    /// The session that made the call.
    pub agent: SessionId,
    /// The call's id within that session.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// The tool and the main part of its input, in one line.
    pub label: String,
    /// Why the call was not allowed.
    pub reason: String,
    /// The autonomy level that would allow the call, if any would.
    pub needs: Option<Autonomy>,
}

impl RefusedCall {
    /// Creates the record of one refusal.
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

/// The decision of a permission check.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PermissionDecision {
    /// The call runs.
    Allow,
    /// The user is asked for approval.
    Ask,
    /// The call is refused.
    Deny,
}
