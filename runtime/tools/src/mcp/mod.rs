//! What tools need to know about MCP servers. The protocol itself is in `troupe-mcp`.

pub(crate) mod content;
mod process;
pub mod server;

pub use process::{ServerPipes, ServerProcess};
