//! Budgets that several sessions draw on at once.
//!
//! A request reserves the most that it can spend. Without that, a thousand agents would each find
//! the budget whole, and all spend it. The arithmetic is [`troupe_core::reservation`]'s.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use troupe_core::config::Budget;
use troupe_core::reservation::{BudgetAccount, RequestNeed, ReservationDecision, priced};
use troupe_core::rules::Allowance;
use troupe_core::{StopReason, Tally};

use crate::base::actor::lock;

/// One budget, inside those of its owner's ancestors.
pub(crate) struct SharedBudget {
    /// What those below call it.
    owner: &'static str,
    budget: Budget,
    outer: Option<Arc<SharedBudget>>,
    /// Set if it is kept on another machine. The account here is then what was last heard of that.
    bank: Option<Box<dyn RemoteBudget>>,
    account: Mutex<BudgetAccount>,
    /// How many sub-agents and tasks draw on it.
    members: AtomicUsize,
    /// The limit that could not pay for a request, once one could not.
    shortfall: OnceLock<StopReason>,
    /// Only the first in line watches the account.
    line: tokio::sync::Mutex<()>,
    freed: Notify,
}

/// Counts a session among those that share a budget and its outer ones, until it is dropped.
pub(crate) struct BudgetMembership(Arc<SharedBudget>);

struct Reservation(Arc<SharedBudget>, Tally);

/// Room in a budget, until it is dropped.
pub(crate) type BudgetReservation = Box<dyn Send + Sync>;

/// Room for one request.
pub(crate) struct BudgetGrant {
    pub(crate) reservation: BudgetReservation,
    /// The most output that the request may ask for.
    pub(crate) output_tokens: u64,
}

/// The limit that cannot pay for a request, and the same in words.
pub(crate) type BudgetRefusal = (StopReason, String);

/// The way to a purse on another machine.
pub(crate) trait RemoteBudget: Send + Sync {
    /// Room or the limit that has none, and what has been spent.
    fn reserve(&self, need: RequestNeed)
    -> BoxFuture<'_, (Result<BudgetGrant, StopReason>, Tally)>;

    fn charge(&self, spent: Tally);
}

impl SharedBudget {
    /// `spent` has been counted by the outer ones already.
    pub(crate) fn new(
        owner: &'static str,
        budget: Budget,
        spent: Tally,
        outer: Option<Arc<Self>>,
    ) -> Arc<Self> {
        Arc::new(Self { outer, ..Self::alone(owner, budget, spent) })
    }

    #[cfg(feature = "nats")]
    pub(crate) fn remote(
        owner: &'static str,
        budget: Budget,
        bank: impl RemoteBudget + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            bank: Some(Box::new(bank)),
            ..Self::alone(owner, budget, Tally::default())
        })
    }

    fn alone(owner: &'static str, budget: Budget, spent: Tally) -> Self {
        Self {
            owner,
            budget,
            outer: None,
            bank: None,
            account: Mutex::new(BudgetAccount::new(budget, spent)),
            members: AtomicUsize::new(0),
            shortfall: OnceLock::new(),
            line: tokio::sync::Mutex::default(),
            freed: Notify::new(),
        }
    }

    pub(crate) fn join(self: &Arc<Self>) -> Arc<BudgetMembership> {
        for shared_budget in self.chain() {
            shared_budget.members.fetch_add(1, Ordering::Relaxed);
        }
        Arc::new(BudgetMembership(self.clone()))
    }

    pub(crate) fn spent(&self) -> Tally {
        lock(&self.account).spent()
    }

    /// Counts `spent` here and in all the outer ones.
    pub(crate) fn charge(self: &Arc<Self>, spent: Tally) {
        for shared_budget in self.chain() {
            lock(&shared_budget.account).charge(spent);
            shared_budget.bank.iter().for_each(|bank| bank.charge(priced(spent)));
        }
    }

    /// How this and the outer ones stand, as its owner would put it.
    pub(crate) fn allowances(self: &Arc<Self>) -> Vec<Allowance> {
        self.bounded().map(|shared_budget| self.describe(shared_budget)).collect()
    }

    /// Whether this one itself has reached a limit.
    pub(crate) fn is_spent(&self) -> bool {
        self.budget.is_reached(&self.spent())
    }

    /// Why this one itself could not pay for some request, if that is so.
    pub(crate) fn refusal(&self) -> Option<BudgetRefusal> {
        let allowance = self.allowance();
        let reason = self.shortfall.get();
        allowance
            .refusal()
            .or_else(|| reason.map(|&reason| (reason, allowance.shortfall(reason, None))))
    }

    /// Whether a request needs a price to be counted.
    pub(crate) fn counts_dollars(self: &Arc<Self>) -> bool {
        self.chain().any(|shared_budget| shared_budget.budget.cost.is_some())
    }

    /// Whether every session could spend `each` with no reservation, and pass no budget.
    pub(crate) fn has_room_for_all(self: &Arc<Self>, each: Tally) -> bool {
        self.bounded().all(|shared_budget| {
            lock(&shared_budget.account)
                .has_room_for_all(each, shared_budget.members.load(Ordering::Relaxed))
        })
    }

    /// Takes room in this and the outer ones. It waits while requests under way hold too much.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        mut need: RequestNeed,
    ) -> Result<BudgetGrant, BudgetRefusal> {
        let mut receipts = Vec::new();
        for shared_budget in Vec::from_iter(self.bounded()) {
            let grant = shared_budget.reserve_here(need, 0).await;
            let explain =
                |reason| self.describe(shared_budget).shortfall(reason, Some(need.least()));
            let grant = grant.map_err(|reason| (reason, explain(reason)))?;
            if grant.output_tokens < need.output.unlimited() {
                need.output.most = Some(grant.output_tokens);
            }
            receipts.push(grant.reservation);
        }
        Ok(BudgetGrant { reservation: Box::new(receipts), output_tokens: need.output.unlimited() })
    }

    /// Takes room in this one alone, which `remote_sessions` on other machines draw on too.
    pub(crate) async fn reserve_here(
        self: &Arc<Self>,
        need: RequestNeed,
        remote_sessions: usize,
    ) -> Result<BudgetGrant, StopReason> {
        let grant = match &self.bank {
            Some(bank) => {
                let (grant, spent) = bank.reserve(need).await;
                *lock(&self.account) = BudgetAccount::new(self.budget, spent);
                grant
            }
            None => self.wait_for_room(need, remote_sessions).await,
        };
        grant.inspect_err(|&reason| _ = self.shortfall.set(reason))
    }

    async fn wait_for_room(
        self: &Arc<Self>,
        need: RequestNeed,
        remote_sessions: usize,
    ) -> Result<BudgetGrant, StopReason> {
        let _first_in_line = self.line.lock().await;
        loop {
            let sessions = self.members.load(Ordering::Relaxed) + remote_sessions;
            let offer = lock(&self.account).reserve(&need, sessions);
            match offer {
                ReservationDecision::Granted { output_tokens, reserved } => {
                    let reservation = Box::new(Reservation(self.clone(), reserved));
                    return Ok(BudgetGrant { reservation, output_tokens });
                }
                ReservationDecision::Refused(reason) => return Err(reason),
                ReservationDecision::Wait => self.freed.notified().await,
            }
        }
    }

    fn allowance(&self) -> Allowance {
        Allowance { owner: self.owner, budget: self.budget, spent: self.spent() }
    }

    /// How `purse`, which is this or an outer one, stands to the owner of this.
    fn describe(self: &Arc<Self>, shared_budget: &Arc<Self>) -> Allowance {
        let owner = if Arc::ptr_eq(shared_budget, self) { "the" } else { shared_budget.owner };
        Allowance { owner, ..shared_budget.allowance() }
    }

    fn chain(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |shared_budget| shared_budget.outer.as_ref())
    }

    fn bounded(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        self.chain().filter(|shared_budget| {
            let Budget { cost, tokens, turns, .. } = shared_budget.budget;
            cost.is_some() || tokens.is_some() || turns.is_some()
        })
    }
}

impl Drop for BudgetMembership {
    fn drop(&mut self) {
        for shared_budget in self.0.chain() {
            shared_budget.members.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Self(shared_budget, reserved) = self;
        lock(&shared_budget.account).release(*reserved);
        shared_budget.freed.notify_one();
    }
}
