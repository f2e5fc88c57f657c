//! Checking a whole set-up by trying each part of it. No tokens are spent.

mod machine;
mod providers;
mod servers;
mod settings;

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;
use troupe_core::config::Config;
use troupe_tools::Machine;

use crate::api::engine::EngineOptions;
use crate::base::real_folder;
use crate::trust::Trust;
use crate::{Error, Runtime, RuntimeOptions};

/// What one check found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, such as `git` or `provider openai`.
    pub name: String,
    /// How it went.
    pub status: Status,
    /// What was seen and, if that is wrong, the fix.
    pub message: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It works.
    Ok,
    /// Runs can go ahead, but perhaps not as the user expects.
    Warning,
    /// It does not work.
    Failed,
    /// It depends on something that failed.
    Skipped,
}

impl Status {
    /// This as the status of the check called `name`.
    pub(crate) fn of(self, name: impl Into<String>, message: impl Display) -> Finding {
        Finding { name: name.into(), status: self, message: message.to_string() }
    }
}

/// Checks the set-up that [`RuntimeOptions::for_project`] gives for the same arguments. Where its
/// settings are broken it says so, and still checks the machine.
pub async fn examine(folder: &Path, trust: Trust, settings: &[String]) -> Vec<Finding> {
    let options = RuntimeOptions::for_project(folder, trust, settings);
    let (mut options, folder) = match options.and_then(|it| Ok((it, real_folder(Some(folder))?))) {
        Ok(found) => found,
        Err(error @ Error::Trust(_)) => {
            return without_settings(Status::Failed.of("trust", error)).await;
        }
        Err(error) => return without_settings(Status::Failed.of("config", error)).await,
    };
    options.engine = EngineOptions::usual();
    let mut findings = vec![settings::config(options.home())];
    match Runtime::start(options).await {
        Ok(runtime) => findings.extend(runtime.examine(&folder).await),
        Err(error) => {
            let name = match error {
                Error::Config(_) => "policy",
                Error::McpFile(_) => "mcp",
                _ => "runtime",
            };
            findings.extend(without_settings(Status::Failed.of(name, error)).await);
        }
    }
    findings
}

impl Runtime {
    async fn examine(&self, folder: &Path) -> Vec<Finding> {
        let services = &self.services;
        let guard = services.guard(folder);
        let mode = guard.as_ref().map(|it| it.confinement_mode()).unwrap_or_default();
        let (providers, servers, machine) = tokio::join!(
            providers::examine(services),
            servers::examine(self, folder),
            machine::examine(&services.machine, services.engine.clone(), &services.config, mode),
        );
        let mut findings =
            [settings::examine(services, guard), providers, servers, machine].concat();
        findings.iter_mut().for_each(|it| services.machine.secrets.mask(&mut it.message));
        findings
    }
}

/// No provider is asked, since the settings may have meant its key for another address.
async fn without_settings(cause: Finding) -> Vec<Finding> {
    let skipped = Status::Skipped.of("providers", format!("until the {} check passes", cause.name));
    let (mut findings, config) = (vec![cause, skipped], Config::default());
    if let (Ok(home), Ok(engine)) = (
        RuntimeOptions::home_from_env(),
        EngineOptions::usual().start(&config, &Default::default()),
    ) {
        let (env, web) = (std::env::vars_os().collect(), Box::new(|| Err(String::new())));
        let machine = Machine::new(home, env, Default::default(), web, 1, None);
        findings.extend(machine::examine(&machine, engine, &config, Default::default()).await);
    }
    findings
}
