//! The router, which chooses among the user's models. Like the rules, it is a pure function of a
//! session's state. Each decision is journalled with its reason.

use std::sync::Arc;

pub use crate::event::{Route, RouteReason};
use crate::limits::Limits;
pub use crate::model::TaskKind;
use crate::model::{ModelTier, Profile};
use crate::{Failure, FailureKind, ModelName, State, Timestamp, text};

/// A model is adequate for a task if its pass rate is within this distance of the best model's.
const TOLERANCE: f64 = 0.1;
/// The least context that a typical turn reads.
const TURN_CONTEXT_TOKENS: u64 = 20_000;
/// What a typical turn adds to the context.
const TURN_ADDED_TOKENS: u64 = 2_000;
const TURN_OUTPUT_TOKENS: u64 = 500;
/// The number of turns in which a cheaper model must earn back the cache that a switch loses.
const HORIZON_TURNS: f64 = 10.0;
/// After this many failures in a row, the router fails over early if the lost cache costs little.
const EARLY_FAILOVER_FAILURES: usize = 3;
const EARLY_FAILOVER_CACHE_USD: f64 = 0.10;

/// A model that the router can choose.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The model's name.
    pub model: ModelName,
    /// The model's profile.
    pub profile: Arc<Profile>,
}

impl Candidate {
    /// Returns the measured pass rate, or else a guess that serves only to order the tiers.
    fn pass_rate(&self, task: TaskKind) -> f64 {
        if let Some(measured) = self.profile.success.get(&task) {
            return measured.0;
        }
        let guess_by_task_kind = match self.profile.tier {
            ModelTier::Small => [0.9, 0.6, 0.3],
            ModelTier::Medium => [0.95, 0.85, 0.6],
            ModelTier::Large => [0.95, 0.9, 0.8],
        };
        guess_by_task_kind[task as usize]
    }

    fn strength(&self) -> f64 {
        self.pass_rate(TaskKind::Hard)
    }

    /// Returns the cost of a typical turn. An unknown price counts as the highest.
    fn turn_cost(&self, context_tokens: u64) -> f64 {
        let Some(prices) = self.profile.prices else { return f64::INFINITY };
        let read_tokens = context_tokens.max(TURN_CONTEXT_TOKENS);
        prices.turn_cost(read_tokens, TURN_ADDED_TOKENS, TURN_OUTPUT_TOKENS)
    }
}

/// The inputs of a routing decision.
#[derive(Clone, Copy)]
pub struct Router<'a> {
    /// The session's state.
    pub state: &'a State,
    /// The models to choose from, in the user's order. There is at least one.
    pub candidates: &'a [Candidate],
    /// The providers that have recently stayed down for any session.
    pub down: &'a [String],
    /// The providers that were down long enough ago to be tried again.
    pub formerly_down: &'a [String],
    /// The current time.
    pub now: Timestamp,
}

impl<'a> Router<'a> {
    /// Chooses the model for a run that begins. Returns `None` if there is nothing new to record.
    /// `explores` is set for a type of agent that only searches.
    pub fn choose_for_run(self, prompt: Option<&str>, explores: bool) -> Option<Route> {
        let state = self.state;
        let prompt_kind = prompt.and_then(|prompt| TaskKind::classify(prompt, explores));
        let task = if state.is_between_tasks() {
            prompt_kind.or(state.routed_task)
        } else {
            // A prompt in the middle of a task may make it harder, but never easier.
            prompt_kind.max(state.routed_task)
        };
        let task = task.unwrap_or(TaskKind::Change);

        let mut available = self.available();
        if available.is_empty() {
            available = self.candidates.iter().collect();
        }
        let adequate = adequate_for(task, &available);
        let best = self.cheapest(&adequate, task)?;
        let kind = task.description();
        let choose = |choice, message| Some(self.route(choice, task, RouteReason::Task, message));

        let Some(current) = self.current().filter(|_| state.total.turns > 0) else {
            return choose(best, format!("the cheapest that should manage {kind}"));
        };
        if !adequate.iter().any(|candidate| candidate.model == current.model) {
            let provider = current.model.provider();
            if self.down.iter().any(|down| down == provider) {
                return choose(best, format!("{provider} has been down"));
            }
            return choose(best, format!("{} is not likely to manage {kind}", current.model));
        }

        let tokens = state.context.tokens;
        let gain = HORIZON_TURNS * (current.turn_cost(tokens) - best.turn_cost(tokens));
        let loss = self.cache_cost(best).unwrap_or(f64::INFINITY);
        let is_new_task =
            (state.is_between_tasks() && prompt_kind.is_some()) || state.routed_task.is_none();
        if is_new_task && gain > loss && best.model != current.model {
            let saving = format!("saves about ${gain:.2} for ${loss:.2} of lost cache");
            return choose(best, format!("it should manage {kind}, and {saving}"));
        }
        if state.routed_task == Some(task) {
            return None;
        }
        choose(current, format!("it should manage {kind}, and no change is worth the lost cache"))
    }

    /// Chooses the next stronger model if nudges have not helped the agent. The lost cache is
    /// ignored, because a stopped run costs more.
    pub fn escalate_if_stuck(self, limits: &Limits) -> Option<Route> {
        let symptom = self.stuck_symptom(limits)?;
        let current = self.current()?;

        let mut stronger = self.available();
        stronger.retain(|candidate| candidate.strength() > current.strength());
        let next_strength =
            stronger.iter().map(|candidate| candidate.strength()).reduce(f64::min)?;
        stronger.retain(|candidate| candidate.strength() <= next_strength);

        let task = self.task();
        let next = self.cheapest(&stronger, task)?;
        Some(self.route(next, task, RouteReason::Stuck, format!("{} {symptom}", current.model)))
    }

    /// Chooses a model of another provider after `failure`, if failing over is due.
    /// `is_last_attempt` means that the supervisor would otherwise give up.
    pub fn fail_over(self, failure: &Failure, is_last_attempt: bool) -> Option<Route> {
        if !is_worth_another_provider(failure) {
            return None;
        }
        let current = self.current()?;
        let provider = current.model.provider();

        let mut others = self.available();
        others.retain(|candidate| candidate.model.provider() != provider);
        if others.is_empty() && is_last_attempt && failure.kind.is_unavailability() {
            others = self.worth_retrying(provider, failure);
        }

        // The session may have moved up to a stronger model than its task alone would need.
        let mut peers = others.clone();
        peers.retain(|candidate| candidate.strength() >= current.strength());
        if peers.is_empty() {
            peers = adequate_for(TaskKind::Hard, &others);
        }
        let task = self.task();
        let next = self.cheapest(&peers, task)?;

        let failures = self.state.run.failures.len() + 1;
        let is_cheap = self.cache_cost(next).is_some_and(|cost| cost < EARLY_FAILOVER_CACHE_USD);
        let is_due = is_last_attempt || (failures >= EARLY_FAILOVER_FAILURES && is_cheap);
        if !is_due {
            return None;
        }
        let message = format!("{provider} gave no answer in {}", text::count(failures, "attempt"));
        Some(self.route(next, task, RouteReason::Outage, message))
    }

    fn stuck_symptom(self, limits: &Limits) -> Option<&'static str> {
        let run = &self.state.run;
        let nudged_at = limits.repeat_nudge.get().min(limits.repeat_stop.get() - 1);
        let almost_stopped = limits.silent_turns.get().saturating_sub(1).max(1);
        if run.repeats.nudged && run.repeats.count > nudged_at {
            Some("keeps repeating itself after a nudge")
        } else if run.empty_responses >= almost_stopped {
            Some("keeps giving empty responses")
        } else if run.truncated_responses >= almost_stopped {
            Some("keeps hitting its output limit")
        } else {
            None
        }
    }

    /// Returns the models of providers that were down, but may come back before `failed_provider`.
    /// If its failure will not end by itself, that includes the providers that are still down.
    fn worth_retrying(self, failed_provider: &str, failure: &Failure) -> Vec<&'a Candidate> {
        let still_down = if failure.kind.is_transient() { &[] } else { self.down };
        let is_worth_retrying = |candidate: &&Candidate| {
            let provider = candidate.model.provider();
            provider != failed_provider
                && self.formerly_down.iter().chain(still_down).any(|name| name == provider)
        };
        self.candidates.iter().filter(is_worth_retrying).collect()
    }

    fn task(self) -> TaskKind {
        self.state.routed_task.unwrap_or(TaskKind::Change)
    }

    fn current(self) -> Option<&'a Candidate> {
        let model = &self.state.setup.as_ref()?.model;
        self.candidates.iter().find(|candidate| candidate.model == *model)
    }

    /// Returns the models whose provider is up. Those whose window is too small for the context
    /// are left out, unless that leaves none.
    fn available(self) -> Vec<&'a Candidate> {
        let is_up = |candidate: &&Candidate| {
            let mut down = self.down.iter().chain(&self.state.run.abandoned_providers);
            !down.any(|provider| provider == candidate.model.provider())
        };
        let up: Vec<_> = self.candidates.iter().filter(is_up).collect();

        let mut large_enough = up.clone();
        large_enough.retain(|candidate| candidate.profile.window > self.state.context.tokens);
        if large_enough.is_empty() { up } else { large_enough }
    }

    /// Returns the model with the lowest cost for each solved task.
    fn cheapest(self, among: &[&'a Candidate], task: TaskKind) -> Option<&'a Candidate> {
        let cost = |candidate: &Candidate| {
            let pass_rate = candidate.pass_rate(task).max(f64::EPSILON);
            candidate.turn_cost(self.state.context.tokens) / pass_rate
        };
        among.iter().copied().min_by(|left, right| cost(left).total_cmp(&cost(right)))
    }

    /// Returns the extra cost of the next request on `next`, for losing the current model's cache.
    fn cache_cost(self, next: &Candidate) -> Option<f64> {
        let cache = self.state.cache;
        let loses_warm_cache = self.current().is_some_and(|current| {
            current.model != next.model
                && self.now.since(cache.last_used_at) < current.profile.cache_lifetime.into()
        });
        if !loses_warm_cache {
            return Some(0.0);
        }
        Some(next.profile.prices?.miss_cost(cache.tokens))
    }

    fn route(self, to: &Candidate, task: TaskKind, reason: RouteReason, message: String) -> Route {
        Route {
            from: self.state.setup.as_ref().map(|setup| setup.model.clone()),
            to: to.model.clone(),
            task: Some(task),
            reason,
            message,
            cache_cost_usd: self.cache_cost(to),
        }
    }
}

/// Returns the models that are nearly as likely to solve `task` as the best of them.
fn adequate_for<'a>(task: TaskKind, among: &[&'a Candidate]) -> Vec<&'a Candidate> {
    let best = among.iter().map(|candidate| candidate.pass_rate(task)).fold(0.0, f64::max);
    among
        .iter()
        .copied()
        .filter(|candidate| candidate.pass_rate(task) >= best - TOLERANCE)
        .collect()
}

/// Whether the request that ended in `failure` may go to another provider.
fn is_worth_another_provider(failure: &Failure) -> bool {
    match failure.kind {
        FailureKind::Passing
        | FailureKind::Throttled
        | FailureKind::Unreachable
        | FailureKind::Deadline
        | FailureKind::Unusable
        | FailureKind::Quota
        | FailureKind::Unauthorized => true,
        // Any other rejection may be a policy block in words that Troupe does not recognize.
        FailureKind::Permanent => failure.provider_fault.is_some(),
        FailureKind::Blocked
        | FailureKind::OutputLimited
        | FailureKind::Overflow
        | FailureKind::PromptCut
        | FailureKind::StaleReasoning
        | FailureKind::UnusableSummary => false,
    }
}
