//! A runtime's clock.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use troupe_core::Timestamp;

/// Gives the time for records, in step with Tokio's timers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    started_at: SystemTime,
    started: Instant,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { started_at: SystemTime::now(), started: Instant::now() }
    }

    /// The system's time, but never behind the timers' time, which tests can run ahead.
    pub(crate) fn now(&self) -> Timestamp {
        SystemTime::now().max(self.started_at + self.started.elapsed()).into()
    }

    /// The time from the runtime's start to `moment`.
    pub(crate) fn since_start(&self, moment: Instant) -> Duration {
        moment.saturating_duration_since(self.started)
    }
}
