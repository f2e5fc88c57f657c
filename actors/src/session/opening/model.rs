//! Choosing a session's model, and the prefix that its requests begin with. Each choice is worked out
//! once for a runtime and shared, so that a new session costs next to nothing.

use std::sync::Arc;

use dashmap::DashMap;
use troupe_core::model::Profile;
use troupe_core::{Digest, Effort, ModelName, RequestPrefix, ToolMode};
use troupe_providers::{Catalog, Model};
use troupe_tools::Toolbox;

use super::router_candidates::DownProviders;
use super::{AgentTypeOverrides, SessionOptions};
use crate::base::Error;
use crate::session::Services;

/// A model, with its prefix, tools and profile.
pub(crate) struct ResolvedModel {
    pub(crate) setup: Arc<RequestPrefix>,
    /// The digest of `setup`, by which the rate limiter knows requests that share a cache entry.
    pub(crate) prefix: Digest,
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) profile: Arc<Profile>,
}

/// What the sessions of a runtime have learnt of models.
#[derive(Default)]
pub(crate) struct ModelCache {
    profiles: DashMap<ModelName, Arc<Profile>>,
    resolved: DashMap<ModelKey, Arc<ResolvedModel>>,
    pub(crate) down_providers: DownProviders,
}

/// Everything that a new [`ResolvedModel`] depends on within one runtime.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ModelKey {
    name: ModelName,
    effort: Option<Effort>,
    tool_mode: ToolMode,
    overrides: AgentTypeOverrides,
}

impl ModelCache {
    pub(super) fn profile(&self, catalog: &Catalog, model: &ModelName) -> Arc<Profile> {
        self.profiles.entry(model.clone()).or_insert_with(|| catalog.profile(model).into()).clone()
    }
}

impl ResolvedModel {
    /// A `stored` setup is kept to the byte unless the user asks for another, since the provider's
    /// cache and the model's signatures depend on it.
    pub(crate) fn choose(
        services: &Services,
        options: &SessionOptions,
        overrides: &AgentTypeOverrides,
        stored: Option<&RequestPrefix>,
    ) -> Result<Arc<Self>, Error> {
        let config = &services.config;
        let name = match options.model.as_ref().or(stored.map(|stored| &stored.model)) {
            Some(name) => name.clone(),
            None => services.catalog.default_model()?,
        };
        let name = Catalog::with_absolute_path(name, &services.scripted_model_folder);
        let profile = services.models.profile(&services.catalog, &name);

        // A session never gains a tool that its agent type was denied.
        let mut overrides = overrides.clone();
        if let Some(allowed) = stored.and_then(|stored| stored.allowed.clone()) {
            overrides.allowed_tools = Some(allowed);
        }

        let stored = stored.filter(|stored| stored.model == name);
        let (default_effort, default_tool_mode) = match stored {
            Some(stored) => (stored.effort, stored.tool_mode),
            None => (
                config.reasoning_effort.or(profile.effort),
                config.tool_mode.unwrap_or(profile.tool_mode),
            ),
        };
        let effort = options.effort.or(default_effort);
        let tool_mode = options.tool_mode.unwrap_or(default_tool_mode);
        check_effort(&name, &profile, effort)?;

        let key = ModelKey { name, effort, tool_mode, overrides };
        let entry = services.models.resolved.entry(key.clone());
        let fresh =
            entry.or_try_insert_with(|| Self::new(services, key, profile).map(Arc::new))?.clone();

        let Some(stored) = stored else { return Ok(fresh) };
        // The provider may have been set to take no late tools since.
        let needs_unsupported_tools =
            stored.declares_found_tools() && !fresh.model.supports_late_tools();
        let setup = RequestPrefix { effort, ..stored.clone() };
        if stored.tool_mode != tool_mode || needs_unsupported_tools || setup == *fresh.setup {
            return Ok(fresh);
        }
        Ok(Arc::new(fresh.with_setup(setup)))
    }

    fn new(services: &Services, key: ModelKey, profile: Arc<Profile>) -> Result<Self, Error> {
        let ModelKey { name, effort, tool_mode, overrides } = key;
        services.check_model(&name)?;
        let model = match &services.test_model {
            Some(model) => model.clone(),
            None => services.catalog.model(&name)?,
        };

        let mut toolbox = services.toolbox.with_descriptions_from(&profile)?;
        if let Some(allowed) = &overrides.allowed_tools {
            toolbox = toolbox.restricted_to(allowed);
        }
        toolbox.declares_found_tools = model.supports_late_tools();
        toolbox.web_searcher = services.catalog.web_searcher(&name).into();

        let (mut system, tools) = toolbox.request_prefix(tool_mode, &profile);
        if !overrides.instructions.is_empty() {
            system = format!("{}\n\n{}", system.trim_end(), overrides.instructions);
        }
        let setup = RequestPrefix {
            model: name,
            effort,
            tool_mode,
            system,
            tools,
            allowed: overrides.allowed_tools,
            streams_eagerly: true,
        };
        Ok(Self::from_parts(setup, toolbox, model, profile))
    }

    fn with_setup(&self, setup: RequestPrefix) -> Self {
        let mut toolbox = Toolbox::clone(&self.toolbox);
        toolbox.declares_found_tools = setup.declares_found_tools();
        Self::from_parts(setup, toolbox, self.model.clone(), self.profile.clone())
    }

    fn from_parts(
        setup: RequestPrefix,
        toolbox: Toolbox,
        model: Arc<dyn Model>,
        profile: Arc<Profile>,
    ) -> Self {
        let prefix = Digest::of(serde_json::json!(setup).to_string());
        Self { prefix, setup: setup.into(), toolbox: toolbox.into(), model, profile }
    }
}

/// A profile that lists no efforts accepts any.
pub(super) fn accepts_effort(profile: &Profile, effort: Effort) -> bool {
    profile.efforts.is_empty() || profile.efforts.contains(&effort)
}

fn check_effort(model: &ModelName, profile: &Profile, effort: Option<Effort>) -> Result<(), Error> {
    match effort {
        Some(effort) if !accepts_effort(profile, effort) => {
            let accepted: Vec<_> = profile.efforts.iter().map(Effort::to_string).collect();
            Err(Error::Effort { model: model.clone(), effort, accepted: accepted.join(", ") })
        }
        _ => Ok(()),
    }
}
