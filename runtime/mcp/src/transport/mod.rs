//! The transports that carry messages to a server.

pub(crate) mod http;
pub(crate) mod stdio;
