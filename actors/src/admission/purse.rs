//! Budgets that several sessions draw on at once.
//!
//! A request reserves what it is likely to spend. Without that, a thousand agents would each find
//! the budget whole, and all spend it.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use troupe_core::config::Budget;
use troupe_core::rules::Allowance;
use troupe_core::{StopReason, Tally, Usage};

use crate::tree::lock;

/// Until so many responses have shown what one costs, each reserves a multiple of its estimate.
const SAMPLE: u32 = 8;
const CAUTION: u32 = 4;

/// One budget, inside those of its owner's ancestors.
pub(crate) struct Purse {
    /// What those below call it.
    owner: &'static str,
    budget: Budget,
    outer: Option<Arc<Purse>>,
    /// Set if it is kept on another machine. The account here is then what was last heard of that.
    bank: Option<Box<dyn Bank>>,
    account: Mutex<Account>,
    /// Only the first in line watches the account.
    line: tokio::sync::Mutex<()>,
    freed: Notify,
}

struct Account {
    spent: Tally,
    reserved: Tally,
}

struct Reservation(Arc<Purse>, Tally);

/// Room in a budget, until it is dropped.
pub(crate) type Receipt = Box<dyn Send + Sync>;

/// The way to a purse on another machine.
pub(crate) trait Bank: Send + Sync {
    /// Room, unless the budget is spent; and what has been spent.
    fn reserve(&self, estimate: Tally) -> BoxFuture<'_, (Option<Receipt>, Tally)>;

    fn charge(&self, spent: Tally);
}

impl Purse {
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
    pub(crate) fn kept_by(
        owner: &'static str,
        budget: Budget,
        bank: impl Bank + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            bank: Some(Box::new(bank)),
            ..Self::alone(owner, budget, Tally::default())
        })
    }

    fn alone(owner: &'static str, budget: Budget, spent: Tally) -> Self {
        let account = Mutex::new(Account { spent: priced(spent), reserved: Tally::default() });
        let (outer, bank, line, freed) = Default::default();
        Self { owner, budget, outer, bank, account, line, freed }
    }

    pub(crate) fn spent(&self) -> Tally {
        lock(&self.account).spent
    }

    /// Counts `spent` here and in all the outer ones.
    pub(crate) fn charge(self: &Arc<Self>, spent: Tally) {
        for purse in self.chain() {
            lock(&purse.account).spent += priced(spent);
            purse.bank.iter().for_each(|bank| bank.charge(priced(spent)));
        }
    }

    /// How this and the outer ones stand, as its owner would put it.
    pub(crate) fn allowances(self: &Arc<Self>) -> Vec<Allowance> {
        let allowance = |purse: &Arc<Self>| Allowance {
            owner: if Arc::ptr_eq(purse, self) { "the" } else { purse.owner },
            budget: purse.budget,
            spent: purse.spent(),
        };
        self.bounded().map(allowance).collect()
    }

    /// Why nothing more may be spent from this one itself, if that is so.
    pub(crate) fn refusal(&self) -> Option<(StopReason, String)> {
        Allowance { owner: self.owner, budget: self.budget, spent: self.spent() }.refusal()
    }

    /// Whether a request needs a price to be counted.
    pub(crate) fn counts_dollars(self: &Arc<Self>) -> bool {
        self.chain().any(|purse| purse.budget.cost.is_some())
    }

    /// Waits while the requests under way might spend the rest of any budget. `None` if one is spent.
    pub(crate) async fn reserve(self: &Arc<Self>, estimate: Tally) -> Option<Receipt> {
        let mut reservations = Vec::<Receipt>::new();
        for purse in Vec::from_iter(self.bounded()) {
            if let Some(bank) = &purse.bank {
                let (receipt, spent) = bank.reserve(estimate).await;
                lock(&purse.account).spent = spent;
                reservations.push(receipt?);
                continue;
            }
            let _first_in_line = purse.line.lock().await;
            reservations.push(loop {
                match purse.try_reserve(estimate)? {
                    Some(share) => break Box::new(Reservation(purse.clone(), share)),
                    None => purse.freed.notified().await,
                }
            });
        }
        Some(Box::new(reservations))
    }

    /// `None` if it is spent, and `Some(None)` if there is no room yet.
    fn try_reserve(&self, estimate: Tally) -> Option<Option<Tally>> {
        let mut account = lock(&self.account);
        let mut likely = account.spent;
        if self.budget.is_reached(&likely) {
            return None;
        }
        likely += account.reserved;
        let share = (!self.budget.is_reached(&likely)).then(|| account.share(estimate));
        share.into_iter().for_each(|share| account.reserved += share);
        Some(share)
    }

    fn chain(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |purse| purse.outer.as_ref())
    }

    fn bounded(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        self.chain().filter(|it| {
            it.budget.cost.is_some() || it.budget.tokens.is_some() || it.budget.turns.is_some()
        })
    }
}

impl Account {
    /// What to reserve for one request: its estimate, or the mean so far if that is more.
    fn share(&self, estimate: Tally) -> Tally {
        let turns = self.spent.all_turns();
        let caution = if turns < SAMPLE { CAUTION } else { 1 };
        let larger = |of: fn(&Tally) -> f64| {
            (of(&estimate) * f64::from(caution)).max(of(&self.spent) / f64::from(turns.max(1)))
        };
        let input_tokens = larger(|it| it.usage.total_tokens() as f64) as u64;
        let cost = larger(|it| it.cost_usd.unwrap_or_default());
        Tally::new(1, Usage { input_tokens, ..Usage::default() }, Some(cost))
    }
}

/// One cost that is not known must not make a whole fleet's unknown for good.
fn priced(mut spent: Tally) -> Tally {
    spent.cost_usd.get_or_insert_default();
    spent
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Self(purse, estimate) = self;
        let mut account = lock(&purse.account);
        // Each is for one turn. Sums of floats do not come back to zero by themselves.
        let rest = Some(account.reserved.since(*estimate)).filter(|rest| rest.turns > 0);
        account.reserved = rest.unwrap_or_default();
        purse.freed.notify_one();
    }
}
