//! What agents may do. A [`Judge`] decides on each call from its words, and a [`Confinement`] has the
//! kernel hold what then runs. Programs embed `troupe-actors`; this crate is one of its internals.

mod address;
mod commands;
mod confinement;
mod judge;
mod places;
mod policy;
mod programs;
mod rules;
mod shell;
mod trust;

pub use confinement::{Confinement, Prepared, Reach};
pub use judge::{Demand, Judge, Verdict};
pub use places::{Places, Repository, Surroundings, real_path};
pub use policy::{Forbidden, Policy};
pub use rules::Rules;
pub use trust::{PROJECT_VARIABLES, Project, TrustError, TrustStore};

#[cfg(test)]
mod tests;
