//! `factory eval`: tasks × models × variants × trials.

mod report;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use troupe_actors::router::{Measured, TaskKind};
use troupe_actors::{ModelName, Outcome, Tally};

use crate::error::{Error, Result};
use crate::runs::{RESULT, Run, replace};
use crate::stats::pass_rate;
use crate::tasks::{Proof, Suite};
use crate::trials::{Grade, Slot, Trial};
use crate::variant::BASELINE;
use crate::verdict::{Contrast, Metric, Pairs};
use crate::work::Work;
use crate::{Trials, Variant};

const TRIALS: u32 = 3;
/// Fewer tasks of a kind say too little to route by.
const ROUTER_TASKS: usize = 3;

/// What is fixed when the run begins.
#[derive(Serialize, Deserialize)]
struct Design {
    suite: Suite,
    models: Vec<ModelName>,
    slots: Vec<Slot>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Evaluation {
    pub(crate) scores: Vec<Score>,
    comparisons: Vec<Comparison>,
    /// What the router has been told.
    routed: Vec<Chance>,
    pub(crate) tasks: Vec<Proof>,
    pub(crate) sources: Vec<PathBuf>,
    planned: usize,
    pub(crate) trials: Vec<Trial>,
    spent: Tally,
    /// Set if it was cut short, and these are the trials so far.
    pub(crate) stopped: Option<Outcome>,
}

/// How one model did in one variant.
#[derive(Serialize, Deserialize)]
pub(crate) struct Score {
    model: ModelName,
    variant: String,
    graded: usize,
    passed: usize,
    /// Trials that were lost and run again, with what they cost. They are in no other figure.
    lost: usize,
    lost_cost_usd: Option<f64>,
    pass_rate: Option<f64>,
    interval: Option<[f64; 2]>,
    per_trial: Option<Spending>,
    /// All that was spent, on failures too, over the trials that passed.
    per_pass: Option<Spending>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Spending {
    cost_usd: Option<f64>,
    tokens: f64,
    requests: f64,
    seconds: f64,
}

/// A variant against the baseline, on one model.
#[derive(Serialize, Deserialize)]
struct Comparison {
    model: ModelName,
    variant: String,
    pass_rate: Contrast,
    /// Over the tasks that both always passed.
    cost: Contrast,
    tokens: Contrast,
}

#[derive(Serialize, Deserialize)]
struct Chance {
    model: ModelName,
    kind: TaskKind,
    success: f64,
}

pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    trials: &Trials,
    others: &[Variant],
    feeds_router: bool,
) -> Result<Evaluation> {
    if let Some(finished) = run.read(RESULT)? {
        return Ok(finished);
    }
    // A fault in that file is better found before the trials than after.
    if feeds_router {
        measured(work)?;
    }
    let variants = [&[Variant::named(BASELINE)], others].concat();
    let design = run.once("design.json", Design::new(work, run, trials, &variants)).await?;
    let stopped = match design.suite.conduct(work, run, &design.slots, &variants).await {
        Err(Error::Stopped { outcome, .. }) => Some(outcome),
        other => other.map(|()| None)?,
    };
    let mut evaluation = Evaluation::of(design, &variants, Trial::all(run)?, work.spent()?);
    evaluation.stopped = stopped;
    if evaluation.stopped.is_none() && evaluation.ungraded() == 0 {
        if feeds_router {
            evaluation.feed_router(work)?;
        }
        run.write(RESULT, &evaluation)?;
        Suite::discard(run)?;
    }
    Ok(evaluation)
}

impl Design {
    async fn new(
        work: &Work<'_>,
        run: &Run,
        trials: &Trials,
        variants: &[Variant],
    ) -> Result<Self> {
        let mut models = Vec::new();
        let named = trials.models.iter().cloned().map(Some);
        for model in named.chain(trials.models.is_empty().then_some(None)) {
            let model = match model {
                Some(auto) if auto.is_auto() => auto,
                model => work.wording(&model)?.setup.model.clone(),
            };
            models.extend((!models.contains(&model)).then_some(model));
        }
        let names = Vec::from_iter(variants.iter().map(|it| &*it.name));
        for (index, variant) in variants.iter().enumerate() {
            if names[..index].contains(&names[index]) {
                return Err(Error::Refused(format!("two variants are called `{}`", variant.name)));
            }
            work.options_for(variant)?;
        }
        let suite = Suite::gather(work, run, &trials.tasks, &trials.only, &[]).await?;
        let count = trials.count.map_or(TRIALS, u32::from);
        let slots = Slot::interleaved(&suite.fit(work).await?, &models, &names, count)?;
        Ok(Self { suite, models, slots })
    }
}

impl Evaluation {
    fn of(design: Design, variants: &[Variant], trials: Vec<Trial>, spent: Tally) -> Self {
        let (mut scores, mut comparisons) = (Vec::new(), Vec::new());
        for model in &design.models {
            let own = trials.iter().filter(|it| it.slot.model == *model);
            for Variant { name, .. } in variants {
                let (model, variant) = (model.clone(), name.clone());
                if name != BASELINE {
                    let pairs = Pairs::of(own.clone(), [BASELINE, name]);
                    let [pass_rate, cost, tokens] =
                        [Metric::PassRate, Metric::Cost, Metric::Tokens]
                            .map(|it| pairs.contrast(it));
                    let (model, variant) = (model.clone(), variant.clone());
                    comparisons.push(Comparison { model, variant, pass_rate, cost, tokens });
                }
                scores.push(Score::of(
                    model,
                    variant,
                    own.clone().filter(|it| it.slot.variant == *name),
                ));
            }
        }
        let (Suite { sources, proofs: tasks }, planned) = (design.suite, design.slots.len());
        Self {
            scores,
            comparisons,
            routed: Vec::new(),
            tasks,
            sources,
            planned,
            trials,
            spent,
            stopped: None,
        }
    }

    pub(crate) fn ungraded(&self) -> usize {
        self.planned.saturating_sub(self.scores.iter().map(|it| it.graded).sum())
    }

    fn feed_router(&mut self, work: &Work<'_>) -> Result<()> {
        let kinds =
            BTreeMap::from_iter(self.tasks.iter().filter_map(|it| Some((&it.task, it.kind?))));
        for Score { model, .. } in
            self.scores.iter().filter(|it| it.variant == BASELINE && !it.model.is_auto())
        {
            let own = self
                .trials
                .iter()
                .filter(|it| it.slot.model == *model && it.slot.variant == BASELINE);
            for kind in [TaskKind::Lookup, TaskKind::Change, TaskKind::Hard] {
                let tasks =
                    by_task(own.clone().filter(|it| kinds.get(&it.slot.task) == Some(&kind)));
                let rate = pass_rate(&tasks).filter(|_| tasks.len() >= ROUTER_TASKS);
                self.routed.extend(rate.map(|(success, _)| Chance {
                    model: model.clone(),
                    kind,
                    success,
                }));
            }
        }
        if self.routed.is_empty() {
            return Ok(());
        }
        let path = Measured::path(&work.factory.home);
        let mut measured = measured(work)?;
        self.routed.iter().for_each(|it| measured.set(&it.model, it.kind, it.success));
        replace(&path, serde_json::to_vec_pretty(&measured).map_err(Error::at(&path))?)
    }
}

fn measured(work: &Work<'_>) -> Result<Measured> {
    Measured::read(&work.factory.home).map_err(|it| Error::Refused(it.to_string()))
}

/// The passes and the graded trials of each task.
fn by_task<'a>(trials: impl Iterator<Item = &'a Trial>) -> Vec<(u32, u32)> {
    let mut tasks = BTreeMap::<_, (u32, u32)>::new();
    for trial in trials.filter(|it| it.grade != Grade::Lost) {
        let (passed, graded) = tasks.entry(&trial.slot.task).or_default();
        (*passed, *graded) = (*passed + u32::from(trial.grade == Grade::Passed), *graded + 1);
    }
    tasks.into_values().collect()
}

impl Score {
    fn of<'a>(model: ModelName, variant: String, trials: impl Iterator<Item = &'a Trial>) -> Self {
        let (lost, graded): (Vec<_>, Vec<_>) = trials.partition(|it| it.grade == Grade::Lost);
        let passed = graded.iter().filter(|it| it.grade == Grade::Passed).count();
        let cost = |trials: &[&Trial]| {
            trials.iter().map(|it| it.cost_usd).sum::<Option<f64>>().map(f64::abs)
        };
        let shared_by = |count: usize| {
            let share =
                |of: fn(&Trial) -> f64| graded.iter().map(|it| of(it)).sum::<f64>() / count as f64;
            (count > 0).then(|| Spending {
                cost_usd: cost(&graded).map(|it| it / count as f64),
                tokens: share(|it| it.tokens as f64),
                requests: share(|it| it.requests.into()),
                seconds: share(|it| it.seconds),
            })
        };
        let (pass_rate, interval) = pass_rate(&by_task(graded.iter().copied())).unzip();
        Self {
            model,
            variant,
            graded: graded.len(),
            passed,
            lost: lost.len(),
            lost_cost_usd: cost(&lost),
            pass_rate,
            interval,
            per_trial: shared_by(graded.len()),
            per_pass: shared_by(passed),
        }
    }
}
