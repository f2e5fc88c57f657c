//! An evaluation, for people.

use troupe_actors::{Outcome, text};

use super::{Comparison, Evaluation, Score, Spending};
use crate::conduct::name_of;
use crate::report::figures::{
    amount, dollars, or_dash, p_value, percent, seconds, {self},
};
use crate::report::{Block, Document, Findings, Plot, Point, Tone};
use crate::runs::Run;
use crate::trials::{
    Grade, Trial, {self},
};
use crate::verdict::Contrast;

impl Findings for Evaluation {
    const KIND: &str = "eval";

    fn describe(&self, run: &Run, document: &mut Document) {
        let headings = [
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
        if self.ungraded() > 0 {
            let (left, all) = (self.ungraded(), self.planned);
            document.note(
                Tone::Unsure,
                format!("Unfinished: {left} of {all} trials have no grade yet."),
            );
        }
        document.table(headings, self.scores.iter().map(|it| (Tone::Plain, it.row())));
        document.text("Cost, tokens, requests and time are per passed trial, and include what failures spent.");
        document.detail(|page| _ = page.add(Block::Plots(self.plots())));
        if !self.comparisons.is_empty() {
            let headings = [
                "Model",
                "Variant",
                "Pass rate",
                "p",
                "Tasks both always passed",
                "Cost",
                "p",
                "Tokens",
            ];
            let rows = self.comparisons.iter().map(|it| (Tone::Plain, it.row()));
            document.heading("Against the baseline").table(headings, rows);
        }
        document.detail(|page| {
            let names = self.scores.iter().map(Score::name);
            page.heading("By task").table(["Task".into()].into_iter().chain(names), self.by_task());
        });
        trials::describe_trouble(&self.trials, document);
        for proof in &self.tasks {
            if let Some(problem) = &proof.problem {
                document.note(
                    Tone::Unsure,
                    format!("Left out {}: {}", proof.task, text::first_line(problem, 200)),
                );
            }
        }
        if !self.routed.is_empty() {
            let chance = |it: &super::Chance| {
                format!("{} {} {}", it.model, name_of(it.kind), percent(it.success))
            };
            document.text(format!(
                "`-m auto` now goes by: {}.",
                Vec::from_iter(self.routed.iter().map(chance)).join(", ")
            ));
        }
        document.text(figures::spent(&self.spent));
        if self.outcome() == Outcome::Done && self.trials.iter().any(|it| it.grade == Grade::Failed)
        {
            document
                .text(format!("To find out why trials failed: troupe factory traces {}", run.id));
        }
    }

    fn outcome(&self) -> Outcome {
        match (&self.stopped, self.ungraded()) {
            (Some(stopped), _) => stopped.clone(),
            (None, 0) => Outcome::Done,
            (None, lost) => Outcome::Failed { message: trials::still_lost(lost, &self.trials) },
        }
    }
}

impl Evaluation {
    pub(crate) fn summary(&self) -> String {
        let score = |it: &Score| format!("{} passed {} of {}", it.model, it.passed, it.graded);
        Vec::from_iter(self.scores.iter().map(score)).join("; ")
    }

    fn plots(&self) -> Vec<Plot> {
        let spent = self.scores.iter().filter_map(|score| Some((score, score.per_trial?)));
        let is_priced = spent.clone().all(|(_, it)| it.cost_usd.is_some())
            && spent.clone().any(|(_, it)| it.cost_usd > Some(0.0));
        let (against, x_label, show_x): (_, _, fn(f64) -> String) = match is_priced {
            true => ("cost", "Cost of a trial", dollars),
            false => ("tokens", "Tokens of a trial, for want of a price", amount),
        };
        let plot = |title, show_y, top, y: fn(&Score, Spending) -> (f64, _)| {
            let points = spent.clone().map(|(score, spending)| {
                let (x, (y, range)) = (spending.cost_usd.filter(|_| is_priced), y(score, spending));
                Point { name: score.name(), at: [x.unwrap_or(spending.tokens), y], range }
            });
            let title = format!("{title} against {against}");
            Plot { title, x_label, show: [show_x, show_y], top, points: points.collect() }
        };
        vec![
            plot("Pass rate", percent, Some(1.0), |it, _| {
                (it.pass_rate.unwrap_or(0.0), it.interval)
            }),
            plot("Time of a trial", seconds, None, |_, it| (it.seconds, None)),
        ]
    }

    fn by_task(&self) -> impl Iterator<Item = (Tone, Vec<String>)> {
        let mut tasks = std::collections::BTreeMap::<_, Vec<_>>::new();
        for trial in self.trials.iter().filter(|it| it.grade != Grade::Lost) {
            tasks.entry(&trial.slot.task).or_default().push(trial);
        }
        tasks.into_iter().map(|(task, trials)| {
            let cell = |score: &Score| {
                let is_own =
                    |it: &&&Trial| it.slot.model == score.model && it.slot.variant == score.variant;
                let own = trials.iter().filter(is_own);
                format!(
                    "{}/{}",
                    own.clone().filter(|it| it.grade == Grade::Passed).count(),
                    own.count()
                )
            };
            (Tone::Plain, [task.clone()].into_iter().chain(self.scores.iter().map(cell)).collect())
        })
    }
}

impl Score {
    fn name(&self) -> String {
        format!("{}, {}", self.model, self.variant)
    }

    fn row(&self) -> [String; 10] {
        let lost_cost =
            self.lost_cost_usd.filter(|it| *it > 0.0).map(|it| format!(" ({})", dollars(it)));
        [
            self.model.to_string(),
            self.variant.clone(),
            format!("{}/{}", self.passed, self.graded),
            or_dash(self.pass_rate.map(percent)),
            or_dash(self.interval.map(|it| it.map(percent).join(" to "))),
            or_dash(self.per_pass.and_then(|it| it.cost_usd).map(dollars)),
            or_dash(self.per_pass.map(|it| amount(it.tokens))),
            or_dash(self.per_pass.map(|it| format!("{:.1}", it.requests))),
            or_dash(self.per_pass.map(|it| seconds(it.seconds))),
            format!("{}{}", self.lost, lost_cost.unwrap_or_default()),
        ]
    }
}

impl Comparison {
    fn row(&self) -> [String; 8] {
        let p = |it: &Contrast| or_dash(it.means.map(|_| p_value(it.p_value)));
        [
            self.model.to_string(),
            self.variant.clone(),
            self.pass_rate.shown(),
            p(&self.pass_rate),
            self.tokens.tasks.to_string(),
            self.cost.shown(),
            p(&self.cost),
            self.tokens.shown(),
        ]
    }
}
