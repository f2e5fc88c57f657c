//! An [`McpServer`] actor, as the toolbox sees it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use ractor::{ActorRef, ActorRuntime, ActorStatus};
use tokio::sync::watch;
use troupe_mcp::config::ServerSpec;
use troupe_mcp::names;
use troupe_tools::ToolError;
use troupe_tools::server::{McpCallResult, McpCaller, McpListing, McpRequest, Server};

use super::actor::{McpHost, McpMsg, McpServer, McpServerState};
use crate::base::actor::{call_actor, send_to, spawn_child, stop_normally};

const RUNTIME_STOPPED: &str = "its runtime has stopped";

/// Dropping the handle stops the server.
pub(crate) struct ServerHandle {
    name: String,
    listing: watch::Receiver<Option<McpListing>>,
    /// `None` for a server that cannot be started.
    actor: Option<ActorRef<McpMsg>>,
}

impl ServerHandle {
    pub(super) fn start(host: &McpHost, spec: Arc<ServerSpec>) -> Self {
        let name = names::server_prefix(&spec.name);
        let (publisher, listing) = watch::channel(None);
        let state = McpServerState::new(host.clone(), spec, publisher);
        let actor = if host.root.get_status() < ActorStatus::Stopping {
            Some(spawn_child(McpServer, state, host.root.clone()))
        } else {
            // A session under the user's own supervisor may outlive the root.
            ActorRuntime::spawn_instant(None, McpServer, state).ok().map(|(actor, _)| actor)
        };
        Self { name, listing, actor }
    }

    /// A server that is never started. Its listing gives the `reason`.
    pub(super) fn unusable(name: &str, reason: &str) -> Self {
        let (_, listing) = watch::channel(Some(Err(reason.into())));
        Self { name: names::server_prefix(name), listing, actor: None }
    }

    pub(super) fn retry_if_down(&self) {
        if let Some(actor) = &self.actor {
            send_to(actor, McpMsg::RetryIfDown);
        }
    }
}

impl Server for ServerHandle {
    fn name(&self) -> &str {
        &self.name
    }

    fn listing(&self) -> Option<McpListing> {
        self.listing.borrow().clone()
    }

    fn wait_for_listing(&self) -> BoxFuture<'_, McpListing> {
        Box::pin(async {
            let _ = self.listing.clone().wait_for(Option::is_some).await;
            self.listing().unwrap_or(Err(RUNTIME_STOPPED.into()))
        })
    }

    /// The actor only lends its connection, so calls run side by side and no call holds up the actor.
    fn call<'a>(
        &'a self,
        request: McpRequest,
        caller: &'a McpCaller,
    ) -> BoxFuture<'a, Result<McpCallResult, ToolError>> {
        Box::pin(async move {
            let lease = match &self.actor {
                Some(actor) => call_actor(actor, McpMsg::GetConnection).await.ok(),
                None => None,
            };
            let connection = lease.unwrap_or(Err(RUNTIME_STOPPED.into())).map_err(|why| {
                ToolError::Failed(format!("The MCP server {} is not available: {why}", self.name))
            })?;
            connection.call(request, caller).await
        })
    }
}

impl Drop for ServerHandle {
    fn drop(&mut self) {
        if let Some(actor) = &self.actor {
            tracing::debug!(server = self.name, "stopping an MCP server");
            stop_normally(actor);
        }
    }
}
