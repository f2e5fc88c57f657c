//! How runs end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model gave its answer.
    Done,
    /// The user or the supervisor stopped it.
    Stopped {
        /// The rule that did.
        reason: StopReason,
        /// The same for people.
        message: String,
    },
    /// It could not go on.
    Failed {
        /// The cause and, where there is one, the fix.
        message: String,
    },
}

/// Why a run was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The user asked.
    Interrupted,
    /// Too many responses in a row held nothing.
    Silent,
    /// Too many responses in a row were cut off.
    OutputLimit,
    /// The model kept repeating itself after a nudge.
    Repeating,
    /// Its jobs made no progress for too long.
    Stalled,
    /// The history does not fit the window, and compaction could not make it.
    Context,
    /// The turn loop kept crashing.
    Restarts,
    /// A rule of the embedding program stopped it.
    Rule,
    /// One of the user's hooks refused its prompt, told it to stop, or kept objecting to its answer.
    Hook,
    /// The cost budget is spent.
    MaxCost,
    /// The token budget is spent.
    MaxTokens,
    /// The turn budget is spent.
    MaxTurns,
    /// The time budget is spent.
    MaxTime,
}

impl StopReason {
    /// Whether it is one of the four budgets.
    pub fn is_budget(self) -> bool {
        matches!(self, Self::MaxCost | Self::MaxTokens | Self::MaxTurns | Self::MaxTime)
    }
}
