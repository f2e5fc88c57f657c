//! `troupe top`: all of the daemon's agents, on the terminal UI's page of agents.

use std::process::ExitCode;

use troupe_actors::RuntimeOptions;
use troupe_daemon::Client;
use troupe_daemon::protocol::{Context, DaemonInspect, Fault, Tree};

use crate::daemon;
use crate::error::CliError;
use crate::tui::{Agents, Terminal, is_terminal, lost, show_agents};

impl Agents for Client {
    async fn inspect(&self) -> Result<Tree, Fault> {
        self.call(DaemonInspect {}).await
    }

    fn remark(&self) -> String {
        String::new()
    }
}

pub(crate) async fn run() -> Result<ExitCode, CliError> {
    if !is_terminal(&std::io::stdout()) {
        return Err(CliError::Usage("top needs a terminal; try `troupe daemon status`".into()));
    }
    let client = daemon::join(&RuntimeOptions::home_from_env()?, Context::default()).await?;
    let mut terminal = Terminal::take().map_err(lost)?;
    client.unless_lost(show_agents(&mut terminal, &client, &client)).await?.map_err(lost)?;
    Ok(ExitCode::SUCCESS)
}
