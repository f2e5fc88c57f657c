//! The real actors, with models and tools that live in memory and can be made to fail.

mod failures;
mod stage;
