//! What fleets on many machines need of NATS JetStream, with nothing of fleets in it: work queues
//! with leases, a log that is written by compare-and-set, notices, and objects.
//!
//! Every call waits out a server that is away. Programs embed `troupe-actors`; this crate is one of
//! its internals.

mod calls;
mod error;
mod link;
mod log;
mod notices;
mod objects;
mod queue;
mod server;

pub use calls::{Call, Calls};
pub use error::NatsError;
pub use link::Nats;
pub use log::{Follower, Logged};
pub use notices::{Notice, Notices};
pub use queue::{Lease, Queue};
pub use server::Server;
