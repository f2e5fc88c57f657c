//! `troupe trust`: grants or revokes the use of a project's own settings.

use std::path::Path;
use std::process::ExitCode;

use troupe_actors::RuntimeOptions;
use troupe_actors::trust::{self, TrustedProject};

use crate::error::CliError;
use crate::output::print_line;

const NOTHING_TO_TRUST: &str = "this project has no .troupe/config.toml, .claude/settings.json or \
                                .mcp.json, so there is nothing to trust";

pub(super) fn run(folder: &Path, revoke: bool, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let message = if revoke {
        match trust::revoke(options.home(), folder)? {
            Some(root) => format!("The settings in {} are no longer used.", root.display()),
            None => "This project was not trusted.".into(),
        }
    } else {
        let trusted = trust::grant(options.home(), folder)?;
        describe_grant(&trusted.ok_or(CliError::usage(NOTHING_TO_TRUST))?)
    };
    print_line(&message)?;
    Ok(ExitCode::SUCCESS)
}

fn describe_grant(TrustedProject { root, files, not_carried_over, .. }: &TrustedProject) -> String {
    let mut message = format!("Trusted {}, with these as they are now:", root.display());
    for file in files {
        message += &format!("\n  {file}");
    }
    message += "\nIf one changes, runs there are refused until you trust it again.";
    if !not_carried_over.is_empty() {
        message += &format!("\nThese have no effect:\n  {}", not_carried_over.join("\n  "));
    }
    message
}
