//! A subscription, as a stream.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, TryStreamExt};

use super::Client;
use crate::protocol::{Batch, Fault, Subscribed, SubscriptionClose, Update};

type PendingBatch<T> = BoxFuture<'static, Result<Batch<T>, Fault>>;

/// Sends the request for the next batch of the subscription with this number.
type RequestBatch<T> = fn(&Client, u64) -> PendingBatch<T>;

/// A [`Stream`] of the updates of a session or a fleet, in order. A fault ends the stream. Dropping
/// the stream closes the subscription.
pub struct Subscription<T> {
    client: Client,
    subscribed: Subscribed,
    request_batch: RequestBatch<T>,
    /// The next batch, which is requested ahead of time. `None` once the subscription has ended.
    pending: Option<PendingBatch<T>>,
    buffered: VecDeque<T>,
}

impl<T> Subscription<T> {
    pub(super) fn new(
        client: Client,
        subscribed: Subscribed,
        request_batch: RequestBatch<T>,
    ) -> Self {
        let pending = Some(request_batch(&client, subscribed.subscription));
        Self { client, subscribed, request_batch, pending, buffered: VecDeque::new() }
    }

    /// Returns the next update, or `None` after the last. Cancelling the future loses no update.
    pub async fn try_next(&mut self) -> Result<Option<T>, Fault> {
        TryStreamExt::try_next(self).await
    }

    /// Takes the updates that have already been received, without waiting.
    pub fn drain_buffered(&mut self) -> impl Iterator<Item = T> {
        self.buffered.drain(..)
    }
}

impl Subscription<Update> {
    /// The `seq` of the session's last record when the subscription began.
    pub fn began_at(&self) -> u64 {
        self.subscribed.seq
    }

    /// Reads the updates up to the record at [`began_at`](Self::began_at). That record must come
    /// after the subscription's cursor, and must not have been read yet.
    pub async fn read_history(&mut self) -> Result<Vec<Update>, Fault> {
        let mut history = Vec::new();
        let mut last_seq = 0;
        while last_seq < self.began_at()
            && let Some(update) = self.try_next().await?
        {
            last_seq = update.seq().unwrap_or(last_seq);
            history.push(update);
        }
        Ok(history)
    }
}

impl<T> Stream for Subscription<T> {
    type Item = Result<T, Fault>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while self.buffered.is_empty()
            && let Some(pending) = &mut self.pending
        {
            let batch = ready!(pending.poll_unpin(context));
            self.pending = None;
            let Batch { updates, ended } = batch?;
            self.buffered = updates.into();
            if !ended {
                self.pending =
                    Some((self.request_batch)(&self.client, self.subscribed.subscription));
            }
        }
        Poll::Ready(self.buffered.pop_front().map(Ok))
    }
}

// The buffered updates are never pinned.
impl<T> Unpin for Subscription<T> {}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscribed.fmt(formatter)
    }
}

impl<T> Drop for Subscription<T> {
    fn drop(&mut self) {
        if self.pending.is_some() {
            self.client.send(SubscriptionClose { subscription: self.subscribed.subscription });
        }
    }
}
