//! What the sessions of one runtime share.

use std::path::PathBuf;
use std::sync::Arc;

use troupe_core::ModelName;
use troupe_core::config::Config;
use troupe_core::journal::Store;
use troupe_core::rules::Rule;
use troupe_permissions::Policy;
use troupe_providers::{Catalog, Model};
use troupe_sandbox::Engine;
use troupe_telemetry::Telemetry;
use troupe_tools::{Machine, Toolbox};

use super::opening::{ModelCache, ProjectPolicyCache};
use crate::base::{ActorTree, Clock};
use crate::limits::{LastResponses, RequestLimits};
use crate::mcp::McpRegistry;

/// Everything that opening and running a session needs from its runtime. The lower layers never see
/// this: a session gives each of them only the parts that it uses.
pub(crate) struct Services {
    pub(crate) tree: ActorTree,
    pub(crate) clock: Clock,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) project_policies: ProjectPolicyCache,
    pub(crate) store: Store,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) toolbox: Toolbox,
    pub(crate) models: ModelCache,
    pub(crate) limits: RequestLimits,
    pub(crate) last_responses: LastResponses,
    /// The folder that a scripted model's path starts from. Empty for the process's folder.
    pub(crate) base: PathBuf,
    pub(crate) mcp: McpRegistry,
    pub(crate) rules: Vec<Box<Rule>>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) engine: Arc<dyn Engine>,
    /// Answers in place of every provider.
    pub(crate) stand_in: Option<Arc<dyn Model>>,
    pub(crate) telemetry: Telemetry,
    pub(crate) span: tracing::Span,
}

impl Services {
    /// The well-known models that have a key, and that the organisation's policy allows.
    pub(crate) fn permitted_models(&self) -> Vec<ModelName> {
        let mut models = self.catalog.usable_models();
        models.retain(|model| {
            self.policy.check_model(model, self.catalog.model_endpoint(model).as_deref()).is_ok()
        });
        models
    }
}
