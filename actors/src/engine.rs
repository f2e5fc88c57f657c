//! Which JavaScript engine runs Scripts, and where.

use std::sync::Arc;

use troupe_core::config::{Config, ScriptEngine};
use troupe_sandbox::{Engine, QuickJs};

/// Why Scripts cannot be run as the config asks.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    /// V8 was not compiled in.
    #[error("this build has no V8; build with `--features v8`, or set script.engine = \"quickjs\"")]
    NoV8,
}

/// What the embedding program has asked for.
#[derive(Default)]
pub(crate) struct EngineOptions {
    /// Takes the place of whatever the config names.
    pub(crate) stand_in: Option<Arc<dyn Engine>>,
}

impl EngineOptions {
    pub(crate) fn start(self, config: &Config) -> Result<Arc<dyn Engine>, EngineError> {
        match config.script.engine {
            Some(ScriptEngine::V8) => Err(EngineError::NoV8),
            _ => Ok(self.stand_in.unwrap_or(Arc::new(QuickJs))),
        }
    }
}
