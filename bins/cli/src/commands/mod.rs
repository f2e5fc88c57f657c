//! The subcommands, with a file or a folder for each.
//!
//! To add one, add a variant to `Command` in `args.rs`, and an arm to [`dispatch`].

mod acp;
mod args;
mod completions;
mod daemon;
mod demo;
mod doctor;
mod exec;
mod factory;
mod flags;
mod fleet;
mod gc;
mod interactive;
mod mcp;
mod models;
mod parsing;
mod sessions;
mod top;
mod trust;

use std::process::ExitCode;
use std::time::Duration;

use troupe_process::resources::ThreadLimit;

use self::args::{Cli, Command};
use crate::error::CliError;
use crate::logging;
use crate::output::result::print_error;

/// Time for tasks to drop what they hold, which kills any commands that are still running.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// Parses the command line and runs its command.
pub(crate) fn run() -> ExitCode {
    let cli = match parsing::parse() {
        Ok(cli) => cli,
        Err(error) if let Some(message) = parsing::explain_error(&error) => {
            return print_error(&CliError::Usage(message), parsing::guess_output_format());
        }
        Err(help) => help.exit(),
    };
    logging::init(matches!(cli.command, Some(Command::Daemon(_))));

    let error_format = cli.error_format();
    dispatch(cli).unwrap_or_else(|error| print_error(&error, error_format))
}

fn dispatch(cli: Cli) -> Result<ExitCode, CliError> {
    let settings = &cli.set;
    let Some(command) = cli.command else {
        return block_on(cores(), interactive::run(cli.ui, settings));
    };
    match command {
        Command::Exec(args) => block_on(2, exec::run(*args, settings)),
        Command::Fleet(command) => block_on(cores(), fleet::run(*command, settings)),
        Command::Factory(args) => block_on(cores(), factory::run(*args, settings)),
        Command::Mcp(command) => block_on(2, mcp::run(*command, settings)),
        Command::Daemon(command) => {
            let threads = if command.hosts_sessions() { cores() } else { 1 };
            block_on(threads, daemon::run(command, settings))
        }
        Command::Top => block_on(1, top::run()),
        Command::Acp(args) => block_on(2, acp::run(args, settings)),
        Command::Demo => block_on(2, demo::run(settings)),
        Command::Sessions(command) if command.is_remote() => {
            block_on(1, sessions::run_remote(command))
        }
        Command::Sessions(command) => block_on(2, sessions::run(command, settings)),
        Command::Gc(args) => block_on(2, gc::run(args, settings)),
        Command::Models(flags) => block_on(1, models::run(flags, settings)),
        Command::Doctor(flags) => block_on(2, doctor::run(flags, settings)),
        Command::Trust { folder, revoke } => trust::run(&folder, revoke, settings),
        Command::Completions { shell } => completions::run(shell),
    }
}

/// Runs `command` on this thread and the actors on `worker_threads` others, so that a blocked
/// terminal stalls no agent.
fn block_on(
    worker_threads: usize,
    command: impl Future<Output = Result<ExitCode, CliError>>,
) -> Result<ExitCode, CliError> {
    let limit = ThreadLimit::for_current_process();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(limit.async_threads(worker_threads)).enable_all();
    builder.max_blocking_threads(limit.blocking_threads());
    if limit.is_low() {
        // When the system refuses a thread, Tokio queues the work, but panics if it has no thread.
        builder.thread_keep_alive(Duration::from_hours(365 * 24));
    }

    let runtime = builder.build().map_err(CliError::io("cannot start"))?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    result
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 16))
}
