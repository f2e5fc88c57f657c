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
    /// The user or the supervisor stopped the run.
    Stopped {
        /// Why the run was stopped.
        reason: StopReason,
        /// The reason as a sentence for people.
        message: String,
    },
    /// An error ended the run.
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
    /// The user interrupted the run.
    Interrupted,
    /// Too many responses in a row were empty.
    Silent,
    /// Too many responses in a row hit the output limit.
    OutputLimit,
    /// The model kept repeating itself after a nudge.
    Repeating,
    /// The background jobs made no progress for too long.
    Stalled,
    /// The history does not fit the context window, even after compaction.
    Context,
    /// The turn loop kept crashing.
    Restarts,
    /// A custom rule stopped the run.
    Rule,
    /// A hook refused the prompt, asked to stop the run, or kept objecting to the answer.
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
    /// Whether the reason is a spent budget.
    pub fn is_budget(self) -> bool {
        matches!(self, Self::MaxCost | Self::MaxTokens | Self::MaxTurns | Self::MaxTime)
    }
}
