//! Hooks: the user's commands that run at points in a session.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HookMatcher, SettingsFormat};

/// A command that runs at one point in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Hook {
    /// When the hook runs.
    pub point: HookPoint,
    /// The shell command.
    pub command: String,
    /// The hook's timeout.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// Whether a failure of the hook blocks, as exit code 2 does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fail_closed: bool,
    /// Whether the hook is marked `async`, so that it can neither object nor change anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_observes: bool,
    /// A permission rule that a call must match for the hook to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The settings format that the hook was written in.
    #[serde(default, skip_serializing_if = "SettingsFormat::is_troupe")]
    pub written_for: SettingsFormat,
    /// A regular expression for the names that the hook runs for. Unset for all names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    matcher: Option<HookMatcher>,
    /// Whether the hook is in the user's `config.toml`, which every resume reads again.
    #[serde(skip)]
    is_in_users_file: bool,
}

impl Hook {
    /// Creates a hook in Troupe's format, with no condition, that blocks only by objecting.
    #[doc(hidden)]
    pub fn new(
        point: HookPoint,
        matcher: Option<HookMatcher>,
        command: String,
        timeout: Duration,
    ) -> Self {
        Self {
            point,
            command,
            timeout,
            fail_closed: false,
            only_observes: false,
            condition: None,
            written_for: SettingsFormat::Troupe,
            matcher,
            is_in_users_file: false,
        }
    }

    /// Whether the matcher may be meant for MCP tools, whose names are not known in advance.
    #[doc(hidden)]
    pub fn may_match_mcp_tools(&self) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| matcher.as_str().contains("mcp_"))
    }

    /// Whether the hook runs for `name`, which names a tool or, for other points, an occasion.
    pub fn matches(&self, name: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(name))
    }

    /// Whether this hook runs the same command on the same occasions as `other`.
    #[doc(hidden)]
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.point == other.point
            && self.command == other.command
            && self.matcher == other.matcher
            && self.condition == other.condition
    }

    /// Whether the hook is in the user's `config.toml`.
    #[doc(hidden)]
    pub fn is_in_users_file(&self) -> bool {
        self.is_in_users_file
    }

    /// Sets whether the hook is in the user's `config.toml`.
    #[doc(hidden)]
    pub fn set_in_users_file(&mut self, is_in_users_file: bool) {
        self.is_in_users_file = is_in_users_file;
    }
}

/// The point in a session at which a hook runs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum HookPoint {
    /// Before the first run after a session is opened, and before the first request after a
    /// summary.
    SessionStart,
    /// Before a prompt is accepted.
    UserPromptSubmit,
    /// Before a call's permissions are checked.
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
    /// After the history is summarized.
    PostCompact,
    /// When a session that has run is closed.
    SessionEnd,
}

impl HookPoint {
    /// Every hook point.
    #[doc(hidden)]
    pub const ALL: [Self; 11] = [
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

    /// Whether hooks at this point run for a single tool call.
    pub fn is_for_tool_call(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure)
    }

    /// Whether a hook at this point can block a prompt, a call or an answer.
    pub fn can_block(self) -> bool {
        matches!(self, Self::UserPromptSubmit | Self::PreToolUse | Self::Stop | Self::SubagentStop)
    }
}
