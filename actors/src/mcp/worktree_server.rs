//! A server's program, for an agent in a worktree.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use troupe_mcp::config::ServerSpec;
use troupe_tools::ToolError;
use troupe_tools::server::{McpCallResult, McpCaller, McpListing, McpRequest, Server};

use super::actor::McpHost;
use super::handle::ServerHandle;

/// The project's own process of the server lists the tools. A second process starts in the worktree at
/// the first call and ends with the session, so a task that calls no tool costs no process.
pub(super) struct WorktreeServer {
    pub(super) host: McpHost,
    pub(super) in_project: Arc<ServerHandle>,
    pub(super) spec: Arc<ServerSpec>,
    pub(super) in_worktree: OnceLock<ServerHandle>,
}

impl Server for WorktreeServer {
    fn name(&self) -> &str {
        self.in_project.name()
    }

    fn listing(&self) -> Option<McpListing> {
        self.in_worktree.get().and_then(Server::listing).or_else(|| self.in_project.listing())
    }

    fn wait_for_listing(&self) -> BoxFuture<'_, McpListing> {
        self.in_worktree.get().unwrap_or(&self.in_project).wait_for_listing()
    }

    fn call<'a>(
        &'a self,
        request: McpRequest,
        caller: &'a McpCaller,
    ) -> BoxFuture<'a, Result<McpCallResult, ToolError>> {
        // Front ends list the prompts of every session that they open.
        if matches!(request, McpRequest::ListPrompts { .. }) && self.in_worktree.get().is_none() {
            return self.in_project.call(request, caller);
        }
        self.in_worktree
            .get_or_init(|| ServerHandle::start(&self.host, self.spec.clone()))
            .call(request, caller)
    }
}
