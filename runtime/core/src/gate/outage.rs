//! While a provider is down, the gate holds all requests and sends one at a time as a probe.

use std::time::Duration;

use super::Ticket;

const FIRST_PROBE_INTERVAL: Duration = Duration::from_millis(500);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(15);
/// Longer than any session backs off. If no request has probed for this long, none is waiting.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub(super) struct ProbeSchedule {
    /// The probe that is in flight, if any.
    probe: Option<Ticket>,
    next_probe: Duration,
    interval: Duration,
}

impl ProbeSchedule {
    pub(super) fn new(now: Duration) -> Self {
        Self { probe: None, next_probe: now + FIRST_PROBE_INTERVAL, interval: FIRST_PROBE_INTERVAL }
    }

    /// Returns when the next probe may be sent, or `None` while a probe is in flight.
    pub(super) fn next_probe(&self) -> Option<Duration> {
        self.probe.is_none().then_some(self.next_probe)
    }

    pub(super) fn start_probe(&mut self, ticket: Ticket) {
        self.probe = Some(ticket);
    }

    /// Records that a request ended without an answer. If it was the probe, the interval doubles.
    pub(super) fn record_failure(&mut self, ticket: Ticket, now: Duration) {
        if self.probe.take_if(|probe| *probe == ticket).is_some() {
            self.interval = (self.interval * 2).min(MAX_PROBE_INTERVAL);
            self.postpone(now + self.interval);
        }
    }

    pub(super) fn postpone(&mut self, until: Duration) {
        self.next_probe = self.next_probe.max(until);
    }

    pub(super) fn is_abandoned(&self, now: Duration) -> bool {
        self.next_probe().is_some_and(|due| now > due + ABANDONED_AFTER)
    }
}
