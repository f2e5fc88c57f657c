//! Providers' outages, and when each model last responded.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use dashmap::DashMap;
use tokio::time::Instant;
use troupe_core::rules::ProviderHealth;
use troupe_core::{Failure, ModelName};

/// A period in which a rate limiter holds back its requests. All the sessions that wait share one.
#[derive(Debug)]
pub(crate) struct Outage {
    pub(crate) provider: String,
    /// The failure that began the outage.
    pub(crate) cause: Failure,
    pub(crate) began: Instant,
    /// The same moment by the wall clock, to show to people.
    pub(crate) began_at: SystemTime,
}

/// Called when a request meets an outage.
pub(crate) type OutageListener = Arc<dyn Fn(Arc<Outage>) + Send + Sync>;

/// When each model last responded to a session of one runtime, counted from the runtime's start.
#[derive(Default)]
pub(crate) struct LastResponses(DashMap<ModelName, Duration>);

impl LastResponses {
    pub(crate) fn record(&self, model: &ModelName, time: Duration) {
        let mut last = self.0.entry(model.clone()).or_default();
        *last = time.max(*last);
    }

    pub(crate) fn has_responded(&self, model: &ModelName) -> bool {
        self.0.contains_key(model)
    }

    pub(crate) fn health(&self, provider: &str) -> ProviderHealth {
        let of_provider = self.0.iter().filter(|entry| entry.key().provider() == provider);
        ProviderHealth { last_answer: of_provider.map(|entry| *entry.value()).max() }
    }
}
