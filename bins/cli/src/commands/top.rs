//! `troupe top`: all of the daemon's agents, on the terminal UI's agents page.

use std::process::ExitCode;

use troupe_actors::RuntimeOptions;
use troupe_daemon::protocol::Context;

use crate::backend::daemon;
use crate::error::CliError;
use crate::tui::{AgentSource, Terminal, is_terminal, show_agents, terminal_error};

pub(super) async fn run() -> Result<ExitCode, CliError> {
    if !is_terminal(&std::io::stdout()) {
        return Err(CliError::usage("top needs a terminal; try `troupe daemon status`"));
    }
    let home = RuntimeOptions::home_from_env()?;
    let client = daemon::connect_or_start(&home, Context::default()).await?;

    let source = AgentSource::for_host(client.clone());
    let mut terminal = Terminal::open().map_err(terminal_error)?;
    client
        .run_while_connected(show_agents(&mut terminal, &source))
        .await?
        .map_err(terminal_error)?;
    Ok(ExitCode::SUCCESS)
}
