//! Compares two variants pair by pair, and decides whether the second is better.

pub(crate) mod stats;

use std::collections::{BTreeMap, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stats::{holm, sign_test};

use crate::report::{Tone, format};
use crate::session_stats::FrictionKind;
use crate::trials::{Grade, Trial};

/// The significance level: the chance that two equal variants are called different.
pub(crate) const ALPHA: f64 = 0.05;
/// Harm needs less proof than help: a two-sided p-value below this keeps a change from being better.
const HARM_ALPHA: f64 = 0.2;

/// What a change should move. All but the pass rate should fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Metric {
    PassRate,
    Cost,
    Tokens,
    Requests,
    Time,
    ToolErrors,
    Nudges,
    Stops,
    CacheBreaks,
    Polls,
}

impl Metric {
    fn measure(self, trial: &Trial) -> Option<f64> {
        let count = |kind| Some(trial.friction.count(kind).into());
        match self {
            Self::PassRate => Some(f64::from(trial.grade == Grade::Passed)),
            Self::Cost => trial.cost_usd,
            Self::Tokens => Some(trial.tokens as f64),
            Self::Requests => Some(trial.requests.into()),
            Self::Time => Some(trial.seconds),
            Self::ToolErrors => count(FrictionKind::ToolError),
            Self::Nudges => count(FrictionKind::Nudge),
            Self::Stops => count(FrictionKind::Stop),
            Self::CacheBreaks => count(FrictionKind::CacheBreak),
            Self::Polls => count(FrictionKind::Poll),
        }
    }

    /// Giving up is cheap, so these metrics are compared only on tasks that always passed.
    fn is_spending(self) -> bool {
        matches!(self, Self::Cost | Self::Tokens | Self::Requests | Self::Time)
    }

    fn format(self, value: f64) -> String {
        match self {
            Self::PassRate => format::percent(value),
            Self::Cost => format::dollars(value),
            Self::Tokens => format::compact_count(value),
            Self::Time => format::seconds(value),
            _ => format!("{value:.2}"),
        }
    }
}

/// The trials of two variants that had the same task, model and number.
pub(crate) struct Pairs<'a>(Vec<[&'a Trial; 2]>);

/// The comparison of two variants on one metric.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contrast {
    pub(crate) metric: Metric,
    pub(crate) tasks: usize,
    pub(crate) pairs: usize,
    /// The mean of each variant, if there are any pairs.
    pub(crate) means: Option<[f64; 2]>,
    /// The number of pairs in which the second variant did better.
    pub(crate) wins: usize,
    pub(crate) losses: usize,
    pub(crate) p_value: f64,
    /// Whether the second variant would still win with any one task left out.
    is_broad: bool,
}

impl<'a> Pairs<'a> {
    /// Pairs the graded trials of the variants named `first` and `second`.
    pub(crate) fn new(trials: impl Iterator<Item = &'a Trial>, [first, second]: [&str; 2]) -> Self {
        let graded: Vec<_> = trials.filter(|trial| trial.grade != Grade::Lost).collect();
        let key = |trial: &'a Trial| (&trial.slot.task, &trial.slot.model, trial.slot.number);
        let in_variant =
            |name| graded.iter().copied().filter(move |trial| trial.slot.variant == name);
        let partners: HashMap<_, _> = in_variant(second).map(|trial| (key(trial), trial)).collect();
        let pairs =
            in_variant(first).filter_map(|trial| Some([trial, *partners.get(&key(trial))?]));
        Self(pairs.collect())
    }

    pub(crate) fn contrast(&self, metric: Metric) -> Contrast {
        let measured = self.measure(metric);
        let mut wins = 0;
        let mut losses = 0;
        let mut lead_by_task = BTreeMap::<_, i64>::new();
        for &(task, values) in &measured {
            let improvement = improvement(metric, values);
            *lead_by_task.entry(task).or_default() += improvement;
            wins += usize::from(improvement > 0);
            losses += usize::from(improvement < 0);
        }

        let total_lead = wins as i64 - losses as i64;
        let mean = |side: usize| {
            measured.iter().map(|(_, values)| values[side]).sum::<f64>() / measured.len() as f64
        };
        Contrast {
            metric,
            tasks: lead_by_task.len(),
            pairs: measured.len(),
            means: (!measured.is_empty()).then(|| [mean(0), mean(1)]),
            wins,
            losses,
            p_value: sign_test(wins, losses),
            is_broad: lead_by_task.values().all(|lead| total_lead - lead > 0),
        }
    }

    /// Returns the task and the two values of each pair that counts for `metric`.
    fn measure(&self, metric: Metric) -> Vec<(&'a str, [f64; 2])> {
        let mut excluded = HashSet::new();
        for trial in self.0.iter().flatten() {
            if metric.is_spending() && trial.grade != Grade::Passed {
                excluded.insert((&trial.slot.task, &trial.slot.model));
            }
        }

        let mut measured = Vec::new();
        for &[first, second] in &self.0 {
            if !excluded.contains(&(&first.slot.task, &first.slot.model))
                && let (Some(before), Some(after)) = (metric.measure(first), metric.measure(second))
            {
                measured.push((first.slot.task.as_str(), [before, after]));
            }
        }
        measured
    }
}

/// Returns 1 if the second value is better, -1 if it is worse, and 0 for a tie.
fn improvement(metric: Metric, [first, second]: [f64; 2]) -> i64 {
    // Equal costs may differ in their last digits.
    let rise = i64::from(second > first + 1e-12) - i64::from(second < first - 1e-12);
    if metric == Metric::PassRate { rise } else { -rise }
}

impl Contrast {
    /// Returns 1 if both the pairs and the means favour the second variant, -1 if both favour the
    /// first, and otherwise 0.
    pub(crate) fn direction(&self) -> i64 {
        let by_pairs = self.wins.cmp(&self.losses) as i64;
        let means_agree =
            self.means.is_some_and(|means| improvement(self.metric, means) == by_pairs);
        if means_agree { by_pairs } else { 0 }
    }

    /// Formats the two means, with the relative change if the metric is a kind of spending.
    pub(crate) fn format_means(&self) -> String {
        let Some([first, second]) = self.means else { return format::or_dash(None) };
        let mut text = format!("{} → {}", self.metric.format(first), self.metric.format(second));
        let change = second / first - 1.0;
        if self.metric.is_spending() && change.is_finite() {
            text += &format!(" ({})", format::percent_change(change));
        }
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Better,
    Worse,
    NotEnoughEvidence,
}

impl Verdict {
    pub(crate) fn tone(self) -> Tone {
        match self {
            Self::Better => Tone::Good,
            Self::Worse => Tone::Bad,
            Self::NotEnoughEvidence => Tone::Unsure,
        }
    }
}

/// What a change did to the models of one family.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub(crate) family: String,
    pub(crate) verdict: Verdict,
    /// Whether there are signs of harm, significant or not.
    pub(crate) is_doubtful: bool,
    /// The proposal's target metric, followed by the pass rate unless that is the target.
    pub(crate) contrasts: Vec<Contrast>,
}

impl Effect {
    /// `significant` says of each contrast whether it passed Holm's test.
    fn new(family: &str, contrasts: &[Contrast], significant: &[bool]) -> Self {
        let mut is_doubtful = false;
        let mut is_harmed = false;
        for (contrast, &is_significant) in contrasts.iter().zip(significant) {
            if contrast.direction() < 0 {
                is_doubtful |= contrast.p_value < HARM_ALPHA;
                is_harmed |= is_significant;
            }
        }

        let target = &contrasts[0];
        let is_helped = significant[0] && target.direction() > 0 && target.is_broad;
        let verdict = if is_harmed {
            Verdict::Worse
        } else if is_helped && !is_doubtful {
            Verdict::Better
        } else {
            Verdict::NotEnoughEvidence
        };
        Self { family: family.into(), verdict, is_doubtful, contrasts: contrasts.into() }
    }

    /// A family whose trials were all lost has not been tried, so it is not known to be safe.
    fn is_safe(&self) -> bool {
        !self.is_doubtful && self.contrasts.iter().any(|contrast| contrast.pairs > 0)
    }
}

/// Returns the verdict on a change, and its effect on each family. The chance of any false positive
/// among all the tests is at most `alpha`.
pub(crate) fn judge(
    families: &BTreeMap<String, Pairs<'_>>,
    target: Metric,
    alpha: f64,
) -> (Verdict, Vec<Effect>) {
    let mut metrics = vec![target, Metric::PassRate];
    metrics.dedup();
    let mut contrasts = Vec::new();
    for pairs in families.values() {
        contrasts.extend(metrics.iter().map(|&metric| pairs.contrast(metric)));
    }
    let p_values: Vec<_> = contrasts.iter().map(|contrast| contrast.p_value).collect();
    let significant = holm(&p_values, alpha);

    let mut effects = Vec::new();
    for (index, family) in families.keys().enumerate() {
        let range = index * metrics.len()..(index + 1) * metrics.len();
        effects.push(Effect::new(family, &contrasts[range.clone()], &significant[range]));
    }

    let any_is = |verdict| effects.iter().any(|effect| effect.verdict == verdict);
    let verdict = if any_is(Verdict::Worse) {
        Verdict::Worse
    } else if any_is(Verdict::Better) && effects.iter().all(Effect::is_safe) {
        Verdict::Better
    } else {
        Verdict::NotEnoughEvidence
    };
    (verdict, effects)
}

#[cfg(test)]
mod tests;
