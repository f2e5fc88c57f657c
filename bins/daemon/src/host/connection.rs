//! One client's requests, from its `hello` until it disconnects.

use std::future::{poll_fn, ready};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::{FutureExt, Sink, Stream, StreamExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::{self, OwnedPermit};
use tokio::task::JoinSet;

use super::rate_limit::RequestLimiter;
use crate::handlers::{self, Requester, ResponseFuture};
use crate::protocol::{
    self, Context, DaemonInfo, DaemonStatus, DaemonStop, Fault, FaultKind, Hello, Method,
};
use crate::rpc::{self, Frame, Json};
use crate::state::{HostState, StopMode};
use crate::sync::{block_in_place, catch_panic};

/// While a client leaves this many messages unread, its requests are not read either.
const OUTBOX_CAPACITY: usize = 16;
/// How long responses are still sent to a client that has stopped writing, but may be reading.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// How a client is connected.
pub(crate) enum Transport {
    /// The client is the host's own program.
    InProcess,
    /// The client is the only one, and the host stops when it disconnects.
    Stdio,
    UnixSocket,
    /// The client showed a token, which carries this context.
    WebSocket(Arc<Context>),
}

impl Transport {
    /// Whether the size and the rate of the client's requests are limited.
    pub(super) fn has_limits(&self) -> bool {
        !matches!(self, Self::InProcess)
    }

    fn name(&self) -> &'static str {
        match self {
            Self::InProcess => "in-process",
            Self::Stdio => "stdio",
            Self::UnixSocket => "Unix socket",
            Self::WebSocket(_) => "WebSocket",
        }
    }
}

struct Connection {
    host: Arc<HostState>,
    transport: Transport,
    outbox: mpsc::Sender<String>,
    /// `None` until the client has sent `hello`.
    requester: Option<Arc<Requester>>,
    limiter: RequestLimiter,
    /// The requests that were not answered at once. They are aborted when the connection is
    /// dropped.
    in_flight: JoinSet<()>,
}

pub(super) async fn serve(
    host: Arc<HostState>,
    transport: Transport,
    incoming: impl Stream<Item = Result<String, Fault>>,
    outgoing: impl Sink<String>,
) {
    tracing::debug!(transport = transport.name(), "a connection opened");
    let (outbox, mut unsent) = mpsc::channel(OUTBOX_CAPACITY);
    let unsent = futures_util::stream::poll_fn(move |context| unsent.poll_recv(context));
    let mut writing = pin!(unsent.map(Ok).forward(outgoing).map(drop));
    let mut connection = Connection {
        host: host.clone(),
        transport,
        outbox,
        requester: None,
        limiter: RequestLimiter::new(),
        in_flight: JoinSet::new(),
    };

    tokio::select! {
        () = connection.read_requests(incoming) => {}
        () = host.shutdown.finished() => {}
        () = &mut writing => return,
    }
    let draining = async { tokio::join!(connection.finish(), writing) };
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, draining).await;
}

impl Connection {
    async fn read_requests(&mut self, incoming: impl Stream<Item = Result<String, Fault>>) {
        let mut incoming = pin!(incoming);
        while let Some(message) = incoming.next().await {
            let Ok(outbox_slot) = self.outbox.clone().reserve_owned().await else { return };
            let is_last = message.is_err();
            let (id, response) = self.accept(message).await;
            let response = response.unwrap_or_else(|fault| ready(Err(fault)).boxed());
            self.respond(id, response, outbox_slot).await;
            if is_last {
                return;
            }
        }
    }

    /// Returns the id to respond with, which a notification lacks, and the handler's future.
    async fn accept(
        &mut self,
        message: Result<String, Fault>,
    ) -> (Option<Value>, Result<ResponseFuture, Fault>) {
        match message.and_then(|text| Frame::parse(&text)) {
            Ok(Frame { id, method: Some(method), params, .. }) => {
                (id, self.dispatch(&method, params).await)
            }
            Ok(Frame { id, .. }) => {
                let fault = FaultKind::InvalidRequest.with_message("a request needs a `method`");
                (id.or(Some(Value::Null)), Err(fault))
            }
            Err(fault) => (Some(Value::Null), Err(fault)),
        }
    }

    /// Sends the response now if it is ready, and otherwise from a task.
    async fn respond(
        &mut self,
        id: Option<Value>,
        response: ResponseFuture,
        outbox_slot: OwnedPermit<String>,
    ) {
        let mut frame = catch_panic("request", response)
            .map(|result| id.map(|id| Frame::encode_response(id, result.flatten())));

        // The first poll queues the request for its lock, so requests take effect in order.
        let first_poll = poll_fn(|context| Poll::Ready(frame.poll_unpin(context)));
        match tokio::task::unconstrained(first_poll).await {
            Poll::Ready(Some(frame)) => drop(outbox_slot.send(frame)),
            Poll::Ready(None) => {}
            Poll::Pending => {
                let outbox = outbox_slot.release();
                self.in_flight.spawn(async move {
                    if let Some(frame) = frame.await {
                        let _ = outbox.send(frame).await;
                    }
                });
            }
        }
    }

    async fn dispatch(
        &mut self,
        method: &str,
        params: Option<Json>,
    ) -> Result<ResponseFuture, Fault> {
        // Finished requests must not count against the limit.
        while self.in_flight.try_join_next().is_some() {}
        if self.transport.has_limits() {
            self.limiter.admit(method, self.in_flight.len())?;
        }
        if let Some(requester) = &self.requester {
            return handlers::dispatch(requester.clone(), method, params);
        }

        match method {
            Hello::NAME => Ok(ready(rpc::to_json(&self.handle_hello(params).await?)).boxed()),
            DaemonStatus::NAME => Ok(ready(rpc::to_json(&self.host.status())).boxed()),
            DaemonStop::NAME => {
                let request: DaemonStop = rpc::parse_params(method, params)?;
                let host = self.host.clone();
                Ok(async move { rpc::to_json(&host.stop(request.into()).await) }.boxed())
            }
            _ => Err(FaultKind::InvalidRequest.with_message("send `hello` first")),
        }
    }

    async fn handle_hello(&mut self, params: Option<Json>) -> Result<DaemonInfo, Fault> {
        check_protocol_version(params.clone())?;
        let Hello { mut context, .. } = rpc::parse_params(Hello::NAME, params)?;
        if let Transport::WebSocket(token_context) = &self.transport {
            context.inherit(token_context);
        }
        let cwd = block_in_place(|| canonical_cwd(&context))?;

        let has_token = matches!(self.transport, Transport::WebSocket(_));
        let requester = Requester::connect(self.host.clone(), context, has_token, &self.outbox);
        handlers::resume_backlog(self.requester.insert(Arc::new(requester))).await;
        Ok(DaemonInfo {
            protocol: protocol::VERSION,
            version: crate::VERSION.into(),
            cwd: cwd.into(),
        })
    }

    async fn finish(mut self) {
        if let Some(requester) = &self.requester {
            // Once the host has stopped, each subscription gives its last updates and ends by
            // itself.
            if !self.host.shutdown.has_finished() {
                requester.close_subscriptions();
            }
            requester.disconnect();
        }
        if matches!(self.transport, Transport::Stdio) {
            self.host.stop(StopMode::Interrupt).await;
        }
        while self.in_flight.join_next().await.is_some() {}
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(requester) = &self.requester {
            requester.close_subscriptions();
            requester.disconnect();
        }
        tracing::debug!(transport = self.transport.name(), "a connection closed");
    }
}

fn check_protocol_version(hello_params: Option<Json>) -> Result<(), Fault> {
    /// The one field that the `hello` of every version has.
    #[derive(Deserialize)]
    struct AnyHello {
        protocol: u32,
    }

    let AnyHello { protocol: requested } = rpc::parse_params(Hello::NAME, hello_params)?;
    if requested == protocol::VERSION {
        return Ok(());
    }
    Err(FaultKind::Version.with_message(format_args!(
        "the daemon is Troupe {} and speaks protocol {}, not {requested}. After an upgrade, run \
         `troupe daemon stop` and `troupe daemon start`; what is running goes on",
        crate::VERSION,
        protocol::VERSION
    )))
}

/// Checks the client's folder, and returns its real path as text that JSON can carry.
fn canonical_cwd(context: &Context) -> Result<String, Fault> {
    let cwd = match &context.cwd {
        Some(cwd) if cwd.is_relative() || !cwd.is_dir() => {
            let message = format!("cwd is not the absolute path of a folder: {}", cwd.display());
            return Err(FaultKind::InvalidParams.with_message(message));
        }
        Some(cwd) => cwd.as_path(),
        None => ".".as_ref(),
    };
    Ok(cwd.canonicalize().unwrap_or_default().to_string_lossy().into_owned())
}
