//! Waiting for a provider that is unavailable, and telling the user of it.

use std::sync::Arc;
use std::time::Duration;

use troupe_core::Failure;
use troupe_core::rules::{OutageWait, ProviderHealth};

use crate::context::Context;
use crate::{Alarm, Outage, Progress};

#[derive(Default)]
pub(super) struct OutageTracker {
    /// The wait of the session's own request, with the failure that caused it.
    own_wait: Option<(OutageWait, Failure)>,
    /// The outage that the user has been told of. It may be a sub-agent's.
    announced: Option<Arc<Outage>>,
}

impl OutageTracker {
    pub(super) fn is_announced(&self) -> bool {
        self.announced.is_some()
    }

    /// The wait of the session's own request, unless the provider has come back since.
    pub(super) fn current_wait(&self, health: ProviderHealth) -> Option<(OutageWait, &Failure)> {
        let (wait, cause) = self.own_wait.as_ref()?;
        (!wait.is_over(health)).then_some((*wait, cause))
    }

    /// Waits for as long as `limits.outage` still allows.
    pub(super) fn wait(
        &mut self,
        wait: OutageWait,
        cause: Failure,
        health: ProviderHealth,
        context: &mut Context,
    ) {
        context.set_alarm(Alarm::OutageLimit, time_left(wait, health, context));
        self.own_wait = Some((wait, cause));
    }

    pub(super) fn stop_waiting(&mut self, context: &mut Context) {
        if self.own_wait.take().is_some() {
            context.clear_alarm(Alarm::OutageLimit);
        }
    }

    /// Tells the user and the parent of `outage`, once.
    pub(super) fn announce(&mut self, outage: Arc<Outage>, context: &mut Context) {
        if self.announced.as_ref() == Some(&outage) {
            return;
        }
        // A fleet shows each distinct message once, so this has nothing particular to the session.
        let message = format!(
            "{} has been away since {}, so its requests wait, for up to {} (limits.outage). {}",
            outage.provider,
            humantime::format_rfc3339_seconds(outage.began_at.into()),
            humantime::format_duration(context.limits().outage),
            outage.cause,
        );
        self.announced = Some(outage.clone());
        context.report_progress(Progress::Outage(outage));
        context.warn(message);
    }

    /// Ends the announced outage. `has_own_answer` says that this session has just been answered,
    /// which the shared record of answers does not show yet.
    pub(super) fn announce_end(&mut self, has_own_answer: bool, context: &mut Context) {
        let Some(outage) = self.announced.take() else { return };
        context.report_progress(Progress::OutageOver);

        // The wait may also have ended because the router moved to another provider.
        let last_answer = context.environment.provider_health(&outage.provider).last_answer;
        let is_back = last_answer >= Some(outage.began)
            || (has_own_answer && outage.provider == context.provider());
        if is_back {
            let since = humantime::format_rfc3339_seconds(outage.began_at.into());
            context.warn(format!("{}, which was away since {since}, is back", outage.provider));
        }
    }
}

pub(super) fn time_left(wait: OutageWait, health: ProviderHealth, context: &Context) -> Duration {
    wait.time_left(health, context.limits().outage, context.now.uptime)
}
