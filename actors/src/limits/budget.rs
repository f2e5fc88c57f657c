//! Budgets that several sessions draw on at once.
//!
//! A request reserves the most that it can spend. Without that, a thousand agents would each find
//! the budget whole, and all spend it. [`troupe_core::reservation`] does the arithmetic.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use troupe_core::limits::Budget;
use troupe_core::reservation::{
    BudgetAccount, OutputNeed, RequestNeed, ReservationDecision, with_known_cost,
};
use troupe_core::rules::BudgetSnapshot;
use troupe_core::{Spend, StopReason};

use crate::base::actor::lock;

/// The budget of a run, a task or a fleet, nested inside the budgets of its ancestors.
pub(crate) struct SharedBudget {
    /// How messages to the sessions below name this budget's owner, such as "the fleet's".
    owner: &'static str,
    limits: Budget,
    outer: Option<Arc<SharedBudget>>,
    /// Set if another machine keeps the budget. `account` is then a copy from its latest reply.
    remote: Option<Box<dyn RemoteBudget>>,
    account: Mutex<BudgetAccount>,
    /// How many sub-agents and tasks draw on the budget.
    members: AtomicUsize,
    /// The first limit that could not pay for a request.
    exhausted_limit: OnceLock<StopReason>,
    /// Requests queue on this lock, and only its holder waits for `room_freed`.
    queue: tokio::sync::Mutex<()>,
    room_freed: Notify,
}

/// Counts a session among the members of a budget and of its outer budgets, until it is dropped.
pub(crate) struct BudgetMembership(Arc<SharedBudget>);

/// Holds room in a budget until it is dropped.
pub(crate) type BudgetReservation = Box<dyn Send + Sync>;

struct LocalReservation {
    budget: Arc<SharedBudget>,
    reserved: Spend,
}

/// Room for one request.
pub(crate) struct BudgetGrant {
    pub(crate) reservation: BudgetReservation,
    /// The most output that the request may ask for.
    pub(crate) output_tokens: u64,
}

/// The limit that cannot pay for a request, and a message that says so.
pub(crate) type BudgetRefusal = (StopReason, String);

/// A budget that another machine keeps.
pub(crate) trait RemoteBudget: Send + Sync {
    /// Returns a grant or the limit that has no room, with the total spent so far.
    fn reserve(&self, need: RequestNeed)
    -> BoxFuture<'_, (Result<BudgetGrant, StopReason>, Spend)>;

    fn charge(&self, spent: Spend);
}

impl SharedBudget {
    /// The outer budgets must have counted `spent` already.
    pub(crate) fn new(
        owner: &'static str,
        limits: Budget,
        spent: Spend,
        outer: Option<Arc<Self>>,
    ) -> Arc<Self> {
        Arc::new(Self { outer, ..Self::standalone(owner, limits, spent) })
    }

    #[cfg(feature = "nats")]
    pub(crate) fn remote(
        owner: &'static str,
        limits: Budget,
        remote: impl RemoteBudget + 'static,
    ) -> Arc<Self> {
        let local = Self::standalone(owner, limits, Spend::default());
        Arc::new(Self { remote: Some(Box::new(remote)), ..local })
    }

    fn standalone(owner: &'static str, limits: Budget, spent: Spend) -> Self {
        Self {
            owner,
            limits,
            outer: None,
            remote: None,
            account: Mutex::new(BudgetAccount::new(limits, spent)),
            members: AtomicUsize::new(0),
            exhausted_limit: OnceLock::new(),
            queue: tokio::sync::Mutex::default(),
            room_freed: Notify::new(),
        }
    }

    pub(crate) fn join(self: &Arc<Self>) -> Arc<BudgetMembership> {
        for budget in self.with_outer() {
            budget.members.fetch_add(1, Ordering::Relaxed);
        }
        Arc::new(BudgetMembership(self.clone()))
    }

    pub(crate) fn spent(&self) -> Spend {
        lock(&self.account).spent()
    }

    /// Counts `spent` in this budget and in all the outer budgets.
    pub(crate) fn charge(self: &Arc<Self>, spent: Spend) {
        for budget in self.with_outer() {
            lock(&budget.account).charge(spent);
            if let Some(remote) = &budget.remote {
                remote.charge(with_known_cost(spent));
            }
        }
    }

    /// The state of this budget and the outer budgets, leaving out any that has no limit.
    pub(crate) fn snapshots(self: &Arc<Self>) -> Vec<BudgetSnapshot> {
        self.limited_budgets().map(|budget| self.describe(budget)).collect()
    }

    /// Whether this budget itself has reached a limit.
    pub(crate) fn is_spent(&self) -> bool {
        self.limits.is_reached(&self.spent())
    }

    /// Why this budget itself is spent or has refused a request, if it is or has.
    pub(crate) fn refusal(&self) -> Option<BudgetRefusal> {
        let snapshot = self.snapshot();
        if let Some(refusal) = snapshot.stop_reason() {
            return Some(refusal);
        }
        let reason = *self.exhausted_limit.get()?;
        Some((reason, snapshot.shortfall_message(reason, None)))
    }

    /// Whether a request needs a price to be counted.
    pub(crate) fn counts_dollars(self: &Arc<Self>) -> bool {
        self.with_outer().any(|budget| budget.limits.cost.is_some())
    }

    /// Whether every member could spend `each` with no reservation, and exceed no budget.
    pub(crate) fn has_room_for_all(self: &Arc<Self>, each: Spend) -> bool {
        self.limited_budgets().all(|budget| {
            lock(&budget.account).has_room_for_all(each, budget.members.load(Ordering::Relaxed))
        })
    }

    /// Reserves room in this budget and the outer budgets. Waits while other requests hold too much.
    pub(super) async fn reserve(
        self: &Arc<Self>,
        mut need: RequestNeed,
    ) -> Result<BudgetGrant, BudgetRefusal> {
        let budgets: Vec<_> = self.limited_budgets().collect();
        let mut reservations = Vec::new();
        for budget in budgets {
            let grant = budget.reserve_here(need, 0).await.map_err(|reason| {
                (reason, self.describe(budget).shortfall_message(reason, Some(need.min_spend())))
            })?;
            if grant.output_tokens < need.output.max_or_default() {
                need.output.most = Some(grant.output_tokens);
            }
            reservations.push(grant.reservation);
        }
        let output_tokens = need.output.max_or_default();
        Ok(BudgetGrant { reservation: Box::new(reservations), output_tokens })
    }

    /// Like `reserve`, for a tool's own request, which may spend `estimate`.
    pub(crate) async fn reserve_for_tool(
        self: &Arc<Self>,
        estimate: Spend,
    ) -> Result<Vec<BudgetReservation>, String> {
        // The estimate includes the output, so the budgets have no output limit to decide.
        let output = OutputNeed { most: Some(1), ..OutputNeed::default() };
        let need = RequestNeed { fixed: estimate, output };
        // The request is no turn, so a budget of turns alone has no say.
        let counts_it =
            |budget: &&Arc<Self>| budget.limits.cost.is_some() || budget.limits.tokens.is_some();
        let budgets: Vec<_> = self.with_outer().filter(counts_it).collect();

        let mut reservations = Vec::new();
        for budget in budgets {
            let grant = budget.reserve_here(need, 0).await.map_err(|reason| {
                self.describe(budget).shortfall_message(reason, Some(estimate))
            })?;
            reservations.push(grant.reservation);
        }
        Ok(reservations)
    }

    /// Reserves room in this budget alone, which `remote_sessions` on other machines draw on too.
    pub(crate) async fn reserve_here(
        self: &Arc<Self>,
        need: RequestNeed,
        remote_sessions: usize,
    ) -> Result<BudgetGrant, StopReason> {
        let grant = match &self.remote {
            Some(remote) => {
                let (grant, spent) = remote.reserve(need).await;
                *lock(&self.account) = BudgetAccount::new(self.limits, spent);
                grant
            }
            None => self.wait_for_room(need, remote_sessions).await,
        };
        if let Err(reason) = &grant {
            let _ = self.exhausted_limit.set(*reason);
        }
        grant
    }

    async fn wait_for_room(
        self: &Arc<Self>,
        need: RequestNeed,
        remote_sessions: usize,
    ) -> Result<BudgetGrant, StopReason> {
        let _first_in_queue = self.queue.lock().await;
        loop {
            let sessions = self.members.load(Ordering::Relaxed) + remote_sessions;
            let decision = lock(&self.account).reserve(&need, sessions);
            match decision {
                ReservationDecision::Granted { output_tokens, reserved } => {
                    let reservation = Box::new(LocalReservation { budget: self.clone(), reserved });
                    return Ok(BudgetGrant { reservation, output_tokens });
                }
                ReservationDecision::Refused(reason) => return Err(reason),
                ReservationDecision::Wait => {
                    tracing::debug!(owner = self.owner, "a request waits for room in a budget");
                    self.room_freed.notified().await;
                }
            }
        }
    }

    fn snapshot(&self) -> BudgetSnapshot {
        BudgetSnapshot { owner: self.owner, budget: self.limits, spent: self.spent() }
    }

    /// The state of `budget`, which is this or an outer budget, named as this budget's owner sees it.
    fn describe(self: &Arc<Self>, budget: &Arc<Self>) -> BudgetSnapshot {
        let owner = if Arc::ptr_eq(budget, self) { "the" } else { budget.owner };
        BudgetSnapshot { owner, ..budget.snapshot() }
    }

    fn with_outer(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |budget| budget.outer.as_ref())
    }

    fn limited_budgets(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        self.with_outer().filter(|budget| {
            let Budget { cost, tokens, turns, .. } = budget.limits;
            cost.is_some() || tokens.is_some() || turns.is_some()
        })
    }
}

impl Drop for BudgetMembership {
    fn drop(&mut self) {
        for budget in self.0.with_outer() {
            budget.members.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Drop for LocalReservation {
    fn drop(&mut self) {
        lock(&self.budget.account).release(self.reserved);
        self.budget.room_freed.notify_one();
    }
}
