//! One attempt at one request. It takes no messages: killing it closes the connection.

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::{Instrument, Span};
use troupe_providers::Attempt;

use crate::SessionMsg;
use crate::base::actor::{send_to, stop_normally};
use crate::session::supervisor::InternalMsg;

pub(crate) struct ModelStream;

pub(crate) struct Stream {
    pub(crate) supervisor: ActorRef<SessionMsg>,
    pub(crate) request: u64,
    pub(crate) attempt: Attempt,
    pub(crate) span: Span,
}

impl Actor for ModelStream {
    type Msg = ();
    type State = Stream;
    type Arguments = Stream;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        stream: Stream,
    ) -> Result<Stream, ActorProcessingErr> {
        Ok(stream)
    }

    async fn post_start(
        &self,
        myself: ActorRef<()>,
        stream: &mut Stream,
    ) -> Result<(), ActorProcessingErr> {
        let result = (&mut stream.attempt).instrument(stream.span.clone()).await;
        tracing::debug!(parent: &stream.span, whole = result.is_ok(), "attempt over");
        send_to(
            &stream.supervisor,
            InternalMsg::Answered { request: stream.request, result }.into(),
        );
        stop_normally(&myself);
        Ok(())
    }
}
