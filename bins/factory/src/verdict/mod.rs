//! Comparing two variants pair by pair, and saying whether one is better.

use std::collections::{BTreeMap, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conduct::Snag;
use crate::report::{Tone, figures};
use crate::stats::{holm, sign_test};
use crate::trials::{Grade, Trial};

/// The chance that two variants which are the same are called different.
pub(crate) const ALPHA: f64 = 0.05;
/// Harm needs less proof than help: a two-sided p-value below this keeps a change from being better.
const DOUBT: f64 = 0.2;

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
    fn of(self, trial: &Trial) -> Option<f64> {
        let count = |snag| Some(trial.friction.count(snag).into());
        match self {
            Self::PassRate => Some(f64::from(trial.grade == Grade::Passed)),
            Self::Cost => trial.cost_usd,
            Self::Tokens => Some(trial.tokens as f64),
            Self::Requests => Some(trial.requests.into()),
            Self::Time => Some(trial.seconds),
            Self::ToolErrors => count(Snag::ToolError),
            Self::Nudges => count(Snag::Nudge),
            Self::Stops => count(Snag::Stop),
            Self::CacheBreaks => count(Snag::CacheBreak),
            Self::Polls => count(Snag::Poll),
        }
    }

    /// Giving up is cheap, so these compare only work that was done.
    fn is_spending(self) -> bool {
        matches!(self, Self::Cost | Self::Tokens | Self::Requests | Self::Time)
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::PassRate => figures::percent(value),
            Self::Cost => figures::dollars(value),
            Self::Tokens => figures::amount(value),
            Self::Time => figures::seconds(value),
            _ => format!("{value:.2}"),
        }
    }
}

/// The trials of two variants that had the same task, model and number.
pub(crate) struct Pairs<'a>(Vec<[&'a Trial; 2]>);

/// Two variants on one metric.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contrast {
    pub(crate) metric: Metric,
    pub(crate) tasks: usize,
    pub(crate) pairs: usize,
    /// The mean of each, if there are any pairs.
    pub(crate) means: Option<[f64; 2]>,
    /// The pairs in which the second did better, and worse.
    pub(crate) wins: usize,
    pub(crate) losses: usize,
    pub(crate) p_value: f64,
    /// Whether the second would win still with any one task left out.
    is_broad: bool,
}

impl<'a> Pairs<'a> {
    pub(crate) fn of(trials: impl Iterator<Item = &'a Trial>, [first, second]: [&str; 2]) -> Self {
        let graded = Vec::from_iter(trials.filter(|it| it.grade != Grade::Lost));
        let key = |it: &'a Trial| (&it.slot.task, &it.slot.model, it.slot.number);
        let of = |name| graded.iter().copied().filter(move |it| it.slot.variant == name);
        let seconds = HashMap::<_, _>::from_iter(of(second).map(|it| (key(it), it)));
        Self(of(first).filter_map(|it| Some([it, *seconds.get(&key(it))?])).collect())
    }

    pub(crate) fn contrast(&self, metric: Metric) -> Contrast {
        let cell = |[it, _]: &[&'a Trial; 2]| (&it.slot.task, &it.slot.model);
        let failed = self.0.iter().filter(|pair| pair.iter().any(|it| it.grade != Grade::Passed));
        let failed = HashSet::<_>::from_iter(failed.map(cell).filter(|_| metric.is_spending()));
        let counted = self.0.iter().filter(|pair| !failed.contains(&cell(pair)));
        let values = Vec::from_iter(counted.filter_map(|[first, second]| {
            Some((&first.slot.task, [metric.of(first)?, metric.of(second)?]))
        }));
        let (mut leads, mut wins, mut losses) = (BTreeMap::<_, i64>::new(), 0, 0);
        for &(task, values) in &values {
            let lead = lead(metric, values);
            *leads.entry(task).or_default() += lead;
            (wins, losses) = (wins + usize::from(lead > 0), losses + usize::from(lead < 0));
        }
        let mean =
            |side: usize| values.iter().map(|it| it.1[side]).sum::<f64>() / values.len() as f64;
        Contrast {
            metric,
            tasks: leads.len(),
            pairs: values.len(),
            means: (!values.is_empty()).then(|| [mean(0), mean(1)]),
            wins,
            losses,
            p_value: sign_test(wins, losses),
            is_broad: leads.values().all(|lead| wins as i64 - losses as i64 - lead > 0),
        }
    }
}

/// 1 if the second value is the better, -1 if it is the worse, or 0.
fn lead(metric: Metric, [first, second]: [f64; 2]) -> i64 {
    // Equal costs may differ in their last digits.
    let rise = i64::from(second > first + 1e-12) - i64::from(second < first - 1e-12);
    if metric == Metric::PassRate { rise } else { -rise }
}

impl Contrast {
    /// Which way both the pairs and the means point, or 0 if they disagree.
    pub(crate) fn direction(&self) -> i64 {
        let pairs = self.wins.cmp(&self.losses) as i64;
        if self.means.is_some_and(|it| lead(self.metric, it) == pairs) { pairs } else { 0 }
    }

    /// The two means, and the change from one to the other.
    pub(crate) fn shown(&self) -> String {
        let change = self.change().filter(|_| self.metric.is_spending());
        let change = change.map(|it| format!(" ({})", figures::change(it))).unwrap_or_default();
        figures::or_dash(
            self.means.map(|means| means.map(|it| self.metric.show(it)).join(" → ") + &change),
        )
    }

    /// The second's mean against the first's, as a share of that.
    pub(crate) fn change(&self) -> Option<f64> {
        self.means.map(|[first, second]| second / first - 1.0).filter(|it| it.is_finite())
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
    /// Whether there are signs of harm, proven or not.
    pub(crate) is_doubtful: bool,
    /// The metric that it should move, then the pass rate if that is another.
    pub(crate) contrasts: Vec<Contrast>,
}

/// The verdict on a change, and on each family. All their tests together err by at most `alpha`.
pub(crate) fn judge(
    families: &BTreeMap<String, Pairs<'_>>,
    metric: Metric,
    alpha: f64,
) -> (Verdict, Vec<Effect>) {
    let mut metrics = vec![metric, Metric::PassRate];
    metrics.dedup();
    let contrasts = Vec::from_iter(
        families.values().flat_map(|pairs| metrics.iter().map(|&it| pairs.contrast(it))),
    );
    let stand = holm(&Vec::from_iter(contrasts.iter().map(|it| it.p_value)), alpha);
    let found = contrasts.chunks(metrics.len()).zip(stand.chunks(metrics.len()));
    let effects = Vec::from_iter(families.keys().zip(found).map(|(family, (contrasts, stand))| {
        let harms = contrasts.iter().zip(stand).filter(|(it, _)| it.direction() < 0);
        let is_doubtful = harms.clone().any(|(it, _)| it.p_value < DOUBT);
        let is_helped = stand[0] && contrasts[0].direction() > 0 && contrasts[0].is_broad;
        let verdict = match is_helped && !is_doubtful {
            _ if harms.clone().any(|(_, stands)| *stands) => Verdict::Worse,
            true => Verdict::Better,
            false => Verdict::NotEnoughEvidence,
        };
        Effect { family: family.clone(), verdict, is_doubtful, contrasts: contrasts.into() }
    }));
    let any = |verdict| effects.iter().any(|it| it.verdict == verdict);
    // A family whose trials were all lost has not been tried.
    let is_safe = |it: &Effect| !it.is_doubtful && it.contrasts.iter().any(|it| it.pairs > 0);
    let verdict = match any(Verdict::Better) {
        _ if any(Verdict::Worse) => Verdict::Worse,
        true if effects.iter().all(is_safe) => Verdict::Better,
        _ => Verdict::NotEnoughEvidence,
    };
    (verdict, effects)
}

#[cfg(test)]
mod tests;
