//! The real actors, with models and tools that live in memory and can be made to fail.

mod asking;
mod budgets;
mod extending;
mod failures;
mod faulty_store;
mod harness;
mod invariants;
mod keys;
mod memory_store;
mod messages;
mod outages;
mod power_cuts;
mod refusals;
mod responses;
mod restarts;
mod rules;
mod simulation;
mod trees;
