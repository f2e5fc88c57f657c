//! Deadlines that do not count the time for which this process was suspended.
//!
//! The system clock keeps running under Ctrl-Z, in a frozen container and in a paused virtual
//! machine. On waking, every plain timer fires at once, ahead of results that arrived in time. So a
//! deadline is counted down in steps, and a step that ended during a suspension is repeated.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// The number of steps in a deadline. A suspension that fits inside one step goes unnoticed, so it
/// costs at most one step.
const STEPS: u32 = 16;
const SHORTEST_STEP: Duration = Duration::from_millis(50);
const LONGEST_STEP: Duration = Duration::from_hours(1);
/// A timer that fires later than this shows that the process was suspended.
const SUSPENSION_THRESHOLD: Duration = Duration::from_millis(250);
/// How long [`sleep`] lets other work catch up after a suspension.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);

/// A duration that is being counted down. The owner calls [`check`](Self::check); there is no timer
/// inside.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    length: Duration,
    counts_suspensions: bool,
    step_start: Instant,
    /// The time that remained when the current step started.
    left: Duration,
}

/// The work was not done by its deadline.
#[derive(Debug, thiserror::Error)]
#[error("it timed out")]
pub struct TimedOut;

impl From<TimedOut> for io::Error {
    fn from(_: TimedOut) -> Self {
        io::ErrorKind::TimedOut.into()
    }
}

impl Deadline {
    /// A deadline that passes once the process has been running for `length`.
    pub fn after(length: Duration, now: Instant) -> Self {
        Self { length, counts_suspensions: false, step_start: now, left: length }
    }

    /// A deadline that passes after `length` even if the process is suspended, as a pause should.
    pub fn after_wall_clock(length: Duration, now: Instant) -> Self {
        Self { counts_suspensions: true, ..Self::after(length, now) }
    }

    /// Restarts the countdown from its full length.
    pub fn restart(&mut self, now: Instant) {
        self.step_start = now;
        self.left = self.length;
    }

    /// The time remaining, if the process is not suspended.
    pub fn remaining(&self, now: Instant) -> Duration {
        self.left.saturating_sub(now - self.step_start)
    }

    /// When [`check`](Self::check) must next be called.
    pub fn next_check(&self) -> Instant {
        self.step_start + self.step()
    }

    /// Counts the steps that have ended, and returns whether the deadline has passed.
    pub fn check(&mut self, now: Instant) -> bool {
        if !self.counts_suspensions && now - self.next_check() > SUSPENSION_THRESHOLD {
            self.step_start = now;
        }
        while !self.left.is_zero() && self.next_check() <= now {
            let step = self.step();
            self.step_start += step;
            self.left -= step;
        }
        self.left.is_zero()
    }

    fn step(&self) -> Duration {
        let preferred = if self.counts_suspensions { self.length } else { self.length / STEPS };
        preferred.clamp(SHORTEST_STEP, LONGEST_STEP).min(self.left)
    }

    async fn wait(mut self) {
        loop {
            sleep_until(self.next_check()).await;
            if self.check(Instant::now()) {
                return;
            }
        }
    }
}

/// Runs `work` until it finishes, or until the process has been running for `length`.
pub async fn timeout<T>(length: Duration, work: impl Future<Output = T>) -> Result<T, TimedOut> {
    let deadline = Deadline::after(length, Instant::now());
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = deadline.wait() => Err(TimedOut),
    }
}

/// Sleeps for `length` of wall-clock time. A sleep may be racing other work, so if it ends during a
/// suspension, it first lets through the results that arrived meanwhile.
pub async fn sleep(length: Duration) {
    let start = Instant::now();
    tokio::time::sleep(length).await;
    if start.elapsed().saturating_sub(length) > SUSPENSION_THRESHOLD {
        Deadline::after(length.min(CATCH_UP_TIME), Instant::now()).wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    /// How long `deadline` takes to pass if the process is suspended once, for an hour, at `stop`.
    fn time_taken(mut deadline: Deadline, start: Instant, stop: Duration) -> Duration {
        let suspension = start + stop..start + stop + HOUR;
        loop {
            let due = deadline.next_check();
            let now = if suspension.contains(&due) { suspension.end } else { due };
            if deadline.check(now) {
                return now - start;
            }
        }
    }

    #[test]
    fn without_a_suspension_a_deadline_is_exact() {
        let start = Instant::now();
        for length in [0, 1, 49, 1001, 600_000, 99_999_999].map(Duration::from_millis) {
            assert_eq!(time_taken(Deadline::after(length, start), start, 99 * HOUR), length);
        }
    }

    #[test]
    fn a_suspension_takes_nothing_from_a_deadline_and_adds_at_most_a_step() {
        let start = Instant::now();
        let length = Duration::from_secs(160);
        for stop in (0..160).map(Duration::from_secs) {
            let running = time_taken(Deadline::after(length, start), start, stop) - HOUR;
            assert!(length <= running && running <= length + length / STEPS, "{stop:?}");
        }
    }

    #[test]
    fn a_deadline_by_the_clock_passes_on_waking() {
        let start = Instant::now();
        let deadline = Deadline::after_wall_clock(Duration::from_secs(160), start);
        assert_eq!(time_taken(deadline, start, Duration::ZERO), HOUR);
    }

    #[test]
    fn the_longest_deadline_does_not_overflow() {
        let start = Instant::now();
        let mut deadline = Deadline::after(Duration::MAX, start);
        assert!(!deadline.check(deadline.next_check()));
    }
}
