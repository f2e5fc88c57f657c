//! The rate limiter's decisions: which requests may be sent to one provider account, and when. Time
//! is a parameter, counted from any fixed moment.

mod outage;
mod window;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use self::outage::ProbeSchedule;
use self::window::ConcurrencyWindow;
use crate::rules::MAX_RETRY_AFTER;
use crate::{Digest, Failure, FailureKind, ModelResponse, SessionId};

/// How long a prefix counts as cached: just under the shortest time that providers keep one unused.
const WARM_DURATION: Duration = Duration::from_secs(280);
/// The longest that requests wait for another request to write their shared prefix to the cache.
const MAX_HOLD: Duration = Duration::from_secs(20);

/// The id of one request at the gate.
pub type Ticket = u64;

/// What the result of a request shows about the account's rate limits and availability.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RateFeedback {
    answered: bool,
    throttled: bool,
    pause: Option<Duration>,
    unavailable: bool,
    /// Set if the request's session has run out of retries.
    outage: Option<OutageReport>,
}

/// A session's report that the provider seems to be down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct OutageReport {
    /// The report counts only if the gate has seen this many failures with no answer in between.
    /// Otherwise the one request is at fault.
    failures: u32,
    /// When the provider says that it will be back.
    back_in: Option<Duration>,
}

impl RateFeedback {
    /// Derives the feedback from a request's result.
    pub fn from_result(result: &Result<ModelResponse, Failure>) -> Self {
        let Err(failure) = result else { return Self { answered: true, ..Self::default() } };
        let may_pause = matches!(failure.kind, FailureKind::Passing | FailureKind::Throttled);
        Self {
            answered: false,
            throttled: failure.kind == FailureKind::Throttled,
            // A longer wait is an outage, which has a limit of its own.
            pause: failure.retry_after.filter(|&wait| may_pause && wait <= MAX_RETRY_AFTER),
            unavailable: failure.kind.is_unavailability(),
            outage: None,
        }
    }

    /// Adds that the session has used all its `retries`, and is waiting for `failure` to end.
    pub fn with_outage(self, failure: &Failure, retries: u32) -> Self {
        let back_in = failure.retry_after.filter(|_| self.pause.is_none());
        let failures = if back_in.is_some() { 1 } else { retries.saturating_add(1) };
        Self { outage: Some(OutageReport { failures, back_in }), ..self }
    }

    /// Returns how long the provider has asked for no requests.
    pub fn pause(&self) -> Option<Duration> {
        self.pause
    }
}

/// The waiting and in-flight requests of one provider account.
pub struct Gate {
    requests: HashMap<Ticket, Request>,
    /// The waiting requests of each root session and its sub-agents.
    queues: HashMap<SessionId, VecDeque<Ticket>>,
    /// The order in which the queues are served.
    round_robin: VecDeque<SessionId>,
    prefixes: HashMap<Digest, Prefix>,
    window: ConcurrencyWindow,
    paused_until: Duration,
    failures_in_a_row: u32,
    outage: Option<ProbeSchedule>,
}

struct Request {
    root_session: SessionId,
    prefix: Digest,
    /// The window's round in which the request was admitted, if it has been.
    admitted_in_round: Option<u64>,
}

/// The state of one request prefix in the provider's cache. While a prefix is cold, one request
/// writes it and the others wait to read it.
#[derive(Default)]
struct Prefix {
    warm_until: Duration,
    writer: Option<Ticket>,
    held: VecDeque<Ticket>,
    held_until: Duration,
}

impl Prefix {
    /// When the held requests stop waiting for the writer, if there are any.
    fn hold_deadline(&self) -> Option<Duration> {
        (!self.held.is_empty()).then_some(self.held_until)
    }

    fn is_in_use(&self, now: Duration) -> bool {
        self.warm_until > now || self.writer.is_some() || !self.held.is_empty()
    }
}

impl Gate {
    /// Creates a gate that never has more than `ceiling` requests in flight.
    pub fn new(ceiling: usize) -> Self {
        Self {
            requests: HashMap::new(),
            queues: HashMap::new(),
            round_robin: VecDeque::new(),
            prefixes: HashMap::new(),
            window: ConcurrencyWindow::new(ceiling),
            paused_until: Duration::ZERO,
            failures_in_a_row: 0,
            outage: None,
        }
    }

    /// Whether the gate holds requests because the provider is down.
    pub fn is_in_outage(&self) -> bool {
        self.outage.is_some()
    }

    /// Queues a request that starts with `prefix`, from `root_session` or one of its sub-agents.
    pub fn enqueue(&mut self, ticket: Ticket, root_session: SessionId, prefix: Digest) {
        self.queue_mut(&root_session).push_back(ticket);
        self.requests.insert(ticket, Request { root_session, prefix, admitted_in_round: None });
    }

    /// Records that a response has begun, which means that the provider has cached the prefix.
    pub fn mark_response_started(&mut self, ticket: Ticket, now: Duration) {
        if let Some(request) = self.requests.get(&ticket) {
            self.mark_warm(request.prefix, now);
        }
    }

    /// Removes a request that has ended or was cancelled.
    pub fn remove(&mut self, ticket: Ticket, feedback: RateFeedback, now: Duration) {
        let Some(request) = self.requests.remove(&ticket) else { return };
        if let Some(round) = request.admitted_in_round {
            self.window.release(round, feedback, !self.requests.is_empty());
        }

        if let Some(pause) = feedback.pause {
            self.paused_until = self.paused_until.max(now + pause);
            for prefix in self.prefixes.values_mut() {
                prefix.held_until = self.paused_until + MAX_HOLD;
            }
        }
        self.update_outage(ticket, feedback, now);

        if feedback.answered {
            self.mark_warm(request.prefix, now);
        } else {
            self.replace_writer(request.prefix, ticket);
        }
    }

    /// Returns the requests that may be sent now, and counts them as in flight.
    pub fn admit(&mut self, now: Duration) -> Vec<Ticket> {
        self.expire(now);

        let mut admitted = Vec::new();
        while self.earliest_send().is_some_and(|earliest| now >= earliest)
            && self.window.has_room()
            && let Some(ticket) = self.dequeue()
        {
            let Some(request) = self.requests.get_mut(&ticket) else { continue };
            let cold = || Prefix { held_until: now + MAX_HOLD, ..Prefix::default() };
            let prefix = self.prefixes.entry(request.prefix).or_insert_with(cold);
            if let Some(outage) = &mut self.outage {
                outage.start_probe(ticket);
            } else if prefix.warm_until <= now && *prefix.writer.get_or_insert(ticket) != ticket {
                prefix.held.push_back(ticket);
                continue;
            }
            request.admitted_in_round = Some(self.window.acquire());
            admitted.push(ticket);
        }
        admitted
    }

    /// Returns when [`admit`](Self::admit) should next be called if nothing else happens.
    pub fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let has_waiting = !self.round_robin.is_empty();
        let pause_end = self.earliest_send().filter(|&earliest| has_waiting && earliest > now);
        self.prefixes.values().filter_map(Prefix::hold_deadline).chain(pause_end).min()
    }

    /// Releases the requests that were held too long, and drops stale prefixes and outages.
    fn expire(&mut self, now: Duration) {
        let mut overdue = Vec::new();
        for (&digest, prefix) in &self.prefixes {
            if prefix.hold_deadline().is_some_and(|deadline| deadline <= now) {
                overdue.push(digest);
            }
        }
        for digest in overdue {
            self.mark_warm(digest, now);
        }

        self.prefixes.retain(|_, prefix| prefix.is_in_use(now));
        self.outage.take_if(|outage| outage.is_abandoned(now));
    }

    /// Returns the time from which a request may be sent, or `None` while a probe is in flight.
    fn earliest_send(&self) -> Option<Duration> {
        match &self.outage {
            Some(outage) => Some(outage.next_probe()?.max(self.paused_until)),
            None => Some(self.paused_until),
        }
    }

    fn update_outage(&mut self, ticket: Ticket, feedback: RateFeedback, now: Duration) {
        if feedback.answered {
            self.failures_in_a_row = 0;
            self.outage = None;
            return;
        }

        self.failures_in_a_row = self.failures_in_a_row.saturating_add(feedback.unavailable.into());
        if feedback.outage.is_some_and(|report| self.failures_in_a_row >= report.failures) {
            self.outage.get_or_insert_with(|| ProbeSchedule::new(now));
        }
        if let Some(outage) = &mut self.outage {
            outage.record_failure(ticket, now);
            let back_in = feedback.outage.and_then(|report| report.back_in);
            outage.postpone(self.paused_until.max(now + back_in.unwrap_or_default()));
        }
    }

    fn mark_warm(&mut self, prefix: Digest, now: Duration) {
        let warm = Prefix { warm_until: now + WARM_DURATION, ..Prefix::default() };
        if let Some(previous) = self.prefixes.insert(prefix, warm) {
            self.requeue(previous.held);
        }
    }

    /// If the request that `left` was writing `prefix`, lets the next held request try instead.
    fn replace_writer(&mut self, prefix: Digest, left: Ticket) {
        let Some(prefix) = self.prefixes.get_mut(&prefix) else { return };
        prefix.writer.take_if(|writer| *writer == left);
        if prefix.writer.is_some() {
            return;
        }
        while let Some(ticket) = prefix.held.pop_front() {
            if self.requests.contains_key(&ticket) {
                self.requeue([ticket]);
                return;
            }
        }
    }

    /// Returns held requests to the fronts of their queues, keeping their order.
    fn requeue(&mut self, tickets: impl IntoIterator<Item = Ticket>) {
        let mut waiting = Vec::new();
        for ticket in tickets {
            let Some(request) = self.requests.get(&ticket) else { continue };
            let root_session = request.root_session.clone();
            // Creating the queues here keeps the sessions in the order of their requests.
            self.queue_mut(&root_session);
            waiting.push((ticket, root_session));
        }
        for (ticket, root_session) in waiting.into_iter().rev() {
            self.queue_mut(&root_session).push_front(ticket);
        }
    }

    /// Returns a session's queue. A new queue is served last.
    fn queue_mut(&mut self, root_session: &SessionId) -> &mut VecDeque<Ticket> {
        self.queues.entry(root_session.clone()).or_insert_with(|| {
            self.round_robin.push_back(root_session.clone());
            VecDeque::new()
        })
    }

    fn dequeue(&mut self) -> Option<Ticket> {
        let root_session = self.round_robin.pop_front()?;
        let mut queue = self.queues.remove(&root_session)?;
        let ticket = queue.pop_front();
        if !queue.is_empty() {
            *self.queue_mut(&root_session) = queue;
        }
        ticket
    }
}

#[cfg(test)]
mod tests;
