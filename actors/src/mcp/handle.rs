//! An McpServer as the toolbox sees it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use ractor::{ActorRef, ActorRuntime, ActorStatus};
use serde_json::{Map, Value};
use tokio::sync::watch;
use troupe_mcp::config::Spec;
use troupe_mcp::names;
use troupe_tools::ToolError;
use troupe_tools::server::{Listing, Server, ServerAnswer};

use super::actor::{McpHost, McpMsg, McpServer, McpServerState};
use crate::base::actor::{call_actor, send_to, spawn_child, stop_normally};

const GONE: &str = "its runtime has stopped";

pub(crate) struct Handle {
    name: String,
    listing: watch::Receiver<Option<Listing>>,
    actor: Option<ActorRef<McpMsg>>,
}

impl Handle {
    pub(super) fn start(host: &McpHost, spec: Arc<Spec>) -> Self {
        let (name, (publisher, listing)) = (names::server(&spec.name), watch::channel(None));
        let keeping = McpServerState::new(host, spec, publisher);
        let actor = match host.root.get_status() < ActorStatus::Stopping {
            true => Some(spawn_child(McpServer, keeping, host.root.clone())),
            // A session under the user's own supervisor may outlive the root.
            false => ActorRuntime::spawn_instant(None, McpServer, keeping).ok().map(|it| it.0),
        };
        Self { name, listing, actor }
    }

    /// A server that is only there to be named, with the reason that it is left out.
    pub(super) fn unusable(name: &str, why: &str) -> Self {
        let (_, listing) = watch::channel(Some(Err(why.into())));
        Self { name: names::server(name), listing, actor: None }
    }

    pub(super) fn wake(&self) {
        self.actor.iter().for_each(|actor| send_to(actor, McpMsg::Wake));
    }
}

impl Server for Handle {
    fn name(&self) -> &str {
        &self.name
    }

    fn listing(&self) -> Option<Listing> {
        self.listing.borrow().clone()
    }

    fn listed(&self) -> BoxFuture<'_, Listing> {
        Box::pin(async {
            let _ = self.listing.clone().wait_for(Option::is_some).await;
            self.listing().unwrap_or(Err(GONE.into()))
        })
    }

    /// The actor only lends its connection, so calls run side by side and none holds it up.
    fn call(
        &self,
        tool: &str,
        input: Map<String, Value>,
    ) -> BoxFuture<'_, Result<ServerAnswer, ToolError>> {
        let tool = tool.to_owned();
        Box::pin(async move {
            let lent = match &self.actor {
                Some(actor) => call_actor(actor, McpMsg::Lend).await.ok(),
                None => None,
            };
            let connection = lent.unwrap_or(Err(GONE.into())).map_err(|why| {
                ToolError::Failed(format!("The MCP server {} is not available: {why}", self.name))
            })?;
            connection.call(&tool, input).await
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.actor.iter().for_each(|actor| stop_normally(actor));
    }
}
