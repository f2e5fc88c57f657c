//! Decides whether a run whose provider is unavailable waits, is suspended or fails.
//!
//! Times here are counted from any fixed moment, on a clock that stops while the machine sleeps.

use std::time::Duration;

use super::{RuleInput, retry};
use crate::{Failure, FailureKind, Outcome, ProviderFault};

/// What the runtime knows of a run's provider.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProviderHealth {
    /// When the provider last answered any session. Zero stands for an answer to an earlier
    /// process.
    pub last_answer: Option<Duration>,
}

/// A run's wait for its provider, which began when the retries ran out or the gate held a request.
#[derive(Clone, Copy, Debug)]
pub struct OutageWait {
    since: Duration,
    /// Whether the gate has found the provider to be down for all sessions.
    is_shared: bool,
}

impl OutageWait {
    /// Starts a wait at `now`.
    pub fn new(now: Duration) -> Self {
        Self { since: now, is_shared: false }
    }

    /// Records that the gate has held the request because of the outage.
    pub fn held_by_gate(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Whether the outage has ended.
    pub fn is_over(&self, health: ProviderHealth) -> bool {
        self.is_shared && health.last_answer > Some(self.since)
    }

    /// Returns the time until this wait has gone on for `limit` with no answer to any session.
    pub fn time_left(&self, health: ProviderHealth, limit: Duration, now: Duration) -> Duration {
        let quiet_since = self.since.max(health.last_answer.unwrap_or_default());
        limit.saturating_sub(now.saturating_sub(quiet_since))
    }
}

/// Reclassifies `failure` for a model that has answered before. No name or address can be mistyped
/// then, so either a gateway is out of order or the account has lost its access.
pub fn reclassify_for_working_model(failure: &Failure) -> FailureKind {
    match failure.provider_fault {
        Some(ProviderFault::WrongServer) => FailureKind::Passing,
        Some(ProviderFault::Denied) => FailureKind::Unauthorized,
        None => failure.kind,
    }
}

/// What to do about a failure that retries have not fixed.
#[derive(Clone, Debug, PartialEq)]
pub enum OutageDecision {
    /// Send the request again after this delay, when the gate allows it.
    Wait(Duration),
    /// End the run with this outcome, and leave its work for a resume.
    Suspend(Outcome),
    /// Let the run fail.
    Fail,
}

/// Decides what happens once [`after_failure`](super::after_failure) has given up on `failure`.
/// `jitter` is a random number from 0 to 1.
pub fn after_giving_up(
    rule_input: RuleInput<'_>,
    failure: &Failure,
    health: ProviderHealth,
    wait: OutageWait,
    now: Duration,
    jitter: f64,
) -> OutageDecision {
    let RuleInput { state, limits, .. } = rule_input;
    let has_answered = health.last_answer.is_some() || wait.is_shared;
    let is_sub_agent = state.origin.as_ref().is_some_and(|origin| origin.parent.is_some());
    let answers_others = health.last_answer >= Some(wait.since.saturating_add(limits.outage));
    // A sub-agent whose provider never worked has lost nothing, and its parent can choose another
    // provider. A request that fails while others are answered is itself at fault.
    if !failure.kind.is_unavailability() || (is_sub_agent && !has_answered) || answers_others {
        return OutageDecision::Fail;
    }

    let time_left = wait.time_left(health, limits.outage, now);
    let backoff = retry::backoff(state.run.failures.len(), jitter);
    let suspend = |detail: &str| OutageDecision::Suspend(suspended_outcome(failure, detail));
    match (failure.kind, failure.retry_after) {
        (FailureKind::Unauthorized, _) | (FailureKind::Quota, None) => suspend(""),
        _ if time_left.is_zero() => {
            OutageDecision::Suspend(outage_timeout_outcome(rule_input, failure))
        }
        (_, Some(asked)) if asked > time_left => {
            let asked = humantime::format_duration(Duration::from_secs(asked.as_secs()));
            suspend(&format!(" (the server asks for a wait of {asked}, past limits.outage)"))
        }
        (FailureKind::Quota, Some(asked)) => OutageDecision::Wait(asked.max(backoff)),
        (_, Some(asked)) if asked > retry::MAX_RETRY_AFTER => OutageDecision::Wait(asked),
        _ if !has_answered => {
            let attempts = crate::text::count(state.run.failures.len() + 1, "attempt");
            suspend(&format!(" (gave up after {attempts})"))
        }
        (_, asked) => OutageDecision::Wait(backoff.max(asked.unwrap_or_default())),
    }
}

/// Returns the outcome of a run whose provider has been down for all of `limits.outage`.
pub fn outage_timeout_outcome(rule_input: RuleInput<'_>, cause: &Failure) -> Outcome {
    let limit = humantime::format_duration(rule_input.limits.outage);
    suspended_outcome(cause, &format!(" (still so after {limit}, which is limits.outage)"))
}

fn suspended_outcome(cause: &Failure, detail: &str) -> Outcome {
    Outcome::Failed {
        message: format!("{cause}{detail}. Nothing is lost: a resume goes on from here"),
    }
}
