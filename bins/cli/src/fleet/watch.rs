//! `--watch`: a running fleet on the terminal UI's page of agents.

use std::cell::RefCell;

use troupe_actors::fleet::FleetUpdate;
use troupe_daemon::client::Fleet;
use troupe_daemon::protocol::{Fault, Tree};

use super::table::counts;
use crate::error::CliError;
use crate::tui::{Agents, Terminal, lost, show_agents};

/// With how its tasks stand.
struct Watched<'a>(&'a Fleet, RefCell<String>);

impl Agents for Watched<'_> {
    async fn inspect(&self) -> Result<Tree, Fault> {
        Ok(Tree { sessions: self.0.inspect().await?, fleets: Vec::new() })
    }

    fn remark(&self) -> String {
        self.1.borrow().clone()
    }
}

/// The page is drawn on `/dev/tty`, so the results may go anywhere.
pub(super) fn check(is_wanted: bool) -> Result<(), CliError> {
    match is_wanted && !crate::tui::is_terminal(&std::io::stderr()) {
        true => Err(CliError::Usage("--watch needs a terminal".into())),
        false => Ok(()),
    }
}

/// Until the fleet ends or the user leaves the page, which does not stop the fleet.
pub(super) async fn watch(fleet: &Fleet) -> Result<(), CliError> {
    let mut terminal = Terminal::take().map_err(lost)?;
    let (watched, mut updates) = (Watched(fleet, RefCell::default()), fleet.subscribe().await?);
    let follow = async {
        while let Ok(Some(update)) = updates.next().await {
            if let FleetUpdate::Progress(progress) = update {
                watched.1.replace(format!("tasks: {}", counts(&progress)));
            }
        }
    };
    tokio::select! {
        left = show_agents(&mut terminal, &watched, fleet.client()) => left.map_err(lost),
        () = follow => Ok(()),
    }
}
