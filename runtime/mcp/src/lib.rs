//! A client of the Model Context Protocol, on [rmcp]: config files, one connection to one server, and
//! logging in. Keeping a server running is the job of an actor.
//!
//! Programs embed `troupe-actors`; this crate is one of its internals.

pub mod config;
mod connection;
mod elicitation;
mod error;
pub mod names;
pub mod oauth;
mod tools;
mod transport;

pub use connection::{Connection, ConnectionEvent};
pub use error::McpError;
