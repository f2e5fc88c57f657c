//! The host, and its connections to clients over any transport.

mod connection;
mod rate_limit;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use connection::Transport;
use futures_util::{Sink, Stream};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

use crate::paths::DaemonPaths;
use crate::protocol::{Fault, MAX_MESSAGE_BYTES};
use crate::rpc;
use crate::state::recovery::RecoveryStore;
use crate::state::{HostState, StopMode};

const PIPE_BYTES: usize = 64 << 10;

/// Keeps the sessions and fleets of any number of clients, each with its own client's folder,
/// config and environment. Clones share state.
///
/// The program must begin with [`serve_if_script_worker`](troupe_actors::serve_if_script_worker).
#[derive(Clone)]
pub struct Host {
    state: Arc<HostState>,
}

impl Host {
    /// Creates a host that stores its sessions under `home`. Their runs end with this process.
    pub fn new(home: impl Into<PathBuf>) -> Self {
        let home = absolute(&home.into());
        let recovery = RecoveryStore::disabled(DaemonPaths::new(&home));
        Self { state: Arc::new(HostState::new(home, recovery, None)) }
    }

    pub(crate) fn for_daemon(home: &Path, recovery: RecoveryStore, address: SocketAddr) -> Self {
        Self { state: Arc::new(HostState::new(absolute(home), recovery, Some(address))) }
    }

    /// Serves a single client, one message a line, and begins to shut down when the client
    /// disconnects.
    pub async fn serve(self, reader: impl AsyncRead, writer: impl AsyncWrite) {
        self.serve_lines(Transport::Stdio, reader, writer).await;
    }

    /// Interrupts all work, and waits until worktrees are committed and journals are unlocked.
    pub async fn shut_down(&self) {
        self.state.stop(StopMode::Interrupt).await;
    }

    pub(crate) fn state(&self) -> &Arc<HostState> {
        &self.state
    }

    /// Starts serving a client in this process, and returns the client's end of the pipe.
    pub(crate) fn connect_in_process(&self) -> DuplexStream {
        let (client_end, host_end) = tokio::io::duplex(PIPE_BYTES);
        let host = self.clone();
        self.state.tasks.spawn("in-process connection", async move {
            let (reader, writer) = tokio::io::split(host_end);
            host.serve_lines(Transport::InProcess, reader, writer).await;
        });
        client_end
    }

    pub(crate) async fn serve_lines(
        &self,
        transport: Transport,
        reader: impl AsyncRead,
        writer: impl AsyncWrite,
    ) {
        let max_bytes = if transport.has_limits() { MAX_MESSAGE_BYTES } else { usize::MAX };
        self.serve_messages(
            transport,
            rpc::read_lines(reader, max_bytes),
            rpc::write_lines(writer),
        )
        .await;
    }

    /// Serves one client until it disconnects or the host stops. A fault in `incoming` is sent to
    /// the client, and ends the connection.
    pub(crate) async fn serve_messages(
        &self,
        transport: Transport,
        incoming: impl Stream<Item = Result<String, Fault>>,
        outgoing: impl Sink<String>,
    ) {
        connection::serve(self.state.clone(), transport, incoming, outgoing).await;
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Host").finish_non_exhaustive()
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}
