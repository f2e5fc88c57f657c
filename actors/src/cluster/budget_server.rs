//! The coordinator's side of a fleet's budget.
//!
//! The coordinator holds the one budget of the run. A worker reserves room there before each model
//! request. The reservation is released when the log says what the request spent.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::Instant;
use troupe_core::reservation::RequestNeed;
use troupe_core::{SessionId, Spend, StopReason};
use troupe_nats::{LogMessage, Nats, RpcResponder, RpcSubscription};

use super::error::Result;
use super::replica::Replica;
use super::wire::{LogEntry, ReserveReply, ReserveRequest, TaskUpdate, task_index};
use crate::limits::{BudgetGrant, BudgetReservation};

/// How long a request waits for room before the worker is told to ask again.
pub(super) const RESERVE_TIMEOUT: Duration = Duration::from_secs(2);

/// One task's reservations, by session and ticket. A released ticket stays as `None`, so that a
/// late grant cannot reserve room for it again.
type TaskReservations = HashMap<(SessionId, u64), Option<HeldReservation>>;

/// Room in the budget for one request on a worker. Dropping it releases the room.
pub(super) struct HeldReservation {
    _reservation: BudgetReservation,
    renewed_at: Instant,
}

/// A request whose wait for room is over.
struct DecidedRequest {
    request: ReserveRequest,
    call: RpcResponder,
    /// `None` if the wait timed out.
    decision: Option<Result<BudgetGrant, StopReason>>,
}

pub(super) struct BudgetServer {
    calls: RpcSubscription,
    /// The requests that wait for room.
    waiting: FuturesUnordered<BoxFuture<'static, DecidedRequest>>,
    /// The replies in flight. A worker whose reply is lost asks again.
    replies: FuturesUnordered<BoxFuture<'static, ()>>,
    reservations: HashMap<usize, TaskReservations>,
}

impl BudgetServer {
    pub(super) async fn listen(nats: &Nats, fleet: &str) -> Result<Self> {
        Ok(Self {
            calls: nats.subscribe_to_requests(fleet).await?,
            waiting: FuturesUnordered::new(),
            replies: FuturesUnordered::new(),
            reservations: HashMap::new(),
        })
    }

    /// Answers workers' requests, and never returns. This method is cancel safe.
    pub(super) async fn serve(
        &mut self,
        replica: &Replica,
        lease_duration: &watch::Sender<Duration>,
    ) {
        loop {
            tokio::select! {
                Some((request, call)) = self.calls.next::<ReserveRequest>() => {
                    self.accept(replica, request, call);
                }
                Some(decided) = self.waiting.next() => {
                    if decided.decision.is_none() {
                        self.release_expired(*lease_duration.borrow());
                    }
                    self.reply(replica, decided);
                }
                Some(()) = self.replies.next() => {}
                else => std::future::pending().await,
            }
        }
    }

    fn accept(&mut self, replica: &Replica, request: ReserveRequest, call: RpcResponder) {
        let Some(estimate) = request.estimate else {
            self.renew(request);
            self.replies.push(async move { call.reply(&()).await }.boxed());
            return;
        };

        let budget = replica.run.shared_budget().clone();
        let need = RequestNeed { fixed: estimate, output: request.output };
        let sessions = replica.claimed.len();
        self.waiting.push(Box::pin(async move {
            let reserving = budget.reserve_here(need, sessions);
            let decision = tokio::time::timeout(RESERVE_TIMEOUT, reserving).await.ok();
            DecidedRequest { request, call, decision }
        }));
    }

    fn reply(&mut self, replica: &Replica, decided: DecidedRequest) {
        let DecidedRequest { request, call, decision } = decided;
        let reply = build_reply(decision.as_ref(), replica.run.shared_budget().spent());
        if let Some(Ok(grant)) = decision
            && replica.is_queued_or_claimed(request.task)
        {
            let held =
                HeldReservation { _reservation: grant.reservation, renewed_at: Instant::now() };
            let reservations = self.reservations.entry(request.task).or_default();
            reservations.entry((request.session, request.ticket)).or_insert(Some(held));
        }
        self.replies.push(async move { call.reply(&reply).await }.boxed());
    }

    fn renew(&mut self, request: ReserveRequest) {
        if let Some(reservations) = self.reservations.get_mut(&request.task)
            && let Some(Some(held)) = reservations.get_mut(&(request.session, request.ticket))
        {
            held.renewed_at = Instant::now();
        }
    }

    /// Releases the reservations that have not been renewed. A dead worker's task cannot be left to
    /// release them, since every slot may be taken by tasks that wait for that very room.
    fn release_expired(&mut self, lease_duration: Duration) {
        for reservations in self.reservations.values_mut() {
            for reservation in reservations.values_mut() {
                reservation.take_if(|held| held.renewed_at.elapsed() > lease_duration);
            }
        }
    }

    /// Removes the reservations that `logged` releases, and returns them for the caller to drop.
    pub(super) fn take_released(&mut self, logged: &LogMessage<LogEntry>) -> Vec<HeldReservation> {
        let Some(task) = task_index(logged) else { return Vec::new() };
        match &logged.entry {
            LogEntry::Queued { .. } => Vec::new(),
            LogEntry::Held(update) if update.delta.report.is_none() => {
                self.take_released_by_update(task, update)
            }
            // The task has ended or been withdrawn.
            _ => {
                let reservations = self.reservations.remove(&task).unwrap_or_default();
                reservations.into_values().flatten().collect()
            }
        }
    }

    fn take_released_by_update(
        &mut self,
        task: usize,
        update: &TaskUpdate,
    ) -> Vec<HeldReservation> {
        let reservations = self.reservations.entry(task).or_default();
        let session = &update.claim.session;
        let mut released = Vec::new();
        // Any other session belongs to a worker that has lost the task.
        for (_, held) in reservations.extract_if(|(holder, _), _| holder != session) {
            released.extend(held);
        }
        for &ticket in &update.delta.settled {
            released.extend(reservations.insert((session.clone(), ticket), None).flatten());
        }
        released
    }
}

fn build_reply(decision: Option<&Result<BudgetGrant, StopReason>>, spent: Spend) -> ReserveReply {
    let undecided = ReserveReply { is_granted: None, output_tokens: None, shortfall: None, spent };
    match decision {
        None => undecided,
        Some(Ok(grant)) => ReserveReply {
            is_granted: Some(true),
            output_tokens: Some(grant.output_tokens),
            ..undecided
        },
        Some(Err(reason)) => {
            ReserveReply { is_granted: Some(false), shortfall: Some(*reason), ..undecided }
        }
    }
}
