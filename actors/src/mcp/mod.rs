//! MCP servers: checking them, logging in, and changing the files that list them.
//!
//! A session has the servers of the user's `mcp.json`, of its trusted project's `.mcp.json`, and of each
//! [`RuntimeOptions::mcp_config`](crate::RuntimeOptions::mcp_config). Of two with one name, the later counts.

mod actor;
mod files;
mod handle;
mod registry;
mod worktree_server;

use std::path::PathBuf;

pub(crate) use actor::McpHost;
pub use files::{Saved, Scope, add, remove};
pub(crate) use registry::{ConfiguredServer, McpRegistry, Sources, untrusted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use troupe_mcp::config::FileError;

/// How a server stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServerReport {
    /// Its name in config.
    pub name: String,
    /// The file that lists it.
    pub file: PathBuf,
    /// Its command line or URL, with no variable filled in.
    pub target: String,
    /// Whether it can be used.
    pub status: Status,
    /// Why not.
    pub problem: Option<String>,
    /// Its tools, by the names that rules and hooks know them by.
    pub tools: Vec<String>,
    /// A line for each tool that is left out, with the reason.
    pub dropped: Vec<String>,
}

/// Whether a server can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ServerStatus")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has listed its tools.
    Connected,
    /// It could not be started, or may not be.
    Failed,
    /// Its entry turns it off.
    Disabled,
    /// Its project is not trusted, so it was not tried.
    Untrusted,
}
