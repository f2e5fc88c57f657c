//! `troupe trust`, and the options of a runtime for one project.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use troupe_actors::trust::{self, Trust, Trusted};
use troupe_actors::{Error, RuntimeOptions};

use crate::console;
use crate::error::CliError;
use crate::output::ignore_closed_pipe;
use crate::progress::style::printable;

pub(crate) fn run(folder: &Path, revoke: bool, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let said = if revoke {
        match trust::revoke(options.home(), folder)? {
            Some(root) => format!("The settings in {} are no longer used.", root.display()),
            None => "This project was not trusted.".into(),
        }
    } else {
        let none = "this project has no .troupe/config.toml, .claude/settings.json or .mcp.json, so there is nothing to trust";
        let Trusted { root, files, not_carried_over, .. } =
            trust::grant(options.home(), folder)?.ok_or(CliError::Usage(none.into()))?;
        let files = String::from_iter(files.iter().map(|file| format!("\n  {file}")));
        let mut said = format!(
            "Trusted {}, with these as they are now:{files}\nIf one changes, runs there are refused until you trust it again.",
            root.display()
        );
        if !not_carried_over.is_empty() {
            said += &format!("\nThese have no effect:\n  {}", not_carried_over.join("\n  "));
        }
        said
    };
    ignore_closed_pipe(writeln!(console::stdout(), "{}", printable(&said)))?;
    Ok(ExitCode::SUCCESS)
}

/// `folder` is this one by default. `is_trusted` is the flag `--trust`.
pub(crate) fn options(
    folder: Option<&Path>,
    is_trusted: bool,
    settings: &[String],
) -> Result<RuntimeOptions, Error> {
    let trust = if is_trusted { Trust::All } else { Trust::Granted };
    RuntimeOptions::for_project(folder.unwrap_or(".".as_ref()), trust, settings)
}
