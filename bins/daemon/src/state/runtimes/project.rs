//! One runtime, and what it was made from.

use std::path::PathBuf;
use std::sync::Arc;

use troupe_actors::{Effort, Error, ModelName, Runtime, RuntimeOptions, SessionOptions, ToolMode};

use crate::protocol::{Context, Servers};

/// Everything that a runtime is made from.
#[derive(Clone, PartialEq)]
pub(crate) struct RuntimeKey {
    pub(crate) context: Arc<Context>,
    /// The project whose config applies.
    pub(crate) folder: PathBuf,
    pub(crate) servers: Servers,
}

/// A runtime that lasts as long as its client, or any of its sessions and fleets.
pub(crate) struct ProjectRuntime {
    runtime: Runtime,
    key: RuntimeKey,
    overrides: ModelChoice,
}

impl ProjectRuntime {
    pub(super) async fn start(key: RuntimeKey, options: RuntimeOptions) -> Result<Self, Error> {
        let is_set = |name: &str| {
            let settings = key.context.settings.iter();
            settings.filter_map(|setting| setting.split('=').next()).any(|key| key.trim() == name)
        };
        let config = options.config();
        let overrides = ModelChoice {
            model: config.model.clone().filter(|_| is_set("model")),
            tool_mode: config.tool_mode.filter(|_| is_set("tool_mode")),
            effort: config.reasoning_effort.filter(|_| is_set("reasoning_effort")),
        };

        let runtime = Runtime::start(options).await?;
        Ok(Self { runtime, key, overrides })
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(crate) fn key(&self) -> &RuntimeKey {
        &self.key
    }

    /// What the client's `--set` flags choose. Unlike a config file, they override a stored session.
    pub(crate) fn overrides(&self) -> &ModelChoice {
        &self.overrides
    }
}

/// The session options that choose a model and how it is used.
pub(crate) struct ModelChoice {
    model: Option<ModelName>,
    tool_mode: Option<ToolMode>,
    effort: Option<Effort>,
}

impl ModelChoice {
    /// Sets those of the three options that are unset.
    pub(crate) fn fill_in(&self, options: &mut SessionOptions) {
        options.model = options.model.take().or_else(|| self.model.clone());
        options.tool_mode = options.tool_mode.or(self.tool_mode);
        options.effort = options.effort.or(self.effort);
    }
}

impl From<&SessionOptions> for ModelChoice {
    fn from(options: &SessionOptions) -> Self {
        Self { model: options.model.clone(), tool_mode: options.tool_mode, effort: options.effort }
    }
}
