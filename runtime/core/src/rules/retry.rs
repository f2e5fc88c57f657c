//! Decides whether and when a failed request is retried. No other layer retries.

use std::time::Duration;

use super::{RuleInput, RuleOutcome};
use crate::{Event, Failure, FailureKind, Outcome, StopReason};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// The longest `Retry-After` that is simply waited for. A longer wait is handled as an outage.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);
/// The retries for a server that has never answered, which is more likely mistyped than restarting.
const FIRST_CONTACT_RETRIES: usize = 2;
/// The most restarts of the turn loop with no response in between.
const MAX_RESTARTS: u32 = 5;

/// Restarts a turn loop that crashed or hung, or stops the run after too many restarts.
pub fn after_crash(rule_input: RuleInput<'_>, cause: String) -> RuleOutcome {
    let restarts = rule_input.state.run.restarts;
    if restarts >= MAX_RESTARTS {
        let message =
            format!("the turn loop failed after {MAX_RESTARTS} restarts in a row: {cause}");
        return RuleOutcome::stop(StopReason::Restarts, message);
    }
    Event::Restarted { cause, restart_in_ms: 100 << restarts }.into()
}

/// Schedules a retry after `failure`, or fails the run. `jitter` is a random number from 0 to 1.
pub fn after_failure(rule_input: RuleInput<'_>, failure: Failure, jitter: f64) -> RuleOutcome {
    let (retry_in_ms, end) = match decide_retry(rule_input, &failure, jitter) {
        Retry::After(delay) => (Some(delay.as_millis() as u64), None),
        Retry::Never => (None, Some(Outcome::Failed { message: failure.to_string() })),
        Retry::GiveUp(why) => {
            (None, Some(Outcome::Failed { message: format!("{failure} ({why})") }))
        }
    };
    RuleOutcome { events: vec![Event::RequestFailed { failure, retry_in_ms }], end }
}

enum Retry {
    After(Duration),
    /// This kind of failure is not retried.
    Never,
    /// The failure could be retried, but is not, for this reason.
    GiveUp(String),
}

fn decide_retry(rule_input: RuleInput<'_>, failure: &Failure, jitter: f64) -> Retry {
    let RuleInput { state, limits, .. } = rule_input;
    let run = &state.run;
    let same_kind = run.failure_count(failure.kind);
    let rejected =
        run.failure_count(FailureKind::Passing) + run.failure_count(FailureKind::Throttled);
    let transient = rejected + run.failure_count(FailureKind::Unreachable);
    let was_never_reached = run.tally.turns == 0 && rejected == 0;
    let retries = limits.retries as usize;

    let (used, allowed) = match failure.kind {
        FailureKind::Quota
        | FailureKind::Unauthorized
        | FailureKind::Blocked
        | FailureKind::Permanent => return Retry::Never,
        // The next attempt is a different request, which `compaction` chooses or gives up on.
        FailureKind::Overflow | FailureKind::PromptCut | FailureKind::UnusableSummary => {
            return Retry::After(Duration::ZERO);
        }
        // The next attempt gets a higher output limit, or finds the budget spent.
        FailureKind::OutputLimited => return Retry::After(Duration::ZERO),
        FailureKind::StaleReasoning if same_kind == 0 => return Retry::After(Duration::ZERO),
        FailureKind::StaleReasoning => return Retry::Never,
        FailureKind::Deadline => (same_kind, limits.response_attempts.get() as usize - 1),
        FailureKind::Unusable => (same_kind, retries),
        FailureKind::Unreachable if was_never_reached => {
            (transient, retries.min(FIRST_CONTACT_RETRIES))
        }
        FailureKind::Unreachable | FailureKind::Passing | FailureKind::Throttled => {
            (transient, retries)
        }
    };
    if used >= allowed {
        let attempts = crate::text::count(run.failures.len() + 1, "attempt");
        return Retry::GiveUp(format!("gave up after {attempts}"));
    }

    match failure.retry_after {
        Some(asked) if asked > MAX_RETRY_AFTER => {
            let asked = humantime::format_duration(Duration::from_secs(asked.as_secs()));
            Retry::GiveUp(format!("the server asks for a wait of {asked}"))
        }
        Some(asked) => Retry::After(asked),
        None => Retry::After(backoff(used, jitter)),
    }
}

/// Returns an exponential backoff, shortened by up to a quarter by `jitter`.
pub(super) fn backoff(earlier_failures: usize, jitter: f64) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(1 << earlier_failures.min(16)).min(MAX_BACKOFF);
    full.mul_f64(1.0 - jitter / 4.0)
}
