//! `troupe mcp`: adds, lists and removes MCP servers, and logs in to them.

mod args;

use std::process::ExitCode;

pub(crate) use args::McpCommand;
use troupe_actors::RuntimeOptions;
use troupe_actors::mcp::{self, SavedChange, ServerReport, Status};

use crate::error::{CliError, EXIT_FAILED};
use crate::output::{
    OutputFormat, browser, ignore_closed_pipe, mcp_servers, print_json, print_line,
    print_stderr_line, print_styled,
};

pub(crate) async fn run(command: McpCommand, settings: &[String]) -> Result<ExitCode, CliError> {
    let home = RuntimeOptions::from_env(settings)?.home().to_owned();
    let message = match command {
        McpCommand::Add(args) => {
            let saved = mcp::add(&home, args.scope.into(), &args.name, args.to_entry()?)?;
            describe_change(&format!("Added {} to", args.name), &saved)
        }
        McpCommand::Remove { name, scope } => {
            let saved = mcp::remove(&home, scope.into(), &name)?;
            describe_change(&format!("Removed {name} from"), &saved)
        }
        McpCommand::List { output_format, sources } => {
            let runtime = sources.start_runtime(settings).await?;
            return print_servers(&runtime.check_mcp_servers(&sources.cwd).await?, output_format);
        }
        McpCommand::Login { name, sources } => {
            let runtime = sources.start_runtime(settings).await?;
            runtime.mcp_login(&sources.cwd, &name, open_login_page).await?;
            format!("Logged in to {name}.")
        }
        McpCommand::Logout { name, sources } => {
            let runtime = sources.start_runtime(settings).await?;
            if runtime.mcp_logout(&sources.cwd, &name)? {
                format!("Logged out of {name}.")
            } else {
                format!("You were not logged in to {name}.")
            }
        }
    };
    print_line(&message)?;
    Ok(ExitCode::SUCCESS)
}

fn describe_change(change: &str, saved: &SavedChange) -> String {
    let mut message = format!("{change} {}.", saved.file.display());
    if saved.needs_trust {
        message += " To use the project's servers, look its settings over and run `troupe trust`.";
    }
    message
}

fn print_servers(reports: &[ServerReport], format: OutputFormat) -> Result<ExitCode, CliError> {
    match format {
        OutputFormat::Json => ignore_closed_pipe(print_json(&reports))?,
        OutputFormat::StreamJson => ignore_closed_pipe(reports.iter().try_for_each(print_json))?,
        OutputFormat::Text => print_styled(&mcp_servers::table(reports))?,
    }
    let has_failure = reports.iter().any(|report| report.status == Status::Failed);
    Ok(if has_failure { EXIT_FAILED.into() } else { ExitCode::SUCCESS })
}

fn open_login_page(url: &str) {
    print_stderr_line(format_args!("To log in, open this page:\n{url}"));
    browser::open(url.as_ref());
}
