//! Plans an experiment: which models the change affects, the two variants, and the trials.

use std::collections::BTreeMap;
use std::convert::identity;

use serde::{Deserialize, Serialize};
use troupe_actors::{ModelFamily, ModelName, PromptPreview};

use crate::error::{Error, Result};
use crate::execution::{FactoryProgress, RunContext};
use crate::proposal::{Instructions, ModelChange, Proposal, ProposalStore, TestRecord, principles};
use crate::runs::{BASELINE, Run, TrialSelection, Variant};
use crate::session_stats::variant_name;
use crate::tasks::Suite;
use crate::trials::TrialSpec;

/// The name of the variant that has the change.
pub(super) const CANDIDATE: &str = "proposal";
const DEFAULT_ROUNDS: u32 = 5;
/// A gain must remain when any one task is left out, which takes two tasks.
const MIN_TASKS: usize = 2;

pub(super) type ModelsByFamily = BTreeMap<String, Vec<ModelName>>;

/// What is fixed when the experiment begins.
#[derive(Serialize, Deserialize)]
pub(super) struct Design {
    pub(super) proposal: Proposal,
    /// The change as it applies to each affected model.
    pub(super) revisions: Vec<ModelChange>,
    pub(super) families: ModelsByFamily,
    /// The models for which the change makes no difference.
    pub(super) unaffected: Vec<ModelName>,
    /// The baseline and the candidate.
    pub(super) variants: [Variant; 2],
    pub(super) suite: Suite,
    pub(super) slots: Vec<TrialSpec>,
}

impl Design {
    pub(super) async fn new(
        context: &RunContext<'_>,
        run: &Run,
        id_or_path: &str,
        trials: &TrialSelection,
    ) -> Result<Self> {
        let refuse =
            |why: String| Error::Refused(format!("`{id_or_path}` cannot be tested: {why}"));
        let proposal = ProposalStore::new(&context.env.root).find(id_or_path)?;
        let previews = context.preview_prompts(&trials.models)?;
        let instructions = Instructions::read(context)?;
        let mut changes = proposal.change.apply(&previews, &instructions).map_err(refuse)?;

        let mut objections = proposal.objections.clone();
        if objections.is_empty() {
            objections = principles::find_violations(&proposal, &changes);
        }
        if !objections.is_empty() {
            return Err(refuse(objections.join("; ")));
        }
        if let Some(TestRecord { run, verdict }) = proposal.tests.last() {
            let risk = "each further test adds to the chance of a false verdict";
            let warning = format!("{run} found it {}; {risk}", variant_name(verdict));
            context.send_progress(FactoryProgress::Warning(warning)).await;
        }

        let (families, unaffected) = split_affected_models(context, &previews, &changes).await?;
        changes.retain(|change| !unaffected.contains(&change.model));
        if changes.is_empty() {
            return Err(refuse(
                "it changes nothing for these models, or your config overrides it".into(),
            ));
        }

        let suite = prepare_unseen_tasks(context, run, &proposal, trials).await?;
        let tasks = suite.usable_tasks();
        if tasks.len() < MIN_TASKS {
            return Err(refuse(format!(
                "it takes {MIN_TASKS} tasks that did not go into it, and has {}",
                tasks.len()
            )));
        }

        let models: Vec<_> = changes.iter().map(|change| change.model.clone()).collect();
        let rounds = trials.count.map_or(DEFAULT_ROUNDS, u32::from);
        let slots = TrialSpec::interleave(&tasks, &models, &[BASELINE, CANDIDATE], rounds)?;
        let variants = build_variants(&changes, &instructions);
        Ok(Self { proposal, revisions: changes, families, unaffected, variants, suite, slots })
    }
}

/// Returns the models whose requests would change, by family, and the models whose requests would not.
async fn split_affected_models(
    context: &RunContext<'_>,
    previews: &[PromptPreview],
    changes: &[ModelChange],
) -> Result<(ModelsByFamily, Vec<ModelName>)> {
    let candidate = Variant::from_config(CANDIDATE, &ModelChange::to_config(changes));
    let runtime = context.start_runtime(&candidate, &[], identity).await?;

    let mut affected = ModelsByFamily::new();
    let mut unaffected = Vec::new();
    for preview in previews {
        let model = preview.setup.model.clone();
        let has_rewrites =
            changes.iter().any(|change| change.model == model && !change.rewrites.is_empty());
        if has_rewrites || runtime.wording(Some(model.clone()))? != *preview {
            affected.entry(family_name(preview)).or_default().push(model);
        } else {
            unaffected.push(model);
        }
    }
    Ok((affected, unaffected))
}

/// Unknown models have nothing in common, so each is a family of its own.
fn family_name(preview: &PromptPreview) -> String {
    match preview.family {
        ModelFamily::Other => preview.setup.model.to_string(),
        known => variant_name(known),
    }
}

/// Prepares the selected tasks, except those that the proposal was derived from.
async fn prepare_unseen_tasks(
    context: &RunContext<'_>,
    run: &Run,
    proposal: &Proposal,
    trials: &TrialSelection,
) -> Result<Suite> {
    let sources = if trials.tasks.is_empty() { &proposal.sources } else { &trials.tasks };
    let seen: Vec<_> = proposal.seen.iter().cloned().collect();
    let suite = Suite::prepare(context, run, sources, &trials.only, &seen).await?;
    if !suite.proofs.is_empty() {
        suite.report_unusable_tasks(context).await?;
    }
    Ok(suite)
}

/// If an AGENTS.md is to change, both variants are given the user's instructions with each task.
fn build_variants(changes: &[ModelChange], instructions: &Instructions) -> [Variant; 2] {
    let mut baseline = Variant::named(BASELINE);
    let mut candidate = Variant::from_config(CANDIDATE, &ModelChange::to_config(changes));

    let rewrites = ModelChange::unique_rewrites(changes);
    if rewrites.iter().any(|rewrite| rewrite.instruction_file().is_some()) {
        let mut old_texts = Vec::new();
        let mut new_texts = Vec::new();
        for (path, text) in &instructions.files {
            let rewrite = rewrites.iter().find(|rewrite| rewrite.instruction_file() == Some(path));
            old_texts.push(rewrite.map_or(text.as_str(), |rewrite| rewrite.old_text()));
            new_texts.push(rewrite.map_or(text.as_str(), |rewrite| rewrite.new_text()));
        }
        baseline.instructions = Some(old_texts.join("\n\n"));
        candidate.instructions = Some(new_texts.join("\n\n"));
    }
    [baseline, candidate]
}
