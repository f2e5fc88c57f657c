//! The loop that measures Troupe and proposes changes to it: `troupe factory`.
//!
//! Code counts failures, runs experiments and evaluates them. Agents only name causes and draft changes.
//! All spending goes through fleets, and each step stores its result, so running a [`FactoryRequest`] again
//! resumes it. This crate is a part of the command; other programs embed `troupe-actors` instead.

// Each group imports only from the groups above it and from within itself, with no circles.

// Storage, reports, and the running of fleets.
mod error;
mod execution;
pub mod report;
mod runs;

// Trials, and the proposals that trials evaluate.
mod proposal;
mod session_stats;
mod tasks;
mod trials;
mod verdict;

// The steps of the loop.
mod check;
mod drafting;
mod eval;
mod experiment;
mod pipeline;
mod traces;

// The entry point.
mod factory;

pub use error::Error;
pub use execution::FactoryProgress;
pub use factory::Factory;
pub use runs::{FactoryRequest, Job, SessionSelection, TrialSelection, Variant};
