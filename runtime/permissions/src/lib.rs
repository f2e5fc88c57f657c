//! What agents may do. A [`Judge`] decides on each call from its words, and [`Places`] tells the sandbox
//! what to hold a command to. Programs embed `troupe-actors`; this crate is one of its internals.

mod address;
mod commands;
mod connections;
mod judge;
mod places;
mod policy;
mod programs;
mod rules;
mod shell;
mod trust;

pub use judge::{Demand, DownloadScope, Judge, Verdict};
pub use places::{CommitSigning, Places, Repository, Surroundings, real_path};
pub use policy::{Forbidden, Policy};
pub use programs::is_package_tool;
pub use rules::Rules;
pub use trust::{PROJECT_VARIABLES, Project, TrustError, TrustStore};

#[cfg(test)]
mod tests;
