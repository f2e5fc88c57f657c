//! `factory test`: compares a proposal with the baseline, pair by pair, on tasks that it was not
//! derived from.

mod design;
mod result;

use design::Design;
pub(crate) use result::Experiment;

use crate::error::{Error, Result};
use crate::execution::RunContext;
use crate::runs::{DESIGN_FILE, RESULT_FILE, Run, TrialSelection};
use crate::tasks::Suite;
use crate::trials::{self, Grade, Trial};
use crate::verdict::ALPHA;

/// `experiment_count` is the number of experiments that share the chance of a false verdict.
pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    proposal: &str,
    trials: &TrialSelection,
    experiment_count: usize,
) -> Result<Experiment> {
    let run_and_judge = async {
        let design =
            run.load_or_compute(DESIGN_FILE, Design::new(context, run, proposal, trials)).await?;
        design.suite.run_trials(context, run, &design.slots, &design.variants).await?;

        // A verdict is given only once, because repeated looks would raise the chance of a false
        // verdict. So there is no verdict while more than a tenth of the trials are lost.
        let trials = Trial::load_all(run)?;
        let graded = trials.iter().filter(|trial| trial.grade != Grade::Lost).count();
        let lost = design.slots.len().saturating_sub(graded);
        if lost * 10 > design.slots.len() {
            return Err(Error::Failed(trials::report::lost_message(lost, &trials)));
        }
        Experiment::conclude(context, run, design, trials, ALPHA / experiment_count as f64)
    };
    let experiment = run.load_or_compute(RESULT_FILE, run_and_judge).await?;
    Suite::remove_copies(run)?;
    Ok(experiment)
}
