//! The models that the router may choose among for one session.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;
use troupe_config::PassRates;
use troupe_core::router::Candidate;
use troupe_core::{Effort, ModelName, RequestPrefix, State, ToolMode};

use super::model::accepts_effort;
use super::{AgentTypeOverrides, ResolvedModel, SessionOptions};
use crate::base::Error;
use crate::session::Services;

/// How long other sessions avoid a provider that stayed down for one session.
const AVOID_FOR: Duration = Duration::from_mins(5);

pub(crate) struct RouterCandidates {
    pub(crate) models: Vec<Candidate>,
    /// The effort that the user asked for, which applies to each model that takes it.
    pub(crate) effort: Option<Effort>,
    pub(crate) tool_mode: Option<ToolMode>,
    overrides: AgentTypeOverrides,
    /// Why each of the user's other models cannot be used.
    pub(crate) warnings: Vec<String>,
}

impl RouterCandidates {
    /// The model to begin with, and the candidates if the router is to choose. Under a budget in
    /// dollars, only models whose price is known are candidates.
    pub(crate) fn choose(
        services: &Services,
        options: &SessionOptions,
        overrides: AgentTypeOverrides,
        state: &State,
        counts_dollars: bool,
    ) -> Result<(Arc<ResolvedModel>, Option<Self>), Error> {
        let stored = state.setup.as_deref();
        let is_routed = match (&options.model, stored) {
            (Some(named), _) => named.is_auto(),
            (None, Some(_)) => state.routed_task.is_some(),
            (None, None) => services.config.model.as_ref().is_some_and(ModelName::is_auto),
        };
        if !is_routed {
            let model = ResolvedModel::choose(services, options, &overrides, stored)?;
            return Ok((check_price(model, counts_dollars)?, None));
        }

        let mut candidates = Self {
            models: Vec::new(),
            effort: options.effort,
            tool_mode: options.tool_mode,
            overrides,
            warnings: Vec::new(),
        };
        let first_model = candidates.add_usable_models(services, stored, counts_dollars)?;
        Ok((first_model, Some(candidates)))
    }

    /// Resolves one candidate. A session keeps its tool mode, which its history is written in.
    pub(crate) fn resolve(
        &self,
        services: &Services,
        model: &ModelName,
        stored: Option<&RequestPrefix>,
    ) -> Result<Arc<ResolvedModel>, Error> {
        let profile = services.models.profile(&services.catalog, model);
        let options = SessionOptions {
            effort: self.effort.filter(|&effort| accepts_effort(&profile, effort)),
            tool_mode: self.tool_mode.or(stored.map(|stored| stored.tool_mode)),
            ..SessionOptions::default().model(model.clone())
        };
        ResolvedModel::choose(services, &options, &self.overrides, stored)
    }

    /// Returns the model to begin with: the `stored` model if it is a candidate, or else the first.
    fn add_usable_models(
        &mut self,
        services: &Services,
        stored: Option<&RequestPrefix>,
        counts_dollars: bool,
    ) -> Result<Arc<ResolvedModel>, Error> {
        let configured = &services.config.router.models;
        let names = if configured.is_empty() {
            services.catalog.usable_models()
        } else {
            configured.clone()
        };
        let pass_rates = PassRates::read(services.host_env.home()).unwrap_or_else(|error| {
            self.warnings.push(format!("the router leaves out the factory's results: {error}"));
            PassRates::default()
        });

        let mut first_model = None;
        let mut first_error = None;
        for name in names.iter().filter(|name| !name.is_auto()) {
            let resolved = self.resolve(services, name, stored);
            match resolved.and_then(|resolved| check_price(resolved, counts_dollars)) {
                Ok(resolved) => {
                    let model = resolved.setup.model.clone();
                    let profile = pass_rates.add_to_profile(&model, resolved.profile.clone());
                    if first_model.is_none() || stored.is_some_and(|stored| stored.model == model) {
                        first_model = Some(resolved);
                    }
                    self.models.push(Candidate { model, profile });
                }
                Err(error) => {
                    if !configured.is_empty() {
                        self.warnings.push(format!("the router leaves out {name}: {error}"));
                    }
                    first_error.get_or_insert(error);
                }
            }
        }
        first_model.ok_or(first_error.unwrap_or(Error::NothingToRoute))
    }
}

fn check_price(
    model: Arc<ResolvedModel>,
    counts_dollars: bool,
) -> Result<Arc<ResolvedModel>, Error> {
    if counts_dollars && model.profile.prices.is_none() {
        return Err(Error::NoPrice(model.setup.model.clone()));
    }
    Ok(model)
}

/// The providers that have stayed down for a session, and when that was last seen.
#[derive(Default)]
pub(crate) struct DownProviders(DashMap<String, Instant>);

impl DownProviders {
    pub(crate) fn mark_down(&self, provider: &str) {
        self.0.insert(provider.into(), Instant::now());
    }

    /// Forgets a provider whose trouble will not end by itself, so that no session goes back to it.
    pub(crate) fn forget(&self, provider: &str) {
        self.0.remove(provider);
    }

    /// The providers to avoid now.
    pub(crate) fn current(&self) -> Vec<String> {
        self.with_age(|age| age < AVOID_FOR)
    }

    /// The providers that were last seen down at least `min_age` ago.
    pub(crate) fn older_than(&self, min_age: Duration) -> Vec<String> {
        self.with_age(|age| age >= min_age)
    }

    fn with_age(&self, is_wanted: impl Fn(Duration) -> bool) -> Vec<String> {
        let wanted = self.0.iter().filter(|entry| is_wanted(entry.value().elapsed()));
        wanted.map(|entry| entry.key().clone()).collect()
    }
}
