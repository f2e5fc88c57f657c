//! A client of the Model Context Protocol, on [rmcp]: config files, one connection to one server, and
//! logging in. Keeping a server running is the job of an actor.
//!
//! Programs embed `troupe-actors`; this crate is one of its internals.

mod answer;
pub mod config;
mod connection;
mod failure;
mod http;
pub mod names;
pub mod oauth;
mod offer;
mod schema;
mod stdio;

pub use connection::{Connection, News};
pub use failure::Failure;
