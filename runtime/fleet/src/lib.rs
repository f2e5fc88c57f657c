//! The parts of a fleet that need no actors: its file, its journal, and the order of its tasks.
//!
//! A [`FleetPlan`] is validated as a whole, and then stored in the fleet's journal. A [`Schedule`] is built
//! by replaying that journal, and says which tasks may start. This crate is an internal part of
//! `troupe-actors`, which is the crate that programs embed.

mod branch_name;
mod error;
mod event;
mod fleet_file;
mod graph;
mod journal;
mod plan;
mod prompts;
mod report;
mod rows;
mod schedule;
mod template;
mod variables;

pub use branch_name::branch_name;
pub use error::{FleetError, PlanIssue};
pub use event::FleetEvent;
pub use journal::{FleetFiles, FleetJournal, validate_fleet_id};
pub use plan::{DependencyPattern, FleetPlan, FleetRestrictions, FleetTask};
pub use prompts::format_dependency_results;
pub use report::{FleetProgress, TaskReport, TaskStatus};
pub use schedule::{AttemptState, Schedule};

#[cfg(test)]
mod tests;
