//! The turn loop. It follows the journal, proposes each next step, and sends the requests.
//!
//! It holds nothing that the journal does not, so it can be killed at any moment.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::task::AbortOnDropHandle;
use tracing::Span;
use troupe_core::journal::{History, SessionFiles};
use troupe_core::state::Phase;
use troupe_core::{Failure, FailureKind, Fold, Record, turn};
use troupe_providers::{Conversation, Delta, Live};

use crate::SessionMsg;
use crate::base::actor::{send_to, spawn_child, unexpected_exit};
use crate::session::model_stream::{ModelStream, Stream};
use crate::session::supervisor::InternalMsg;
use crate::session::watchdog::{Alarm, WatchdogMsg};

const RENEWAL_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct TurnLoop;

pub(crate) enum TurnMsg {
    /// The journal has a new record that concerns the turn loop.
    Recorded(Arc<Record>),
    /// Another model answers from the next record on.
    Recast(Box<dyn Conversation>),
    /// Keep the last request's cache entry alive.
    Renew,
}

pub(crate) struct TurnLoopState {
    pub(crate) supervisor: ActorRef<SessionMsg>,
    pub(crate) watchdog: ActorRef<WatchdogMsg>,
    pub(crate) conversation: Box<dyn Conversation>,
    pub(crate) span: Span,
    pub(crate) fold: Fold,
    /// After a restart: the journal to take the fold from, and its last record so far.
    pub(crate) reload: Option<(SessionFiles, u64)>,
    /// The request under way, by its sequence number.
    pub(crate) stream: Option<(u64, ActorRef<()>)>,
    pub(crate) renewal: Option<AbortOnDropHandle<()>>,
}

impl Actor for TurnLoop {
    type Msg = TurnMsg;
    type State = TurnLoopState;
    type Arguments = TurnLoopState;

    async fn pre_start(
        &self,
        _: ActorRef<TurnMsg>,
        turn_loop: TurnLoopState,
    ) -> Result<TurnLoopState, ActorProcessingErr> {
        Ok(turn_loop)
    }

    async fn post_start(
        &self,
        myself: ActorRef<TurnMsg>,
        this: &mut TurnLoopState,
    ) -> Result<(), ActorProcessingErr> {
        if let Some((files, until)) = this.reload.take() {
            this.fold =
                tokio::task::spawn_blocking(move || History::load(&files, until)).await??.fold;
            this.act(&myself);
        }
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<TurnMsg>,
        message: TurnMsg,
        this: &mut TurnLoopState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            TurnMsg::Recorded(record) => {
                this.fold.apply(&record);
                this.act(&myself);
            }
            TurnMsg::Recast(conversation) => this.conversation = conversation,
            TurnMsg::Renew => this.renew(),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<TurnMsg>,
        event: SupervisionEvent,
        this: &mut TurnLoopState,
    ) -> Result<(), ActorProcessingErr> {
        if let Some((child, reason)) = unexpected_exit(event)
            && let Some((request, _)) = this.stream.take_if(|(_, it)| it.get_id() == child.get_id())
        {
            let failure =
                Failure::new(FailureKind::Passing, format!("the stream crashed: {reason}"));
            send_to(
                &this.supervisor,
                InternalMsg::Answered { request, result: Err(failure) }.into(),
            );
        }
        Ok(())
    }
}

impl TurnLoopState {
    /// Does what the state calls for, then shows the Watchdog a sign of life.
    fn act(&mut self, myself: &ActorRef<TurnMsg>) {
        let (phase, seen) = (self.fold.state.phase, self.fold.seq);
        if let Some((_, stream)) = self.stream.take_if(|(it, _)| phase != Phase::Streaming(*it)) {
            stream.kill();
        }
        if let (Phase::Streaming(request), None) = (phase, &self.stream) {
            self.send_request(request, myself);
        } else if let Some(step) = turn::next(&self.fold.state) {
            send_to(&self.supervisor, InternalMsg::Proposed { seen, step }.into());
        }
        send_to(&self.watchdog, WatchdogMsg::Clear(Alarm::Wedged(seen)));
    }

    /// One that fails is not tried again: the worst that follows is the miss that it was to prevent.
    fn renew(&mut self) {
        let Some(attempt) = self.conversation.renew(&self.fold.transcript) else { return };
        let supervisor = self.supervisor.clone();
        self.renewal = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            match tokio::time::timeout(RENEWAL_DEADLINE, attempt).await {
                Ok(Ok(reply)) => send_to(&supervisor, InternalMsg::Renewed(reply.into()).into()),
                failed => tracing::debug!(?failed, "the cache entry was not renewed"),
            }
        })));
    }

    fn send_request(&mut self, request: u64, myself: &ActorRef<TurnMsg>) {
        let (supervisor, watchdog) = (self.supervisor.clone(), self.watchdog.clone());
        let live: Live = Arc::new(move |delta| match delta {
            Delta::Bytes => send_to(&watchdog, WatchdogMsg::Postpone(Alarm::Silence(request))),
            delta => send_to(&supervisor, InternalMsg::Streamed { request, delta }.into()),
        });
        let stream = Stream {
            supervisor: self.supervisor.clone(),
            request,
            attempt: aside(|| self.conversation.request(&self.fold.transcript, live)),
            span: tracing::info_span!(parent: &self.span, "model_stream", request),
        };
        self.stream = Some((request, spawn_child(ModelStream, stream, myself.get_cell())));
    }
}

/// Runs `work`, which reads files and may call a user's provider, with this thread's other tasks moved
/// to another. If it blocked here, it could take the Watchdog and Tokio's timers along.
fn aside<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}
