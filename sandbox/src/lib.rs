//! Runs untrusted JavaScript. It knows nothing of agents, models or tools.
//!
//! A program has no files, network or clock of its own. It sends [`Event`]s and is sent [`Input`]s,
//! all plain data, so the same boundary serves for a thread or for another process. Given the same
//! [`Program`] and the same inputs in the same order, it sends the same events.

mod outbox;
mod protocol;
mod quickjs;
mod source;

pub use protocol::{Ending, Engine, Event, EventSink, Input, Isolate, Limits, Program};
pub use quickjs::QuickJs;

/// What a program sees of the host, shared by all engines.
const API: &str = include_str!("api.js");

#[cfg(test)]
mod tests;
