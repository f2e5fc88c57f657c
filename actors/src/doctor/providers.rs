//! The network, the default model, and each provider that the user has set up.

use std::sync::Arc;

use futures_util::future::join_all;
use troupe_core::{ModelName, State, text};
use troupe_providers::Probed;

use super::{Finding, Status};
use crate::SessionOptions;
use crate::opening::{Lineup, Role};
use crate::runtime::Shared;

pub(super) async fn examine(shared: &Arc<Shared>) -> Vec<Finding> {
    let for_roots = shared.clone();
    let roots = tokio::task::spawn_blocking(move || for_roots.catalog.probe_roots());
    let mut findings = vec![finding("proxy", shared.catalog.probe_proxies())];
    findings.extend(roots.await.map(|probed| finding("roots", probed)));
    findings.extend(default_model(shared));
    let in_use = shared.catalog.providers_in_use();
    findings.extend(join_all(in_use.iter().map(|model| provider(shared, model))).await);
    findings
}

fn default_model(shared: &Shared) -> Vec<Finding> {
    let (options, counts_dollars) =
        (SessionOptions::default(), shared.config.budget.cost.is_some());
    match Lineup::choose(shared, &options, Role::default(), &State::default(), counts_dollars) {
        Ok((cast, None)) => vec![Status::Ok.of("model", &cast.setup.model)],
        Ok((_, Some(lineup))) => {
            let among = text::count(lineup.candidates.len(), "model");
            let left_out = lineup.warnings.iter().map(|it| Status::Warning.of("model", it));
            [Status::Ok.of("model", format!("auto, among {among}"))]
                .into_iter()
                .chain(left_out)
                .collect()
        }
        Err(error) => vec![Status::Failed.of("model", error)],
    }
}

async fn provider(shared: &Shared, model: &ModelName) -> Finding {
    let name = format!("provider {}", model.provider());
    let endpoint = shared.catalog.model_endpoint(model);
    match shared.policy.check_provider(model.provider(), endpoint.as_deref()) {
        Ok(()) => finding(&name, shared.catalog.probe(model).await),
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
