//! The loop that measures Troupe and proposes changes to it: `troupe factory`.
//!
//! Code counts, runs experiments and judges them. Agents only name causes and draft changes. All that
//! is spent goes through fleets, and each step keeps its result, so doing an [`Order`] again takes it
//! up where it stopped. Programs embed `troupe-actors`; this crate is a part of the command.

mod agents;
mod audit;
mod check;
mod conduct;
mod error;
mod eval;
mod experiment;
mod factory;
mod nightly;
mod order;
mod proposal;
mod propose;
pub mod report;
mod runs;
mod stats;
mod tasks;
mod traces;
mod trials;
mod variant;
mod verdict;
mod work;

pub use error::Error;
pub use factory::{Factory, News};
pub use order::{Job, Order, Sources, Trials};
pub use variant::Variant;
