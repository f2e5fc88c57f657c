//! Waiting for a provider that is away, and telling the user of it. The decisions are
//! [`rules::after_giving_up`]'s.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use troupe_core::rules::{self, OutageDecision, OutageWait, ProviderHealth, Ruling};
use troupe_core::state::Phase;
use troupe_core::{Event, Failure};

use super::{Handled, Supervision};
use crate::limits::Outage;
use crate::session::opening::ChildStatus;
use crate::session::watchdog::Alarm;

/// What one run has to do with outages.
#[derive(Default)]
pub(super) struct OutageState {
    /// The wait of its own request, and the failure that it is for.
    wait: Option<(OutageWait, Failure)>,
    /// The outage that it or a sub-agent waits out.
    announced: Option<Arc<Outage>>,
}

impl OutageState {
    pub(super) fn is_announced(&self) -> bool {
        self.announced.is_some()
    }

    /// Why its own request waits, if it does.
    pub(super) fn cause(&self) -> Option<&Failure> {
        self.wait.as_ref().map(|(_, cause)| cause)
    }
}

impl Supervision {
    /// Waits or suspends the run where that can mend `failure`, and else carries out `giving_up`.
    pub(super) fn retries_spent(&mut self, failure: Failure, giving_up: Ruling) -> Handled {
        let now = self.uptime();
        let wait = self.outage_wait().unwrap_or(OutageWait::new(now));
        let health = self.provider_health();
        let decision = self.consult(|situation| {
            rules::after_giving_up(situation, &failure, health, wait, now, fastrand::f64())
        });
        match decision {
            OutageDecision::Fail => self.decide(|_| giving_up),
            OutageDecision::Suspend(outcome) => {
                self.record(Event::RequestFailed { failure, retry_in_ms: None })?;
                self.suspend(outcome)
            }
            OutageDecision::Wait(pause) => {
                let retries = self.services.config.limits.retries;
                if let Some(admission) = self.admission() {
                    admission.report_outage(&failure, retries);
                }
                self.wait_out(wait, failure.clone());
                let retry_in_ms = Some(pause.as_millis() as u64);
                self.record(Event::RequestFailed { failure, retry_in_ms })
            }
        }
    }

    /// The gate has found the provider to be away, by this session's request or by another's.
    pub(super) fn held(&mut self, outage: Arc<Outage>) -> Handled {
        let is_own = outage.provider == self.settings.resolved_model.setup.model.provider();
        let Some(run) = self.run.as_ref().filter(|_| is_own && self.is_working()) else {
            return Ok(());
        };
        // A run that began during the outage gets a whole wait of its own.
        let since = self.services.clock.since_start(outage.began.max(run.started));
        if self.is_queued() && self.fail_over_while_held(&outage.cause)? {
            return Ok(());
        }
        let wait = self.outage_wait().unwrap_or(OutageWait::new(since));
        self.wait_out(wait.held(), outage.cause.clone());
        self.announce_outage(outage)
    }

    /// The provider has answered this session.
    pub(super) fn provider_answered(&mut self) -> Handled {
        self.services
            .last_responses
            .record(&self.settings.resolved_model.setup.model, self.uptime());
        if self.run.as_mut().and_then(|run| run.outage.wait.take()).is_some() {
            self.clear_alarm(Alarm::Outage);
        }
        self.announce_recovery()
    }

    /// A request that is under way may yet be answered, so its failure decides.
    pub(super) fn check_outage_limit(&mut self) -> Handled {
        let cause = self.run.as_ref().and_then(|run| run.outage.cause()).cloned();
        let Some((wait, cause)) = self.outage_wait().zip(cause) else { return Ok(()) };
        if !self.outage_time_left(wait).is_zero() {
            self.wait_out(wait, cause);
        } else if !matches!(self.log.state().phase, Phase::Streaming(_)) {
            let outcome = self.consult(|situation| rules::waited_too_long(situation, &cause));
            self.suspend(outcome)?;
        }
        Ok(())
    }

    /// Tells the user and the parent of `outage`, once.
    pub(super) fn announce_outage(&mut self, outage: Arc<Outage>) -> Handled {
        let Some(run) = &mut self.run else { return Ok(()) };
        if run.outage.announced.as_ref().is_some_and(|known| Arc::ptr_eq(known, &outage)) {
            return Ok(());
        }
        run.outage.announced = Some(outage.clone());
        self.stop_clock();
        // A fleet tells each message once, so this has nothing that is particular to the session.
        let message = format!(
            "{} has been away since {}, so its requests wait, for up to {} (limits.outage). {}",
            outage.provider,
            humantime::format_rfc3339_seconds(outage.began_at),
            humantime::format_duration(self.services.config.limits.outage),
            outage.cause,
        );
        self.report_to_patron(ChildStatus::Outage(outage));
        self.record(Event::Warning { message })
    }

    pub(super) fn announce_recovery(&mut self) -> Handled {
        let announced = self.run.as_mut().and_then(|run| run.outage.announced.take());
        let Some(outage) = announced else { return Ok(()) };
        self.start_clock()?;
        self.report_to_patron(ChildStatus::OutageOver);
        if self.services.last_responses.health(&outage.provider).last_answer
            < Some(self.services.clock.since_start(outage.began))
        {
            return Ok(());
        }
        let since = humantime::format_rfc3339_seconds(outage.began_at);
        let message = format!("{}, which was away since {since}, is back", outage.provider);
        self.record(Event::Warning { message })
    }

    pub(super) fn report_to_patron(&self, doing: ChildStatus) {
        if let Some(parent_budget) = &self.parent_budget {
            (parent_budget.report)(self.log.state().total, doing);
        }
    }

    fn wait_out(&mut self, wait: OutageWait, cause: Failure) {
        self.set_alarm(Alarm::Outage, self.outage_time_left(wait));
        if let Some(run) = &mut self.run {
            run.outage.wait = Some((wait, cause));
        }
    }

    /// The wait of its own request, unless the provider has come back since.
    pub(super) fn outage_wait(&self) -> Option<OutageWait> {
        let (wait, _) = self.run.as_ref()?.outage.wait.as_ref()?;
        (!wait.is_over(self.provider_health())).then_some(*wait)
    }

    fn outage_time_left(&self, wait: OutageWait) -> Duration {
        wait.time_left(self.provider_health(), self.services.config.limits.outage, self.uptime())
    }

    fn provider_health(&self) -> ProviderHealth {
        let answers = &self.services.last_responses;
        let mut health = answers.health(self.settings.resolved_model.setup.model.provider());
        // Work that the router has moved to an untried provider is still worth waiting for.
        let mut candidates =
            self.settings.candidates.iter().flat_map(|candidates| candidates.candidates.iter());
        if candidates.any(|candidate| answers.has_answered(&candidate.model)) {
            health.last_answer.get_or_insert_default();
        }
        health
    }

    fn uptime(&self) -> Duration {
        self.services.clock.since_start(Instant::now())
    }
}
