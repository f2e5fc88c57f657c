//! What a fleet tells its subscribers.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::Stream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::Outcome;
use troupe_fleet::{FleetProgress, TaskReport};

use crate::Error;

/// How a run of a fleet ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FleetResult {
    /// Done if every task is. Otherwise stopped if a resume has more to do, or else failed.
    pub outcome: Outcome,
    /// Every task, in the plan's order.
    pub tasks: Vec<Arc<TaskReport>>,
    /// The counts of tasks by status, and what they have spent.
    pub progress: FleetProgress,
    /// How long this run or resume took.
    #[serde(rename = "duration_ms", with = "crate::base::millis")]
    #[schemars(with = "u64")]
    pub duration: Duration,
}

/// An update from a running fleet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum FleetUpdate {
    /// A task had ended before this resume.
    Earlier(Arc<TaskReport>),
    /// A task has ended, or been cut short.
    Ended(Arc<TaskReport>),
    /// The counts or the spend have changed. A slow subscriber gets only the latest.
    Progress(FleetProgress),
    /// A request has failed, and will be retried. A slow subscriber gets only the latest.
    Retrying(Retry),
    /// A warning for the user, such as that a server is left out. Each text is sent only once.
    Warning(String),
}

/// A failed request that will be retried.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Retry {
    /// How many retries there have been in this run of the fleet.
    pub count: usize,
    /// The id of the request's task.
    pub task: String,
    /// Why the request failed, and how long the retry waits.
    pub cause: String,
}

/// Everything that a run has published. Each subscriber reads it at its own pace, so a slow
/// subscriber needs no buffer and misses no task.
#[derive(Default)]
pub(super) struct FleetSnapshot {
    /// The tasks that have ended and the warnings, in order.
    pub(super) history: Vec<FleetUpdate>,
    pub(super) progress: FleetProgress,
    pub(super) latest_retry: Option<Retry>,
    pub(super) result: Option<FleetResult>,
}

/// The updates of one fleet from its start, as a [`Stream`]. Each task's end appears exactly once.
pub struct FleetUpdates {
    snapshot: watch::Receiver<FleetSnapshot>,
    position: ReadPosition,
    /// Resolves to true when the snapshot changes, or to false when the fleet has stopped.
    next_change: Option<Pin<Box<dyn Future<Output = bool> + Send + Sync>>>,
    /// The task that publishes a remote fleet's snapshot. It is aborted with the last subscriber.
    publisher: Option<Arc<AbortOnDropHandle<()>>>,
}

impl FleetUpdates {
    pub(super) fn new(snapshot: watch::Receiver<FleetSnapshot>) -> Self {
        Self { snapshot, position: ReadPosition::default(), next_change: None, publisher: None }
    }

    #[cfg(feature = "nats")]
    pub(super) fn with_publisher(mut self, publisher: AbortOnDropHandle<()>) -> Self {
        self.publisher = Some(Arc::new(publisher));
        self
    }

    /// Returns the next update, or `None` once the fleet has stopped. This method is cancel safe.
    pub async fn next(&mut self) -> Option<FleetUpdate> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// Waits until the fleet has stopped, and another process could resume it.
    pub async fn result(mut self) -> Result<FleetResult, Error> {
        while self.snapshot.changed().await.is_ok() {}
        self.snapshot.borrow().result.clone().ok_or(Error::Gone)
    }
}

impl Stream for FleetUpdates {
    type Item = FleetUpdate;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<FleetUpdate>> {
        let Self { snapshot, position, next_change, .. } = self.get_mut();
        let mut is_running = true;
        loop {
            let update = position.advance(&snapshot.borrow_and_update());
            if update.is_some() || !is_running {
                return Poll::Ready(update);
            }

            let change = next_change.get_or_insert_with(|| {
                let mut snapshot = snapshot.clone();
                Box::pin(async move { snapshot.changed().await.is_ok() })
            });
            is_running = ready!(change.as_mut().poll(context));
            *next_change = None;
        }
    }
}

impl Clone for FleetUpdates {
    fn clone(&self) -> Self {
        Self {
            snapshot: self.snapshot.clone(),
            position: self.position,
            next_change: None,
            publisher: self.publisher.clone(),
        }
    }
}

impl fmt::Debug for FleetUpdates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FleetUpdates").field("position", &self.position).finish_non_exhaustive()
    }
}

/// How much of a [`FleetSnapshot`] one subscriber has seen.
#[derive(Clone, Copy, Debug, Default)]
struct ReadPosition {
    history_len: usize,
    retry_count: usize,
    progress: Option<FleetProgress>,
}

impl ReadPosition {
    /// Returns the next update that the subscriber has not seen, and marks that update as seen.
    fn advance(&mut self, snapshot: &FleetSnapshot) -> Option<FleetUpdate> {
        if let Some(update) = snapshot.history.get(self.history_len) {
            self.history_len += 1;
            return Some(update.clone());
        }

        // A subscriber gets the progress before its first retry.
        if self.progress.is_some()
            && let Some(retry) = &snapshot.latest_retry
            && retry.count > self.retry_count
        {
            self.retry_count = retry.count;
            return Some(FleetUpdate::Retrying(retry.clone()));
        }

        if self.progress == Some(snapshot.progress) {
            return None;
        }
        self.progress = Some(snapshot.progress);
        Some(FleetUpdate::Progress(snapshot.progress))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};

    use super::*;

    #[tokio::test]
    async fn the_stream_gives_what_was_published_last_and_then_ends() {
        let (sender, receiver) = watch::channel(FleetSnapshot::default());
        let mut updates = FleetUpdates::new(receiver);
        assert!(matches!(updates.next().await, Some(FleetUpdate::Progress(_))));
        assert!(updates.next().now_or_never().is_none());

        sender.send_modify(|snapshot| snapshot.history.push(FleetUpdate::Warning("last".into())));
        drop(sender);
        let rest: Vec<_> = updates.collect().await;
        assert!(matches!(&rest[..], [FleetUpdate::Warning(text)] if text == "last"));
    }
}
