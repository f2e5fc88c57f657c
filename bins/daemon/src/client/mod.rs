//! The protocol from a client's side.

mod feed;
mod fleet;
mod session;

use std::io;
use std::path::Path;

pub use feed::Feed;
pub use fleet::Fleet;
use futures_util::StreamExt;
pub use session::{Agent, Session};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;

use crate::host::Door;
use crate::protocol::{self, About, Cause, Context, FRAME_BYTES, Fault, Hello, Method};
use crate::rpc::{self, Caller, Frame};
use crate::{Host, Paths};

const PIPE_BYTES: usize = 64 << 10;

/// A connection, which lasts as long as any of its clones. Requests take effect in the order that
/// they are made in, whenever they are awaited.
#[derive(Clone)]
pub struct Client(Caller);

impl Client {
    /// Connects to the daemon of `home`, if one is running.
    pub async fn connect(home: &Path) -> io::Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match UnixStream::connect(Paths::of(home).socket()?).await {
            Ok(stream) => {
                let (reader, writer) = stream.into_split();
                Ok(Some(Self::over(reader, writer, FRAME_BYTES)))
            }
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Connects to a host in this process, which sets no limits.
    pub fn of(host: &Host) -> Self {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let (reader, writer) = tokio::io::split(theirs);
        tokio::spawn(host.clone().serve_lines(Door::Own, reader, writer));
        let (reader, writer) = tokio::io::split(ours);
        Self::over(reader, writer, usize::MAX)
    }

    fn over(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        most_bytes: usize,
    ) -> Self {
        let (caller, writing) = Caller::new(writer, most_bytes);
        let answers = caller.answers.clone();
        tokio::spawn(writing);
        tokio::spawn(async move {
            let mut lines = std::pin::pin!(rpc::lines_of(reader, usize::MAX));
            // A line that is not whole was cut short by the daemon's end.
            while let Some(Ok(frame)) = lines.next().await.map(|line| Frame::read(&line?)) {
                answers.take(frame);
            }
            answers.end(gone());
        });
        Self(caller)
    }

    /// Sends any request.
    pub fn call<M: Method>(
        &self,
        params: M,
    ) -> impl Future<Output = Result<M::Reply, Fault>> + use<M> {
        self.0.call(M::NAME, rpc::json(&params))
    }

    /// The end of `work`, unless the connection is lost first.
    pub async fn unless_lost<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.0.answers.ended() => Err(self.0.answers.fault().unwrap_or_else(gone)),
            done = work => Ok(done),
        }
    }

    /// Says where this client stands, as every connection must first.
    pub fn hello(&self, context: Context) -> impl Future<Output = Result<About, Fault>> + use<> {
        self.call(Hello { protocol: protocol::VERSION, context })
    }
}

fn gone() -> Fault {
    Cause::Gone
        .because("the daemon has gone; `troupe daemon start` goes on with what it was running")
}
