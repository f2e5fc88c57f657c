//! Locks, background tasks, blocking work and the shutdown signal.

mod blocking;
mod keyed_mutex;
mod shutdown;
mod tasks;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use blocking::{block_in_place, run_blocking};
pub(crate) use keyed_mutex::{KeyedMutex, KeyedMutexGuard};
pub(crate) use shutdown::{Shutdown, paused_fault};
pub(crate) use tasks::{TaskGroup, catch_panic};

/// Locks `mutex` even if it is poisoned. The data under this crate's mutexes stays valid after a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
