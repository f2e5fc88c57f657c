//! Stopping the clock of a task or a sub-agent while it waits for its provider, since its time limit
//! is for its work. The limit of a top session or a fleet is for the wall clock, and still bounds it.

use std::time::Duration;

use tokio::time::Instant;
use troupe_core::Event;

use super::{Handled, Supervision};
use crate::session::opening::ChildStatus;

/// Most requests are admitted sooner, and need no record of their wait.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

impl Supervision {
    /// A request of this session or of a sub-agent has begun to wait after a failure, or is sent again.
    pub(super) fn backing_off(&mut self, is_waiting: bool) -> Handled {
        self.report_to_patron(ChildStatus::BackingOff(is_waiting));
        if !is_waiting {
            return self.start_clock();
        }
        self.stop_clock();
        Ok(())
    }

    pub(super) fn is_clock_stopped(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.clock_stopped_at.is_some())
    }

    pub(super) fn stop_clock(&mut self) {
        if let Some(run) = &mut self.run {
            run.clock_stopped_at.get_or_insert_with(Instant::now);
        }
    }

    /// In an outage it stays stopped, since the request that tries the provider may only hang.
    pub(super) fn start_clock(&mut self) -> Handled {
        self.record_pause()?;
        if let Some(run) = self.run.as_mut().filter(|run| !run.outage.is_announced()) {
            run.clock_stopped_at = None;
        }
        Ok(())
    }

    /// Journals the time for which the clock has been stopped so far.
    pub(super) fn record_pause(&mut self) -> Handled {
        let is_timed =
            self.parent_budget.is_some() && self.log.state().budget.limits().time.is_some();
        let stopped_at = self.run.as_mut().and_then(|run| run.clock_stopped_at.as_mut());
        let Some(stopped_at) = stopped_at.filter(|at| is_timed && at.elapsed() >= SHORTEST_PAUSE)
        else {
            return Ok(());
        };
        let paused = std::mem::replace(stopped_at, Instant::now()).elapsed();
        self.record(Event::ClockPaused { paused_ms: paused.as_millis() as u64 })
    }
}
