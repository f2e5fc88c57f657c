//! The open subscriptions of one connection.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use troupe_actors::fleet::{FleetUpdate, FleetUpdates};

use super::session_follower::SessionFollower;
use crate::protocol::{Batch, Fault, FaultKind, Update};
use crate::state::sessions::FollowerGuard;
use crate::sync::lock;

const MAX_SUBSCRIPTIONS: usize = 4096;
const MAX_BATCH: usize = 512;

#[derive(Default)]
pub(crate) struct Subscriptions {
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, OpenSubscription>,
    last_number: u64,
    /// Set once the connection has ended.
    is_closed: bool,
}

/// Dropping this ends any `next` that is waiting, and at once lets the session be evicted.
struct OpenSubscription {
    source: Arc<tokio::sync::Mutex<Source>>,
    closed: CancellationToken,
    _follower_guard: Option<FollowerGuard>,
}

impl Drop for OpenSubscription {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

enum Source {
    Session(Box<SessionFollower>),
    Fleet(FleetUpdates),
}

impl Subscriptions {
    /// Returns the subscription's number. `guard` keeps the session in memory until the
    /// subscription ends.
    pub(crate) fn add_session(
        &self,
        follower: SessionFollower,
        guard: Option<FollowerGuard>,
    ) -> Result<u64, Fault> {
        self.add(Source::Session(Box::new(follower)), guard)
    }

    /// Returns the subscription's number.
    pub(crate) fn add_fleet(&self, updates: FleetUpdates) -> Result<u64, Fault> {
        self.add(Source::Fleet(updates), None)
    }

    pub(crate) async fn next_of_session(&self, number: u64) -> Result<Batch<Update>, Fault> {
        self.next(number, async |source: &mut Source| match source {
            Source::Session(follower) => Some(follower.read_batch(MAX_BATCH).await),
            Source::Fleet(_) => None,
        })
        .await
    }

    pub(crate) async fn next_of_fleet(&self, number: u64) -> Result<Batch<FleetUpdate>, Fault> {
        self.next(number, async |source: &mut Source| match source {
            Source::Fleet(updates) => Some(Ok(read_fleet_batch(updates).await)),
            Source::Session(_) => None,
        })
        .await
    }

    pub(crate) fn close(&self, number: u64) {
        lock(&self.table).open.remove(&number);
    }

    /// Ends every subscription, and refuses new ones.
    pub(crate) fn close_all(&self) {
        let mut table = lock(&self.table);
        table.is_closed = true;
        table.open.clear();
    }

    fn add(&self, source: Source, guard: Option<FollowerGuard>) -> Result<u64, Fault> {
        let mut table = lock(&self.table);
        if table.is_closed {
            return Err(FaultKind::Gone.with_message("the connection has ended"));
        }
        if table.open.len() >= MAX_SUBSCRIPTIONS {
            return Err(FaultKind::TooMany.with_message(format_args!(
                "a connection may have {MAX_SUBSCRIPTIONS} subscriptions; close one"
            )));
        }

        table.last_number += 1;
        let number = table.last_number;
        let subscription = OpenSubscription {
            source: Arc::new(source.into()),
            closed: CancellationToken::new(),
            _follower_guard: guard,
        };
        table.open.insert(number, subscription);
        Ok(number)
    }

    /// `read` returns `None` for a source of the wrong kind, and no updates once the source has
    /// ended.
    async fn next<T>(
        &self,
        number: u64,
        read: impl AsyncFnOnce(&mut Source) -> Option<Result<Vec<T>, Fault>>,
    ) -> Result<Batch<T>, Fault> {
        let not_found = || {
            FaultKind::NotFound.with_message(format_args!("there is no such subscription {number}"))
        };
        let (source, closed) = match lock(&self.table).open.get(&number) {
            Some(subscription) => (subscription.source.clone(), subscription.closed.clone()),
            None => return Err(not_found()),
        };

        let reading = async { read(&mut *source.lock().await).await };
        let updates = match closed.run_until_cancelled(reading).await {
            Some(result) => result.ok_or_else(not_found)?,
            None => Ok(Vec::new()),
        };
        let ended = updates.as_ref().map_or(true, Vec::is_empty);
        if ended {
            self.close(number);
        }
        Ok(Batch { updates: updates?, ended })
    }
}

/// Waits for one update, and adds those that are ready. The batch is empty once the fleet has
/// ended.
async fn read_fleet_batch(updates: &mut FleetUpdates) -> Vec<FleetUpdate> {
    let Some(first) = updates.next().await else { return Vec::new() };
    let mut batch = vec![first];
    while batch.len() < MAX_BATCH
        && let Some(Some(update)) = tokio::task::unconstrained(updates.next()).now_or_never()
    {
        batch.push(update);
    }
    batch
}
