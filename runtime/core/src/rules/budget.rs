//! Warns the model when a budget is nearly spent, and stops the run when it is.

use std::time::Duration;

use super::{RuleInput, RuleOutcome};
use crate::limits::{Budget, RunBudget};
use crate::state::Phase;
use crate::{NudgeCause, Outcome, Spend, State, StopReason};

/// The share of the run's own budget at which the model is warned.
const WARN_AT: f64 = 0.8;

/// A budget, and what has been spent of it at one moment.
#[derive(Clone, Copy, Debug)]
pub struct BudgetSnapshot {
    /// The budget's owner as messages name it, such as "the fleet's".
    pub owner: &'static str,
    /// The limits. The owner enforces the time limit itself.
    pub budget: Budget,
    /// What has been spent.
    pub spent: Spend,
}

/// One limit of a budget, and how much of it is used.
struct LimitUse {
    reason: StopReason,
    used: f64,
    limit: f64,
    /// The amounts in words, such as "3 of 10 turns".
    description: String,
}

impl BudgetSnapshot {
    /// Returns the reason and the message for stopping, if any limit is reached.
    pub fn stop_reason(&self) -> Option<(StopReason, String)> {
        let reached = self.limit_uses().find(|limit_use| limit_use.used >= limit_use.limit)?;
        Some((reached.reason, self.shortfall_message(reached.reason, None)))
    }

    /// Returns the message for a request that the limit `reason` cannot pay for. `needs` is what
    /// the request may spend, if known.
    pub fn shortfall_message(&self, reason: StopReason, needs: Option<Spend>) -> String {
        let amount = match (reason, needs) {
            (StopReason::MaxCost, Some(Spend { cost_usd: Some(cost), .. })) => {
                format!(", which may take ${cost:.4}")
            }
            (StopReason::MaxTokens, Some(needs)) => {
                format!(", which may take {} tokens", needs.usage.total_tokens())
            }
            _ => String::new(),
        };
        let owner = self.owner;
        match self.limit_uses().find(|limit_use| limit_use.reason == reason) {
            Some(LimitUse { used, limit, description, .. }) if used < limit => format!(
                "{owner} budget is spent ({description}; the rest cannot pay for another request{amount})"
            ),
            Some(LimitUse { description, .. }) => {
                format!("{owner} budget is spent ({description})")
            }
            None => format!("{owner} budget is spent"),
        }
    }

    /// Returns the use of each of the cost, token and turn limits that is set.
    fn limit_uses(&self) -> impl Iterator<Item = LimitUse> + use<> {
        let Self { budget, spent, .. } = self;
        let cost = budget.cost.map(f64::from).map(|limit| {
            let (used, description) = match spent.cost_usd {
                // A sum of floats may fall just short of a limit that it has reached.
                Some(used) => (used + 1e-9, format!("${used:.4} of ${limit}")),
                None => (limit, "the provider did not report its usage".into()),
            };
            LimitUse { reason: StopReason::MaxCost, used, limit, description }
        });
        let tokens = budget.tokens.map(|limit| LimitUse {
            reason: StopReason::MaxTokens,
            used: spent.usage.total_tokens() as f64,
            limit: limit.get() as f64,
            description: format!("{} of {limit} tokens", spent.usage.total_tokens()),
        });
        let turns = budget.turns.map(|limit| LimitUse {
            reason: StopReason::MaxTurns,
            used: spent.all_turns().into(),
            limit: limit.get().into(),
            description: format!("{} of {limit} turns", spent.all_turns()),
        });
        [cost, tokens, turns].into_iter().flatten()
    }

    /// Whether one more average turn would leave too little of a limit for another `request`.
    fn is_on_last_turn(&self, limit_use: &LimitUse, request: Spend) -> bool {
        let needed = match limit_use.reason {
            StopReason::MaxCost => request.cost_usd.unwrap_or_default(),
            StopReason::MaxTokens => request.usage.total_tokens() as f64,
            _ => 0.0,
        };
        let average_turn = limit_use.used / f64::from(self.spent.all_turns().max(1));
        limit_use.used + average_turn + needed >= limit_use.limit
    }
}

fn own_budget(RuleInput { state, budget, .. }: RuleInput<'_>) -> BudgetSnapshot {
    BudgetSnapshot { owner: "the", budget: *budget, spent: state.run.budget_spent() }
}

fn time_use(RuleInput { state, budget, now, .. }: RuleInput<'_>) -> Option<LimitUse> {
    let limit = budget.time?;
    let elapsed = state.run.elapsed(now);
    let elapsed_text = humantime::format_duration(Duration::from_secs(elapsed.as_secs()));
    Some(LimitUse {
        reason: StopReason::MaxTime,
        used: elapsed.as_secs_f64(),
        limit: limit.as_secs_f64(),
        description: format!("{elapsed_text} of {}", humantime::format_duration(limit)),
    })
}

pub(super) fn stop_if_spent(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    for budget in std::iter::once(&own_budget(rule_input)).chain(rule_input.shared_budgets) {
        if let Some((reason, message)) = budget.stop_reason() {
            return Some(RuleOutcome::stop(reason, message));
        }
    }
    time_left(rule_input)?.is_zero().then(|| stop_for_time_limit(rule_input))
}

/// Stops a run whose tools have used up its money or its tokens. The last turn's calls may finish.
pub fn stop_if_tools_overspent(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let own = own_budget(rule_input);
    let budgets = std::iter::once(&own).chain(rule_input.shared_budgets);
    let mut reached = budgets.filter_map(BudgetSnapshot::stop_reason);
    let (reason, message) = reached.find(|(reason, _)| *reason != StopReason::MaxTurns)?;
    Some(RuleOutcome::stop(reason, message))
}

pub(super) fn warn_if_nearly_spent(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    if rule_input.state.run.was_nudged(NudgeCause::Budget) {
        return None;
    }
    let text = format!(
        "This run's budget is nearly spent ({}), and it will then be stopped. Leave the work in a \
         sound state, and give your answer now, with what is left to do.",
        nearly_reached_limit(rule_input)?.description
    );
    Some(RuleOutcome::nudge(NudgeCause::Budget, text))
}

/// The run's own limits are near at [`WARN_AT`] or on their last turn. A shared limit is near only
/// on its last turn, because a small share of it may still be plenty.
fn nearly_reached_limit(rule_input: RuleInput<'_>) -> Option<LimitUse> {
    let request = rule_input.next_request;
    let own = own_budget(rule_input);
    for limit_use in own.limit_uses().chain(time_use(rule_input)) {
        if limit_use.used >= limit_use.limit * WARN_AT || own.is_on_last_turn(&limit_use, request) {
            return Some(limit_use);
        }
    }
    rule_input.shared_budgets.iter().find_map(|shared| {
        shared.limit_uses().find(|limit_use| shared.is_on_last_turn(limit_use, request))
    })
}

/// Returns the budget of a run that finishes the previous run. It keeps each earlier limit that
/// `new` does not replace. Earlier spending still counts, unless the user gives other limits or
/// continues past a limit that stopped the run. A repeated prompt does neither.
pub fn budget_to_finish(state: &State, new: RunBudget, is_repeat: bool) -> RunBudget {
    let has_ended = state.phase == Phase::Idle;
    if has_ended && state.outcome == Some(Outcome::Done) {
        return new;
    }

    let old = state.budget;
    let mut budget = RunBudget::new(new.given.or(old.given), new.configured.or(old.configured));
    let is_spent =
        matches!(state.outcome, Some(Outcome::Stopped { reason, .. }) if reason.is_budget());
    budget.continued = has_ended && (is_repeat || (!is_spent && budget.limits() == old.limits()));
    budget
}

/// Returns how much longer the run may go on, if it has a time limit.
pub fn time_left(rule_input: RuleInput<'_>) -> Option<Duration> {
    Some(rule_input.budget.time?.saturating_sub(rule_input.state.run.elapsed(rule_input.now)))
}

/// Stops a run whose time limit has passed.
pub fn stop_for_time_limit(rule_input: RuleInput<'_>) -> RuleOutcome {
    let limit = humantime::format_duration(rule_input.budget.time.unwrap_or_default());
    RuleOutcome::stop(StopReason::MaxTime, format!("the budget is spent (all of {limit})"))
}
