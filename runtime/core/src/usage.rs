//! Tokens and money.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CacheTally;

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
    /// All input, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_read_input_tokens)
            .saturating_add(self.cache_creation_input_tokens)
    }

    /// All input and output.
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
pub struct Tally {
    /// Its own whole responses.
    pub turns: u32,
    /// Those of its sub-agents.
    #[serde(default)]
    pub agent_turns: u32,
    /// Tokens, those of failed attempts included.
    pub usage: Usage,
    /// `None` once anything had no known price.
    pub cost_usd: Option<f64>,
    /// How its requests fared with the cache.
    #[serde(default, skip_serializing_if = "crate::cache::is_zero")]
    pub cache: CacheTally,
}

impl Default for Tally {
    fn default() -> Self {
        Self::new(0, Usage::default(), Some(0.0))
    }
}

impl Tally {
    /// So many responses of its own.
    pub fn new(turns: u32, usage: Usage, cost_usd: Option<f64>) -> Self {
        Self { turns, agent_turns: 0, usage, cost_usd, cache: CacheTally::default() }
    }

    /// Its own responses and its sub-agents'.
    pub fn all_turns(&self) -> u32 {
        self.turns.saturating_add(self.agent_turns)
    }

    /// What was added to `earlier` to make this.
    pub fn since(self, earlier: Self) -> Self {
        let (now, then) = (self.usage, earlier.usage);
        let less = |count: fn(Usage) -> u64| count(now).saturating_sub(count(then));
        Self {
            turns: self.turns.saturating_sub(earlier.turns),
            agent_turns: self.agent_turns.saturating_sub(earlier.agent_turns),
            usage: Usage {
                input_tokens: less(|it| it.input_tokens),
                output_tokens: less(|it| it.output_tokens),
                cache_read_input_tokens: less(|it| it.cache_read_input_tokens),
                cache_creation_input_tokens: less(|it| it.cache_creation_input_tokens),
            },
            cost_usd: self.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
            cache: self.cache.since(earlier.cache),
        }
    }

    /// The same, as the parent of whoever spent it counts it.
    pub(crate) fn delegated(self) -> Self {
        Self { turns: 0, agent_turns: self.all_turns(), ..self }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.turns = self.turns.saturating_add(other.turns);
        self.agent_turns = self.agent_turns.saturating_add(other.agent_turns);
        self.usage += other.usage;
        self.cache += other.cache;
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(sum, cost)| sum + cost);
    }
}
