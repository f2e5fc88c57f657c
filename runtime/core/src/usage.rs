//! Tokens and money.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Token counts. The three input counts do not overlap, whatever the provider reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

/// What a run or a session has spent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Whole responses.
    pub turns: u32,
    /// Tokens, those of failed attempts included.
    pub usage: Usage,
    /// `None` once anything had no known price.
    pub cost_usd: Option<f64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self { turns: 0, usage: Usage::default(), cost_usd: Some(0.0) }
    }
}

impl Tally {
    pub(crate) fn spend(&mut self, usage: Usage, cost_usd: Option<f64>) {
        self.usage += usage;
        self.cost_usd = self.cost_usd.zip(cost_usd).map(|(sum, cost)| sum + cost);
    }
}
