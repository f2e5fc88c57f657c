//! What is known of providers that are away, and of when each last answered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use troupe_core::rules::ProviderHealth;
use troupe_core::{Failure, ModelName};

use crate::base::actor::lock;

/// A time in which a gate holds its requests. Every session that it holds is given the same one.
pub(crate) struct Outage {
    pub(crate) provider: String,
    /// The failure that began it.
    pub(crate) cause: Failure,
    pub(crate) began: Instant,
    /// The same for people.
    pub(crate) began_at: SystemTime,
}

/// Told when a request meets an outage.
pub(crate) type OutageListener = Arc<dyn Fn(Arc<Outage>) + Send + Sync>;

/// When each model last answered a session of one runtime, counted from the runtime's start.
#[derive(Default)]
pub(crate) struct LastResponses(Mutex<HashMap<ModelName, Duration>>);

impl LastResponses {
    pub(crate) fn record(&self, model: &ModelName, time: Duration) {
        let mut answers = lock(&self.0);
        let last = answers.entry(model.clone()).or_default();
        *last = time.max(*last);
    }

    pub(crate) fn has_answered(&self, model: &ModelName) -> bool {
        lock(&self.0).contains_key(model)
    }

    pub(crate) fn health(&self, provider: &str) -> ProviderHealth {
        let answers = lock(&self.0);
        let of_provider = answers.iter().filter(|(model, _)| model.provider() == provider);
        ProviderHealth { last_answer: of_provider.map(|(_, time)| *time).max() }
    }
}
