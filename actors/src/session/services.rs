//! What the sessions of one runtime share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Semaphore;
use troupe_config::Config;
use troupe_core::rules::CustomRule;
use troupe_core::{Autonomy, ModelName, Restrictions};
use troupe_journal::Store;
use troupe_permissions::{Policy, PolicyViolation};
use troupe_providers::{Catalog, Model};
use troupe_sandbox::Engine;
use troupe_telemetry::Telemetry;
use troupe_tools::{HostEnv, ProjectPolicy, SessionPermissions, Toolbox};

use super::opening::{ModelCache, ProjectPolicyCache};
use crate::base::{ActorTree, Clock, Error};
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
    /// Bounds the threads that write journals, however many sessions write at once.
    pub(crate) journal_threads: Semaphore,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) toolbox: Toolbox,
    pub(crate) models: ModelCache,
    pub(crate) limits: RequestLimits,
    pub(crate) last_responses: LastResponses,
    /// The folder that a scripted model's path starts from. Empty for the process's folder.
    pub(crate) scripted_model_folder: PathBuf,
    pub(crate) mcp: McpRegistry,
    pub(crate) rules: Vec<Box<CustomRule>>,
    pub(crate) host_env: Arc<HostEnv>,
    pub(crate) engine: Arc<dyn Engine>,
    /// Answers in place of every provider.
    pub(crate) test_model: Option<Arc<dyn Model>>,
    pub(crate) telemetry: Telemetry,
    pub(crate) span: tracing::Span,
}

impl Services {
    /// How many journals are written at once. A write to a file takes microseconds, so these threads
    /// are all busy only if the store is slow.
    pub(crate) const JOURNAL_THREADS: usize = 16;

    /// The well-known models that have a key, and that the organisation's policy allows.
    pub(crate) fn permitted_models(&self) -> Vec<ModelName> {
        let mut models = self.catalog.usable_models();
        models.retain(|model| self.check_model(model).is_ok());
        models
    }

    /// Fails if the organisation's policy forbids `model`.
    pub(crate) fn check_model(&self, model: &ModelName) -> Result<(), PolicyViolation> {
        self.policy.check_model(model, self.catalog.model_base_url(model).as_deref())
    }

    /// The rules and hooks of the project in the canonical `folder`.
    pub(crate) fn project_policy(&self, folder: &Path) -> Result<Arc<ProjectPolicy>, Error> {
        self.project_policies.get(folder)
    }

    /// The rules and hooks for a session or a fleet that has `kept` restrictions from before.
    pub(crate) fn project_policy_with_kept_restrictions(
        &self,
        folder: &Path,
        kept: &Restrictions,
    ) -> Result<Arc<ProjectPolicy>, Error> {
        self.project_policies.get_with_kept_restrictions(folder, kept)
    }

    /// The permissions of work at `auto` in the canonical `folder` that belongs to no session.
    pub(crate) fn permissions(
        &self,
        folder: &Path,
        auto: Autonomy,
    ) -> Result<SessionPermissions, Error> {
        let auto = auto.min(self.policy.max_autonomy());
        Ok(SessionPermissions::new(
            self.project_policy(folder)?,
            folder.into(),
            None,
            auto,
            None,
            &folder.join("tmp"),
        ))
    }

    /// What the user should know before an agent at level `auto` works under `project_policy`.
    pub(crate) fn warnings(&self, project_policy: &ProjectPolicy, auto: Autonomy) -> Vec<String> {
        let mut warnings = Vec::new();
        let ceiling = self.policy.max_autonomy();
        if auto > ceiling {
            warnings.push(format!(
                "your organisation's policy allows at most --auto {ceiling}, so that is used"
            ));
        }
        let tools: Vec<_> = self.toolbox.names().collect();
        warnings.extend(project_policy.warnings(auto.min(ceiling), &tools));
        warnings.extend(self.project_policies.describe_kept_restrictions(project_policy));
        warnings.extend(self.telemetry.warnings());
        warnings
    }
}
