//! Which settings are in force, and which are not although they look it.

use std::path::Path;
use std::sync::Arc;

use troupe_permissions::Project;
use troupe_tools::Guard;

use super::{Finding, Status};
use crate::Error;
use crate::runtime::Shared;

/// For a config that has been read.
pub(super) fn config(home: &Path) -> Finding {
    let file = home.join("config.toml");
    match file.exists() {
        true => Status::Ok.of("config", file.display()),
        false => Status::Ok.of("config", format!("the defaults; there is no {}", file.display())),
    }
}

pub(super) fn examine(
    shared: &Shared,
    folder: &Path,
    guard: Result<Arc<Guard>, Error>,
) -> Vec<Finding> {
    let files = Vec::from_iter(shared.policy.files().map(|file| file.display().to_string()));
    let policy = match files.is_empty() {
        true => "none".into(),
        false => format!("{}; at most --auto {}", files.join(", "), shared.policy.ceiling()),
    };
    let mut findings = vec![Status::Ok.of("policy", policy)];
    match guard {
        Ok(guard) => {
            findings.push(trust(shared, folder));
            let idle = guard.idle_settings(&Vec::from_iter(shared.toolbox.names()));
            let warn = |it| Status::Warning.of("rules", format!("{it}. Correct or remove it"));
            findings.extend(idle.iter().map(warn));
        }
        Err(error) => findings.push(Status::Failed.of("trust", error)),
    }
    findings
}

fn trust(shared: &Shared, folder: &Path) -> Finding {
    let trusted = shared.guards.own.as_ref().map(|project| &*project.root);
    match (Project::root_of(folder, shared.machine.home()), trusted) {
        (Some(root), _) if Some(root) != trusted => Status::Warning.of(
            "trust",
            format!(
                "the settings in {} are not used; look them over, then run `troupe trust`",
                root.display()
            ),
        ),
        (_, Some(root)) => {
            Status::Ok.of("trust", format!("the settings in {} are used", root.display()))
        }
        _ => Status::Ok.of("trust", "this project has no settings of its own"),
    }
}
