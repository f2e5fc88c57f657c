//! The models that the router may choose among for one session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use troupe_core::router::{Candidate, Measured};
use troupe_core::{Effort, ModelName, Setup, State, ToolMode};

use super::{AgentTypeOverrides, ResolvedModel};
use crate::base::actor::lock;
use crate::session::Services;
use crate::{Error, SessionOptions};

/// How long other sessions keep away from a provider that stayed down for one.
const OUTAGE: Duration = Duration::from_mins(5);

pub(crate) struct RouterCandidates {
    pub(crate) candidates: Vec<Candidate>,
    /// What the user asked for beside `auto`, which holds for each model that takes it.
    pub(crate) effort: Option<Effort>,
    pub(crate) tool_mode: Option<ToolMode>,
    overrides: AgentTypeOverrides,
    /// Why each of the user's other models cannot be used.
    pub(crate) warnings: Vec<String>,
}

impl RouterCandidates {
    /// Who answers to begin with, and the lineup if the router is to choose. Under a budget in dollars
    /// it holds only models whose price is known.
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
            (None, Some(_)) => state.routed.is_some(),
            (None, None) => services.config.model.as_ref().is_some_and(ModelName::is_auto),
        };
        let priced = |resolved_model: Arc<ResolvedModel>| match resolved_model.profile.prices {
            None if counts_dollars => Err(Error::NoPrice(resolved_model.setup.model.clone())),
            _ => Ok(resolved_model),
        };
        if !is_routed {
            return Ok((
                priced(ResolvedModel::choose(services, options, &overrides, stored)?)?,
                None,
            ));
        }
        let (listed, SessionOptions { effort, tool_mode, .. }) =
            (&services.config.router.models, options);
        let (candidates, warnings) = Default::default();
        let mut candidates =
            Self { candidates, effort: *effort, tool_mode: *tool_mode, overrides, warnings };
        let (mut first, mut failure) = (None::<Arc<ResolvedModel>>, None);
        let names =
            if listed.is_empty() { services.catalog.usable_models() } else { listed.clone() };
        let measured = Measured::read(services.machine.home()).unwrap_or_else(|error| {
            candidates
                .warnings
                .push(format!("the router leaves out the factory's results: {error}"));
            Measured::default()
        });
        for name in names.iter().filter(|it| !it.is_auto()) {
            match candidates.resolved_model(services, name, stored).and_then(priced) {
                Ok(resolved_model) => {
                    let model = resolved_model.setup.model.clone();
                    let profile = measured.fill(&model, resolved_model.profile.clone());
                    if first.is_none() || stored.is_some_and(|it| it.model == model) {
                        first = Some(resolved_model);
                    }
                    candidates.candidates.push(Candidate { model, profile });
                }
                Err(error) => {
                    let warning = (!listed.is_empty())
                        .then(|| format!("the router leaves out {name}: {error}"));
                    candidates.warnings.extend(warning);
                    failure.get_or_insert(error);
                }
            }
        }
        Ok((first.ok_or(failure.unwrap_or(Error::NothingToRoute))?, Some(candidates)))
    }

    /// A session keeps its tool mode, which its history is written in.
    pub(crate) fn resolved_model(
        &self,
        services: &Services,
        model: &ModelName,
        stored: Option<&Setup>,
    ) -> Result<Arc<ResolvedModel>, Error> {
        let efforts = &services.models.profile(services, model).efforts;
        let options = SessionOptions {
            effort: self.effort.filter(|it| efforts.is_empty() || efforts.contains(it)),
            tool_mode: self.tool_mode.or(stored.map(|it| it.tool_mode)),
            ..SessionOptions::default().model(model.clone())
        };
        ResolvedModel::choose(services, &options, &self.overrides, stored)
    }
}

/// The providers that have stayed down, and since when.
#[derive(Default)]
pub(crate) struct Outages(Mutex<HashMap<String, Instant>>);

impl Outages {
    pub(crate) fn note(&self, provider: &str) {
        lock(&self.0).insert(provider.into(), Instant::now());
    }

    pub(crate) fn current(&self) -> Vec<String> {
        let outages = lock(&self.0);
        outages
            .iter()
            .filter(|(_, since)| since.elapsed() < OUTAGE)
            .map(|(it, _)| it.clone())
            .collect()
    }

    /// For a provider whose trouble will not end by itself, so that no session goes back to it.
    pub(crate) fn forget(&self, provider: &str) {
        lock(&self.0).remove(provider);
    }

    pub(crate) fn older_than(&self, age: Duration) -> Vec<String> {
        let outages = lock(&self.0);
        let former = outages.iter().filter(|(_, since)| since.elapsed() >= age);
        former.map(|(provider, _)| provider.clone()).collect()
    }
}
