//! A task's side of a fleet's budget, which the fleet's coordinator holds.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::reservation::RequestNeed;
use troupe_core::{SessionId, Spend, StopReason};

use super::Cluster;
use super::budget_server::RESERVE_TIMEOUT;
use super::task_log::{TaskLogMsg, TaskLogSender};
use super::wire::{ReserveReply, ReserveRequest, TaskJob};
use crate::limits::{BudgetGrant, RemoteBudget};

/// How long a worker waits before it asks again, if no coordinator has answered.
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// Reserves room by calling the coordinator, and reports spend through the task's log.
pub(super) struct BudgetClient {
    cluster: Cluster,
    fleet: String,
    task: usize,
    session: SessionId,
    next_ticket: AtomicU64,
    log: TaskLogSender,
}

impl BudgetClient {
    pub(super) fn new(
        cluster: Cluster,
        job: &TaskJob,
        session: SessionId,
        log: TaskLogSender,
    ) -> Self {
        let fleet = job.fleet.clone();
        Self { cluster, fleet, task: job.index, session, next_ticket: AtomicU64::new(0), log }
    }

    /// Renews the reservation that `request` got, until the returned handle is dropped.
    fn spawn_renewals(&self, request: ReserveRequest) -> AbortOnDropHandle<()> {
        let renewal = ReserveRequest { estimate: None, ..request };
        let renewing = renew_forever(self.cluster.clone(), self.fleet.clone(), renewal);
        let log = self.log.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            if AssertUnwindSafe(renewing).catch_unwind().await.is_err() {
                log.send(TaskLogMsg::Warning("renewing a budget reservation crashed".into()));
            }
        }))
    }
}

impl RemoteBudget for BudgetClient {
    fn reserve(
        &self,
        need: RequestNeed,
    ) -> BoxFuture<'_, (Result<BudgetGrant, StopReason>, Spend)> {
        // The guard comes first, so that a request which is cancelled releases its ticket too.
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        let project_policy = TicketGuard { ticket, log: self.log.clone() };
        let request = ReserveRequest {
            task: self.task,
            session: self.session.clone(),
            ticket,
            estimate: Some(need.fixed),
            output: need.output,
        };
        Box::pin(async move {
            loop {
                let call = self.cluster.nats.request(&self.fleet, &request, RESERVE_TIMEOUT * 2);
                match call.await {
                    Some(ReserveReply { is_granted: Some(true), output_tokens, spent, .. }) => {
                        let reservation = Box::new((project_policy, self.spawn_renewals(request)));
                        let output_tokens = output_tokens.unwrap_or(need.output.max_or_default());
                        return (Ok(BudgetGrant { reservation, output_tokens }), spent);
                    }
                    Some(ReserveReply { is_granted: Some(false), shortfall, spent, .. }) => {
                        return (Err(shortfall.unwrap_or(StopReason::MaxCost)), spent);
                    }
                    Some(ReserveReply { is_granted: None, .. }) => {}
                    None => tokio::time::sleep(RETRY_DELAY).await,
                }
            }
        })
    }

    fn charge(&self, spent: Spend) {
        self.log.send(TaskLogMsg::Charge(spent));
    }
}

async fn renew_forever(cluster: Cluster, fleet: String, renewal: ReserveRequest) {
    loop {
        let interval = *cluster.lease_duration.borrow() / 3;
        tokio::time::sleep(interval).await;
        cluster.nats.request::<()>(&fleet, &renewal, interval).await;
    }
}

/// Releases a ticket's reservation when it is dropped.
struct TicketGuard {
    ticket: u64,
    log: TaskLogSender,
}

impl Drop for TicketGuard {
    fn drop(&mut self) {
        self.log.send(TaskLogMsg::ReleaseTicket(self.ticket));
    }
}
