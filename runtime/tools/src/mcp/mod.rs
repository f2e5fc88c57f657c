//! What tools need to know about MCP servers. The protocol itself is in `troupe-mcp`.

mod caller;
pub(crate) mod content;
mod listings;
mod process;
mod prompt_arguments;
mod prompts;
mod request;
pub mod server;

pub use process::{ServerPipes, ServerProcess};
