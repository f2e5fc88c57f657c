//! Which settings are in force, and which are not although they seem to be.

use std::path::Path;
use std::sync::Arc;

use troupe_permissions::Policy;
use troupe_tools::ProjectPolicy;

use super::{Finding, Status};
use crate::Error;
use crate::session::Services;

/// Says where the config came from. It has been read without error by now.
pub(super) fn describe_config(home: &Path) -> Finding {
    let file = home.join("config.toml");
    if file.exists() {
        Finding::new(Status::Ok, "config", file.display())
    } else {
        Finding::new(Status::Ok, "config", format!("the defaults; there is no {}", file.display()))
    }
}

pub(super) fn check(
    services: &Services,
    project_policy: Result<Arc<ProjectPolicy>, Error>,
) -> Vec<Finding> {
    let mut findings = vec![Finding::new(Status::Ok, "policy", describe_policy(&services.policy))];
    let project_policy = match project_policy {
        Ok(project_policy) => project_policy,
        Err(error) => {
            findings.push(Finding::new(Status::Failed, "trust", error));
            return findings;
        }
    };
    findings.extend(check_trust(&project_policy));

    let tools: Vec<_> = services.toolbox.names().collect();
    for setting in project_policy.ineffective_settings(&tools) {
        findings.push(Finding::new(
            Status::Warning,
            "rules",
            format!("{setting}. Correct or remove it"),
        ));
    }
    for file in project_policy.claude_files() {
        findings.push(Finding::new(Status::Ok, "claude", format!("{} is read", file.display())));
    }
    for problem in project_policy.unsupported_claude_settings(&tools) {
        findings.push(Finding::new(Status::Warning, "claude", problem));
    }
    findings
}

fn describe_policy(policy: &Policy) -> String {
    let files: Vec<_> = policy.files().map(|file| file.display().to_string()).collect();
    if files.is_empty() {
        return "none".into();
    }
    format!("{}; at most --auto {}", files.join(", "), policy.max_autonomy())
}

fn check_trust(project_policy: &ProjectPolicy) -> Vec<Finding> {
    let untrusted = project_policy.untrusted_settings();
    if !untrusted.is_empty() {
        return untrusted
            .iter()
            .map(|warning| Finding::new(Status::Warning, "trust", warning))
            .collect();
    }
    let message = match &project_policy.project {
        Some(project) => format!("the settings in {} are used", project.root.display()),
        None => "this project has no settings that need it".into(),
    };
    vec![Finding::new(Status::Ok, "trust", message)]
}
