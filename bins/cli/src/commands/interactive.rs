//! `troupe` without a subcommand, which opens the terminal UI.

use std::process::ExitCode;

use super::demo;
use super::exec::ExecArgs;
use crate::error::CliError;
use crate::output::OutputFormat;
use crate::tui::{self, UiExit};

pub(super) async fn run(args: ExecArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    check_usage(&args)?;
    let prompt = args.read_prompt()?.text;
    let schema = args.read_output_schema()?;
    let backend = args.connect(settings).await?;

    let exit = tui::run(&backend, args.session_options().interactive(), prompt, schema).await;
    backend.shut_down().await;
    match exit? {
        UiExit::Quit(code) => Ok(code),
        UiExit::RunDemo => demo::run(settings).await,
    }
}

fn check_usage(args: &ExecArgs) -> Result<(), CliError> {
    if args.backend.detach {
        return Err(CliError::usage("to begin a run and not wait, use `troupe exec --detach`"));
    }
    let problem = if args.output_format != OutputFormat::Text {
        "takes no -o"
    } else if args.verification().is_some() {
        "takes no --verify"
    } else if !tui::is_terminal(&std::io::stdout()) {
        "needs a terminal"
    } else {
        return Ok(());
    };
    Err(CliError::usage(format!(
        "the terminal UI {problem}; to run a prompt without it, use `troupe exec PROMPT`. \
         `troupe --help` lists the commands"
    )))
}
