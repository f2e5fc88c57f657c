//! The `troupe` command. Its front ends are clients of a host, in this process or in the daemon.

mod acp;
mod args;
mod backend;
mod browser;
mod cleanup;
mod columns;
mod completions;
mod console;
mod daemon;
mod demo;
mod doctor;
mod economy;
mod environment;
mod error;
mod exec;
mod factory;
mod fleet;
mod input;
mod mcp;
mod models;
mod nats;
mod output;
mod progress;
mod runtime;
mod sessions;
mod signals;
mod top;
mod trust;
mod tui;
mod typed;

use std::process::ExitCode;
use std::time::Duration;

use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use troupe_actors::ThreadLimit;

use crate::args::{Cli, Command, Format};
use crate::error::CliError;

/// Time for tasks to drop what they hold, which kills any commands that are still running.
const SHUTDOWN: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    troupe_actors::serve_if_script_worker();
    #[allow(unsafe_code, reason = "only `main` knows that it has started no thread")]
    // SAFETY: the call above starts no thread if it returns.
    unsafe {
        environment::hide();
    }
    let code = run();
    console::finish();
    code
}

fn run() -> ExitCode {
    let cli = match Cli::read() {
        Ok(cli) => cli,
        Err(error) if let Some(message) = typed::explain(&error) => {
            return output::fail(&CliError::Usage(message), typed::format_asked_for());
        }
        Err(error) => error.exit(),
    };
    start_logging(matches!(cli.command, Some(Command::Daemon(_))));
    let Some(command) = cli.command else {
        let (format, ui) = (cli.ui.output_format, tui::run(cli.ui, &cli.set));
        return block_on(cores(), ui).unwrap_or_else(|error| output::fail(&error, format));
    };
    let format = match &command {
        Command::Exec(exec) => exec.output_format,
        Command::Fleet(fleet) => fleet.error_format(),
        Command::Factory(factory) => factory.common.format,
        Command::Mcp(mcp) => mcp.error_format(),
        Command::Gc(args) => args.output_format,
        _ => Format::Text,
    };
    let result = match command {
        Command::Exec(exec) => block_on(2, exec::run(*exec, &cli.set)),
        Command::Fleet(fleet) => block_on(cores(), fleet::run(*fleet, &cli.set)),
        Command::Factory(factory) => block_on(cores(), factory::run(*factory, &cli.set)),
        Command::Mcp(mcp) => block_on(2, mcp::run(*mcp, &cli.set)),
        Command::Daemon(daemon) => block_on(daemon.threads(cores()), daemon::run(daemon, &cli.set)),
        Command::Top => block_on(1, top::run()),
        Command::Acp(acp) => block_on(2, acp::run(acp, &cli.set)),
        Command::Demo => block_on(2, demo::run(&cli.set)),
        Command::Sessions(command) if command.is_remote() => {
            block_on(1, sessions::run_remote(command))
        }
        Command::Sessions(command) => block_on(2, sessions::run(command, &cli.set)),
        Command::Gc(args) => block_on(2, cleanup::run(args, &cli.set)),
        Command::Models(report) => block_on(1, models::run(report, &cli.set)),
        Command::Doctor(report) => block_on(2, doctor::run(report, &cli.set)),
        Command::Trust { folder, revoke } => trust::run(&folder, revoke, &cli.set),
        Command::Completions { shell } => completions::run(shell),
    };
    result.unwrap_or_else(|error| output::fail(&error, format))
}

/// The front end has this thread and the actors have others, so a blocked terminal stalls no agent.
fn block_on(
    threads: usize,
    work: impl Future<Output = Result<ExitCode, CliError>>,
) -> Result<ExitCode, CliError> {
    let limit = ThreadLimit::of_this_process();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(limit.async_threads(threads)).enable_all();
    builder.max_blocking_threads(limit.blocking_threads());
    if limit.is_tight() {
        // When a thread is refused, Tokio queues work for those that it has, but panics if it has none.
        builder.thread_keep_alive(Duration::from_hours(365 * 24));
    }
    let runtime = builder.build().map_err(CliError::io("cannot start"))?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(SHUTDOWN);
    result
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 16))
}

/// A daemon has nobody else to tell what goes wrong.
fn start_logging(is_daemon: bool) {
    let asked = std::env::var("TROUPE_LOG").ok().filter(|filter| !filter.is_empty());
    let asked = asked.and_then(|filter| filter.parse::<Targets>().ok());
    // A target is a prefix, so this is every crate of ours.
    let warnings = || Targets::new().with_target("troupe", LevelFilter::WARN);
    let Some(targets) = asked.or_else(|| is_daemon.then(warnings)) else { return };
    // rmcp logs whole messages, in which nothing is masked.
    let targets = targets.with_target("rmcp", LevelFilter::OFF);
    let filter = filter_fn(move |metadata| {
        // At any level, a line must say which session it is about.
        let names_session = metadata.is_span() && metadata.name() == "supervisor";
        names_session || targets.would_enable(metadata.target(), metadata.level())
    });
    let log = tracing_subscriber::fmt::layer().with_writer(console::stderr);
    tracing_subscriber::registry().with(log).with(filter).init();
}
