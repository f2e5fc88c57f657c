//! Troupe's settings, and all that is read from files and the environment to make them.
//!
//! Later layers override earlier layers: the built-in defaults, the user's file, a trusted
//! project's file, and then flags.

mod bedrock;
mod claude;
mod hooks;
mod layers;
pub mod network;
mod pass_rates;
mod profiles;
mod provider;
#[cfg(test)]
mod routing_tests;
mod script;
pub mod secret_variables;
mod web_search;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use troupe_core::limits::{Budget, Limits};
use troupe_core::model::{Profile, ProfilePatch};
use troupe_core::policy::{ConfinementConfig, Permissions};
use troupe_core::{Autonomy, Effort, ModelName, ToolMode};

pub use self::claude::ClaudeSettings;
pub use self::hooks::Hooks;
pub use self::layers::{ConfigError, ConfigLayer, LineError, parse_toml};
pub use self::pass_rates::PassRates;
pub use self::provider::ProviderConfig;
pub use self::script::{ScriptConfig, ScriptEngine};
pub use self::web_search::{SearchService, WebSearchConfig};

/// Every setting. Unknown keys are errors.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The model for new sessions. If unset, it is chosen from the keys in the environment.
    pub model: Option<ModelName>,
    /// Overrides the profile's effort.
    pub reasoning_effort: Option<Effort>,
    /// Overrides the profile's tool mode.
    pub tool_mode: Option<ToolMode>,
    /// The autonomy level.
    pub auto: Autonomy,
    /// What a run may spend.
    pub budget: Budget,
    /// Timeouts and caps.
    pub limits: Limits,
    /// What agents may and may not do, whatever their autonomy level.
    pub permissions: Permissions,
    /// The settings of the sandbox.
    pub confinement: ConfinementConfig,
    /// Commands that run at points in a session.
    pub hooks: Hooks,
    /// How Scripts are run.
    pub script: ScriptConfig,
    /// How worktrees are made.
    pub worktree: WorktreeConfig,
    /// Where `WebSearch` sends its queries.
    pub web_search: WebSearchConfig,
    /// What `-m auto` chooses among.
    pub router: RouterConfig,
    /// The user's own providers, and changes to the presets.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// Changes to model profiles, by name or pattern.
    models: BTreeMap<String, ProfilePatch>,
}

/// The `[worktree]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WorktreeConfig {
    /// A command that is run in each new worktree.
    pub setup: Option<String>,
}

/// The `[router]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RouterConfig {
    /// The models to choose from. Of two equally good models, the earlier is chosen. Defaults to
    /// the listed models of the providers whose keys are present.
    pub models: Vec<ModelName>,
}

impl Config {
    /// Reads `config.toml` in `home`, if it exists, then applies `KEY=VALUE` settings in order.
    pub fn load(home: &Path, settings: &[String]) -> Result<Self, ConfigError> {
        layers::load(home, None, settings)
    }

    /// Loads the config with a project's layer before the settings. The project's rules,
    /// confinement and hooks are left out, since they apply to its sessions and not to a whole
    /// runtime.
    #[doc(hidden)]
    pub fn load_with_project(
        home: &Path,
        project: Option<&ConfigLayer>,
        settings: &[String],
    ) -> Result<Self, ConfigError> {
        layers::load(home, project, settings)
    }

    /// Returns the profile of `model`: the matching built-in entries, overridden by the user's.
    pub fn profile(&self, model: &ModelName) -> Profile {
        self.profile_with_price_factor(model, 1.0)
    }

    /// Like [`Self::profile`], with the built-in prices multiplied by `factor`. The user's own
    /// prices stay as they are.
    pub fn profile_with_price_factor(&self, model: &ModelName, factor: f64) -> Profile {
        let provider = self.providers.get(model.provider());
        let deployed = provider.and_then(|provider| provider.deployments.get(model.model()));
        profiles::resolve(
            model,
            deployed.map_or(model.model(), String::as_str),
            &self.models,
            factor,
        )
    }

    /// Returns how many foreground commands may run at once: `limits.commands`, or else two for
    /// each core and at least 32.
    pub fn command_slots(&self) -> usize {
        if let Some(slots) = self.limits.commands {
            return slots.get() as usize;
        }
        let cores = std::thread::available_parallelism().map_or(0, |cores| cores.get());
        (2 * cores).max(32)
    }

    /// Returns the models that the config names in full: the default, the router's models, the
    /// models with a profile, and deployments.
    pub fn named_models(&self) -> impl Iterator<Item = ModelName> {
        let profiled = self.models.keys().flat_map(|key| key.split('|')).map(str::to_owned);
        let deployed = self.providers.iter().flat_map(|(provider, config)| {
            config.deployments.keys().map(move |name| format!("{provider}/{name}"))
        });
        let names = profiled.filter(|name| !name.contains(['*', '?', '['])).chain(deployed);
        let chosen = self.model.iter().chain(&self.router.models).filter(|name| !name.is_auto());
        chosen.cloned().chain(names.filter_map(|name| name.parse().ok()))
    }
}
