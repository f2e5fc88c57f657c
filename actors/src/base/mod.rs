//! What every other folder uses: the error type, the clock, and helpers for actors.

pub(crate) mod actor;
mod clock;
mod error;
pub(crate) mod millis;
mod paths;
mod tree;

pub(crate) use clock::Clock;
pub use error::{EngineError, Error};
pub(crate) use paths::real_folder;
pub(crate) use tree::ActorTree;
