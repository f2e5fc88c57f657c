//! What each fleet of a run has spent, so that all the fleets share one budget.

use std::collections::BTreeMap;
use std::time::Duration;

use troupe_actors::{Budget, Spend, StopReason};

use crate::error::Result;
use crate::runs::Run;

const LEDGER_FILE: &str = "spent.json";

pub(super) struct Ledger {
    by_fleet: BTreeMap<String, Spend>,
}

impl Ledger {
    pub(super) fn exists(run: &Run) -> bool {
        run.path(LEDGER_FILE).exists()
    }

    pub(super) fn load(run: &Run) -> Result<Self> {
        Ok(Self { by_fleet: run.read(LEDGER_FILE)?.unwrap_or_default() })
    }

    pub(super) fn save(&self, run: &Run) -> Result<()> {
        run.write(LEDGER_FILE, &self.by_fleet)
    }

    pub(super) fn set(&mut self, fleet: &str, spent: Spend) {
        self.by_fleet.insert(fleet.into(), spent);
    }

    pub(super) fn total(&self) -> Spend {
        let mut total = Spend::default();
        for spent in self.by_fleet.values() {
            total += *spent;
        }
        total
    }

    /// Returns what the other fleets have left of `budget` for `fleet`, or the limit that is used up.
    /// A fleet counts its own earlier spending itself.
    pub(super) fn remaining_for(
        mut self,
        fleet: &str,
        mut budget: Budget,
        elapsed: Duration,
    ) -> Result<Budget, StopReason> {
        self.by_fleet.remove(fleet);
        let others = self.total();

        if let Some(cost) = budget.cost {
            let left = f64::from(cost) - others.cost_usd.unwrap_or_default();
            budget.cost = Some(left.try_into().or(Err(StopReason::MaxCost))?);
        }
        if let Some(tokens) = budget.tokens {
            let left = tokens.get().saturating_sub(others.usage.total_tokens());
            budget.tokens = Some(left.try_into().or(Err(StopReason::MaxTokens))?);
        }
        if let Some(turns) = budget.turns {
            let left = turns.get().saturating_sub(others.all_turns());
            budget.turns = Some(left.try_into().or(Err(StopReason::MaxTurns))?);
        }
        if let Some(time) = budget.time {
            budget.time = Some(time.checked_sub(elapsed).ok_or(StopReason::MaxTime)?);
        }
        Ok(budget)
    }
}
