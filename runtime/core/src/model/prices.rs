//! What a model's tokens cost.

use serde::Deserialize;

use crate::Usage;

/// The output limit of a request that only renews a cache entry: the least that all APIs accept.
pub const RENEWAL_OUTPUT_TOKENS: u64 = 16;

/// A model's prices, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    long: Option<LongPrompt>,
}

/// Factors on the prices of a request whose prompt is longer than `above` tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongPrompt {
    above: u64,
    input: f64,
    output: f64,
}

impl Prices {
    /// Returns the cost of one request in US dollars.
    pub fn cost(&self, usage: Usage) -> f64 {
        let input = usage.input_tokens as f64 * self.input
            + usage.cache_read_input_tokens as f64 * self.cache_read.unwrap_or(self.input)
            + usage.cache_creation_input_tokens as f64 * self.cache_write.unwrap_or(self.input);
        let output = usage.output_tokens as f64 * self.output;
        match self.long.filter(|long| usage.prompt_tokens() > long.above) {
            Some(long) => (input * long.input + output * long.output) / 1e6,
            None => (input + output) / 1e6,
        }
    }

    /// Returns these prices multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        let scale = |price: f64| price * factor;
        Self {
            input: scale(self.input),
            output: scale(self.output),
            cache_read: self.cache_read.map(scale),
            cache_write: self.cache_write.map(scale),
            ..self
        }
    }

    pub(crate) fn has_cache_price(&self) -> bool {
        self.cache_read.is_some()
    }

    /// Returns how much more a request would have cost with no cache.
    pub(crate) fn cache_savings(&self, usage: Usage) -> f64 {
        let without_cache = Usage {
            input_tokens: usage.prompt_tokens(),
            output_tokens: usage.output_tokens,
            ..Usage::default()
        };
        self.cost(without_cache) - self.cost(usage)
    }

    /// Returns the cost of a request whose input is all `read` from or `written` to the cache.
    pub(crate) fn turn_cost(&self, read: u64, written: u64, output_tokens: u64) -> f64 {
        self.cost(Usage {
            input_tokens: 0,
            output_tokens,
            cache_read_input_tokens: read,
            cache_creation_input_tokens: written,
        })
    }

    /// Returns the most that a request can cost, whether or not its input is written to the cache.
    pub(crate) fn uncached_cost(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        let plain = self.cost(Usage { input_tokens, output_tokens, ..Usage::default() });
        plain.max(self.turn_cost(0, input_tokens, output_tokens))
    }

    /// Returns the cost of renewing a cache entry of `tokens` once.
    pub(crate) fn renewal_cost(&self, tokens: u64) -> f64 {
        self.turn_cost(tokens, 0, RENEWAL_OUTPUT_TOKENS)
    }

    /// Returns how much more it costs to write `tokens` to the cache again than to read them.
    pub(crate) fn miss_cost(&self, tokens: u64) -> f64 {
        self.turn_cost(0, tokens, 0) - self.turn_cost(tokens, 0, 0)
    }
}
