//! One process for all of a user's sessions and fleets, and the ways to reach it.
//!
//! A [`Host`] keeps the sessions and answers the [`protocol`]. A [`Server`] puts a host behind the
//! Unix socket, the WebSocket and the page. A [`Client`] talks to either, so a front end is the
//! same whether its sessions are in its own process or in the daemon. [`acp`] is one such front
//! end.

// A request passes through `server` (transports), `host` (connections), `handlers` (one for each
// method) and `state` (the parts that keep sessions, fleets and clients). Imports point the same
// way.

pub mod acp;
pub mod client;
mod handlers;
mod host;
mod paths;
pub mod protocol;
mod rpc;
mod server;
mod state;
mod sync;

pub use client::Client;
pub use host::Host;
pub use paths::DaemonPaths;
pub use server::{Server, ServerError, ServerOptions};
pub use url::Origin;

/// Troupe's own version. The protocol's is [`protocol::VERSION`].
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
