//! The daemon: a host behind a Unix socket and a TCP port.

mod lock_file;
mod origin_check;
mod page;
mod peer;
mod unix_socket;
mod web;
mod websocket;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use tokio::net::TcpListener;

use self::lock_file::LockFile;
use self::origin_check::OriginCheck;
use self::unix_socket::UnixSocket;
use self::web::WebServer;
use crate::host::Host;
use crate::paths::DaemonPaths;
use crate::state::StopMode;
use crate::state::recovery::RecoveryStore;
use crate::sync::{TaskGroup, block_in_place};

/// The wait after `accept` has failed, as it does while no file descriptor is free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// How often the daemon checks its socket and lock file. Cleaners of temporary folders remove
/// sockets.
const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long a client has to read its last responses before its connection is closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// How a daemon is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The address of the page and the WebSocket. Defaults to loopback, at the last daemon's port.
    pub listen: Option<SocketAddr>,
    /// Sites other than the daemon's own whose pages may connect, given a token.
    pub origins: Vec<url::Origin>,
    /// How long a session that neither runs nor is followed stays in memory.
    pub idle_timeout: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self { listen: None, origins: Vec::new(), idle_timeout: Duration::from_secs(300) }
    }
}

/// Why a daemon could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// Another daemon holds the lock file.
    #[error("a daemon is running already; `troupe daemon status` describes it")]
    Running,
    /// The address cannot be bound.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, #[source] io::Error),
    /// The daemon's folder, or a file in it, cannot be used.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Files(PathBuf, #[source] io::Error),
}

/// A daemon that clients can connect to. It answers them once it [runs](Self::run).
pub struct Server {
    host: Host,
    lock_file: LockFile,
    socket: UnixSocket,
    port: TcpListener,
    web: Arc<WebServer>,
    idle_timeout: Duration,
    /// The protocol's connections, which get time to close when the daemon stops.
    connections: TaskGroup,
    /// The tasks that the daemon does not wait for: HTTP connections and eviction.
    background: TaskGroup,
}

impl Server {
    /// Becomes the daemon of `home`. A home folder has at most one daemon.
    pub async fn bind(home: &Path, options: ServerOptions) -> Result<Self, ServerError> {
        let paths = DaemonPaths::new(home);
        let file_error = |error| ServerError::Files(paths.folder().into(), error);
        let socket_path = paths.socket().map_err(file_error)?;
        let lock_file = block_in_place(|| {
            paths.create()?;
            LockFile::try_acquire(paths.lock())
        });
        let lock_file = lock_file.map_err(file_error)?.ok_or(ServerError::Running)?;

        let (port, address) = bind_port(options.listen, &paths).await?;
        let recovery = block_in_place(|| RecoveryStore::open(paths.clone())).map_err(file_error)?;
        let socket = block_in_place(|| UnixSocket::bind(socket_path)).map_err(file_error)?;
        tracing::info!(%address, "the daemon is listening");

        let host = Host::for_daemon(home, recovery, address);
        let connections = TaskGroup::default();
        let origin_check = OriginCheck::new(options.origins);
        let web = Arc::new(WebServer::new(host.clone(), origin_check, connections.clone()));
        Ok(Self {
            host,
            lock_file,
            socket,
            port,
            web,
            idle_timeout: options.idle_timeout,
            connections,
            background: TaskGroup::default(),
        })
    }

    /// Serves until a client stops the daemon or `stop` is ready. Running work is left to the next
    /// daemon.
    ///
    /// The process should then exit. That unlocks the last journals, and the next daemon waits for
    /// it.
    pub async fn run(mut self, stop: impl Future) {
        let state = self.host.state().clone();
        self.background.spawn("eviction", {
            let state = state.clone();
            let idle_timeout = self.idle_timeout;
            async move { state.evict_idle_until_stopped(idle_timeout).await }
        });

        tokio::select! {
            () = self.accept_connections() => {}
            _ = stop => {}
            () = state.shutdown.finished() => {}
        }
        state.stop(StopMode::Pause).await;
        self.close().await;
    }

    /// Returns only if the lock file is removed. No client can reach this daemon then, and another
    /// may start.
    async fn accept_connections(&mut self) {
        let mut file_checks = tokio::time::interval(FILE_CHECK_INTERVAL);
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted.map(|stream| {
                    let serving = unix_socket::serve(self.host.clone(), stream);
                    self.connections.spawn("Unix socket connection", serving);
                }),
                accepted = self.port.accept() => accepted.map(|(stream, _)| {
                    self.background.spawn("HTTP connection", self.web.clone().serve(stream));
                }),
                _ = file_checks.tick() => {
                    if !self.lock_file.is_in_place() {
                        return;
                    }
                    self.socket.rebind_if_removed();
                    continue;
                }
            };
            if let Err(error) = accepted {
                tracing::warn!("cannot take a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }

    async fn close(self) {
        let Self { host, lock_file, socket, port, connections, .. } = self;
        // If the lock file has been replaced, the other files may belong to another daemon.
        let mut deleting_records = None;
        if lock_file.is_in_place() {
            deleting_records = Some(block_in_place(|| host.state().recovery.clear_evicted()));
            socket.remove_file();
        }
        drop(socket);
        drop(port);
        lock_file.hold_until_exit();

        let records_deleted =
            tokio::task::spawn_blocking(|| deleting_records.map(|thread| thread.join()));
        let closed = async { tokio::join!(connections.wait(), records_deleted) };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, closed).await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("port", &self.port).finish_non_exhaustive()
    }
}

/// A page that is installed as an app is tied to its port, so the last port is used again if it is
/// free.
async fn bind_port(
    requested: Option<SocketAddr>,
    paths: &DaemonPaths,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    if let Some(address) = requested {
        return listen(address).await;
    }

    let loopback = |port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let last_port = block_in_place(|| fs::read_to_string(paths.port())).unwrap_or_default();
    if let Ok(last_port @ 1..) = last_port.parse::<u16>()
        && let Ok(bound) = listen(loopback(last_port)).await
    {
        return Ok(bound);
    }

    let (listener, address) = listen(loopback(0)).await?;
    let _ = block_in_place(|| fs::write(paths.port(), address.port().to_string()));
    Ok((listener, address))
}

async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), ServerError> {
    let listen_error = |error| ServerError::Listen(address, error);
    let listener = TcpListener::bind(address).await.map_err(listen_error)?;
    let bound_address = listener.local_addr().map_err(listen_error)?;
    Ok((listener, bound_address))
}
