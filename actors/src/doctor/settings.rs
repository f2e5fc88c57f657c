//! Which settings are in force, and which are not although they look it.

use std::path::Path;
use std::sync::Arc;

use troupe_tools::Guard;

use super::{Finding, Status};
use crate::Error;
use crate::session::Services;

/// For a config that has been read.
pub(super) fn config(home: &Path) -> Finding {
    let file = home.join("config.toml");
    match file.exists() {
        true => Status::Ok.of("config", file.display()),
        false => Status::Ok.of("config", format!("the defaults; there is no {}", file.display())),
    }
}

pub(super) fn examine(services: &Services, guard: Result<Arc<Guard>, Error>) -> Vec<Finding> {
    let files = Vec::from_iter(services.policy.files().map(|file| file.display().to_string()));
    let policy = match files.is_empty() {
        true => "none".into(),
        false => format!("{}; at most --auto {}", files.join(", "), services.policy.ceiling()),
    };
    let mut findings = vec![Status::Ok.of("policy", policy)];
    match guard {
        Ok(guard) => {
            let tools = Vec::from_iter(services.toolbox.names());
            findings.extend(trust(&guard));
            let warn = |idle| Status::Warning.of("rules", format!("{idle}. Correct or remove it"));
            findings.extend(guard.idle_settings(&tools).iter().map(warn));
            let read = |file: &Path| Status::Ok.of("claude", format!("{} is read", file.display()));
            findings.extend(guard.claude_files().map(read));
            let lost = guard.not_carried_over(&tools);
            findings.extend(lost.iter().map(|problem| Status::Warning.of("claude", problem)));
        }
        Err(error) => findings.push(Status::Failed.of("trust", error)),
    }
    findings
}

fn trust(guard: &Guard) -> Vec<Finding> {
    let untrusted = guard.untrusted_settings();
    if !untrusted.is_empty() {
        return untrusted.iter().map(|warning| Status::Warning.of("trust", warning)).collect();
    }
    let message = match &guard.project {
        Some(project) => format!("the settings in {} are used", project.root.display()),
        None => "this project has no settings that need it".into(),
    };
    vec![Status::Ok.of("trust", message)]
}
