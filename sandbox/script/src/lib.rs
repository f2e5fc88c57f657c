//! Runs untrusted JavaScript. This crate knows nothing of agents, models or tools.
//!
//! A program has no files, network or clock of its own. It sends [`Event`]s and receives
//! [`Input`]s. Both are plain data, so the same boundary serves [`ThreadEngine`] and [`WorkerEngine`]. Given
//! the same [`Program`] and the same inputs in the same order, a program sends the same events.
//!
//! The modules are layers, each of which uses only the earlier ones: `protocol` (the boundary),
//! `control` (limits and aborting), `realm` (QuickJS and V8), `threads` and `workers`.

mod control;
mod protocol;
mod realm;
mod source;
mod threads;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use protocol::{
    Engine, EngineKind, Event, EventSink, Input, Isolate, Limits, Program, ProgramOutcome,
    WorkerConfinement,
};
pub use threads::ThreadEngine;
pub use workers::{WorkerEngine, serve_if_worker};

/// Locks `mutex` and ignores poisoning: the data behind this crate's mutexes stays valid after a
/// panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
