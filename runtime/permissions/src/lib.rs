//! What agents may do. A [`Judge`] decides on each call from its words, and a [`Confinement`] has the
//! kernel hold what then runs. Programs embed `troupe-actors`; this crate is one of its internals.

mod address;
mod claude_files;
mod commands;
mod confinement;
mod hook_scripts;
mod judge;
mod places;
mod policy;
mod programs;
mod rules;
mod shell;
mod trust;

pub use claude_files::ClaudeFiles;
pub use confinement::{Confinement, Prepared, Reach};
pub use hook_scripts::{PROJECT_VARIABLES, TRUSTED_ROOT_VARIABLE, trusted_command};
pub use judge::{Demand, Judge, Verdict};
pub use places::{Places, Repository, Surroundings, real_path};
pub use policy::{Forbidden, Policy};
pub use rules::{CLAUDE_AGENT_TYPES, Rules, variant_name};
pub use trust::{Project, TrustError, TrustStore};

#[cfg(test)]
mod tests;
