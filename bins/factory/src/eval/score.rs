//! The figures of an evaluation: each model's score in each variant, and comparisons with the baseline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use troupe_actors::ModelName;

use crate::report::format::{compact_count, dollars, or_dash, p_value, percent, seconds};
use crate::runs::BASELINE;
use crate::trials::{Grade, Trial};
use crate::verdict::stats::pass_rate;
use crate::verdict::{Contrast, Metric, Pairs};

/// How one model did in one variant.
#[derive(Serialize, Deserialize)]
pub(super) struct Score {
    pub(super) model: ModelName,
    pub(super) variant: String,
    pub(super) graded: usize,
    passed: usize,
    /// The number of attempts that were lost and run again. They count in no other figure.
    lost: usize,
    lost_cost_usd: Option<f64>,
    pub(super) pass_rate: Option<f64>,
    /// The 95% interval of the pass rate.
    pub(super) interval: Option<[f64; 2]>,
    pub(super) per_trial: Option<Spending>,
    /// The spending of all graded trials, failures included, divided by the number that passed.
    per_pass: Option<Spending>,
}

impl Score {
    pub(super) const HEADINGS: [&str; 10] = [
        "Model",
        "Variant",
        "Passed",
        "Rate",
        "95% interval",
        "Cost",
        "Tokens",
        "Requests",
        "Time",
        "Lost",
    ];

    pub(super) fn new(model: &ModelName, variant: &str, trials: &[Trial]) -> Self {
        let (lost, graded): (Vec<_>, Vec<_>) = trials
            .iter()
            .filter(|trial| trial.slot.model == *model && trial.slot.variant == variant)
            .partition(|trial| trial.grade == Grade::Lost);
        let passed = graded.iter().filter(|trial| trial.grade == Grade::Passed).count();
        let (pass_rate, interval) = pass_rate(&count_by_task(graded.iter().copied())).unzip();
        Self {
            model: model.clone(),
            variant: variant.into(),
            graded: graded.len(),
            passed,
            lost: lost.len(),
            lost_cost_usd: total_cost(&lost),
            pass_rate,
            interval,
            per_trial: Spending::divide(&graded, graded.len()),
            per_pass: Spending::divide(&graded, passed),
        }
    }

    /// Whether `trial` has this score's model and variant.
    pub(super) fn covers(&self, trial: &Trial) -> bool {
        trial.slot.model == self.model && trial.slot.variant == self.variant
    }

    pub(super) fn name(&self) -> String {
        format!("{}, {}", self.model, self.variant)
    }

    pub(super) fn summary(&self) -> String {
        format!("{} passed {} of {}", self.model, self.passed, self.graded)
    }

    pub(super) fn row(&self) -> [String; 10] {
        let lost = match self.lost_cost_usd {
            Some(cost) if cost > 0.0 => format!("{} ({})", self.lost, dollars(cost)),
            _ => self.lost.to_string(),
        };
        [
            self.model.to_string(),
            self.variant.clone(),
            format!("{}/{}", self.passed, self.graded),
            or_dash(self.pass_rate.map(percent)),
            or_dash(self.interval.map(|bounds| bounds.map(percent).join(" to "))),
            or_dash(self.per_pass.and_then(|spent| spent.cost_usd).map(dollars)),
            or_dash(self.per_pass.map(|spent| compact_count(spent.tokens))),
            or_dash(self.per_pass.map(|spent| format!("{:.1}", spent.requests))),
            or_dash(self.per_pass.map(|spent| seconds(spent.seconds))),
            lost,
        ]
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Spending {
    pub(super) cost_usd: Option<f64>,
    pub(super) tokens: f64,
    requests: f64,
    pub(super) seconds: f64,
}

impl Spending {
    /// Divides what `trials` spent by `count`, unless that is zero.
    fn divide(trials: &[&Trial], count: usize) -> Option<Self> {
        if count == 0 {
            return None;
        }
        let count = count as f64;
        let share =
            |value: fn(&Trial) -> f64| trials.iter().copied().map(value).sum::<f64>() / count;
        Some(Self {
            cost_usd: total_cost(trials).map(|cost| cost / count),
            tokens: share(|trial| trial.tokens as f64),
            requests: share(|trial| trial.requests.into()),
            seconds: share(|trial| trial.seconds),
        })
    }
}

/// Returns `None` if the cost of any trial is unknown.
fn total_cost(trials: &[&Trial]) -> Option<f64> {
    // The sum of no floats is -0.0, which would be stored and shown with its sign.
    trials.iter().map(|trial| trial.cost_usd).sum::<Option<f64>>().map(f64::abs)
}

/// Counts the passes and the graded trials of each task.
pub(super) fn count_by_task<'a>(trials: impl Iterator<Item = &'a Trial>) -> Vec<(u32, u32)> {
    let mut tasks = BTreeMap::<_, (u32, u32)>::new();
    for trial in trials.filter(|trial| trial.grade != Grade::Lost) {
        let (passed, graded) = tasks.entry(&trial.slot.task).or_default();
        *passed += u32::from(trial.grade == Grade::Passed);
        *graded += 1;
    }
    tasks.into_values().collect()
}

/// A variant against the baseline, on one model.
#[derive(Serialize, Deserialize)]
pub(super) struct Comparison {
    model: ModelName,
    variant: String,
    pass_rate: Contrast,
    /// Cost and tokens cover only the tasks that both variants always passed.
    cost: Contrast,
    tokens: Contrast,
}

impl Comparison {
    pub(super) const HEADINGS: [&str; 8] =
        ["Model", "Variant", "Pass rate", "p", "Tasks both always passed", "Cost", "p", "Tokens"];

    pub(super) fn new(model: &ModelName, variant: &str, trials: &[Trial]) -> Self {
        let of_model = trials.iter().filter(|trial| trial.slot.model == *model);
        let pairs = Pairs::new(of_model, [BASELINE, variant]);
        Self {
            model: model.clone(),
            variant: variant.into(),
            pass_rate: pairs.contrast(Metric::PassRate),
            cost: pairs.contrast(Metric::Cost),
            tokens: pairs.contrast(Metric::Tokens),
        }
    }

    pub(super) fn row(&self) -> [String; 8] {
        let p_cell =
            |contrast: &Contrast| or_dash(contrast.means.map(|_| p_value(contrast.p_value)));
        [
            self.model.to_string(),
            self.variant.clone(),
            self.pass_rate.format_means(),
            p_cell(&self.pass_rate),
            self.tokens.tasks.to_string(),
            self.cost.format_means(),
            p_cell(&self.cost),
            self.tokens.format_means(),
        ]
    }
}
