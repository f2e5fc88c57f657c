//! One handler for each method of the protocol. A handler calls the parts of the host's state.

mod daemon;
mod fleet;
mod recovery;
mod requester;
mod session;
mod stored;
mod subscription;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub(crate) use recovery::resume_backlog;
pub(crate) use requester::Requester;

use crate::protocol::*;
use crate::rpc::{self, Json};

/// How much of an unknown method's name is quoted in the error.
const QUOTED_NAME_CHARS: usize = 80;

/// Resolves to a request's result, as JSON.
pub(crate) type ResponseFuture = BoxFuture<'static, Result<Json, Fault>>;

/// What a host does for a method.
///
/// Requests take effect in order only because each is polled once before the next is read. So a
/// handler must ask for its session's or fleet's lock before it awaits anything else.
trait HandleRequest: Method {
    fn handle(
        self,
        requester: &Requester,
    ) -> impl Future<Output = Result<Self::Reply, Fault>> + Send;
}

/// Parses a request's params, and returns the future of its handler.
pub(crate) fn dispatch(
    requester: Arc<Requester>,
    method: &str,
    params: Option<Json>,
) -> Result<ResponseFuture, Fault> {
    macro_rules! match_method {
        ($($name:literal: $params:ty => $reply:ty,)*) => {
            match method {
                $($name => dispatch_as::<$params>(requester, params),)*
                _ => Err(unknown_method(method)),
            }
        };
    }
    with_methods!(match_method)
}

fn dispatch_as<M: HandleRequest>(
    requester: Arc<Requester>,
    params: Option<Json>,
) -> Result<ResponseFuture, Fault> {
    let request: M = rpc::parse_params(M::NAME, params)?;
    Ok(async move { rpc::to_json(&request.handle(&requester).await?) }.boxed())
}

fn unknown_method(method: &str) -> Fault {
    FaultKind::UnknownMethod.with_message(format_args!(
        "Troupe {} has no method {:?}; `troupe daemon schema` lists them",
        crate::VERSION,
        troupe_actors::text::clip(method, QUOTED_NAME_CHARS)
    ))
}
