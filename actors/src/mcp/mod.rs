//! MCP servers: checking them, logging in, and changing the files that list them.
//!
//! A session has the servers of the user's `mcp.json`, of its trusted project's `.mcp.json`, and of each
//! [`RuntimeOptions::mcp_config`](crate::RuntimeOptions::mcp_config).
//! If two have the same name, the later is used.

mod actor;
mod files;
mod handle;
pub(crate) mod login;
mod registry;
mod report;
mod worktree_server;

pub(crate) use actor::McpHost;
pub use files::{SavedChange, Scope, add, remove};
pub(crate) use registry::{ConfiguredServer, McpRegistry, McpSources};
pub(crate) use report::check_servers;
pub use report::{ServerReport, Status};
pub use troupe_mcp::config::FileError;
pub use troupe_tools::server::{PREFIX, PromptCommand};
