//! `factory eval`: runs several trials of every task, model and variant, and scores them.

mod evaluation;
mod plots;
mod score;

pub(crate) use evaluation::Evaluation;
use serde::{Deserialize, Serialize};
use troupe_actors::ModelName;
use troupe_actors::router::PassRates;

use crate::error::{Error, Result};
use crate::execution::RunContext;
use crate::runs::files::write_atomically;
use crate::runs::{BASELINE, DESIGN_FILE, RESULT_FILE, Run, TrialSelection, Variant};
use crate::tasks::Suite;
use crate::trials::{Trial, TrialSpec};

const DEFAULT_ROUNDS: u32 = 3;

/// The tasks, models and trials, which are fixed when the run begins.
#[derive(Serialize, Deserialize)]
struct Design {
    suite: Suite,
    models: Vec<ModelName>,
    slots: Vec<TrialSpec>,
}

/// The baseline is always evaluated, in addition to `other_variants`.
pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    trials: &TrialSelection,
    other_variants: &[Variant],
    feeds_router: bool,
) -> Result<Evaluation> {
    if let Some(finished) = run.read(RESULT_FILE)? {
        return Ok(finished);
    }
    // A mistake in the router's file is better found before the trials than after.
    if feeds_router {
        read_router_rates(context)?;
    }

    let variants = [&[Variant::named(BASELINE)], other_variants].concat();
    let design =
        run.load_or_compute(DESIGN_FILE, Design::new(context, run, trials, &variants)).await?;
    let stopped = match design.suite.run_trials(context, run, &design.slots, &variants).await {
        Ok(()) => None,
        Err(Error::Stopped { outcome, .. }) => Some(outcome),
        Err(error) => return Err(error),
    };

    let mut evaluation =
        Evaluation::new(design, &variants, Trial::load_all(run)?, context.spent()?, stopped);
    if evaluation.is_complete() {
        if feeds_router {
            update_router(context, &mut evaluation)?;
        }
        run.write(RESULT_FILE, &evaluation)?;
        Suite::remove_copies(run)?;
    }
    Ok(evaluation)
}

impl Design {
    async fn new(
        context: &RunContext<'_>,
        run: &Run,
        trials: &TrialSelection,
        variants: &[Variant],
    ) -> Result<Self> {
        let models = resolve_models(context, &trials.models)?;
        let mut names = Vec::new();
        for variant in variants {
            if names.contains(&variant.name.as_str()) {
                return Err(Error::Refused(format!("two variants are called `{}`", variant.name)));
            }
            names.push(variant.name.as_str());
            // Invalid settings are reported before any task is set up.
            context.options_for(variant)?;
        }

        let suite = Suite::prepare(context, run, &trials.tasks, &trials.only, &[]).await?;
        suite.report_unusable_tasks(context).await?;
        let rounds = trials.count.map_or(DEFAULT_ROUNDS, u32::from);
        let slots = TrialSpec::interleave(&suite.usable_tasks(), &models, &names, rounds)?;
        Ok(Self { suite, models, slots })
    }
}

/// Returns the full name of each model once, or the default model if none is named.
fn resolve_models(context: &RunContext<'_>, named: &[ModelName]) -> Result<Vec<ModelName>> {
    let resolve = |model| context.preview_prompt(model).map(|preview| preview.setup.model.clone());
    if named.is_empty() {
        return Ok(vec![resolve(None)?]);
    }

    let mut models = Vec::new();
    for model in named {
        let model = if model.is_auto() { model.clone() } else { resolve(Some(model))? };
        if !models.contains(&model) {
            models.push(model);
        }
    }
    Ok(models)
}

fn read_router_rates(context: &RunContext<'_>) -> Result<PassRates> {
    PassRates::read(&context.env.home).map_err(|error| Error::Refused(error.to_string()))
}

/// Stores the baseline's pass rates where `-m auto` reads them.
fn update_router(context: &RunContext<'_>, evaluation: &mut Evaluation) -> Result<()> {
    let rates = evaluation.record_router_rates();
    if rates.is_empty() {
        return Ok(());
    }

    let mut stored = read_router_rates(context)?;
    for rate in rates {
        stored.set(&rate.model, rate.kind, rate.success);
    }
    let path = PassRates::path(&context.env.home);
    write_atomically(&path, serde_json::to_vec_pretty(&stored).map_err(Error::io_at(&path))?)
}
