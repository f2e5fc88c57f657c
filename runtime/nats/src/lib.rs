//! The NATS JetStream primitives that a cluster is built on: work queues with leases, a log that is
//! written by compare-and-set, notices, objects, and requests with replies. Nothing here knows
//! about fleets.
//!
//! Operations on stored data are retried for as long as the server is disconnected. Programs embed
//! `troupe-actors`; this crate is one of its internals.

mod connection;
mod error;
mod json;
mod lease;
mod log;
mod notices;
mod objects;
mod queue;
mod retry;
mod rpc;
mod server;

pub use connection::Nats;
pub use error::NatsError;
pub use lease::Lease;
pub use log::{LogFollower, LogMessage};
pub use notices::{Notice, NoticeWatcher};
pub use queue::Queue;
pub use rpc::{RpcResponder, RpcSubscription};
pub use server::NatsServer;
