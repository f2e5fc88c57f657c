//! What a fleet's tasks stay held to when it is resumed.

use troupe_fleet::{FleetRestrictions, Schedule};
use troupe_journal::{History, Store};

use super::check::folder_of;

/// What the fleet was given before, for each folder. Where its own journal does not say, that of a
/// task which has begun there does.
pub(super) fn kept_by(schedule: &Schedule, store: &Store) -> FleetRestrictions {
    let plan = schedule.plan();
    let mut kept = plan.restrictions.clone();
    if !kept.is_empty() {
        return kept;
    }
    for (index, task) in plan.tasks.iter().enumerate() {
        let folder = folder_of(plan, task);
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

/// The same folders with no restrictions.
pub(super) fn lifted(kept: FleetRestrictions) -> FleetRestrictions {
    kept.into_keys().map(|folder| (folder, Default::default())).collect()
}
