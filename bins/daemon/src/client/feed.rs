//! A subscription.

use std::collections::VecDeque;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Client;
use crate::protocol::{Batch, Fault, Subscribed, SubscriptionClose, Update};

type Coming<T> = BoxFuture<'static, Result<Batch<T>, Fault>>;

/// The updates of a session or a fleet, in order. Dropping it ends the subscription.
pub struct Feed<T> {
    client: Client,
    subscribed: Subscribed,
    ask: fn(&Client, u64) -> Coming<T>,
    /// Unset once it has ended.
    coming: Option<Coming<T>>,
    ready: VecDeque<T>,
}

impl<T> Feed<T> {
    pub(super) fn new(
        client: Client,
        subscribed: Subscribed,
        ask: fn(&Client, u64) -> Coming<T>,
    ) -> Self {
        let coming = Some(ask(&client, subscribed.subscription));
        Self { client, subscribed, ask, coming, ready: VecDeque::new() }
    }

    /// The next update, or `None` after the last. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<T>, Fault> {
        while self.ready.is_empty()
            && let Some(coming) = &mut self.coming
        {
            let batch = coming.await;
            self.coming = None;
            let Batch { updates, ended } = batch?;
            self.ready = updates.into();
            self.coming = (!ended).then(|| (self.ask)(&self.client, self.subscribed.subscription));
        }
        Ok(self.ready.pop_front())
    }

    /// The updates that are there without waiting.
    pub fn ready(&mut self) -> impl Iterator<Item = T> {
        self.ready.drain(..)
    }
}

impl Feed<Update> {
    /// The `seq` of the session's last record when this began.
    pub fn began_at(&self) -> u64 {
        self.subscribed.seq
    }

    /// The updates up to that record, which must not have been given yet. The cursor must have been
    /// before it.
    pub async fn past(&mut self) -> Result<Vec<Update>, Fault> {
        let (mut past, end) = (Vec::<Update>::new(), self.began_at());
        while past.last().and_then(Update::seq).unwrap_or(0) < end
            && let Some(update) = self.next().await?
        {
            past.push(update);
        }
        Ok(past)
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        if self.coming.is_some() {
            let subscription = self.subscribed.subscription;
            self.client.call(SubscriptionClose { subscription }).now_or_never();
        }
    }
}
