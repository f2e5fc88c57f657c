//! Settings: built-in, then the user's file, then a trusted project's, then flags.

mod bedrock;
mod budget;
mod claude;
mod confinement;
mod hooks;
mod layers;
mod limits;
mod permissions;
mod prices;
mod profile;
mod provider;
mod script;

use std::collections::BTreeMap;

pub use budget::{Budget, Dollars, RunBudget};
pub use claude::{ClaudeSettings, SettingsOwner};
pub use confinement::{ConfinementConfig, ConfinementMode, ListedPath, NetworkMode};
pub use hooks::{Hook, Hooks};
pub use layers::{ConfigError, Layer, LineError, parse_toml};
pub use limits::Limits;
pub use permissions::{BadRule, Permissions, Rule, Vocabulary, our_name};
pub use prices::{Prices, RENEWAL_OUTPUT_TOKENS};
pub use profile::{EditTool, Family, Lifetime, Profile, Thinking};
pub use provider::{Api, ProviderConfig};
pub use script::{ScriptConfig, ScriptEngine};
use serde::Deserialize;

use crate::{Autonomy, Effort, ModelName, ToolMode};

/// Every setting. Unknown keys are errors.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The model for new sessions. Unset, it is chosen from the keys in the environment.
    pub model: Option<ModelName>,
    /// Overrides the profile's effort.
    pub reasoning_effort: Option<Effort>,
    /// Overrides the profile's tool mode.
    pub tool_mode: Option<ToolMode>,
    /// What agents may do.
    pub auto: Autonomy,
    /// What a run may spend.
    pub budget: Budget,
    /// Deadlines and caps.
    pub limits: Limits,
    /// What agents may and may not do, whatever their level.
    pub permissions: Permissions,
    /// What the sandbox holds commands to.
    pub confinement: ConfinementConfig,
    /// Commands that run at points in a session.
    pub hooks: Hooks,
    /// How Scripts are run.
    pub script: ScriptConfig,
    /// How worktrees are made.
    pub worktree: WorktreeConfig,
    /// What `-m auto` chooses among.
    pub router: RouterConfig,
    /// Providers of the user's own, and changes to the presets.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// Changes to model profiles, by name or pattern.
    models: BTreeMap<String, profile::Patch>,
}

/// The `[worktree]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WorktreeConfig {
    /// A command that is run in each new one.
    pub setup: Option<String>,
}

/// The `[router]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RouterConfig {
    /// Its models. Of two that are as good, the earlier is chosen. Unset, they are the listed models
    /// of the providers whose keys are present.
    pub models: Vec<ModelName>,
}

impl Config {
    /// What is known of `model`: the built-in entries that match it, then the user's.
    pub fn profile(&self, model: &ModelName) -> Profile {
        let provider = self.providers.get(model.provider());
        let deployed = provider.and_then(|it| it.deployments.get(model.model()));
        profile::resolve(model, deployed.map_or(model.model(), String::as_str), &self.models)
    }

    /// The models that it names in full: the default, the router's, those with a profile, and deployments.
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
