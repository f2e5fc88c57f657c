//! The journal's record of a hook that has run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CallId, HookPoint};

/// One run of a hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HookRun {
    /// The point at which the hook ran.
    pub point: HookPoint,
    /// The hook's command.
    pub command: String,
    /// The call that the hook ran for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// The hook's result.
    pub outcome: HookOutcome,
    /// The reason that the hook gave, or how the hook failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether the hook asked to stop the whole run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stops_run: bool,
    /// A message from the hook to the user.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub notice: String,
}

impl HookRun {
    /// Creates the record of a hook that raised no objection.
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

/// The result of running a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HookOutcome {
    /// The hook raised no objection.
    Passed,
    /// The hook wants the user to be asked for approval.
    Asked,
    /// The hook objected.
    Blocked,
    /// The hook failed or timed out, which blocks nothing.
    Failed,
}
