//! Checking a whole set-up by trying each part of it. No tokens are spent.

mod host_env;
mod providers;
mod servers;
mod settings;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;
use troupe_config::Config;
use troupe_tools::HostEnv;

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
    /// How the check went.
    pub status: Status,
    /// What was seen and, if that is wrong, the fix.
    pub message: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The part works.
    Ok,
    /// Runs can go ahead, but perhaps not as the user expects.
    Warning,
    /// The part does not work.
    Failed,
    /// The check depends on another that failed.
    Skipped,
}

impl Finding {
    fn new(status: Status, name: impl Into<String>, message: impl Display) -> Self {
        Self { name: name.into(), status, message: message.to_string() }
    }
}

/// Checks the set-up that [`RuntimeOptions::for_project`] gives for the same arguments. If the settings
/// are broken, it reports that and still checks the machine.
pub async fn examine(folder: &Path, trust: Trust, settings: &[String]) -> Vec<Finding> {
    let (mut options, folder) = match load_options(folder, trust, settings) {
        Ok(loaded) => loaded,
        Err(error) => {
            let name = if matches!(error, Error::Trust(_)) { "trust" } else { "config" };
            return check_without_settings(name, error).await;
        }
    };
    options.engine = EngineOptions::with_workers_if_possible();

    let mut findings = vec![settings::describe_config(options.home())];
    match Runtime::start(options).await {
        Ok(runtime) => findings.extend(check_runtime(&runtime, &folder).await),
        Err(error) => {
            let name = match error {
                Error::Config(_) => "policy",
                Error::McpFile(_) => "mcp",
                _ => "runtime",
            };
            findings.extend(check_without_settings(name, error).await);
        }
    }
    findings
}

fn load_options(
    folder: &Path,
    trust: Trust,
    settings: &[String],
) -> Result<(RuntimeOptions, PathBuf), Error> {
    Ok((RuntimeOptions::for_project(folder, trust, settings)?, real_folder(Some(folder))?))
}

async fn check_runtime(runtime: &Runtime, folder: &Path) -> Vec<Finding> {
    let services = &runtime.services;
    let project_policy = services.project_policy(folder);
    let mode = project_policy
        .as_ref()
        .map(|project_policy| project_policy.confinement_mode())
        .unwrap_or_default();
    let (providers, servers, host_env) = tokio::join!(
        providers::check(services),
        servers::check(runtime, folder),
        host_env::check(&services.host_env, services.engine.clone(), &services.config, mode),
    );

    let mut findings =
        [settings::check(services, project_policy), providers, servers, host_env].concat();
    for finding in &mut findings {
        services.host_env.secrets.mask(&mut finding.message);
    }
    findings
}

/// Reports that `failed_check` gave `error`, and checks the machine with the default config. No provider
/// is asked, since the broken settings may have meant its key for another address.
async fn check_without_settings(failed_check: &str, error: Error) -> Vec<Finding> {
    let mut findings = vec![
        Finding::new(Status::Failed, failed_check, error),
        Finding::new(
            Status::Skipped,
            "providers",
            format!("until the {failed_check} check passes"),
        ),
    ];

    let config = Config::default();
    let engine = EngineOptions::with_workers_if_possible().start(&config, &Default::default());
    if let Ok(home) = RuntimeOptions::home_from_env()
        && let Ok(engine) = engine
    {
        let env = std::env::vars_os().collect();
        let no_web = Box::new(|| Err(String::new()));
        let host_env = HostEnv::new(home, env, Default::default(), no_web, 1, None);
        findings.extend(host_env::check(&host_env, engine, &config, Default::default()).await);
    }
    findings
}
