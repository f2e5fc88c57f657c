//! Budgets: a warning near the end, and no request past it.

use std::time::Duration;

use super::{Ruling, Situation};
use crate::{Cause, StopReason};

const WARN_AT: f64 = 0.8;

/// One budget, and how much of it is gone.
struct Gauge {
    reason: StopReason,
    used: f64,
    limit: f64,
    /// The same in words.
    reading: String,
}

fn gauges(Situation { state, budget, now, .. }: Situation<'_>) -> impl Iterator<Item = Gauge> {
    let (tally, elapsed) = (state.run.tally, state.run.elapsed(now));
    let gauge = |reason, used, limit, reading| Gauge { reason, used, limit, reading };
    let cost = budget.cost.map(|limit| match tally.cost_usd {
        // A sum of floats may fall just short of a limit that it has reached.
        Some(used) => {
            gauge(StopReason::MaxCost, used + 1e-9, limit.0, format!("${used:.4} of ${}", limit.0))
        }
        None => gauge(
            StopReason::MaxCost,
            limit.0,
            limit.0,
            "the provider did not report its usage".into(),
        ),
    });
    let tokens = budget.tokens.map(|limit| {
        let used = tally.usage.total_tokens();
        gauge(
            StopReason::MaxTokens,
            used as f64,
            limit.get() as f64,
            format!("{used} of {limit} tokens"),
        )
    });
    let turns = budget.turns.map(|limit| {
        let reading = format!("{} of {limit} turns", tally.turns);
        gauge(StopReason::MaxTurns, tally.turns.into(), limit.get().into(), reading)
    });
    let time = budget.time.map(|limit| {
        let used = Duration::from_secs(elapsed.as_secs());
        let [used, all] = [used, limit].map(humantime::format_duration);
        gauge(
            StopReason::MaxTime,
            elapsed.as_secs_f64(),
            limit.as_secs_f64(),
            format!("{used} of {all}"),
        )
    });
    [cost, tokens, turns, time].into_iter().flatten()
}

pub(super) fn stop_if_spent(situation: Situation<'_>) -> Option<Ruling> {
    let spent = gauges(situation).find(|gauge| gauge.used >= gauge.limit)?;
    Some(Ruling::stop(spent.reason, format!("the budget is spent ({})", spent.reading)))
}

/// Warns at four fifths, or sooner if one more average turn would use up the rest.
pub(super) fn warn(situation: Situation<'_>) -> Option<Ruling> {
    let run = &situation.state.run;
    let next = |used: f64| used + used / f64::from(run.tally.turns.max(1));
    let is_near =
        |gauge: &Gauge| gauge.used >= gauge.limit * WARN_AT || next(gauge.used) >= gauge.limit;
    let near = gauges(situation).find(is_near).filter(|_| !run.warned)?;
    let text = format!(
        "This run's budget is nearly spent ({}), and it will then be stopped. Leave the work in a \
         sound state, and give your answer now, with what is left to do.",
        near.reading
    );
    Some(Ruling::nudge(Cause::Budget, text))
}

/// How much longer the run may go on, if that is limited.
pub fn time_left(situation: Situation<'_>) -> Option<Duration> {
    Some(situation.budget.time?.saturating_sub(situation.state.run.elapsed(situation.now)))
}

/// Ends a run whose time has passed in the middle of something.
pub fn out_of_time(situation: Situation<'_>) -> Ruling {
    let limit = humantime::format_duration(situation.budget.time.unwrap_or_default());
    Ruling::stop(StopReason::MaxTime, format!("the budget is spent (all of {limit})"))
}
