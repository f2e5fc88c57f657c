//! MCP servers that a client serves itself, through its connection.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;

use super::connection::Handle;
use super::patron::Patron;
use crate::lock;
use crate::protocol::{Cause, Fault, McpMessage, McpSend};
use crate::rpc::{self, Frame};

const PIPE_BYTES: usize = 64 << 10;
const UNREAD: usize = 64;

pub(super) struct Links {
    outbox: mpsc::WeakSender<String>,
    /// Unset once the client has left.
    open: Mutex<Option<HashMap<u64, mpsc::Sender<String>>>>,
    last: AtomicU64,
}

impl Links {
    pub(super) fn to(outbox: &mpsc::Sender<String>) -> Arc<Self> {
        let open = Some(HashMap::new()).into();
        Arc::new(Self { outbox: outbox.downgrade(), open, last: AtomicU64::new(0) })
    }

    /// A new stream to the client's `server`. It ends when the client leaves.
    pub(super) fn dial(self: &Arc<Self>, server: &str) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let (link, (sender, mut replies)) =
            (self.last.fetch_add(1, Ordering::Relaxed) + 1, mpsc::channel(UNREAD));
        lock(&self.open).as_mut().and_then(|open| open.insert(link, sender));
        let (links, server) = (self.clone(), server.to_owned());
        tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(ours);
            let replies = futures_util::stream::poll_fn(|context| replies.poll_recv(context));
            tokio::select! {
                _ = replies.map(Ok).forward(rpc::lines_to(writer)) => {}
                _ = links.pass_on(&server, link, reader) => {}
            }
            lock(&links.open).as_mut().and_then(|open| open.remove(&link));
        });
        theirs
    }

    async fn pass_on(
        &self,
        server: &str,
        link: u64,
        reader: impl tokio::io::AsyncRead,
    ) -> Option<()> {
        let mut lines = std::pin::pin!(rpc::lines_of(reader, usize::MAX));
        loop {
            let message = serde_json::from_str(&lines.next().await?.ok()?).ok()?;
            let params = rpc::json(&McpMessage { server: server.into(), link, message }).ok()?;
            self.outbox
                .upgrade()?
                .send(Frame::request(None, McpMessage::NAME, params))
                .await
                .ok()?;
        }
    }

    pub(super) fn close(&self) {
        *lock(&self.open) = None;
    }
}

impl Handle for McpSend {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let closed = || Cause::NotFound.because(format_args!("link {} is not open", self.link));
        let link = lock(&patron.links.open).as_ref().and_then(|it| it.get(&self.link).cloned());
        link.ok_or_else(closed)?.send(self.message.to_string()).await.map_err(|_| closed())
    }
}
