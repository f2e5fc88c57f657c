//! The client that a request comes from.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::protocol::Context;
use crate::state::HostState;
use crate::state::clients::ClientState;
use crate::state::sessions::{SessionLookup, SessionOpener};
use crate::state::subscriptions::Subscriptions;

/// A client that has sent `hello`, and the host that it is connected to. Every handler is given one.
pub(crate) struct Requester {
    pub(super) host: Arc<HostState>,
    pub(super) client: Arc<ClientState>,
    pub(super) subscriptions: Subscriptions,
    /// Whether the client was admitted by a token, on the WebSocket.
    pub(super) has_token: bool,
}

impl Requester {
    /// Adds a client to the host. `outbox` holds the messages on their way to the client.
    pub(crate) fn connect(
        host: Arc<HostState>,
        context: Context,
        has_token: bool,
        outbox: &mpsc::Sender<String>,
    ) -> Self {
        let id = host.clients.allocate_id();
        let client = Arc::new(ClientState::new(id, context, host.runtimes.clone(), outbox));
        host.clients.insert(client.clone());
        tracing::info!(client = id, has_token, "a client connected");
        Self { host, client, subscriptions: Subscriptions::default(), has_token }
    }

    pub(crate) fn close_subscriptions(&self) {
        self.subscriptions.close_all();
    }

    /// Removes the client from the host. Its runs and fleets go on. This is idempotent.
    pub(crate) fn disconnect(&self) {
        self.client.mcp_bridge().close();
        if self.host.clients.remove(self.client.id()) {
            tracing::info!(client = self.client.id(), "a client disconnected");
            self.host.sessions.evict_abandoned();
        }
    }

    pub(super) fn lookup(&self) -> SessionLookup<'_> {
        let HostState { sessions, clients, recovery, runtimes, .. } = &*self.host;
        SessionLookup::new(&self.client, sessions, clients, recovery, runtimes)
    }

    pub(super) fn opener(&self) -> SessionOpener<'_> {
        let HostState { sessions, clients, recovery, .. } = &*self.host;
        SessionOpener::new(&self.client, sessions, clients, recovery)
    }
}
