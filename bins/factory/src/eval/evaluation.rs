//! The result of an evaluation, and its report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use troupe_actors::router::TaskKind;
use troupe_actors::{ModelName, Outcome, Spend, text};

use super::score::{Comparison, Score, count_by_task};
use super::{Design, plots};
use crate::report::{Block, Document, StepResult, Tone, format};
use crate::runs::{BASELINE, Run, Variant};
use crate::session_stats::variant_name;
use crate::tasks::TaskValidation;
use crate::trials::{self, Grade, Trial};
use crate::verdict::stats::pass_rate;

/// Fewer tasks of a kind say too little to route by.
const MIN_TASKS_FOR_ROUTER: usize = 3;

#[derive(Serialize, Deserialize)]
pub(crate) struct Evaluation {
    scores: Vec<Score>,
    comparisons: Vec<Comparison>,
    /// The pass rates that were given to the router.
    routed: Vec<RouterRate>,
    pub(crate) tasks: Vec<TaskValidation>,
    pub(crate) sources: Vec<PathBuf>,
    /// The number of trials in the design.
    planned: usize,
    pub(crate) trials: Vec<Trial>,
    spent: Spend,
    /// Set if the run was stopped, in which case the results cover only the trials so far.
    stopped: Option<Outcome>,
}

/// A model's pass rate on one kind of task.
#[derive(Serialize, Deserialize)]
pub(super) struct RouterRate {
    pub(super) model: ModelName,
    pub(super) kind: TaskKind,
    pub(super) success: f64,
}

impl Evaluation {
    pub(super) fn new(
        design: Design,
        variants: &[Variant],
        trials: Vec<Trial>,
        spent: Spend,
        stopped: Option<Outcome>,
    ) -> Self {
        let mut scores = Vec::new();
        let mut comparisons = Vec::new();
        for model in &design.models {
            for variant in variants {
                scores.push(Score::new(model, &variant.name, &trials));
                if variant.name != BASELINE {
                    comparisons.push(Comparison::new(model, &variant.name, &trials));
                }
            }
        }
        Self {
            scores,
            comparisons,
            routed: Vec::new(),
            tasks: design.suite.proofs,
            sources: design.suite.sources,
            planned: design.slots.len(),
            trials,
            spent,
            stopped,
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.stopped.is_none() && self.ungraded_count() == 0
    }

    fn ungraded_count(&self) -> usize {
        self.planned.saturating_sub(self.scores.iter().map(|score| score.graded).sum())
    }

    /// Computes each model's baseline pass rate on each kind of task, and keeps the rates for the report.
    pub(super) fn record_router_rates(&mut self) -> &[RouterRate] {
        let kinds: BTreeMap<_, _> =
            self.tasks.iter().filter_map(|task| Some((&task.task, task.kind?))).collect();
        for score in &self.scores {
            if score.variant != BASELINE || score.model.is_auto() {
                continue;
            }
            for kind in [TaskKind::Lookup, TaskKind::Change, TaskKind::Hard] {
                let counts = count_by_task(self.trials.iter().filter(|trial| {
                    score.covers(trial) && kinds.get(&trial.slot.task) == Some(&kind)
                }));
                if counts.len() >= MIN_TASKS_FOR_ROUTER
                    && let Some((success, _)) = pass_rate(&counts)
                {
                    self.routed.push(RouterRate { model: score.model.clone(), kind, success });
                }
            }
        }
        &self.routed
    }

    pub(crate) fn summary(&self) -> String {
        self.scores.iter().map(Score::summary).collect::<Vec<_>>().join("; ")
    }

    /// Returns a row for each task, with its passes and trials under each score.
    fn task_rows(&self) -> Vec<(Tone, Vec<String>)> {
        let mut by_task = BTreeMap::<_, Vec<_>>::new();
        for trial in self.trials.iter().filter(|trial| trial.grade != Grade::Lost) {
            by_task.entry(&trial.slot.task).or_default().push(trial);
        }

        let mut rows = Vec::new();
        for (task, trials) in by_task {
            let mut cells = vec![task.clone()];
            for score in &self.scores {
                let graded = trials.iter().filter(|trial| score.covers(trial));
                let passed = graded.clone().filter(|trial| trial.grade == Grade::Passed);
                cells.push(format!("{}/{}", passed.count(), graded.count()));
            }
            rows.push((Tone::Plain, cells));
        }
        rows
    }

    fn describe_scores(&self, document: &mut Document) {
        document.table(Score::HEADINGS, self.scores.iter().map(|score| (Tone::Plain, score.row())));
        document.text("Cost, tokens, requests and time are per passed trial, and include what failures spent.");
        document.detail(|page| {
            page.add(Block::Plots(plots::plot_scores(&self.scores)));
        });

        if !self.comparisons.is_empty() {
            let rows = self.comparisons.iter().map(|comparison| (Tone::Plain, comparison.row()));
            document.heading("Against the baseline").table(Comparison::HEADINGS, rows);
        }
        document.detail(|page| {
            let names = self.scores.iter().map(Score::name);
            page.heading("By task")
                .table(["Task".into()].into_iter().chain(names), self.task_rows());
        });
    }
}

impl StepResult for Evaluation {
    const KIND: &str = "eval";

    fn describe(&self, run: &Run, document: &mut Document) {
        let ungraded = self.ungraded_count();
        if ungraded > 0 {
            let note =
                format!("Unfinished: {ungraded} of {} trials have no grade yet.", self.planned);
            document.text_with_tone(Tone::Unsure, note);
        }
        self.describe_scores(document);
        trials::report::add_unsuccessful(document, &self.trials);
        for TaskValidation { task, problem, .. } in &self.tasks {
            if let Some(problem) = problem {
                let problem = text::first_line(problem, 200);
                document.text_with_tone(Tone::Unsure, format!("Left out {task}: {problem}"));
            }
        }

        if !self.routed.is_empty() {
            let describe = |RouterRate { model, kind, success }: &RouterRate| {
                format!("{model} {} {}", variant_name(kind), format::percent(*success))
            };
            let rates: Vec<_> = self.routed.iter().map(describe).collect();
            document.text(format!("`-m auto` now goes by: {}.", rates.join(", ")));
        }
        document.text(format::spent(&self.spent));
        if self.outcome() == Outcome::Done
            && self.trials.iter().any(|trial| trial.grade == Grade::Failed)
        {
            document
                .text(format!("To find out why trials failed: troupe factory traces {}", run.id));
        }
    }

    fn outcome(&self) -> Outcome {
        if let Some(stopped) = &self.stopped {
            return stopped.clone();
        }
        match self.ungraded_count() {
            0 => Outcome::Done,
            lost => Outcome::Failed { message: trials::report::lost_message(lost, &self.trials) },
        }
    }
}
