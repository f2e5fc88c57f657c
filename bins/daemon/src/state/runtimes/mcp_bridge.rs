//! MCP servers that a client serves itself, through its connection.
//!
//! A link is one connection to such a server. The runtime sees a byte stream. What the runtime
//! writes goes to the client as `mcp.message`, and what the client gives to `mcp.send` comes back.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use serde_json::Value;
use tokio::io::{AsyncRead, DuplexStream};
use tokio::sync::mpsc;

use crate::protocol::{Fault, FaultKind, McpMessage};
use crate::rpc::{self, Frame};
use crate::sync::{TaskGroup, lock};

const PIPE_BYTES: usize = 64 << 10;
const MAX_UNREAD_MESSAGES: usize = 64;

pub(crate) struct ClientMcpBridge {
    outbox: mpsc::WeakSender<String>,
    /// The sender for each open link, by its number. `None` once the client has disconnected.
    links: Mutex<Option<HashMap<u64, mpsc::Sender<String>>>>,
    next_link: AtomicU64,
    tasks: TaskGroup,
}

impl ClientMcpBridge {
    /// `outbox` holds the messages on their way to the client.
    pub(crate) fn new(outbox: &mpsc::Sender<String>) -> Self {
        Self {
            outbox: outbox.downgrade(),
            links: Mutex::new(Some(HashMap::new())),
            next_link: AtomicU64::new(1),
            tasks: TaskGroup::default(),
        }
    }

    /// Passes a message from the client's server to the runtime.
    pub(crate) async fn send(&self, link: u64, message: &Value) -> Result<(), Fault> {
        let not_open = || FaultKind::NotFound.with_message(format_args!("link {link} is not open"));
        let sender = lock(&self.links).as_ref().and_then(|links| links.get(&link).cloned());
        sender.ok_or_else(not_open)?.send(message.to_string()).await.map_err(|_| not_open())
    }

    /// Ends every link, and any that is opened later.
    pub(crate) fn close(&self) {
        *lock(&self.links) = None;
    }

    /// Opens a link to the client's `server`. The stream ends when the client disconnects.
    pub(super) fn connect(self: &Arc<Self>, server: &str) -> DuplexStream {
        let link = self.next_link.fetch_add(1, Ordering::Relaxed);
        let (sender, mut from_client) = mpsc::channel(MAX_UNREAD_MESSAGES);
        if let Some(links) = &mut *lock(&self.links) {
            links.insert(link, sender);
        }

        let (bridge_end, runtime_end) = tokio::io::duplex(PIPE_BYTES);
        let bridge = self.clone();
        let server = server.to_owned();
        self.tasks.spawn("MCP link", async move {
            let (reader, writer) = tokio::io::split(bridge_end);
            let messages = futures_util::stream::poll_fn(|context| from_client.poll_recv(context));
            tokio::select! {
                _ = messages.map(Ok).forward(rpc::write_lines(writer)) => {}
                _ = bridge.forward_to_client(&server, link, reader) => {}
            }
            if let Some(links) = &mut *lock(&bridge.links) {
                links.remove(&link);
            }
        });
        runtime_end
    }

    /// Returns when either side has gone, or the runtime writes a line that is not JSON.
    async fn forward_to_client(&self, server: &str, link: u64, reader: impl AsyncRead) {
        let mut lines = pin!(rpc::read_lines(reader, usize::MAX));
        while let Some(Ok(line)) = lines.next().await {
            let Ok(message) = serde_json::from_str(&line) else { return };
            let notification = McpMessage { server: server.into(), link, message };
            let Ok(params) = rpc::to_json(&notification) else { return };
            let Some(outbox) = self.outbox.upgrade() else { return };
            if outbox.send(Frame::encode_request(None, McpMessage::NAME, params)).await.is_err() {
                return;
            }
        }
    }
}

/// Whether an entry of `mcpServers` names a server that a client serves itself.
pub(crate) fn is_client_served(entry: &Value) -> bool {
    entry["type"] == "client"
}
