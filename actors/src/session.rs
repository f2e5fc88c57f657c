//! The turn loop. It follows the journal, proposes each next step, and sends the requests.
//!
//! It holds nothing that the journal does not, so it can be killed at any moment.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tracing::Span;
use troupe_core::state::Phase;
use troupe_core::{Event, Failure, FailureKind, Record, State, Transcript, turn};
use troupe_providers::{Conversation, Delta, Live};

use crate::model_stream::{ModelStream, Stream};
use crate::supervisor::{Report, SupervisorMsg};
use crate::tree::{casualty, spawn_child, tell};
use crate::watchdog::{Alarm, WatchdogMsg};

pub(crate) struct Session;

pub(crate) enum SessionMsg {
    /// The journal has a new record that concerns the turn loop.
    Recorded(Arc<Record>),
}

pub(crate) struct TurnLoop {
    pub(crate) supervisor: ActorRef<SupervisorMsg>,
    pub(crate) watchdog: ActorRef<WatchdogMsg>,
    pub(crate) conversation: Box<dyn Conversation>,
    pub(crate) span: Span,
    pub(crate) view: View,
}

/// The journal as the turn loop sees it.
#[derive(Default)]
pub(crate) struct View {
    state: State,
    transcript: Transcript,
    seen: u64,
    /// The request under way, by its sequence number.
    stream: Option<(u64, ActorRef<()>)>,
}

impl View {
    pub(crate) fn follow(&mut self, record: &Record) {
        if turn::concerns(&record.event) {
            self.state.apply(record);
            self.transcript.apply(&record.event);
            self.seen = record.seq;
        }
    }
}

impl Actor for Session {
    type Msg = SessionMsg;
    type State = TurnLoop;
    type Arguments = TurnLoop;

    async fn pre_start(
        &self,
        _: ActorRef<SessionMsg>,
        turn_loop: TurnLoop,
    ) -> Result<TurnLoop, ActorProcessingErr> {
        Ok(turn_loop)
    }

    async fn handle(
        &self,
        myself: ActorRef<SessionMsg>,
        SessionMsg::Recorded(record): SessionMsg,
        this: &mut TurnLoop,
    ) -> Result<(), ActorProcessingErr> {
        let view = &mut this.view;
        view.follow(&record);
        let is_over = |(request, _): &mut (u64, _)| view.state.phase != Phase::Streaming(*request);
        if let Some((_, stream)) = view.stream.take_if(is_over) {
            stream.kill();
        }
        if record.event == Event::Request {
            this.send_request(record.seq, &myself);
        } else if let Some(step) = turn::next(&view.state) {
            tell(&this.supervisor, Report::Proposed { seen: view.seen, step }.into());
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<SessionMsg>,
        event: SupervisionEvent,
        this: &mut TurnLoop,
    ) -> Result<(), ActorProcessingErr> {
        if let Some((child, reason)) = casualty(event)
            && let Some((request, _)) =
                this.view.stream.take_if(|(_, it)| it.get_id() == child.get_id())
        {
            let failure =
                Failure::new(FailureKind::Passing, format!("the stream crashed: {reason}"));
            tell(&this.supervisor, Report::Answered { request, result: Err(failure) }.into());
        }
        Ok(())
    }
}

impl TurnLoop {
    fn send_request(&mut self, request: u64, myself: &ActorRef<SessionMsg>) {
        let (supervisor, watchdog) = (self.supervisor.clone(), self.watchdog.clone());
        let live: Live = Arc::new(move |delta| match delta {
            Delta::Bytes => tell(&watchdog, WatchdogMsg::Postpone(Alarm::Silence(request))),
            delta => tell(&supervisor, Report::Streamed { request, delta }.into()),
        });
        let stream = Stream {
            supervisor: self.supervisor.clone(),
            request,
            attempt: self.conversation.request(&self.view.transcript, live),
            span: tracing::info_span!(parent: &self.span, "model_stream", request),
        };
        self.view.stream = Some((request, spawn_child(ModelStream, stream, myself.get_cell())));
    }
}
