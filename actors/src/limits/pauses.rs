//! Sharing providers' `Retry-After` between machines. Within one machine, the rate limiter obeys it.

use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::broadcast;
use tokio::time::Instant;

/// The pauses that providers have asked for. They are kept by provider, and not by account, since
/// nothing that is derived from a key may leave the machine.
pub(crate) struct ProviderPauses {
    /// When each pause that another machine reported ends.
    ends: DashMap<String, Instant>,
    /// The pauses that providers ask of this machine.
    announcements: broadcast::Sender<(String, Duration)>,
}

impl Default for ProviderPauses {
    fn default() -> Self {
        Self { ends: DashMap::new(), announcements: broadcast::Sender::new(16) }
    }
}

impl ProviderPauses {
    pub(super) fn announce(&self, provider: &str, pause: Duration) {
        let _ = self.announcements.send((provider.into(), pause));
    }

    pub(super) async fn wait_until_over(&self, provider: &str) {
        // The pause may be extended during the sleep.
        while let Some(end) = self.future_end(provider) {
            tokio::time::sleep_until(end).await;
        }
    }

    fn future_end(&self, provider: &str) -> Option<Instant> {
        let end = *self.ends.get(provider)?;
        (end > Instant::now()).then_some(end)
    }

    /// Makes requests to `provider` wait, since it has asked another machine to.
    #[cfg(feature = "nats")]
    pub(crate) fn pause_provider(&self, provider: String, pause: Duration) {
        let new_end = Instant::now() + pause.min(troupe_core::rules::MAX_RETRY_AFTER);
        let mut end = self.ends.entry(provider).or_insert(new_end);
        *end = new_end.max(*end);
    }

    /// The pauses that providers ask of this machine from now on.
    #[cfg(feature = "nats")]
    pub(crate) fn subscribe(&self) -> impl futures_util::Stream<Item = (String, Duration)> + use<> {
        futures_util::stream::unfold(self.announcements.subscribe(), async |mut receiver| {
            loop {
                match receiver.recv().await {
                    Ok(pause) => return Some((pause, receiver)),
                    Err(broadcast::error::RecvError::Lagged(_)) => {}
                    Err(broadcast::error::RecvError::Closed) => return None,
                }
            }
        })
    }
}
