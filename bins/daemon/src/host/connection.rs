//! One client's requests, from its `hello` until it leaves.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, Sink, Stream, StreamExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Host;
use super::limits::Allowance;
use super::patron::Patron;
use crate::protocol::{self, *};
use crate::rpc::{self, Frame, Json};

/// A client that leaves this many messages unread is not listened to until it reads.
const OUTBOX: usize = 16;
/// For the answers to a client that has said its last, and may still be reading.
const GRACE: Duration = Duration::from_secs(1);

/// How a client came in.
#[derive(Clone)]
pub(crate) enum Door {
    /// It is the host's own program.
    Own,
    /// It is the only client, and the host ends with it.
    Stdio,
    Socket,
    /// With a token, which has this context.
    Web(Arc<Context>),
}

/// What a host does for a method.
pub(super) trait Handle: Method {
    fn handle(
        self,
        patron: &Arc<Patron>,
    ) -> impl Future<Output = Result<Self::Reply, Fault>> + Send;
}

type Answer = BoxFuture<'static, Result<Json, Fault>>;

struct Connection {
    host: Host,
    door: Door,
    outbox: mpsc::Sender<String>,
    patron: Option<Arc<Patron>>,
    allowance: Allowance,
    under_way: JoinSet<()>,
}

pub(crate) async fn serve(
    host: Host,
    door: Door,
    incoming: impl Stream<Item = Result<String, Fault>>,
    outgoing: impl Sink<String>,
) {
    let (outbox, mut unsent) = mpsc::channel(OUTBOX);
    let unsent = futures_util::stream::poll_fn(move |context| unsent.poll_recv(context));
    let mut writing = pin!(unsent.map(Ok).forward(outgoing).map(drop));
    let (stopped, allowance, under_way) = (host.stopped.clone(), Allowance::full(), JoinSet::new());
    let mut connection = Connection { host, door, outbox, patron: None, allowance, under_way };
    tokio::select! {
        () = connection.listen(incoming) => {}
        () = stopped.cancelled() => {}
        _ = &mut writing => return,
    }
    let _ = tokio::time::timeout(GRACE, async { tokio::join!(connection.finish(), writing) }).await;
}

impl Connection {
    async fn listen(&mut self, incoming: impl Stream<Item = Result<String, Fault>>) {
        let mut incoming = pin!(incoming);
        while let Some(text) = incoming.next().await {
            let Ok(room) = self.outbox.clone().reserve_owned().await else { return };
            let is_last = text.is_err();
            let (id, answer) = match text.and_then(|text| Frame::read(&text)) {
                Ok(Frame { id, method: Some(method), params, .. }) => {
                    (id, self.answer(&method, params).await.unwrap_or_else(refusal))
                }
                Ok(Frame { id, .. }) => {
                    let fault = Cause::InvalidRequest.because("a request needs a `method`");
                    (id.or(Some(Value::Null)), refusal(fault))
                }
                Err(fault) => (Some(Value::Null), refusal(fault)),
            };
            let mut answer = AssertUnwindSafe(answer).catch_unwind().map(|answer| {
                let bug = || Cause::Failed.because("Troupe has a bug here; its log says where");
                let answer = answer.unwrap_or_else(|_| Err(bug()));
                id.map(|id| Frame::response(id, answer))
            });
            // Its first poll takes its place in any queue, so requests take effect in order.
            let first = std::future::poll_fn(|context| Poll::Ready(answer.poll_unpin(context)));
            match tokio::task::unconstrained(first).await {
                Poll::Ready(text) => drop(text.map(|text| room.send(text))),
                Poll::Pending => {
                    let outbox = room.release();
                    self.under_way.spawn(async move {
                        let Some(text) = answer.await else { return };
                        let _ = outbox.send(text).await;
                    });
                }
            }
            if is_last {
                return;
            }
        }
    }

    async fn answer(&mut self, method: &str, params: Option<Json>) -> Result<Answer, Fault> {
        while self.under_way.try_join_next().is_some() {}
        if !matches!(self.door, Door::Own) {
            self.allowance.admit(method, self.under_way.len())?;
        }
        let host = self.host.clone();
        match (method, &self.patron) {
            (_, Some(patron)) => route(patron.clone(), method, params),
            (Hello::NAME, None) => Ok(ready(rpc::json(&self.greet(params).await?)).boxed()),
            (DaemonStatus::NAME, None) => Ok(ready(rpc::json(&host.standing())).boxed()),
            (DaemonStop::NAME, None) => {
                let DaemonStop { cancel } = rpc::params(method, params)?;
                Ok(async move { rpc::json(&host.stop(!cancel).await) }.boxed())
            }
            (_, None) => Err(Cause::InvalidRequest.because("send `hello` first")),
        }
    }

    async fn greet(&mut self, params: Option<Json>) -> Result<About, Fault> {
        /// All that every version's `hello` is sure to have.
        #[derive(Deserialize)]
        struct Any {
            protocol: u32,
        }
        let (theirs, ours) = (rpc::params::<Any>(Hello::NAME, params.clone())?, protocol::VERSION);
        if theirs.protocol != ours {
            return Err(Cause::Version.because(format_args!(
                "the daemon is Troupe {} and speaks protocol {ours}, not {}. After an upgrade, run \
                 `troupe daemon stop` and `troupe daemon start`; what is running goes on",
                crate::VERSION,
                theirs.protocol
            )));
        }
        let Hello { context, .. } = rpc::params(Hello::NAME, params)?;
        let patron = Patron::new(&self.host, &self.door, context, &self.outbox)?;
        self.host.recover(&patron).await;
        let cwd = self.patron.insert(patron).cwd().canonicalize().unwrap_or_default();
        let cwd = cwd.to_string_lossy().into_owned().into();
        Ok(About { protocol: ours, version: crate::VERSION.into(), cwd })
    }

    async fn finish(mut self) {
        self.patron.iter().for_each(|patron| patron.leave(self.host.stopped.is_cancelled()));
        if matches!(self.door, Door::Stdio) {
            self.host.shut_down().await;
        }
        while self.under_way.join_next().await.is_some() {}
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.patron.iter().for_each(|patron| patron.leave(false));
    }
}

fn refusal(fault: Fault) -> Answer {
    ready(Err(fault)).boxed()
}

fn route(patron: Arc<Patron>, method: &str, params: Option<Json>) -> Result<Answer, Fault> {
    fn begin<M: Handle>(patron: Arc<Patron>, params: Option<Json>) -> Result<Answer, Fault> {
        let request: M = rpc::params(M::NAME, params)?;
        Ok(async move { rpc::json(&request.handle(&patron).await?) }.boxed())
    }
    macro_rules! routes {
        ($($name:literal: $params:ty => $reply:ty,)*) => {
            match method {
                $($name => begin::<$params>(patron, params),)*
                _ => Err(Cause::UnknownMethod.because(format_args!(
                    "Troupe {} has no method {:?}; `troupe daemon schema` lists them",
                    crate::VERSION,
                    troupe_actors::text::clip(method, 80)
                ))),
            }
        };
    }
    with_methods!(routes)
}
