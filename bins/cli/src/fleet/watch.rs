//! `--watch`: a running fleet on the terminal UI's page of agents.

use std::cell::RefCell;
use std::path::Path;

use troupe_actors::Node;
use troupe_actors::fleet::{FleetHandle, FleetUpdate};
use troupe_actors::journal::Store;

use super::table::counts;
use crate::error::CliError;
use crate::tui::{Agents, Terminal, lost, show_agents};

/// With how its tasks stand.
struct Watched<'a>(&'a FleetHandle, RefCell<String>);

impl Agents for Watched<'_> {
    async fn inspect(&self) -> Vec<Node> {
        self.0.inspect().await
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
pub(super) async fn watch(fleet: &FleetHandle, home: &Path) -> Result<(), CliError> {
    let (mut terminal, store) = (Terminal::take().map_err(lost)?, Store::new(home));
    let (watched, mut updates) = (Watched(fleet, RefCell::default()), fleet.subscribe());
    let follow = async {
        while let Some(update) = updates.next().await {
            if let FleetUpdate::Progress(progress) = update {
                watched.1.replace(format!("tasks: {}", counts(&progress)));
            }
        }
    };
    tokio::select! {
        left = show_agents(&mut terminal, &watched, &store) => left.map_err(lost),
        () = follow => Ok(()),
    }
}
