//! What a request waits for before it is sent: its turn among the sub-agents, room in every budget
//! that it draws on, and the provider's gate. They are taken in that order, so none can deadlock.
//!
//! All this comes before the request is journalled, so no deadline runs while it waits.

mod budget;
mod outage;
mod pauses;
mod rate_limiter;
mod slots;

use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "nats")]
pub(crate) use budget::{BudgetGrant, RemoteBudget};
pub(crate) use budget::{BudgetMembership, BudgetRefusal, BudgetReservation, SharedBudget};
pub(crate) use outage::{LastResponses, Outage, OutageListener};
pub(crate) use pauses::ProviderPauses;
pub(crate) use rate_limiter::{RateLimiterRegistry, RateLimiters};
pub(crate) use slots::AgentSlot;
use tokio::sync::{OwnedMutexGuard, broadcast};
use troupe_core::gate::Lesson;
use troupe_core::reservation::RequestNeed;
use troupe_core::{Digest, Failure, ModelName, SessionId};

/// What the requests of all sessions in one runtime are held to.
pub(crate) struct RequestLimits {
    rate_limiters: RateLimiters,
    pub(crate) pauses: ProviderPauses,
}

impl RequestLimits {
    pub(crate) fn new(rate_limiters: RateLimiters) -> Self {
        Self { rate_limiters, pauses: ProviderPauses::default() }
    }
}

/// A request that would like to be sent.
pub(crate) struct AdmissionRequest {
    pub(crate) slot: Option<Arc<AgentSlot>>,
    pub(crate) shared_budget: Arc<SharedBudget>,
    pub(crate) need: RequestNeed,
    pub(crate) model: ModelName,
    pub(crate) top: SessionId,
    pub(crate) prefix: Digest,
    pub(crate) on_outage: OutageListener,
}

/// Leave to send one request. Dropping it makes room for the next.
pub(crate) struct Admission {
    /// The output limit that the budgets set, if they set one; or why they cannot pay for it at all.
    pub(crate) budget: Result<Option<u64>, BudgetRefusal>,
    pass: Option<rate_limiter::GatePermit>,
    /// Its provider, and who is told if that asks for a pause.
    relay: (ModelName, broadcast::Sender<(String, Duration)>),
    _reservations: Option<BudgetReservation>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl AdmissionRequest {
    pub(crate) async fn wait(self, limits: &RequestLimits) -> Admission {
        let _turn = match &self.slot {
            Some(slot) => Some(slot.turn().await),
            None => None,
        };
        let (budget, reservations) = match self.shared_budget.reserve(self.need).await {
            Ok(grant) => {
                let is_limited = grant.output_tokens < self.need.output.unlimited();
                (Ok(is_limited.then_some(grant.output_tokens)), Some(grant.reservation))
            }
            Err(shortfall) => (Err(shortfall), None),
        };
        // With a budget spent, the run will end instead of sending anything.
        let pass = match reservations {
            Some(_) => {
                limits.rate_limiters.enter(&self.model, self.top, self.prefix, self.on_outage).await
            }
            None => None,
        };
        if pass.is_some() {
            limits.pauses.sit_out(self.model.provider()).await;
        }
        let relay = (self.model, limits.pauses.asked.clone());
        Admission { budget, pass, relay, _reservations: reservations, _turn }
    }
}

impl Admission {
    /// The response has begun, so the provider has cached the prefix.
    pub(crate) fn response_started(&mut self) {
        self.pass.iter_mut().for_each(rate_limiter::GatePermit::began);
    }

    /// Keeps what the gate is to be told when this is dropped.
    pub(crate) fn set_feedback(&mut self, lesson: Lesson) {
        if let Some(pause) = lesson.pause() {
            let _ = self.relay.1.send((self.relay.0.provider().into(), pause));
        }
        if let Some(pass) = &mut self.pass {
            pass.lesson = lesson;
        }
    }

    /// Has the gate told that the session has had its `retries`, and will wait out `failure`.
    pub(crate) fn report_outage(&mut self, failure: &Failure, retries: u32) {
        if let Some(pass) = &mut self.pass {
            pass.lesson = pass.lesson.with_outage(failure, retries);
            pass.outage = Some(Box::new(Outage {
                provider: self.relay.0.provider().into(),
                cause: failure.clone(),
                began: tokio::time::Instant::now(),
                began_at: std::time::SystemTime::now(),
            }));
        }
    }
}
