//! The daemon: a host behind a Unix socket and a port.

mod admission;
mod page;
mod paths;
mod peer;
mod web;
mod websocket;

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

pub use paths::Paths;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio_util::task::TaskTracker;

use self::admission::Admission;
use self::web::Web;
use crate::Host;
use crate::host::{Door, Notes};
use crate::rpc::Frame;

/// After `accept` has failed, as it does while no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Whether its files are still there, since cleaners of temporary folders remove sockets.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// For clients to take their last answers.
const FAREWELL: Duration = Duration::from_secs(2);

/// How a daemon is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// Where the page and the WebSocket are; by default on loopback, at the last daemon's port.
    pub listen: Option<SocketAddr>,
    /// Sites other than the daemon's own whose pages may connect, given a token.
    pub origins: Vec<url::Origin>,
    /// How long a session that neither runs nor is followed stays in memory.
    pub idle: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self { listen: None, origins: Vec::new(), idle: Duration::from_secs(300) }
    }
}

/// Why a daemon could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// Another holds the lock.
    #[error("a daemon is running already; `troupe daemon status` describes it")]
    Running,
    /// The port cannot be had.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, #[source] io::Error),
    /// Nor its files.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Files(PathBuf, #[source] io::Error),
}

/// A daemon that clients can connect to, and that answers once it [runs](Self::run).
pub struct Server {
    host: Host,
    socket: (UnixListener, PathBuf),
    port: TcpListener,
    web: Arc<Web>,
    idle: Duration,
    lock: (File, PathBuf),
}

impl Server {
    /// Takes the place of the daemon of `home`, of which there is only one.
    pub async fn bind(home: &Path, options: ServerOptions) -> Result<Self, ServerError> {
        let paths = Paths::of(home);
        let failed = |error| ServerError::Files(paths.folder().into(), error);
        let path = paths.socket().map_err(failed)?;
        paths.create().map_err(failed)?;
        let lock = File::create(paths.lock()).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ServerError::Running,
            TryLockError::Error(error) => failed(error),
        })?;
        let (port, address) = listen(options.listen, &paths).await?;
        let notes = Notes::in_folder(paths.folder()).map_err(failed)?;
        let socket = bind(&path).map_err(failed)?;
        let host = Host::with(home.into(), Some(notes));
        host.address.get_or_init(|| address);
        let web = Web::new(host.clone(), Admission::new(options.origins));
        Ok(Self {
            host,
            socket: (socket, path),
            port,
            web,
            idle: options.idle,
            lock: (lock, paths.lock()),
        })
    }

    /// Serves until a client stops it or `stop` is ready. What was running is left to the next daemon.
    /// The process should then exit: that frees the last journals, and the next daemon waits for it.
    pub async fn run(self, stop: impl Future) {
        let Self { host, socket: (mut socket, path), port, web, idle, lock } = self;
        let clients = TaskTracker::new();
        tokio::spawn(host.clone().keep_house(idle));
        let accepting = async {
            let mut checks = tokio::time::interval(CHECK_EVERY);
            loop {
                let accepted = tokio::select! {
                    it = socket.accept() => it.map(|it| clients.spawn(serve(host.clone(), it.0))),
                    it = port.accept() => it.map(|it| tokio::spawn(web.clone().serve(it.0, clients.clone()))),
                    _ = checks.tick() => match (is_at(&lock.0, &lock.1), path.exists()) {
                        (true, true) => continue,
                        (true, false) => {
                            bind(&path).into_iter().for_each(|new| socket = new);
                            continue;
                        }
                        // Nobody can reach it, and another may start.
                        (false, _) => break,
                    },
                };
                if let Err(error) = accepted {
                    tracing::warn!("cannot take a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            _ = stop => {}
            () = host.stopped.cancelled() => {}
        }
        host.stop(true).await;
        let is_in_place = is_at(&lock.0, &lock.1);
        let clearing = host.notes.as_ref().filter(|_| is_in_place).map(Notes::clear_resting);
        let _ = is_in_place.then(|| fs::remove_file(path));
        drop((socket, port));
        std::mem::forget(lock);
        clients.close();
        let cleared = tokio::task::spawn_blocking(|| clearing.map(JoinHandle::join));
        let _ =
            tokio::time::timeout(FAREWELL, async { tokio::join!(clients.wait(), cleared) }).await;
    }
}

/// With the lock held, any socket there is a dead one.
fn bind(path: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    let socket = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| socket)
}

fn is_at(file: &File, path: &Path) -> bool {
    let [open, named] =
        [file.metadata(), path.metadata()].map(|it| it.ok().map(|it| (it.dev(), it.ino())));
    open == named
}

/// An installed page belongs to its port, so the last one is used again if it is free.
async fn listen(
    asked: Option<SocketAddr>,
    paths: &Paths,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    let last = fs::read_to_string(paths.port()).ok().and_then(|it| it.parse().ok());
    let usual = [last.unwrap_or(0), 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let addresses = asked.map_or(usual, |address| [address; 2]);
    let failed = |error| ServerError::Listen(addresses[1], error);
    let listener = TcpListener::bind(&addresses[..]).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    if asked.is_none() && last != Some(address.port()) {
        let _ = fs::write(paths.port(), address.port().to_string());
    }
    Ok((listener, address))
}

/// Where a client on this machine finds a listener.
pub(crate) fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

async fn serve(host: Host, mut stream: UnixStream) {
    if let Err(fault) = peer::check(&stream) {
        let refusal = Frame::response(serde_json::Value::Null, Err(fault)) + "\n";
        let _ = stream.write_all(refusal.as_bytes()).await;
    } else {
        let (reader, writer) = stream.split();
        host.clone().serve_lines(Door::Socket, reader, writer).await;
    }
    // A client that is still sending would otherwise be told of a broken pipe, and not why.
    let _ = stream.shutdown().await;
    let mut nowhere = tokio::io::sink();
    let draining = tokio::time::timeout(FAREWELL, tokio::io::copy(&mut stream, &mut nowhere));
    host.stopped.run_until_cancelled(draining).await;
}
