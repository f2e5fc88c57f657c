//! A session as a trajectory in ATIF, the format that Harbor reads.

mod builder;
mod calls;
mod parts;
mod steps;

use serde_json::Value;
use troupe_actors::SessionId;
use troupe_actors::journal::{self, HistoryIter, JournalError, SessionFiles, Store};

use self::builder::TrajectoryBuilder;
use crate::error::CliError;

/// The session's trajectory, with those of its sub-agents embedded.
pub(super) fn trajectory(store: &Store, files: &SessionFiles) -> Result<Value, CliError> {
    build_trajectory(store, files, &[])
}

fn build_trajectory(
    store: &Store,
    files: &SessionFiles,
    ancestors: &[&SessionId],
) -> Result<Value, CliError> {
    let mut builder = TrajectoryBuilder::new(files);
    for entry in HistoryIter::open(files)? {
        let (record, is_in_history) = entry?;
        builder.apply(&record, is_in_history);
    }

    let lineage = [ancestors, &[files.id()]].concat();
    let mut embedded = Vec::new();
    // Only a damaged journal names its own ancestor, which would recurse for ever.
    for agent in builder.agents().iter().filter(|agent| !lineage.contains(agent)) {
        match store.find(agent.as_str()) {
            Ok(child) => embedded.push(build_trajectory(store, &child, &lineage)?),
            Err(JournalError::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }

    let total = journal::stored_status(files)?.total;
    Ok(builder.finish(total, embedded))
}
