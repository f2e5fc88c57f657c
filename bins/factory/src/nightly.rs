//! `factory run`: the whole loop, under one budget. A step that fails is reported, and the rest go on.

use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, Outcome, Tally, text};

use crate::conduct::name_of;
use crate::error::{Error, Result};
use crate::proposal::{Proposal, Shelf};
use crate::report::{Block, Document, Findings, Report, Tone, figures};
use crate::runs::{RESULT, Run, remove_folder};
use crate::verdict::Verdict;
use crate::work::Work;
use crate::{Sources, Trials, audit, eval, experiment, propose, traces};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Night {
    steps: Vec<Step>,
    proposals: Vec<Proposal>,
    spent: Tally,
    /// Set if it was cut short.
    stopped: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    id: String,
    has_page: bool,
    /// What it came to, or why it failed.
    summary: String,
    failed: bool,
}

pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    trials: &Trials,
    sources: Sources,
    experiments: usize,
    analyst: &Option<ModelName>,
) -> Result<Night> {
    if let Some(finished) = run.read(RESULT)? {
        return Ok(finished);
    }
    let budget = work.order.budget;
    if budget.cost.is_none()
        && budget.tokens.is_none()
        && budget.turns.is_none()
        && budget.time.is_none()
    {
        return Err(Error::Refused(
            "the whole loop runs hundreds of sessions; give it a budget, such as --max-cost 50"
                .into(),
        ));
    }
    work.wording(analyst)?;
    let models = async {
        Ok(work.wordings(&trials.models)?.iter().map(|it| it.setup.model.clone()).collect())
    };
    let trials = Trials { models: run.once("models.json", models).await?, ..trials.clone() };
    let mut night = Night::default();
    match night.go_round(work, run, &trials, sources, experiments, analyst).await {
        Err(Error::Stopped { outcome, .. }) => night.stopped = Some(outcome),
        other => other?,
    }
    let shelf = Shelf::of(work.factory);
    night.proposals = night.proposals.iter().map(|it| shelf.find(&it.id)).collect::<Result<_>>()?;
    night.spent = work.spent()?;
    if night.outcome() == Outcome::Done {
        run.write(RESULT, &night)?;
    }
    Ok(night)
}

impl Night {
    async fn go_round(
        &mut self,
        work: &Work<'_>,
        run: &Run,
        trials: &Trials,
        sources: Sources,
        experiments: usize,
        analyst: &Option<ModelName>,
    ) -> Result<()> {
        let step = work.step("eval", "eval")?;
        let evaluation = eval::run(work, &step, trials, &[], true).await?;
        let evaluated =
            self.note(&step, Ok(evaluation), eval::Evaluation::summary)?.map(|_| step.id);

        if let Some(eval) = evaluated {
            let step = work.step("traces", "traces")?;
            let traces = traces::run(work, &step, Some(&eval), sources, analyst).await;
            let traces =
                self.note(&step, traces, |it| text::count(it.findings.len(), "finding"))?;
            if traces.is_some_and(|it| !it.findings.is_empty()) {
                let (traces, step) = (step.id, work.step("propose", "propose")?);
                let proposed = propose::run(work, &step, Some(&traces), &[], analyst).await;
                let proposed =
                    self.note(&step, proposed, |it| text::count(it.proposals.len(), "proposal"))?;
                self.proposals.extend(proposed.into_iter().flat_map(|it| it.proposals));
            }
        }

        let (step, first) = (work.step("audit", "audit")?, trials.models.first().cloned());
        let audit = audit::run(work, &step, &first, analyst).await;
        let audit = self.note(&step, audit, |it| text::count(it.proposals.len(), "proposal"))?;
        self.proposals.extend(audit.into_iter().flat_map(|it| it.proposals));
        if self.steps.iter().any(|it| it.failed) && self.proposals.is_empty() {
            return Ok(());
        }

        // Testing a change night after night would in the end find it better by luck.
        let mut fresh = Vec::new();
        for Proposal { id, .. } in
            self.proposals.iter().filter(|it| it.objections.is_empty() && it.tests.is_empty())
        {
            fresh.extend((fresh.len() < experiments && !fresh.contains(id)).then(|| id.clone()));
        }
        let chosen: Vec<String> = run.once("experiments.json", async { Ok(fresh) }).await?;
        for id in &chosen {
            let step = work.step("test", &format!("test-{id}"))?;
            let tested = experiment::run(work, &step, id, trials, chosen.len()).await;
            // No resume could mend a proposal that does not fit these tasks and models.
            if let Err(Error::Refused(why)) = &tested
                && !step.path(experiment::DESIGN).exists()
            {
                remove_folder(&step.folder)?;
                let summary = format!("skipped, since {why}");
                self.steps.push(Step { id: step.id, has_page: false, summary, failed: false });
                continue;
            }
            self.note(&step, tested, |it| match it.verdict {
                Verdict::Better => name_of(it.verdict),
                verdict if it.option_for.is_empty() => name_of(verdict),
                verdict => format!(
                    "{}, but an option for {}",
                    name_of(verdict),
                    text::count(it.option_for.len(), "model")
                ),
            })?;
        }
        Ok(())
    }

    /// Writes the step's page, and gives its findings if it went well.
    fn note<T: Findings>(
        &mut self,
        step: &Run,
        result: Result<T>,
        summary: impl Fn(&T) -> String,
    ) -> Result<Option<T>> {
        let (outcome, findings) = match result {
            Ok(findings) => (Report::of(step, &findings)?.outcome, Some(findings)),
            Err(Error::Stopped { outcome, .. }) => (outcome, None),
            Err(error) => (Outcome::Failed { message: error.to_string() }, None),
        };
        let (summary, failed) = match &outcome {
            Outcome::Failed { message } => (message.clone(), true),
            Outcome::Stopped { .. } => ("cut short".into(), false),
            _ => (findings.as_ref().map(summary).unwrap_or_default(), false),
        };
        self.steps.push(Step {
            id: step.id.clone(),
            has_page: findings.is_some(),
            summary,
            failed,
        });
        match &outcome {
            Outcome::Stopped { message, .. } => {
                Err(Error::Stopped { message: message.clone(), outcome })
            }
            _ => Ok(findings.filter(|_| !failed)),
        }
    }
}

impl Findings for Night {
    const KIND: &str = "run";

    fn describe(&self, run: &Run, document: &mut Document) {
        for Step { id, has_page, summary, failed } in &self.steps {
            let name = id.strip_prefix(&run.id).unwrap_or(id).trim_start_matches('-');
            match has_page {
                true => document.add(Block::Link(
                    run.folder.with_file_name(id).join(crate::report::PAGE),
                    format!("{name}: {summary}"),
                )),
                false => document.note(
                    if *failed { Tone::Bad } else { Tone::Unsure },
                    format!("{name}: {summary}"),
                ),
            };
        }
        propose::tabulate(document, &self.proposals);
        document.text(format!("{} No proposal has been applied.", figures::spent(&self.spent)));
    }

    fn outcome(&self) -> Outcome {
        let failed = self.steps.iter().find(|it| it.failed);
        let failed = failed
            .map(|it| Outcome::Failed { message: format!("{} failed: {}", it.id, it.summary) });
        self.stopped.clone().or(failed).unwrap_or(Outcome::Done)
    }
}
