//! The interface through which the toolbox lists and calls an MCP server's tools.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use troupe_context::tool_patterns::MCP_PREFIX;
use troupe_core::ToolSpec;

pub use super::caller::McpCaller;
pub use super::listings::{McpPrompt, McpResources, list_prompts, list_resources};
pub use super::prompts::{PromptCommand, PromptContent, prompt_commands, run_prompt_command};
pub use super::request::{McpRequest, ServerToolKind};
use crate::error::ToolError;

/// The start of every MCP tool's name.
pub const PREFIX: &str = MCP_PREFIX;

/// How many images of one result are shown.
pub(crate) const MAX_IMAGES: usize = 20;

/// Turns a Script's `SERVER.TOOL` into `mcp__SERVER__TOOL`. Other names are returned unchanged.
pub fn dispatched_name(called: String) -> String {
    match called.split_once('.') {
        Some((server, tool)) => format!("{PREFIX}{server}__{tool}"),
        None => called,
    }
}

/// An MCP server. The implementation starts the server and keeps it running.
pub trait Server: Send + Sync {
    /// The server's name in the config: letters, digits, `-` and single underscores.
    fn name(&self) -> &str;

    /// The server's tools as currently known. `None` until the first start has succeeded or failed.
    fn listing(&self) -> Option<McpListing>;

    /// Waits for the first start, which has a timeout, and returns the server's tools.
    fn wait_for_listing(&self) -> BoxFuture<'_, McpListing>;

    /// Sends `request` for `caller`. Dropping the future cancels the request.
    fn call<'a>(
        &'a self,
        request: McpRequest,
        caller: &'a McpCaller,
    ) -> BoxFuture<'a, Result<McpCallResult, ToolError>>;
}

/// A server's tools, or why the server never started. The tools stay listed during a restart.
pub type McpListing = Result<Arc<McpToolList>, Arc<str>>;

/// The tools of one server.
#[derive(Debug, Default, PartialEq)]
pub struct McpToolList {
    /// The tools, in the server's order.
    pub tools: Vec<ServerTool>,
    /// The server's instructions for using its tools.
    pub instructions: Option<String>,
    /// One line for each tool that no provider would accept, with the reason.
    pub dropped: Vec<String>,
}

impl McpToolList {
    /// The first tool of this kind.
    pub(crate) fn find_kind(&self, kind: ServerToolKind) -> Option<&ServerTool> {
        self.tools.iter().find(|tool| tool.kind == kind)
    }
}

/// One tool of a server.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerTool {
    /// The server's own name for the tool.
    pub name: String,
    /// `mcp__SERVER__TOOL`, a name that every provider accepts and that depends on no other tool.
    pub full_name: String,
    /// The description for the model.
    pub description: String,
    /// The input schema: an object with `properties`, and no union at the top level.
    pub input: Value,
    /// The schema of the tool's structured content, if the tool has one.
    pub output: Option<Value>,
    /// Whether the server marks the tool as read-only.
    pub read_only: bool,
    /// What a call of the tool asks of the server.
    pub kind: ServerToolKind,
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

/// A server's result for one call.
#[derive(Debug, Default)]
pub struct McpCallResult {
    /// Whether the tool reported a failure.
    pub is_error: bool,
    /// Each content block as text, except for images.
    pub texts: Vec<String>,
    /// The structured content.
    pub structured: Option<Value>,
    /// The bytes of each image.
    pub images: Vec<Vec<u8>>,
    /// Whether any of the texts is a link to a resource.
    pub has_links: bool,
}

/// Splits `full_name` into one of `servers` and the name of its tool or prompt. The server with the
/// longest name wins. The error lists the servers' names.
pub(crate) fn find_server<'a, 'b>(
    full_name: &'a str,
    servers: &[&'b dyn Server],
) -> Result<(&'b dyn Server, &'a str), String> {
    let own_name = |server: &dyn Server| {
        full_name.strip_prefix(PREFIX)?.strip_prefix(server.name())?.strip_prefix("__")
    };
    let matches = servers.iter().filter_map(|&server| Some((server, own_name(server)?)));
    matches.min_by_key(|(_, name)| name.len()).ok_or_else(|| {
        let names = Vec::from_iter(servers.iter().map(|server| server.name())).join(", ");
        if names.is_empty() { "none".into() } else { names }
    })
}
