//! Tools that another program provides. This is all that the toolbox knows of MCP.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use troupe_core::ToolSpec;

use crate::ToolError;

/// How the names of servers' tools begin.
pub const PREFIX: &str = "mcp__";
/// In a list of allowed tools, this stands for those of any server that only read.
pub(crate) const ALL_THAT_READ: &str = "mcp__*:read";
/// In a list of tools, this begins a pattern that takes tools out.
pub(crate) const EXCLUDING: &str = "mcp__!";

/// The name that a Script's call of `tools.SERVER.TOOL` is dispatched under.
pub fn dispatched_name(called: String) -> String {
    called
        .split_once('.')
        .map(|(server, tool)| format!("{PREFIX}{server}__{tool}"))
        .unwrap_or(called)
}

/// A server of tools, which starts by itself and is kept running.
pub trait Server: Send + Sync {
    /// Its name in config: letters, digits, `-`, and `_` but never two in a row.
    fn name(&self) -> &str;

    /// What is known of its tools now. `None` until its first start has succeeded or failed.
    fn listing(&self) -> Option<Listing>;

    /// Waits for that start, which has a deadline.
    fn listed(&self) -> BoxFuture<'_, Listing>;

    /// Calls the tool that the server knows as `tool`. Dropping the future cancels the call.
    fn call(
        &self,
        tool: &str,
        input: Map<String, Value>,
    ) -> BoxFuture<'_, Result<ServerAnswer, ToolError>>;
}

/// What a server offers, or why it never came up. Its tools stay listed while it is restarted.
pub type Listing = Result<Arc<Offer>, Arc<str>>;

/// The tools of one server.
#[derive(Debug, Default, PartialEq)]
pub struct Offer {
    /// In the server's order.
    pub tools: Vec<ServerTool>,
    /// What the server says of how to use them.
    pub instructions: Option<String>,
    /// A line for each tool that no provider would take, with the reason.
    pub dropped: Vec<String>,
}

/// One tool of a server.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerTool {
    /// What the server calls it.
    pub name: String,
    /// `mcp__SERVER__TOOL`, which every provider takes, and which depends on no other tool.
    pub full_name: String,
    /// What the model is told.
    pub description: String,
    /// An object's schema with `properties`, and no choice at its top.
    pub input: Value,
    /// The schema of its structured content, if it has one.
    pub output: Option<Value>,
    /// Whether the server says that it changes nothing.
    pub read_only: bool,
}

impl ServerTool {
    pub(crate) fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.full_name.clone(),
            description: self.description.clone(),
            schema: self.input.clone(),
            text_field: None,
            read_only: self.read_only,
        }
    }
}

/// What a server answered.
#[derive(Debug, Default)]
pub struct ServerAnswer {
    /// Whether the tool says that it failed.
    pub is_error: bool,
    /// Each block of its content as text, but for the images.
    pub texts: Vec<String>,
    /// Its structured content.
    pub structured: Option<Value>,
    /// The bytes of its images.
    pub images: Vec<Vec<u8>>,
}
