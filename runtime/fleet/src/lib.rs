//! What a fleet is made of, with no actors in it: its file, its journal, and the order of its tasks.
//!
//! A [`FleetPlan`] is checked whole, and frozen in the fleet's journal. A [`Schedule`] is the fold of
//! that journal, and says which tasks may start. Programs embed `troupe-actors`; this crate is one of
//! its internals.

mod briefing;
mod error;
mod file;
mod graph;
mod journal;
mod plan;
mod report;
mod rows;
mod schedule;
mod template;

pub use briefing::{branch_name, results_of, retry_prompt};
pub use error::{FleetError, Problem};
pub use journal::{FleetEvent, FleetFiles, FleetJournal, check_id};
pub use plan::{FleetPlan, FleetRestrictions, FleetTask, Need};
pub use report::{FleetProgress, TaskReport, TaskStatus};
pub use schedule::{Attempts, Schedule};

#[cfg(test)]
mod tests;
