//! One process for all of a user's sessions and fleets, and the ways to reach it.
//!
//! A [`Host`] keeps the sessions and answers the [`protocol`]. A [`Server`] puts one behind the Unix
//! socket, the WebSocket and the page. A [`Client`] talks to either, so a front end is the same
//! whether its sessions are in its own process or not; [`acp`] is one such.

pub mod acp;
pub mod client;
mod host;
pub mod protocol;
mod rpc;
mod server;

pub use client::Client;
pub use host::Host;
pub use server::{Paths, Server, ServerError, ServerOptions};

/// Troupe's own version, which is not the protocol's.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Locks `mutex`. What ours guard stays sound if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
