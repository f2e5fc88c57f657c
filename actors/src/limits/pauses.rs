//! `Retry-After` between machines. On one, the gate keeps it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::Instant;

use crate::base::actor::lock;

/// By provider, and not by account: nothing that comes from a key leaves the machine.
pub(crate) struct ProviderPauses {
    ends: Mutex<HashMap<String, Instant>>,
    pub(super) asked: broadcast::Sender<(String, Duration)>,
}

impl Default for ProviderPauses {
    fn default() -> Self {
        Self { ends: Mutex::default(), asked: broadcast::Sender::new(16) }
    }
}

impl ProviderPauses {
    pub(super) async fn sit_out(&self, provider: &str) {
        let end = || lock(&self.ends).get(provider).copied().filter(|it| *it > Instant::now());
        while let Some(end) = end() {
            tokio::time::sleep_until(end).await;
        }
    }
}

#[cfg(feature = "nats")]
impl ProviderPauses {
    /// Has requests to `provider` wait, since it has asked that of another machine.
    pub(crate) fn impose(&self, provider: String, time: Duration) {
        let end = Instant::now() + time.min(troupe_core::rules::LONGEST_ASKED_WAIT);
        lock(&self.ends).entry(provider).and_modify(|it| *it = end.max(*it)).or_insert(end);
    }

    /// What providers ask of this one.
    pub(crate) fn asked(&self) -> impl futures_util::Stream<Item = (String, Duration)> + use<> {
        futures_util::stream::unfold(self.asked.subscribe(), async |mut asked| {
            loop {
                match asked.recv().await {
                    Err(broadcast::error::RecvError::Lagged(_)) => {}
                    next => return Some((next.ok()?, asked)),
                }
            }
        })
    }
}
