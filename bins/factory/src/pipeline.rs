//! `factory run`: the whole loop, under one budget. A step that fails is reported, and the rest go on.

use serde::{Deserialize, Serialize};
use troupe_actors::{Budget, ModelName, Outcome, Spend, text};

use crate::drafting::{audit, propose};
use crate::error::{Error, Result};
use crate::eval::{self, Evaluation};
use crate::execution::RunContext;
use crate::experiment::{self, Experiment};
use crate::proposal::{self, Proposal, ProposalStore};
use crate::report::{Block, Document, PAGE_FILE, Report, StepResult, Tone, format};
use crate::runs::files::remove_folder;
use crate::runs::{DESIGN_FILE, RESULT_FILE, Run, SessionSelection, TrialSelection};
use crate::traces;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PipelineRun {
    steps: Vec<StepSummary>,
    proposals: Vec<Proposal>,
    spent: Spend,
    /// Set if the run was interrupted or its budget was spent.
    stopped: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
struct StepSummary {
    id: String,
    has_page: bool,
    /// The step's result in a few words, or why it failed.
    summary: String,
    failed: bool,
}

pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    trials: &TrialSelection,
    sessions: SessionSelection,
    max_experiments: usize,
    analyst: &Option<ModelName>,
) -> Result<PipelineRun> {
    if let Some(finished) = run.read(RESULT_FILE)? {
        return Ok(finished);
    }
    if let Budget { cost: None, tokens: None, turns: None, time: None, .. } = context.request.budget
    {
        return Err(Error::Refused(
            "the whole loop runs hundreds of sessions; give it a budget, such as --max-cost 50"
                .into(),
        ));
    }
    // An unusable analyst is reported before anything is spent.
    context.preview_prompt(analyst.as_ref())?;
    let choose_models = async {
        let previews = context.preview_prompts(&trials.models)?;
        Ok(previews.iter().map(|preview| preview.setup.model.clone()).collect())
    };
    let trials = TrialSelection {
        models: run.load_or_compute("models.json", choose_models).await?,
        ..trials.clone()
    };

    let mut pipeline = PipelineRun::default();
    let all_steps = async {
        pipeline.propose_from_failures(context, &trials, sessions, analyst).await?;
        pipeline.propose_from_audit(context, &trials, analyst).await?;
        pipeline.test_proposals(context, run, &trials, max_experiments).await
    };
    match all_steps.await {
        Err(Error::Stopped { outcome, .. }) => pipeline.stopped = Some(outcome),
        other => other?,
    }

    // The experiments have added their verdicts to the stored proposals.
    let store = ProposalStore::new(&context.env.root);
    for proposal in &mut pipeline.proposals {
        *proposal = store.find(&proposal.id)?;
    }
    pipeline.spent = context.spent()?;
    if pipeline.outcome() == Outcome::Done {
        run.write(RESULT_FILE, &pipeline)?;
    }
    Ok(pipeline)
}

impl PipelineRun {
    /// Runs `eval`, `traces` and `propose`, each only if the step before gave it something to use.
    async fn propose_from_failures(
        &mut self,
        context: &RunContext<'_>,
        trials: &TrialSelection,
        sessions: SessionSelection,
        analyst: &Option<ModelName>,
    ) -> Result<()> {
        let eval_step = context.open_step("eval", "eval")?;
        let evaluation = eval::run(context, &eval_step, trials, &[], true).await?;
        if self.record_step(&eval_step, Ok(evaluation), Evaluation::summary)?.is_none() {
            return Ok(());
        }

        let traces_step = context.open_step("traces", "traces")?;
        let result =
            traces::run(context, &traces_step, Some(&eval_step.id), sessions, analyst).await;
        let traces = self.record_step(&traces_step, result, |traces| {
            text::count(traces.findings.len(), "finding")
        })?;
        if traces.is_none_or(|traces| traces.findings.is_empty()) {
            return Ok(());
        }

        let step = context.open_step("propose", "propose")?;
        let result = propose::run(context, &step, Some(&traces_step.id), &[], analyst).await;
        let proposed =
            self.record_step(&step, result, |result| count_proposals(&result.proposals))?;
        if let Some(proposed) = proposed {
            self.proposals.extend(proposed.proposals);
        }
        Ok(())
    }

    async fn propose_from_audit(
        &mut self,
        context: &RunContext<'_>,
        trials: &TrialSelection,
        analyst: &Option<ModelName>,
    ) -> Result<()> {
        let step = context.open_step("audit", "audit")?;
        let result = audit::run(context, &step, &trials.models.first().cloned(), analyst).await;
        let audit = self.record_step(&step, result, |audit| count_proposals(&audit.proposals))?;
        if let Some(audit) = audit {
            self.proposals.extend(audit.proposals);
        }
        Ok(())
    }

    async fn test_proposals(
        &mut self,
        context: &RunContext<'_>,
        run: &Run,
        trials: &TrialSelection,
        max_experiments: usize,
    ) -> Result<()> {
        // The choice below is stored, so an empty choice must not come from a step that a resume retries.
        if self.steps.iter().any(|step| step.failed) && self.proposals.is_empty() {
            return Ok(());
        }

        // Testing a change night after night would in the end find it better by luck.
        let mut untested = Vec::new();
        for Proposal { id, objections, tests, .. } in &self.proposals {
            if objections.is_empty() && tests.is_empty() && !untested.contains(id) {
                untested.push(id.clone());
            }
        }
        untested.truncate(max_experiments);
        let chosen = run.load_or_compute("experiments.json", async { Ok(untested) }).await?;

        for id in &chosen {
            let step = context.open_step("test", &format!("test-{id}"))?;
            match experiment::run(context, &step, id, trials, chosen.len()).await {
                // No resume could mend a proposal that does not fit these tasks and models.
                Err(Error::Refused(why)) if !step.path(DESIGN_FILE).exists() => {
                    remove_folder(&step.folder)?;
                    let summary = format!("skipped, since {why}");
                    self.steps.push(StepSummary {
                        id: step.id,
                        has_page: false,
                        summary,
                        failed: false,
                    });
                }
                result => {
                    self.record_step(&step, result, Experiment::summary)?;
                }
            }
        }
        Ok(())
    }

    /// Writes the step's page and adds its summary. Returns the step's result unless the step failed,
    /// and an error if the whole run must stop.
    fn record_step<T: StepResult>(
        &mut self,
        step: &Run,
        result: Result<T>,
        summarize: impl Fn(&T) -> String,
    ) -> Result<Option<T>> {
        let (outcome, result) = match result {
            Ok(result) => (Report::write(step, &result)?.outcome, Some(result)),
            Err(Error::Stopped { outcome, .. }) => (outcome, None),
            Err(error) => (Outcome::Failed { message: error.to_string() }, None),
        };
        let summary = match &outcome {
            Outcome::Failed { message } => message.clone(),
            Outcome::Stopped { .. } => "cut short".into(),
            _ => result.as_ref().map(summarize).unwrap_or_default(),
        };
        let failed = matches!(outcome, Outcome::Failed { .. });
        self.steps.push(StepSummary {
            id: step.id.clone(),
            has_page: result.is_some(),
            summary,
            failed,
        });

        match &outcome {
            Outcome::Stopped { message, .. } => {
                Err(Error::Stopped { message: message.clone(), outcome })
            }
            Outcome::Failed { .. } => Ok(None),
            _ => Ok(result),
        }
    }
}

fn count_proposals(proposals: &[Proposal]) -> String {
    text::count(proposals.len(), "proposal")
}

impl StepResult for PipelineRun {
    const KIND: &str = "run";

    fn describe(&self, run: &Run, document: &mut Document) {
        for StepSummary { id, has_page, summary, failed } in &self.steps {
            let name = id.strip_prefix(&run.id).unwrap_or(id).trim_start_matches('-');
            let line = format!("{name}: {summary}");
            if *has_page {
                document.add(Block::Link(run.folder.with_file_name(id).join(PAGE_FILE), line));
            } else {
                document.text_with_tone(if *failed { Tone::Bad } else { Tone::Unsure }, line);
            }
        }
        proposal::report::add_table(document, &self.proposals);
        document.text(format!("{} No proposal has been applied.", format::spent(&self.spent)));
    }

    fn outcome(&self) -> Outcome {
        if let Some(stopped) = &self.stopped {
            return stopped.clone();
        }
        match self.steps.iter().find(|step| step.failed) {
            Some(step) => {
                Outcome::Failed { message: format!("{} failed: {}", step.id, step.summary) }
            }
            None => Outcome::Done,
        }
    }
}
