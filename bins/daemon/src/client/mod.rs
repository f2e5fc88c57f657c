//! The protocol from a client's side.

mod fleet;
mod session;
mod subscription;

use std::path::Path;
use std::pin::pin;
use std::{fmt, io};

pub use fleet::Fleet;
use futures_util::StreamExt;
pub use session::{Agent, Session};
pub use subscription::Subscription;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use troupe_actors::{SessionId, SessionOptions};

use crate::host::Host;
use crate::paths::DaemonPaths;
use crate::protocol::{
    self, Context, DaemonInfo, Fault, FaultKind, Hello, LaunchedFleet, MAX_MESSAGE_BYTES, Method,
    OpenedSession, Servers, SessionOpen,
};
use crate::rpc::{self, Frame, PendingRequests, RpcSender};
use crate::sync::catch_panic;

/// A connection to a host, which lasts as long as any of its clones.
///
/// A method that is not `async` sends its request when it is called, not when its future is first
/// polled. Requests take effect in the order in which they are sent.
#[derive(Clone)]
pub struct Client {
    caller: RpcSender,
}

impl Client {
    /// Connects to the daemon of `home`. Returns `None` if no daemon is running.
    pub async fn connect(home: &Path) -> io::Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match UnixStream::connect(DaemonPaths::new(home).socket()?).await {
            Ok(stream) => {
                let (reader, writer) = stream.into_split();
                Ok(Some(Self::start(reader, writer, MAX_MESSAGE_BYTES)))
            }
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Connects to a host in this process. Neither the size nor the rate of requests is limited.
    pub fn in_process(host: &Host) -> Self {
        let (reader, writer) = tokio::io::split(host.connect_in_process());
        Self::start(reader, writer, usize::MAX)
    }

    fn start(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        max_request_bytes: usize,
    ) -> Self {
        let (caller, writing) = RpcSender::new(writer, max_request_bytes);
        let pending = caller.pending.clone();
        // The task ends after the last clone is dropped. If it panics, every request fails.
        tokio::spawn(async move {
            let exchange = async { tokio::join!(writing, read_responses(reader, &pending)) };
            if let Err(fault) = catch_panic("client connection", exchange).await {
                pending.close(fault);
            }
        });
        Self { caller }
    }

    /// Sends any request.
    pub fn call<M: Method>(
        &self,
        params: M,
    ) -> impl Future<Output = Result<M::Reply, Fault>> + use<M> {
        self.caller.call(M::NAME, rpc::to_json(&params))
    }

    /// Runs `work`, but gives up with a fault if the connection is lost first.
    pub async fn run_while_connected<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            fault = self.caller.pending.closed() => Err(fault),
            output = work => Ok(output),
        }
    }

    /// Sends this client's folder, environment and settings. Every connection must do this first.
    pub fn hello(
        &self,
        context: Context,
    ) -> impl Future<Output = Result<DaemonInfo, Fault>> + use<> {
        self.call(Hello { protocol: protocol::VERSION, context })
    }

    /// Returns a handle to the agent `id`, without checking that the agent exists.
    pub fn agent(&self, id: SessionId) -> Agent {
        Agent::new(self.clone(), id)
    }

    /// Creates a session, or resumes a stored one. See [`SessionOpen`].
    pub fn open(
        &self,
        options: SessionOptions,
    ) -> impl Future<Output = Result<Session, Fault>> + use<> {
        self.open_with(SessionOpen { options, servers: Servers::new() })
    }

    /// Sends a request that opens a session: [`SessionOpen`] or [`protocol::SessionFork`].
    pub fn open_with<M: Method<Reply = OpenedSession>>(
        &self,
        params: M,
    ) -> impl Future<Output = Result<Session, Fault>> + use<M> {
        let client = self.clone();
        let opened = self.call(params);
        async { Ok(Session::new(client, opened.await?)) }
    }

    /// Sends a request that launches a fleet: [`protocol::FleetStart`] or
    /// [`protocol::FleetResume`].
    pub async fn launch_fleet(
        &self,
        params: impl Method<Reply = LaunchedFleet>,
    ) -> Result<Fleet, Fault> {
        let launched = self.call(params).await?;
        Ok(Fleet::new(self.clone(), launched))
    }

    /// Sends a request, and ignores its response.
    fn send(&self, params: impl Method) {
        drop(self.call(params));
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}

async fn read_responses(reader: impl AsyncRead, pending: &PendingRequests) {
    let mut lines = pin!(rpc::read_lines(reader, usize::MAX));
    while let Some(Ok(line)) = lines.next().await {
        // A line that does not parse was cut short by the daemon's exit.
        let Ok(frame) = Frame::parse(&line) else { break };
        pending.resolve(frame);
    }

    let message = "the daemon has gone; `troupe daemon start` goes on with what it was running";
    pending.close(FaultKind::Gone.with_message(message));
}
