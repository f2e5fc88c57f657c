//! One attempt at one request. Its actor takes no messages: killing it closes the connection.

use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::{Instrument, Span};
use troupe_providers::AttemptFuture;
use troupe_session::RequestInput;

use crate::SessionMsg;
use crate::base::actor::stop_normally;
use crate::session::internal_message::report;

const RENEWAL_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct ModelStream;

pub(crate) struct StreamState {
    pub(crate) supervisor: ActorRef<SessionMsg>,
    pub(crate) purpose: StreamPurpose,
    pub(crate) attempt: AttemptFuture,
    pub(crate) span: Span,
}

#[derive(Clone, Copy)]
pub(crate) enum StreamPurpose {
    /// The request whose record has this `seq`.
    Request(u64),
    /// Keeping the cache entry alive. A renewal that fails is not tried again, since the worst that
    /// follows is the cache miss that it was meant to prevent.
    CacheRenewal,
}

impl Actor for ModelStream {
    type Msg = ();
    type State = StreamState;
    type Arguments = StreamState;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        state: StreamState,
    ) -> Result<StreamState, ActorProcessingErr> {
        Ok(state)
    }

    async fn post_start(
        &self,
        myself: ActorRef<()>,
        state: &mut StreamState,
    ) -> Result<(), ActorProcessingErr> {
        let attempt = (&mut state.attempt).instrument(state.span.clone());
        match state.purpose {
            StreamPurpose::Request(request) => {
                let result = Box::new(attempt.await);
                tracing::debug!(parent: &state.span, whole = result.is_ok(), "attempt over");
                report(&state.supervisor, RequestInput::Answered { request, result });
            }
            StreamPurpose::CacheRenewal => {
                match tokio::time::timeout(RENEWAL_TIMEOUT, attempt).await {
                    Ok(Ok(response)) => {
                        report(&state.supervisor, RequestInput::CacheRenewed(response.into()));
                    }
                    failed => tracing::debug!(?failed, "the cache entry was not renewed"),
                }
            }
        }
        stop_normally(&myself);
        Ok(())
    }
}
