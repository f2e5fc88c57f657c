//! The actor of a session's turn loop.

use std::sync::Arc;

use ractor::{ActorCell, ActorRef};
use troupe_core::SessionFold;
use troupe_session::TurnLoopEffect;

use super::open_session::OpenSession;
use crate::base::actor::{send_to, spawn_child};
use crate::session::opening::ResolvedModel;
use crate::session::turn_loop::{TurnLoop, TurnLoopArgs, TurnLoopStart, TurnMsg};
use crate::session::watchdog::WatchdogMsg;

pub(super) struct TurnLoopHandle {
    /// It is `None` between a failure and the restart.
    actor: Option<ActorRef<TurnMsg>>,
    watchdog: ActorRef<WatchdogMsg>,
}

impl TurnLoopHandle {
    pub(super) fn start(
        fold: SessionFold,
        watchdog: ActorRef<WatchdogMsg>,
        session: &OpenSession,
    ) -> Self {
        let mut handle = Self { actor: None, watchdog };
        handle.spawn(TurnLoopStart::Fold(fold.into()), session);
        handle
    }

    pub(super) fn is(&self, child: &ActorCell) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.get_id() == child.get_id())
    }

    pub(super) fn run(&mut self, effect: TurnLoopEffect, session: &mut OpenSession) {
        match effect {
            TurnLoopEffect::Start { until } => {
                let files = session.files.clone();
                self.spawn(TurnLoopStart::Journal { files, until }, session);
            }
            TurnLoopEffect::Kill => {
                let Some(actor) = self.actor.take() else { return };
                // An actor that is stuck cannot take its stream down with it.
                for child in actor.get_children() {
                    child.kill();
                }
                actor.kill();
            }
            TurnLoopEffect::Send(record) => self.send(TurnMsg::Recorded(record)),
            TurnLoopEffect::UseModel(setup) => {
                // The core has just resolved this same candidate, so it is in the cache.
                if let Ok(model) = session.candidate_model(&setup.model, Some(&setup)) {
                    self.use_model(model, session);
                }
            }
            TurnLoopEffect::RenewCache => self.send(TurnMsg::RenewCache),
        }
    }

    pub(super) fn use_model(&self, model: Arc<ResolvedModel>, session: &mut OpenSession) {
        self.send(TurnMsg::UseModel(model.model.clone().start_conversation(session.files.clone())));
        session.settings.resolved_model = model;
    }

    fn spawn(&mut self, start: TurnLoopStart, session: &OpenSession) {
        let model = session.settings.resolved_model.model.clone();
        let args = TurnLoopArgs {
            supervisor: session.supervisor.clone(),
            watchdog: self.watchdog.clone(),
            conversation: model.start_conversation(session.files.clone()),
            span: tracing::info_span!(parent: &session.span, "session"),
            start,
        };
        self.actor = Some(spawn_child(TurnLoop, args, session.supervisor.get_cell()));
    }

    fn send(&self, message: TurnMsg) {
        if let Some(actor) = &self.actor {
            send_to(actor, message);
        }
    }
}
