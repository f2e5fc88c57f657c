//! The network, the default model, and each provider that the user has set up.

use std::sync::Arc;

use futures_util::future::join_all;
use troupe_core::{ModelName, State, text};
use troupe_providers::Probed;

use super::{Finding, Status};
use crate::SessionOptions;
use crate::session::Services;
use crate::session::opening::{AgentTypeOverrides, RouterCandidates};

pub(super) async fn examine(services: &Arc<Services>) -> Vec<Finding> {
    let for_roots = services.clone();
    let roots = tokio::task::spawn_blocking(move || for_roots.catalog.probe_roots());
    let mut findings = vec![finding("proxy", services.catalog.probe_proxies())];
    findings.extend(roots.await.map(|probed| finding("roots", probed)));
    findings.extend(default_model(services));
    let in_use = services.catalog.providers_in_use();
    findings.extend(join_all(in_use.iter().map(|model| provider(services, model))).await);
    findings
}

fn default_model(services: &Services) -> Vec<Finding> {
    let (options, counts_dollars) =
        (SessionOptions::default(), services.config.budget.cost.is_some());
    match RouterCandidates::choose(
        services,
        &options,
        AgentTypeOverrides::default(),
        &State::default(),
        counts_dollars,
    ) {
        Ok((resolved_model, None)) => vec![Status::Ok.of("model", &resolved_model.setup.model)],
        Ok((_, Some(candidates))) => {
            let among = text::count(candidates.candidates.len(), "model");
            let left_out = candidates.warnings.iter().map(|it| Status::Warning.of("model", it));
            [Status::Ok.of("model", format!("auto, among {among}"))]
                .into_iter()
                .chain(left_out)
                .collect()
        }
        Err(error) => vec![Status::Failed.of("model", error)],
    }
}

async fn provider(services: &Services, model: &ModelName) -> Finding {
    let name = format!("provider {}", model.provider());
    let endpoint = services.catalog.model_endpoint(model);
    match services.policy.check_provider(model.provider(), endpoint.as_deref()) {
        Ok(()) => finding(&name, services.catalog.probe(model).await),
        Err(forbidden) => Status::Skipped.of(name, forbidden),
    }
}

fn finding(name: &str, probed: Probed) -> Finding {
    match probed {
        Probed::Works(said) => Status::Ok.of(name, said),
        Probed::Unsure(said) => Status::Warning.of(name, said),
        Probed::Fails(said) => Status::Failed.of(name, said),
    }
}
