//! The only way out of a sandbox: a connection that a [`ConnectionGate`] has allowed.

#[cfg(target_os = "linux")]
pub(crate) mod dns;
pub(crate) mod proxy;
mod upstream;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use tokio::net::TcpStream;
use url::Url;

/// What a command wants to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// A TCP port.
    Host {
        /// A name in lower case, or an address as written in a URL.
        host: String,
        /// The port.
        port: u16,
    },
    /// A Unix socket, by its real path or by `@` and its abstract name.
    UnixSocket(PathBuf),
}

impl fmt::Display for Destination {
    /// Formats the destination as a `Network` rule would name it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host { host, port } => write!(f, "{host}:{port}"),
            Self::UnixSocket(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// How an allowed connection is made.
#[derive(Clone, Debug)]
pub enum Route {
    /// To the first of these addresses that answers. They were checked, so the name is not looked
    /// up again.
    Direct(Vec<SocketAddr>),
    /// Through the user's own proxy.
    Proxy(Url),
}

/// Why a connection was not made.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ConnectionError {
    /// The connection is not allowed.
    #[error("Refused by Troupe: {0}")]
    Refused(String),
    /// The connection is allowed, but failed.
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for ConnectionError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Decides whether one command may connect to something outside its sandbox.
pub trait ConnectionGate: Send + Sync {
    /// Checks a connection, and returns its route. `programs` are the names of the connecting
    /// process and its ancestors, if they are known.
    fn permit<'a>(
        &'a self,
        destination: &'a Destination,
        programs: &'a [String],
    ) -> BoxFuture<'a, Result<Route, ConnectionError>>;

    /// Whether this local port is allowed, for a sandbox that must know in advance.
    fn allows_local_port(&self, port: u16) -> bool;

    /// The allowed Unix socket paths, which may contain `*`, for a sandbox that must know in
    /// advance.
    fn allowed_sockets(&self) -> Vec<String>;
}

/// Connects to `host`, if `gate` allows it.
pub(crate) async fn connect(
    gate: &dyn ConnectionGate,
    host: &str,
    port: u16,
    programs: &[String],
) -> Result<TcpStream, ConnectionError> {
    let route = gate.permit(&Destination::Host { host: host.into(), port }, programs).await?;
    Ok(upstream::connect(&route, host, port).await?)
}
