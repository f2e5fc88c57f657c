//! Which model answers, and how its requests begin. Each choice is worked out once for a runtime and
//! shared, so that a new session costs next to nothing.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use troupe_core::config::Profile;
use troupe_core::{Digest, Effort, ModelName, Setup, ToolMode};
use troupe_providers::{Catalog, Model};
use troupe_tools::Toolbox;

use super::AgentTypeOverrides;
use super::router_candidates::Outages;
use crate::base::actor::lock;
use crate::session::Services;
use crate::{Error, SessionOptions};

/// A model, and all that it is set up with.
pub(crate) struct ResolvedModel {
    pub(crate) setup: Arc<Setup>,
    /// What the gate knows its prefix by.
    pub(crate) prefix: Digest,
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) profile: Arc<Profile>,
}

/// The choices so far.
#[derive(Default)]
pub(crate) struct ModelCache {
    profiles: Mutex<HashMap<ModelName, Arc<Profile>>>,
    casts: Mutex<HashMap<ModelKey, Arc<ResolvedModel>>>,
    pub(crate) outages: Outages,
}

impl ModelCache {
    pub(super) fn profile(&self, services: &Services, model: &ModelName) -> Arc<Profile> {
        let mut known = lock(&self.profiles);
        known.entry(model.clone()).or_insert_with(|| services.config.profile(model).into()).clone()
    }
}

type ModelKey = (ModelName, Option<Effort>, ToolMode, AgentTypeOverrides);

impl ResolvedModel {
    /// A stored setup is kept to the byte unless the user asks for another, since the cache and the
    /// model's signatures depend on it.
    pub(crate) fn choose(
        services: &Services,
        options: &SessionOptions,
        overrides: &AgentTypeOverrides,
        stored: Option<&Setup>,
    ) -> Result<Arc<Self>, Error> {
        let (config, models) = (&services.config, &services.models);
        let named = options.model.as_ref().or(stored.map(|stored| &stored.model));
        let model = named.cloned().map_or_else(|| services.catalog.default_model(), Ok)?;
        let model = Catalog::anchored(model, &services.base);
        let profile = models.profile(services, &model);
        // A session never gains a tool that its type was denied.
        let allowed = stored.and_then(|it| it.allowed.clone()).or(overrides.allowed.clone());
        let overrides = AgentTypeOverrides { allowed, ..overrides.clone() };
        let stored = stored.filter(|stored| stored.model == model);

        let usual =
            stored.map_or(config.reasoning_effort.or(profile.effort), |stored| stored.effort);
        let effort = options.effort.or(usual);
        let is_known = !profile.efforts.is_empty();
        if let Some(effort) = effort.filter(|effort| is_known && !profile.efforts.contains(effort))
        {
            let accepted = Vec::from_iter(profile.efforts.iter().map(Effort::to_string)).join(", ");
            return Err(Error::Effort { model, effort, accepted });
        }
        let usual = stored.map(|stored| stored.tool_mode).or(config.tool_mode);
        let tool_mode = options.tool_mode.or(usual).unwrap_or(profile.tool_mode);
        let recipe = (model, effort, tool_mode, overrides);
        let fresh = remembered(&models.casts, recipe, |it| Self::new(services, it, profile))?;
        // A provider may have been set to take no late tools since.
        let is_usable = |stored: &Setup| !stored.declares_late() || fresh.model.takes_late_tools();
        let stored = stored.filter(|stored| stored.tool_mode == tool_mode && is_usable(stored));
        Ok(match stored.map(|stored| Setup { effort, ..stored.clone() }) {
            Some(setup) if setup != *fresh.setup => Arc::new(fresh.with(setup)),
            _ => fresh,
        })
    }

    fn new(
        services: &Services,
        (name, effort, tool_mode, overrides): &ModelKey,
        profile: Arc<Profile>,
    ) -> Result<Self, Error> {
        services.policy.check_model(name, services.catalog.model_endpoint(name).as_deref())?;
        let model = services.stand_in.clone().map_or_else(|| services.catalog.model(name), Ok)?;
        let all = services.toolbox.described_by(&profile)?;
        let mut toolbox =
            overrides.allowed.as_ref().map_or_else(|| all.clone(), |names| all.only(names));
        toolbox.declares_late = model.takes_late_tools();
        let (mut system, tools) = toolbox.prefix(*tool_mode, &profile);
        if !overrides.instructions.is_empty() {
            system = format!("{}\n\n{}", system.trim_end(), overrides.instructions);
        }
        let (effort, tool_mode, allowed) = (*effort, *tool_mode, overrides.allowed.clone());
        let setup = Setup {
            model: name.clone(),
            effort,
            tool_mode,
            system,
            tools,
            allowed,
            streams_eagerly: true,
        };
        Ok(Self {
            prefix: digest(&setup),
            setup: setup.into(),
            toolbox: toolbox.into(),
            model,
            profile,
        })
    }

    fn with(&self, setup: Setup) -> Self {
        let (mut toolbox, model, profile) =
            (Toolbox::clone(&self.toolbox), self.model.clone(), self.profile.clone());
        toolbox.declares_late = setup.declares_late();
        Self {
            prefix: digest(&setup),
            setup: setup.into(),
            toolbox: toolbox.into(),
            model,
            profile,
        }
    }
}

fn digest(setup: &Setup) -> Digest {
    Digest::of(serde_json::json!(setup).to_string())
}

fn remembered<K: Eq + Hash, V>(
    memory: &Mutex<HashMap<K, Arc<V>>>,
    key: K,
    make: impl FnOnce(&K) -> Result<V, Error>,
) -> Result<Arc<V>, Error> {
    let mut memory = lock(memory);
    if let Some(known) = memory.get(&key) {
        return Ok(known.clone());
    }
    let made = Arc::new(make(&key)?);
    Ok(memory.entry(key).or_insert(made).clone())
}
