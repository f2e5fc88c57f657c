//! Runs untrusted JavaScript. It knows nothing of agents, models or tools.
//!
//! A program has no files, network or clock of its own. It sends [`Event`]s and is sent [`Input`]s,
//! all plain data, so the same boundary serves for [`Threads`] and for [`Workers`]. Given the same
//! [`Program`] and the same inputs in the same order, it sends the same events.

mod protocol;
mod realm;
mod source;
mod threads;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use protocol::{
    Confinement, Ending, Engine, Event, EventSink, Input, Isolate, Kind, Limits, Program,
};
pub use threads::Threads;
pub use workers::{Workers, serve_if_worker};

/// Locks `mutex`. What ours guard stays sound if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
