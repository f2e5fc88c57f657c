//! The `troupe` command. Its front ends use only the public API of `troupe-actors`.

mod args;
mod demo;
mod error;
mod exec;
mod input;
mod output;
mod progress;
mod sessions;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::args::{Cli, Command, Format};
use crate::error::CliError;

/// Time for tasks to drop what they hold, which kills any commands that are still running.
const SHUTDOWN: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if let Some(message) = args::explain(&error) => {
            return output::fail(&CliError::Usage(message), args::format_asked_for());
        }
        Err(error) => error.exit(),
    };
    start_logging();
    let format = match &cli.command {
        Command::Exec(exec) => exec.output_format,
        Command::Demo | Command::Sessions(_) => Format::Text,
    };
    let result = match cli.command {
        Command::Exec(exec) => block_on(exec::run(*exec, &cli.set)),
        Command::Demo => block_on(demo::run(&cli.set)),
        Command::Sessions(command) => sessions::run(command, &cli.set),
    };
    result.unwrap_or_else(|error| output::fail(&error, format))
}

/// The front end has this thread and the actors have others, so a blocked terminal stalls no agent.
fn block_on(work: impl Future<Output = Result<ExitCode, CliError>>) -> Result<ExitCode, CliError> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(CliError::io("cannot start"))?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(SHUTDOWN);
    result
}

fn start_logging() {
    if let Some(filter) = std::env::var("TROUPE_LOG").ok().and_then(|it| it.parse::<Targets>().ok())
    {
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        tracing_subscriber::registry().with(log).with(filter).init();
    }
}
