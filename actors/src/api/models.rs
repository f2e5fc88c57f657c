//! The models that a runtime knows of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::config::Prices;
use troupe_core::{ModelName, ToolMode, Usage};
use troupe_providers::KeyState;

use crate::Runtime;

/// A model, as its profile and the environment have it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KnownModel {
    /// Its name; `PROVIDER/*` stands for any model of a provider that lists none.
    pub name: ModelName,
    /// The most input tokens that it takes.
    pub window: u64,
    /// How it calls tools, unless a session says otherwise.
    pub tool_mode: ToolMode,
    /// What it costs, if that is known.
    pub prices: Option<Rates>,
    /// Whether it has its key.
    pub key: KeyState,
    /// Whether a new session gets it if none is named.
    pub is_default: bool,
    /// Whether the organisation's policy allows it.
    pub is_allowed: bool,
}

/// US dollars for a million tokens, before any surcharge on long prompts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rates {
    /// Uncached input.
    pub input: f64,
    /// Output.
    pub output: f64,
    /// Input that is read from the cache.
    pub cache_read: f64,
    /// Input that is written to it.
    pub cache_write: f64,
}

impl Rates {
    fn of(prices: Prices) -> Self {
        let rate = |usage| (prices.cost(usage) * 1e12).round() / 1e6;
        let none = Usage::default();
        Self {
            input: rate(Usage { input_tokens: 1, ..none }),
            output: rate(Usage { output_tokens: 1, ..none }),
            cache_read: rate(Usage { cache_read_input_tokens: 1, ..none }),
            cache_write: rate(Usage { cache_creation_input_tokens: 1, ..none }),
        }
    }
}

impl KnownModel {
    /// Whether it can be chosen as it stands: it names one model, is allowed, and lacks no key.
    pub fn is_usable(&self) -> bool {
        self.is_allowed && self.name.model() != "*" && !matches!(self.key, KeyState::Missing(_))
    }
}

impl Runtime {
    /// The presets' models and those that the config names, by provider. Nothing is sent.
    pub fn models(&self) -> Vec<KnownModel> {
        let (config, catalog) = (&self.services.config, &self.services.catalog);
        let default = catalog.default_model().ok();
        let describe = |name: ModelName| {
            let (profile, endpoint) = (config.profile(&name), catalog.model_endpoint(&name));
            let allowed = match name.model() {
                "*" => self.services.policy.check_provider(name.provider(), endpoint.as_deref()),
                _ => self.services.policy.check_model(&name, endpoint.as_deref()),
            };
            KnownModel {
                window: profile.window,
                tool_mode: config.tool_mode.unwrap_or(profile.tool_mode),
                prices: profile.prices.map(Rates::of),
                key: catalog.key_state(&name),
                is_default: default.as_ref() == Some(&name),
                is_allowed: allowed.is_ok(),
                name,
            }
        };
        catalog.known_models().into_iter().map(describe).collect()
    }
}
