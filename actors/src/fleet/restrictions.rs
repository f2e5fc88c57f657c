//! The restrictions that a fleet's tasks keep when the fleet is resumed.

use troupe_fleet::{FleetRestrictions, Schedule};
use troupe_journal::{History, Store};

use super::preflight::task_folder;

/// The restrictions of the fleet's earlier runs, for each folder. If the fleet's journal records
/// none, they come from the journal of a task that has started in that folder.
pub(super) fn recorded_restrictions(schedule: &Schedule, store: &Store) -> FleetRestrictions {
    let plan = schedule.plan();
    let mut kept = plan.restrictions.clone();
    if !kept.is_empty() {
        return kept;
    }

    for (index, task) in plan.tasks.iter().enumerate() {
        let folder = task_folder(plan, task);
        if let Some(session) = &schedule.attempts(index).session
            && !kept.contains_key(&folder)
            && let Ok(history) =
                store.find(session.as_str()).and_then(|files| History::load(&files, u64::MAX))
            && history.fold.state.setup.is_some()
        {
            kept.insert(folder, history.fold.state.restrictions());
        }
    }
    kept
}

/// Returns the same folders with no restrictions.
pub(super) fn lift_restrictions(kept: FleetRestrictions) -> FleetRestrictions {
    kept.into_keys().map(|folder| (folder, Default::default())).collect()
}
