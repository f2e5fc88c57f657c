//! The network, the default model, and each provider that the user has set up.

use futures_util::future::join_all;
use troupe_core::{ModelName, State, text};
use troupe_providers::ProbeResult;

use super::{Finding, Status};
use crate::SessionOptions;
use crate::session::Services;
use crate::session::opening::{AgentTypeOverrides, RouterCandidates};

pub(super) async fn check(services: &Services) -> Vec<Finding> {
    let catalog = services.catalog.clone();
    let roots = tokio::task::spawn_blocking(move || catalog.probe_roots());

    let mut findings = vec![to_finding("proxy", services.catalog.probe_proxies())];
    findings.push(match roots.await {
        Ok(probed) => to_finding("roots", probed),
        Err(panic) => Finding::new(Status::Failed, "roots", panic),
    });
    findings.extend(check_default_model(services));

    let models = services.catalog.providers_in_use();
    findings.extend(join_all(models.iter().map(|model| check_provider(services, model))).await);
    findings
}

fn check_default_model(services: &Services) -> Vec<Finding> {
    let counts_dollars = services.config.budget.cost.is_some();
    let chosen = RouterCandidates::choose(
        services,
        &SessionOptions::default(),
        AgentTypeOverrides::default(),
        &State::default(),
        counts_dollars,
    );
    match chosen {
        Ok((model, None)) => vec![Finding::new(Status::Ok, "model", &model.setup.model)],
        Ok((_, Some(router))) => {
            let count = text::count(router.models.len(), "model");
            let mut findings =
                vec![Finding::new(Status::Ok, "model", format!("auto, among {count}"))];
            for warning in &router.warnings {
                findings.push(Finding::new(Status::Warning, "model", warning));
            }
            findings
        }
        Err(error) => vec![Finding::new(Status::Failed, "model", error)],
    }
}

async fn check_provider(services: &Services, model: &ModelName) -> Finding {
    let name = format!("provider {}", model.provider());
    let endpoint = services.catalog.model_base_url(model);
    match services.policy.check_provider(model.provider(), endpoint.as_deref()) {
        Ok(()) => to_finding(&name, services.catalog.probe(model).await),
        Err(violation) => Finding::new(Status::Skipped, name, violation),
    }
}

fn to_finding(name: &str, probed: ProbeResult) -> Finding {
    match probed {
        ProbeResult::Passed(message) => Finding::new(Status::Ok, name, message),
        ProbeResult::Inconclusive(message) => Finding::new(Status::Warning, name, message),
        ProbeResult::Failed(message) => Finding::new(Status::Failed, name, message),
    }
}
