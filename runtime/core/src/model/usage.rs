//! Token counts and spending.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CacheStats;

/// Token counts. The three input counts do not overlap, whatever the provider reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Output, reasoning included.
    pub output_tokens: u64,
    /// Input read from the cache.
    pub cache_read_input_tokens: u64,
    /// Input written to the cache.
    pub cache_creation_input_tokens: u64,
}

impl Usage {
    /// Returns all input tokens, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_read_input_tokens)
            .saturating_add(self.cache_creation_input_tokens)
    }

    /// Returns all input and output tokens.
    pub fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        for (sum, more) in [
            (&mut self.input_tokens, other.input_tokens),
            (&mut self.output_tokens, other.output_tokens),
            (&mut self.cache_read_input_tokens, other.cache_read_input_tokens),
            (&mut self.cache_creation_input_tokens, other.cache_creation_input_tokens),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}

/// What a run or a session has spent, with all its sub-agents.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Spend {
    /// The number of complete responses of the session's own model.
    pub turns: u32,
    /// The number of complete responses of its sub-agents.
    #[serde(default)]
    pub agent_turns: u32,
    /// The tokens used, including those of failed attempts.
    pub usage: Usage,
    /// The cost in US dollars. Unset if any part had no known price.
    pub cost_usd: Option<f64>,
    /// The prompt cache statistics.
    #[serde(default, skip_serializing_if = "super::cache::is_zero")]
    pub cache: CacheStats,
}

impl Default for Spend {
    fn default() -> Self {
        Self::new(0, Usage::default(), Some(0.0))
    }
}

impl Spend {
    /// Creates the spending of `turns` responses, with no sub-agents and no cache statistics.
    pub fn new(turns: u32, usage: Usage, cost_usd: Option<f64>) -> Self {
        Self { turns, agent_turns: 0, usage, cost_usd, cache: CacheStats::default() }
    }

    /// Returns the responses of the session and its sub-agents together.
    pub fn all_turns(&self) -> u32 {
        self.turns.saturating_add(self.agent_turns)
    }

    /// Returns what was spent since the running total was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        let increase =
            |count: fn(Usage) -> u64| count(self.usage).saturating_sub(count(earlier.usage));
        Self {
            turns: self.turns.saturating_sub(earlier.turns),
            agent_turns: self.agent_turns.saturating_sub(earlier.agent_turns),
            usage: Usage {
                input_tokens: increase(|usage| usage.input_tokens),
                output_tokens: increase(|usage| usage.output_tokens),
                cache_read_input_tokens: increase(|usage| usage.cache_read_input_tokens),
                cache_creation_input_tokens: increase(|usage| usage.cache_creation_input_tokens),
            },
            cost_usd: self.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
            cache: self.cache.since(earlier.cache),
        }
    }

    /// Converts a sub-agent's spending to the form in which its parent counts it.
    pub(crate) fn for_parent(self) -> Self {
        Self { turns: 0, agent_turns: self.all_turns(), ..self }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.turns = self.turns.saturating_add(other.turns);
        self.agent_turns = self.agent_turns.saturating_add(other.agent_turns);
        self.usage += other.usage;
        self.cache += other.cache;
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(sum, cost)| sum + cost);
    }
}
