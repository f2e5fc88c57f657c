//! Keeping a Session running. It holds nothing of its own, so a failed one is simply replaced, and
//! the work that hangs from the supervisor never notices.

use std::sync::Arc;

use ractor::{ActorCell, ActorRef};
use troupe_core::{Fold, Record, rules};

use super::{Handled, Supervision};
use crate::base::actor::{send_to, spawn_child};
use crate::limits::Admission;
use crate::session::turn_loop::{TurnLoop, TurnLoopState, TurnMsg};
use crate::session::watchdog::Alarm;

pub(super) struct Incarnation {
    actor: ActorRef<TurnMsg>,
    /// The first record that it answers for.
    since: u64,
}

impl Supervision {
    /// Starts a Session if there is none, from `fold` or else from the journal.
    pub(super) fn start_session(&mut self, fold: Option<Fold>) {
        if self.session.is_some() {
            return;
        }
        let (files, since) = (self.log.files().clone(), self.forwarded);
        if fold.is_none() {
            // An earlier Session may have left this alarm half run.
            self.clear_alarm(Alarm::Wedged(since));
            self.set_alarm(Alarm::Wedged(since), self.services.config.limits.wedged);
        }
        let turn_loop = TurnLoopState {
            supervisor: self.myself.clone(),
            watchdog: self.watchdog.clone(),
            conversation: self.settings.resolved_model.model.clone().converse(files.clone()),
            span: tracing::info_span!(parent: &self.span, "session"),
            reload: fold.is_none().then_some((files, since)),
            fold: fold.unwrap_or_default(),
            stream: None,
            renewal: None,
        };
        let actor = spawn_child(TurnLoop, turn_loop, self.myself.get_cell());
        self.session = Some(Incarnation { actor, since });
    }

    /// Passes a record to the Session, which must deal with it in time.
    pub(super) fn forward(&mut self, record: &Arc<Record>) {
        self.forwarded = record.seq;
        if let Some(session) = &self.session {
            self.set_alarm(Alarm::Wedged(record.seq), self.services.config.limits.wedged);
            send_to(&session.actor, TurnMsg::Recorded(record.clone()));
        }
    }

    pub(super) fn tell_session(&self, message: TurnMsg) {
        if let Some(session) = &self.session {
            send_to(&session.actor, message);
        }
    }

    pub(super) fn is_session(&self, child: &ActorCell) -> bool {
        self.session.as_ref().is_some_and(|session| session.actor.get_id() == child.get_id())
    }

    pub(super) fn session_wedged(&mut self, record: u64) -> Handled {
        if self.session.as_ref().is_none_or(|session| record < session.since) {
            return Ok(());
        }
        let limit = humantime::format_duration(self.services.config.limits.wedged);
        self.session_failed(format!("it did not respond for {limit} (limits.wedged)"))
    }

    /// With no run under way, the next run starts another.
    pub(super) fn session_failed(&mut self, cause: String) -> Handled {
        tracing::warn!(cause, "the session failed");
        // Those who wait to read the cache should not wait on a request that died with it.
        self.admission().into_iter().for_each(Admission::response_started);
        if let Some(Incarnation { actor, .. }) = self.session.take() {
            // A wedged actor cannot take its stream down with it.
            actor.get_children().iter().for_each(ActorCell::kill);
            actor.kill();
        }
        if self.is_working() { self.decide(|it| rules::after_crash(it, cause)) } else { Ok(()) }
    }
}
