//! The actor that keeps one server running, for all the sessions that use it.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use troupe_config::Config;
use troupe_core::text;
use troupe_mcp::config::ServerSpec;
use troupe_mcp::{Connection, ConnectionEvent, McpError};
use troupe_tools::HostEnv;
use troupe_tools::server::{McpListing, McpToolList};

use crate::base::actor::{send_to, spawn_owned_task};

/// The delay before the first restart. It doubles with each further restart.
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(100);
/// A server's count of restarts is reset once it has been up for this long. A server that has been
/// down for this long is started again when it is next needed.
const RESET_PERIOD: Duration = Duration::from_mins(1);

/// What a runtime starts its servers with.
#[derive(Clone)]
pub(crate) struct McpHost {
    /// The actor that the servers' actors are linked under.
    pub(crate) root: ActorCell,
    pub(crate) host_env: Arc<HostEnv>,
    pub(crate) config: Arc<Config>,
}

pub(super) struct McpServer;

/// The server's connection, or why it is down.
type ConnectionLease = Result<Arc<Connection>, Arc<str>>;

pub(super) enum McpMsg {
    /// A call needs the connection. The reply waits for a start that is under way.
    GetConnection(RpcReplyPort<ConnectionLease>),
    /// Another session is going to use the server.
    RetryIfDown,
    /// From the actor's own task: the server has started, and listed its tools.
    Connected(Arc<Connection>, McpToolList),
    /// From the actor's own task: the server's tools have changed.
    ToolsChanged(McpToolList),
    /// From the actor's own task: the server could not start, or its connection has ended.
    Failed(McpError),
}

pub(super) struct McpServerState {
    host: McpHost,
    spec: Arc<ServerSpec>,
    listing: watch::Sender<Option<McpListing>>,
    phase: Phase,
    waiting: Vec<RpcReplyPort<ConnectionLease>>,
    restarts: u32,
    /// Opens a connection, and then follows it.
    task: Option<AbortOnDropHandle<()>>,
}

enum Phase {
    Starting,
    Up { connection: Arc<Connection>, since: Instant },
    Down { reason: Arc<str>, since: Instant },
}

impl Actor for McpServer {
    type Msg = McpMsg;
    type State = McpServerState;
    type Arguments = McpServerState;

    async fn pre_start(
        &self,
        myself: ActorRef<McpMsg>,
        mut state: McpServerState,
    ) -> Result<McpServerState, ActorProcessingErr> {
        state.start(myself, Duration::ZERO);
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<McpMsg>,
        message: McpMsg,
        state: &mut McpServerState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            McpMsg::GetConnection(reply) => {
                state.retry_if_down(myself);
                state.reply_with_connection(reply);
            }
            McpMsg::RetryIfDown => state.retry_if_down(myself),
            McpMsg::Connected(connection, tools) => {
                tracing::info!(server = state.spec.name, "an MCP server connected");
                state.publish_tools(tools);
                state.set_phase(Phase::Up { connection, since: Instant::now() });
            }
            McpMsg::ToolsChanged(tools) => state.publish_tools(tools),
            McpMsg::Failed(failure) => state.handle_failure(myself, &failure),
        }
        Ok(())
    }
}

impl McpServerState {
    pub(super) fn new(
        host: McpHost,
        spec: Arc<ServerSpec>,
        listing: watch::Sender<Option<McpListing>>,
    ) -> Self {
        let phase = Phase::Starting;
        Self { host, spec, listing, phase, waiting: Vec::new(), restarts: 0, task: None }
    }

    fn start(&mut self, myself: ActorRef<McpMsg>, delay: Duration) {
        tracing::debug!(server = self.spec.name, ?delay, self.restarts, "starting an MCP server");
        self.set_phase(Phase::Starting);
        let host = self.host.clone();
        let spec = self.spec.clone();
        self.task = Some(spawn_owned_task(myself.get_cell(), async move {
            sleep(delay).await;
            let failure = run_connection(host, spec, &myself).await;
            send_to(&myself, McpMsg::Failed(failure));
        }));
    }

    fn retry_if_down(&mut self, myself: ActorRef<McpMsg>) {
        if matches!(self.phase, Phase::Down { since, .. } if since.elapsed() >= RESET_PERIOD) {
            self.restarts = 0;
            self.start(myself, Duration::ZERO);
        }
    }

    fn publish_tools(&self, tools: McpToolList) {
        tracing::debug!(server = self.spec.name, count = tools.tools.len(), "MCP tools listed");
        self.listing.send_replace(Some(Ok(tools.into())));
    }

    fn reply_with_connection(&mut self, reply: RpcReplyPort<ConnectionLease>) {
        match &self.phase {
            Phase::Up { connection, .. } if !connection.is_closed() => {
                let _ = reply.send(Ok(connection.clone()));
            }
            Phase::Down { reason, .. } => {
                let _ = reply.send(Err(reason.clone()));
            }
            // A call can see its connection end, and be made again, before `Failed` arrives here.
            Phase::Starting | Phase::Up { .. } => self.waiting.push(reply),
        }
    }

    fn handle_failure(&mut self, myself: ActorRef<McpMsg>, failure: &McpError) {
        let mut why = failure.to_string();
        self.host.host_env.secrets.mask(&mut why);
        tracing::warn!(server = self.spec.name, why, "an MCP server failed");
        if matches!(self.phase, Phase::Up { since, .. } if since.elapsed() >= RESET_PERIOD) {
            self.restarts = 0;
        }

        let has_ever_worked = matches!(*self.listing.borrow(), Some(Ok(_)));
        if !has_ever_worked {
            // The fault is in the server's set-up, which a restart will not mend.
            self.listing.send_replace(Some(Err(why.as_str().into())));
        } else if self.restarts < self.host.config.limits.mcp_restarts {
            let delay = FIRST_RESTART_DELAY.saturating_mul(2u32.saturating_pow(self.restarts));
            self.restarts += 1;
            self.start(myself, delay.min(RESET_PERIOD));
            return;
        } else {
            why = format!("after {}, {why}", text::count(self.restarts as usize, "restart"));
        }
        tracing::debug!(server = self.spec.name, "an MCP server is left down");
        self.set_phase(Phase::Down { reason: why.into(), since: Instant::now() });
    }

    fn set_phase(&mut self, phase: Phase) {
        self.phase = phase;
        for reply in std::mem::take(&mut self.waiting) {
            self.reply_with_connection(reply);
        }
    }
}

/// Opens a connection, and reports its tools to `actor` until it ends.
async fn run_connection(
    host: McpHost,
    spec: Arc<ServerSpec>,
    actor: &ActorRef<McpMsg>,
) -> McpError {
    let (connection, tools) = match Connection::open(spec, host.host_env, &host.config.limits).await
    {
        Ok((connection, tools)) => (Arc::new(connection), tools),
        Err(failure) => return failure,
    };
    send_to(actor, McpMsg::Connected(connection.clone(), tools));
    loop {
        match connection.next_event().await {
            ConnectionEvent::ToolsChanged(tools) => send_to(actor, McpMsg::ToolsChanged(tools)),
            ConnectionEvent::Closed(failure) => return failure,
        }
    }
}
