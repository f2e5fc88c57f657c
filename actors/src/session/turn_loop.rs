//! The turn loop. It follows the journal, proposes each next step, and sends the requests.
//!
//! It holds nothing that the journal does not, so it can be killed at any moment.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tracing::Span;
use troupe_core::state::Phase;
use troupe_core::{Failure, FailureKind, Record, SessionFold, turn};
use troupe_journal::{History, SessionFiles};
use troupe_providers::{AttemptFuture, Conversation, Delta, DeltaSink};
use troupe_session::{Alarm, Input, RequestInput, StreamPart, TimerEffect};

use crate::SessionMsg;
use crate::base::actor::{run_blocking_in_place, send_to, spawn_child, unexpected_exit};
use crate::session::internal_message::report;
use crate::session::model_stream::{ModelStream, StreamPurpose, StreamState};
use crate::session::watchdog::WatchdogMsg;

pub(crate) struct TurnLoop;

pub(crate) enum TurnMsg {
    /// The journal has a new record that concerns the turn loop.
    Recorded(Arc<Record>),
    /// Another model answers from the next record on.
    UseModel(Box<dyn Conversation>),
    /// Keep the last request's cache entry alive.
    RenewCache,
}

pub(crate) struct TurnLoopArgs {
    pub(crate) supervisor: ActorRef<SessionMsg>,
    pub(crate) watchdog: ActorRef<WatchdogMsg>,
    pub(crate) conversation: Box<dyn Conversation>,
    pub(crate) span: Span,
    pub(crate) start: TurnLoopStart,
}

/// Where a turn loop gets the session's history.
pub(crate) enum TurnLoopStart {
    /// The session has just been opened.
    Fold(Box<SessionFold>),
    /// After a restart, it reads the journal up to the record `until`.
    Journal { files: SessionFiles, until: u64 },
}

pub(crate) struct TurnLoopState {
    supervisor: ActorRef<SessionMsg>,
    watchdog: ActorRef<WatchdogMsg>,
    conversation: Box<dyn Conversation>,
    span: Span,
    start: Option<TurnLoopStart>,
    fold: SessionFold,
    /// The stream under way, with the `seq` of its request.
    stream: Option<(u64, ActorRef<()>)>,
    renewal: Option<ActorRef<()>>,
}

impl Actor for TurnLoop {
    type Msg = TurnMsg;
    type State = TurnLoopState;
    type Arguments = TurnLoopArgs;

    async fn pre_start(
        &self,
        _: ActorRef<TurnMsg>,
        args: TurnLoopArgs,
    ) -> Result<TurnLoopState, ActorProcessingErr> {
        Ok(TurnLoopState {
            supervisor: args.supervisor,
            watchdog: args.watchdog,
            conversation: args.conversation,
            span: args.span,
            start: Some(args.start),
            fold: SessionFold::default(),
            stream: None,
            renewal: None,
        })
    }

    async fn post_start(
        &self,
        myself: ActorRef<TurnMsg>,
        state: &mut TurnLoopState,
    ) -> Result<(), ActorProcessingErr> {
        match state.start.take() {
            Some(TurnLoopStart::Fold(fold)) => state.fold = *fold,
            Some(TurnLoopStart::Journal { files, until }) => {
                let history = tokio::task::spawn_blocking(move || History::load(&files, until));
                state.fold = history.await??.fold;
                state.take_next_step(&myself);
            }
            None => {}
        }
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<TurnMsg>,
        message: TurnMsg,
        state: &mut TurnLoopState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            TurnMsg::Recorded(record) => {
                state.fold.apply(&record);
                state.take_next_step(&myself);
            }
            TurnMsg::UseModel(conversation) => state.conversation = conversation,
            TurnMsg::RenewCache => state.renew_cache(&myself),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<TurnMsg>,
        event: SupervisionEvent,
        state: &mut TurnLoopState,
    ) -> Result<(), ActorProcessingErr> {
        let Some((child, reason)) = unexpected_exit(event) else { return Ok(()) };
        let crashed = state.stream.take_if(|(_, stream)| stream.get_id() == child.get_id());
        if let Some((request, _)) = crashed {
            let message = format!("the stream crashed: {reason}");
            let result = Box::new(Err(Failure::new(FailureKind::Passing, message)));
            report(&state.supervisor, RequestInput::Answered { request, result });
        }
        Ok(())
    }
}

impl TurnLoopState {
    /// Does what the state calls for, and then shows the Watchdog that it is alive.
    fn take_next_step(&mut self, myself: &ActorRef<TurnMsg>) {
        let phase = self.fold.state.phase;
        let seen = self.fold.seq;
        let outdated = self.stream.take_if(|(request, _)| phase != Phase::Streaming(*request));
        if let Some((_, stream)) = outdated {
            stream.kill();
        }
        if let (Phase::Streaming(request), None) = (phase, &self.stream) {
            self.send_request(request, myself);
        } else if let Some(step) = turn::next_step(&self.fold.state) {
            report(&self.supervisor, Input::StepProposed { seen, step });
        }
        let alive = TimerEffect::Clear(Alarm::TurnLoopStuck(seen));
        send_to(&self.watchdog, WatchdogMsg::Change(alive));
    }

    fn renew_cache(&mut self, myself: &ActorRef<TurnMsg>) {
        let Some(attempt) = self.conversation.renew_cache(&self.fold.transcript) else { return };
        let span = tracing::info_span!(parent: &self.span, "cache_renewal");
        let renewal = self.spawn_stream(StreamPurpose::CacheRenewal, attempt, span, myself);
        if let Some(earlier) = self.renewal.replace(renewal) {
            earlier.kill();
        }
    }

    fn send_request(&mut self, request: u64, myself: &ActorRef<TurnMsg>) {
        let on_delta = delta_reporter(request, self.supervisor.clone(), self.watchdog.clone());
        // Encoding a request reads images, and may call a user's provider. If that blocked this
        // thread's other tasks, the Watchdog could be stuck together with the turn loop.
        let attempt =
            run_blocking_in_place(|| self.conversation.request(&self.fold.transcript, on_delta));
        let span = tracing::info_span!(parent: &self.span, "model_stream", request);
        let stream = self.spawn_stream(StreamPurpose::Request(request), attempt, span, myself);
        self.stream = Some((request, stream));
    }

    fn spawn_stream(
        &self,
        purpose: StreamPurpose,
        attempt: AttemptFuture,
        span: Span,
        myself: &ActorRef<TurnMsg>,
    ) -> ActorRef<()> {
        let state = StreamState { supervisor: self.supervisor.clone(), purpose, attempt, span };
        spawn_child(ModelStream, state, myself.get_cell())
    }
}

fn delta_reporter(
    request: u64,
    supervisor: ActorRef<SessionMsg>,
    watchdog: ActorRef<WatchdogMsg>,
) -> DeltaSink {
    Arc::new(move |delta| {
        let part = match delta {
            Delta::Bytes => {
                return send_to(&watchdog, WatchdogMsg::Postpone(Alarm::StreamSilence(request)));
            }
            Delta::Began => StreamPart::Began,
            Delta::Text(text) => StreamPart::Text(text),
            Delta::Reasoning(text) => StreamPart::Reasoning(text),
            Delta::CallInput(bytes) => StreamPart::CallInput(bytes),
        };
        report(&supervisor, RequestInput::Streamed { request, part });
    })
}
