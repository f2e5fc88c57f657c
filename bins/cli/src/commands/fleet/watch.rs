//! `--watch`: a running fleet, on the terminal UI's agents page.

use troupe_actors::fleet::FleetUpdate;
use troupe_daemon::client::Fleet;

use crate::error::CliError;
use crate::output::fleet_tasks::task_counts;
use crate::tui::{AgentSource, Terminal, is_terminal, show_agents, terminal_error};

/// The page is drawn on `/dev/tty`, so stdout, which gets the results, may be redirected.
pub(super) fn require_terminal() -> Result<(), CliError> {
    if !is_terminal(&std::io::stderr()) {
        return Err(CliError::usage("--watch needs a terminal"));
    }
    Ok(())
}

/// Returns when the fleet ends or the user leaves the page. Leaving does not stop the fleet.
pub(super) async fn show_page(fleet: &Fleet) -> Result<(), CliError> {
    let mut terminal = Terminal::open().map_err(terminal_error)?;
    let source = AgentSource::for_fleet(fleet.clone());
    let mut updates = fleet.subscribe().await?;
    let update_title = async {
        while let Ok(Some(update)) = updates.try_next().await {
            if let FleetUpdate::Progress(progress) = update {
                source.set_remark(&format!("tasks: {}", task_counts(&progress)));
            }
        }
    };
    tokio::select! {
        result = show_agents(&mut terminal, &source) => result.map_err(terminal_error),
        () = update_title => Ok(()),
    }
}
