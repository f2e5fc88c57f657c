//! Pausing the clock of a sub-agent or a fleet's task while it waits for its provider, since its time
//! limit is for its work. The limit of a top session or a fleet is for the wall clock, and still
//! bounds it.

use std::time::Duration;

use troupe_core::Event;

use crate::context::Context;

/// Most requests are admitted sooner than this, and need no record of their wait.
const SHORTEST_RECORDED_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct RunClock {
    /// The uptime at the start of the part of the pause that has not been journalled.
    paused_since: Option<Duration>,
}

impl RunClock {
    pub(super) fn is_paused(&self) -> bool {
        self.paused_since.is_some()
    }

    pub(super) fn pause(&mut self, context: &Context) {
        self.paused_since.get_or_insert(context.now.uptime);
    }

    pub(super) fn resume(&mut self, context: &mut Context) {
        self.record_pause(context);
        self.paused_since = None;
    }

    /// Journals the pause so far.
    pub(super) fn record_pause(&mut self, context: &mut Context) {
        let Some(since) = self.paused_since else { return };
        let paused = context.now.uptime.saturating_sub(since);
        let has_time_limit = context.state().budget.limits().time.is_some();
        if context.settings().has_owner && has_time_limit && paused >= SHORTEST_RECORDED_PAUSE {
            self.paused_since = Some(context.now.uptime);
            context.record(Event::ClockPaused { paused_ms: paused.as_millis() as u64 });
        }
    }
}
