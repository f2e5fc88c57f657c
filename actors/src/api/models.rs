//! The models that a runtime knows of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::model::Prices;
use troupe_core::{ModelName, ToolMode, Usage};
use troupe_providers::KeyState;

use crate::session::Services;

/// A model, as its profile and the environment have it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KnownModel {
    /// The model's name; `PROVIDER/*` stands for any model of a provider that lists none.
    pub name: ModelName,
    /// The most input tokens that the model takes.
    pub window: u64,
    /// How the model calls tools, unless a session says otherwise.
    pub tool_mode: ToolMode,
    /// What the model costs, if that is known.
    pub prices: Option<Rates>,
    /// Whether the provider's key is set.
    pub key: KeyState,
    /// Whether a new session gets this model if none is named.
    pub is_default: bool,
    /// Whether the organisation's policy allows the model.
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
    /// Input that is written to the cache.
    pub cache_write: f64,
}

impl Rates {
    fn from_prices(prices: Prices) -> Self {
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
    /// Whether the model can be chosen now: it names one model, is allowed, and lacks no key.
    pub fn is_usable(&self) -> bool {
        self.is_allowed && self.name.model() != "*" && !matches!(self.key, KeyState::Missing(_))
    }
}

pub(super) fn list(services: &Services) -> Vec<KnownModel> {
    let Services { config, catalog, policy, .. } = services;
    let default_model = catalog.default_model().ok();

    let mut models = Vec::new();
    for name in catalog.known_models() {
        let profile = catalog.profile(&name);
        let policy_check = match name.model() {
            "*" => policy.check_provider(name.provider(), catalog.model_base_url(&name).as_deref()),
            _ => services.check_model(&name),
        };
        models.push(KnownModel {
            window: profile.window,
            tool_mode: config.tool_mode.unwrap_or(profile.tool_mode),
            prices: profile.prices.map(Rates::from_prices),
            key: catalog.key_state(&name),
            is_default: default_model.as_ref() == Some(&name),
            is_allowed: policy_check.is_ok(),
            name,
        });
    }
    models
}
