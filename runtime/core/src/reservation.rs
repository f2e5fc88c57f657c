//! Reserves part of a budget for each request, so that concurrent requests cannot exceed the
//! budget.
//!
//! A request reserves its input, priced as uncached, and its output limit. The limit follows from
//! the request's share of the remaining budget. So a large budget delays no request, and a small
//! budget gives lower limits.

use serde::{Deserialize, Serialize};

use crate::limits::Budget;
use crate::{Spend, StopReason, Usage};

/// While other requests hold reservations, a request waits until it can reserve this much output,
/// because a truncated response is paid for twice.
const USUAL_OUTPUT_TOKENS: u64 = 4096;
/// A request takes only one of this many parts of its share, because more sessions may start.
const PARTS_OF_SHARE: u64 = 4;
/// The factor by which the remembered length of a long response decays with each later response.
const LONG_OUTPUT_DECAY: f64 = 0.95;
/// The output that is reserved for a model whose limit is unknown. No model writes more.
const MAX_OUTPUT_TOKENS: u64 = 128_000;
/// An output limit that nearly every model accepts. An unknown model gets more only when needed.
const ACCEPTED_OUTPUT_TOKENS: u64 = 8192;

/// The range of output tokens that a request can use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputNeed {
    /// The price of one output token, in US dollars.
    pub price: f64,
    /// With less than this, the request is not worth sending.
    pub least: u64,
    /// The amount to wait for, if the request is known to need more than usual.
    pub wanted: u64,
    /// The model's output limit, if known.
    pub most: Option<u64>,
}

impl OutputNeed {
    /// Returns the output limit that the request would have without a budget.
    pub fn max_or_default(&self) -> u64 {
        self.most.unwrap_or(MAX_OUTPUT_TOKENS)
    }
}

/// What a request needs from a budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestNeed {
    /// What the request may spend regardless of its output limit.
    pub fixed: Spend,
    /// The output, whose size the budget decides.
    pub output: OutputNeed,
}

impl RequestNeed {
    /// Returns the least that a budget must be able to pay for the request to be sent.
    pub fn min_spend(&self) -> Spend {
        self.with_output(self.output.least)
    }

    fn with_output(&self, output_tokens: u64) -> Spend {
        let cost = output_tokens as f64 * self.output.price;
        let mut total = self.fixed;
        total += Spend::new(0, Usage { output_tokens, ..Usage::default() }, Some(cost));
        total
    }
}

/// The result of trying to reserve part of a budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReservationDecision {
    /// The request may be sent.
    Granted {
        /// The request's output limit.
        output_tokens: u64,
        /// The amount to release when the request ends.
        reserved: Spend,
    },
    /// The reservation may succeed once other requests end.
    Wait,
    /// The named limit cannot pay for the request.
    Refused(StopReason),
}

/// What has been spent of one budget, and what is reserved.
#[derive(Clone, Copy, Debug)]
pub struct BudgetAccount {
    budget: Budget,
    spent: Spend,
    reserved: Spend,
    /// The output tokens of the longest recent response.
    long_output: f64,
}

impl BudgetAccount {
    /// Creates an account with nothing reserved.
    pub fn new(budget: Budget, spent: Spend) -> Self {
        Self { budget, spent: with_known_cost(spent), reserved: Spend::default(), long_output: 0.0 }
    }

    /// Returns what has been spent.
    pub fn spent(&self) -> Spend {
        self.spent
    }

    /// Adds the spending of one or more requests.
    pub fn charge(&mut self, spent: Spend) {
        self.spent += with_known_cost(spent);
        let output = spent.usage.output_tokens as f64 / f64::from(spent.all_turns().max(1));
        if output > 0.0 {
            self.long_output = output.max(self.long_output * LONG_OUTPUT_DECAY);
        }
    }

    /// Tries to reserve `need`. `sessions` is the number of sessions that share the budget.
    pub fn reserve(&mut self, need: &RequestNeed, sessions: usize) -> ReservationDecision {
        let (affordable, binding_limit) = self.affordable_output(need, self.spent, 1);
        let model_limit = need.output.max_or_default();
        if affordable < need.output.least.clamp(1, model_limit.max(1)) {
            return ReservationDecision::Refused(binding_limit);
        }

        let is_model_limit_known = need.output.most.is_some();
        let mut usual = USUAL_OUTPUT_TOKENS.max(2 * self.long_output as u64);
        if !is_model_limit_known && self.long_output as u64 <= ACCEPTED_OUTPUT_TOKENS {
            usual = usual.min(ACCEPTED_OUTPUT_TOKENS);
        }
        let wanted = usual.max(need.output.wanted).min(model_limit).min(affordable);
        let (unreserved, _) = self.affordable_output(need, self.committed(), 1);
        if self.reserved.turns > 0 && unreserved < wanted {
            return ReservationDecision::Wait;
        }

        let (share, _) = self.affordable_output(need, self.spent, sessions);
        let share = if sessions > 1 { share / PARTS_OF_SHARE } else { share };
        let mut output_tokens = share.min(unreserved).min(model_limit).max(wanted);
        if !is_model_limit_known && output_tokens < model_limit {
            output_tokens = output_tokens.min(wanted.max(ACCEPTED_OUTPUT_TOKENS));
        }

        let reserved = self.raise_to_mean(need.with_output(output_tokens));
        self.reserved += reserved;
        ReservationDecision::Granted { output_tokens, reserved }
    }

    /// Releases a reservation that [`reserve`](Self::reserve) made.
    pub fn release(&mut self, reserved: Spend) {
        // Each reservation counts one turn. Reset after the last, since float sums do not return to
        // zero.
        let rest = self.reserved.since(reserved);
        self.reserved = if rest.turns > 0 { rest } else { Spend::default() };
    }

    /// Whether `sessions` sessions could spend `each` apiece, on top of all reservations.
    pub fn has_room_for_all(&self, each: Spend, sessions: usize) -> bool {
        let need = RequestNeed { fixed: each, output: OutputNeed::default() };
        let (output_tokens, _) = self.affordable_output(&need, self.committed(), sessions);
        output_tokens > 0
    }

    /// Returns what has been spent or reserved.
    fn committed(&self) -> Spend {
        let mut committed = self.spent;
        committed += self.reserved;
        committed
    }

    /// Splits what remains after `used` into equal `parts`. Returns the output tokens that one part
    /// pays for, and the limit that binds first.
    fn affordable_output(
        &self,
        need: &RequestNeed,
        used: Spend,
        parts: usize,
    ) -> (u64, StopReason) {
        let parts = parts.max(1);
        let by_cost = self.budget.cost.map(|limit| {
            let left = (f64::from(limit) - used.cost_usd.unwrap_or_default()) / parts as f64;
            let for_output = left - need.fixed.cost_usd.unwrap_or_default();
            // A sum of floats may fall just short of a limit that it has reached.
            let tokens =
                if for_output > 1e-9 { (for_output + 1e-9) / need.output.price } else { 0.0 };
            (tokens as u64, StopReason::MaxCost)
        });
        let by_tokens = self.budget.tokens.map(|limit| {
            let left = limit.get().saturating_sub(used.usage.total_tokens()) / parts as u64;
            (left.saturating_sub(need.fixed.usage.total_tokens()), StopReason::MaxTokens)
        });
        let has_no_turn = self.budget.turns.is_some_and(|limit| used.all_turns() >= limit.get());
        let by_turns = has_no_turn.then_some((0, StopReason::MaxTurns));
        let limits = [by_turns, by_cost, by_tokens].into_iter().flatten();
        limits.min_by_key(|(tokens, _)| *tokens).unwrap_or((u64::MAX, StopReason::MaxCost))
    }

    /// Raises `estimate` to the mean spending of a turn, because a server may count more input than
    /// was estimated, or ignore the output limit.
    fn raise_to_mean(&self, estimate: Spend) -> Spend {
        let turns = self.spent.all_turns().max(1);
        let mean_tokens = self.spent.usage.total_tokens() / u64::from(turns);
        let mean_cost = self.spent.cost_usd.unwrap_or_default() / f64::from(turns);
        let input_tokens = estimate.usage.total_tokens().max(mean_tokens);
        let cost = estimate.cost_usd.unwrap_or_default().max(mean_cost);
        Spend::new(1, Usage { input_tokens, ..Usage::default() }, Some(cost))
    }
}

/// Counts an unknown cost as zero, so that it does not make a whole fleet's total unknown.
pub fn with_known_cost(mut spent: Spend) -> Spend {
    spent.cost_usd.get_or_insert_default();
    spent
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: f64 = 20e-6;

    fn account(dollars: f64) -> BudgetAccount {
        let budget = Budget { cost: dollars.try_into().ok(), ..Budget::default() };
        BudgetAccount::new(budget, Spend::default())
    }

    fn need(most: Option<u64>) -> RequestNeed {
        let fixed = Spend::new(1, Usage { input_tokens: 3000, ..Usage::default() }, Some(0.015));
        RequestNeed { fixed, output: OutputNeed { price: PRICE, least: 256, wanted: 0, most } }
    }

    fn output(decision: ReservationDecision) -> Option<u64> {
        match decision {
            ReservationDecision::Granted { output_tokens, .. } => Some(output_tokens),
            ReservationDecision::Wait | ReservationDecision::Refused(_) => None,
        }
    }

    #[test]
    fn a_session_alone_gets_all_that_is_left_up_to_the_models_limit() {
        let granted = |dollars| output(account(dollars).reserve(&need(Some(64_000)), 1));
        assert_eq!([5.0, 0.215, 0.025].map(granted), [Some(64_000), Some(10_000), Some(500)]);
        assert_eq!(
            account(0.02).reserve(&need(None), 1),
            ReservationDecision::Refused(StopReason::MaxCost)
        );
    }

    #[test]
    fn a_model_with_no_known_limit_gets_none_or_one_that_all_accept() {
        let granted = |dollars| output(account(dollars).reserve(&need(None), 1));
        assert_eq!([5.0, 1.0].map(granted), [Some(MAX_OUTPUT_TOKENS), Some(8192)]);
    }

    #[test]
    fn a_budget_that_cannot_reserve_the_models_limit_for_all_still_holds_none_up() {
        let mut account = account(207.5);
        for _ in 0..500 {
            assert_eq!(output(account.reserve(&need(Some(64_000)), 500)), Some(5000));
        }
    }

    #[test]
    fn sessions_that_start_one_after_another_leave_room_for_the_later_ones() {
        let mut account = account(10.0);
        for sessions in 1..=32 {
            assert!(output(account.reserve(&need(Some(64_000)), sessions)).is_some(), "{sessions}");
        }
    }

    #[test]
    fn requests_that_use_all_they_are_given_never_pass_the_budget() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let dollars = 0.05 + random.f64() * 20.0;
            let mut account = account(dollars);
            let sessions = random.usize(1..100);
            let need = need(Some(64_000));
            let mut in_flight = Vec::new();
            loop {
                let decision = account.reserve(&need, sessions);
                if let ReservationDecision::Granted { output_tokens, reserved } = decision {
                    in_flight.push((output_tokens, reserved));
                    if in_flight.len() < sessions && random.bool() {
                        continue;
                    }
                }
                let Some((limit, reserved)) = in_flight.pop() else {
                    assert_eq!(
                        decision,
                        ReservationDecision::Refused(StopReason::MaxCost),
                        "seed {seed}"
                    );
                    break;
                };
                account.charge(need.with_output(if random.bool() { limit } else { 100 }));
                account.release(reserved);
            }
            let spent = account.spent().cost_usd.unwrap();
            assert!((dollars - 0.021..=dollars + 1e-6).contains(&spent), "seed {seed}: {spent}");
        }
    }
}
