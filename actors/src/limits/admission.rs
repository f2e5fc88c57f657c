//! Taking one request through all the limits.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use troupe_core::gate::RateFeedback;
use troupe_core::reservation::RequestNeed;
use troupe_core::{Digest, Failure, ModelName, SessionId};

use super::pauses::ProviderPauses;
use super::rate_limiter::GatePermit;
use super::{
    AgentSlot, BudgetRefusal, BudgetReservation, Outage, OutageListener, RateLimiters, SharedBudget,
};

/// The limits that the requests of all sessions in one runtime share.
pub(crate) struct RequestLimits {
    rate_limiters: RateLimiters,
    pub(crate) pauses: Arc<ProviderPauses>,
}

/// A request that is ready to be sent.
pub(crate) struct AdmissionRequest {
    /// The session's slot, if it is a sub-agent.
    pub(crate) slot: Option<Arc<AgentSlot>>,
    pub(crate) shared_budget: Arc<SharedBudget>,
    pub(crate) need: RequestNeed,
    pub(crate) model: ModelName,
    /// The top session of the request's tree. The rate limiter is fair between trees.
    pub(crate) top_session: SessionId,
    /// The digest of the request's prefix, which the provider caches.
    pub(crate) prefix: Digest,
    pub(crate) on_outage: OutageListener,
}

/// Permission to send one request. Dropping it makes room for the next.
pub(crate) struct Admission {
    /// The output limit that the budgets set, if any, or why they cannot pay for the request at all.
    pub(crate) budget: Result<Option<u64>, BudgetRefusal>,
    permit: Option<GatePermit>,
    model: ModelName,
    pauses: Arc<ProviderPauses>,
    _reservation: Option<BudgetReservation>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl RequestLimits {
    pub(crate) fn new(rate_limiters: RateLimiters) -> Self {
        Self { rate_limiters, pauses: Arc::default() }
    }
}

impl AdmissionRequest {
    /// Waits until the request may be sent, or a budget refuses it.
    pub(crate) async fn wait(self, limits: &RequestLimits) -> Admission {
        let Self { slot, shared_budget, need, model, top_session: top, prefix, on_outage } = self;
        let started = Instant::now();
        tracing::debug!(%model, %top, "a request waits for admission");

        let turn = match &slot {
            Some(slot) => Some(slot.wait_for_turn().await),
            None => None,
        };

        let mut reservation = None;
        let mut permit = None;
        let budget = match shared_budget.reserve(need).await {
            Ok(grant) => {
                reservation = Some(grant.reservation);
                permit = limits.rate_limiters.acquire(&model, top, prefix, on_outage).await;
                if permit.is_some() {
                    limits.pauses.wait_until_over(model.provider()).await;
                }
                let is_limited = grant.output_tokens < need.output.max_or_default();
                tracing::debug!(%model, waited = ?started.elapsed(), is_limited, "request admitted");
                Ok(is_limited.then_some(grant.output_tokens))
            }
            // The run will end instead of sending anything, so it needs no permit.
            Err(refusal) => {
                tracing::info!(%model, reason = refusal.1, "a budget refused a request");
                Err(refusal)
            }
        };

        let pauses = limits.pauses.clone();
        Admission { budget, permit, model, pauses, _reservation: reservation, _turn: turn }
    }
}

impl Admission {
    /// Notes that the response has begun, so the provider has cached the prefix.
    pub(crate) fn response_started(&mut self) {
        if let Some(permit) = &mut self.permit {
            permit.response_started();
        }
    }

    /// Sets what the rate limiter learns from this request when the admission is dropped.
    pub(crate) fn set_feedback(&mut self, feedback: RateFeedback) {
        if let Some(pause) = feedback.pause() {
            self.pauses.announce(self.model.provider(), pause);
        }
        if let Some(permit) = &mut self.permit {
            permit.feedback = feedback;
        }
    }

    /// Adds to the feedback that the session has used its `retries`, and will wait out `failure`.
    pub(crate) fn report_outage(&mut self, failure: &Failure, retries: u32) {
        let Some(permit) = &mut self.permit else { return };
        permit.feedback = permit.feedback.with_outage(failure, retries);
        permit.outage = Some(Box::new(Outage {
            provider: self.model.provider().into(),
            cause: failure.clone(),
            began: Instant::now(),
            began_at: SystemTime::now(),
        }));
    }
}
