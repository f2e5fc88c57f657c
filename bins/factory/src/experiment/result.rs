//! The result of an experiment: its verdict, its patches, and the report for the person who decides.

use std::path::Path;

use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, Spend, text};

use super::design::{CANDIDATE, Design, ModelsByFamily};
use crate::error::Result;
use crate::execution::RunContext;
use crate::proposal::{
    ModelChange, Patch, Proposal, ProposalStore, TestRecord, principles, unified_diff,
};
use crate::report::{Block, Document, StepResult, Tone, format};
use crate::runs::files::write_atomically;
use crate::runs::{BASELINE, Run};
use crate::session_stats::variant_name;
use crate::trials::{self, Grade, Trial};
use crate::verdict::{Contrast, Effect, Pairs, Verdict, judge};

/// A principle is flagged if its metric grows by more than this factor, with a p-value below
/// [`VIOLATION_ALPHA`].
const VIOLATION_FACTOR: f64 = 1.1;
const VIOLATION_ALPHA: f64 = 0.01;

const CONTRAST_HEADINGS: [&str; 5] = ["Metric", "Before → after", "Tasks", "Pairs", "p"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Experiment {
    verdict: Verdict,
    proposal: Proposal,
    alpha: f64,
    effects: Vec<Effect>,
    families: ModelsByFamily,
    unaffected: Vec<ModelName>,
    /// The metric of each principle, over all models.
    principles: Vec<Contrast>,
    /// The models that the change helps, if it is not better for all. It is offered to them as an option.
    option_for: Vec<ModelName>,
    /// The patches for the option if there is one, and otherwise for the whole change.
    patches: Vec<Patch>,
    revisions: Vec<ModelChange>,
    tasks: Vec<String>,
    trials: Vec<Trial>,
    spent: Spend,
}

impl Experiment {
    /// Evaluates the trials, writes the patches, and adds the verdict to the stored proposal.
    pub(super) fn conclude(
        context: &RunContext<'_>,
        run: &Run,
        design: Design,
        trials: Vec<Trial>,
        alpha: f64,
    ) -> Result<Self> {
        let Design { mut proposal, revisions, families, unaffected, suite, .. } = design;
        let pairs_by_family = families.iter().map(|(family, models)| {
            let of_family = trials.iter().filter(|trial| models.contains(&trial.slot.model));
            (family.clone(), Pairs::new(of_family, [BASELINE, CANDIDATE]))
        });
        let (verdict, effects) = judge(&pairs_by_family.collect(), proposal.metric, alpha);
        let all_pairs = Pairs::new(trials.iter(), [BASELINE, CANDIDATE]);
        let principles = principles::METRICS.map(|(_, metric)| all_pairs.contrast(metric)).into();

        // Every model reads an AGENTS.md, so a change to one cannot be offered to only some models.
        let mut rewrites = revisions.iter().flat_map(|change| &change.rewrites);
        let mut option_for = Vec::new();
        if verdict != Verdict::Better
            && rewrites.all(|rewrite| rewrite.instruction_file().is_none())
        {
            for effect in effects.iter().filter(|effect| effect.verdict == Verdict::Better) {
                option_for.extend_from_slice(&families[&effect.family]);
            }
        }

        let mut patches = write_user_patches(run, &context.env.home, &revisions, &option_for)?;
        let change = &proposal.change;
        if verdict == Verdict::Better && change.models.is_empty() && change.profile.is_empty() {
            patches.extend(Patch::write_for_source(run, &revisions)?);
        }

        proposal.tests.push(TestRecord { run: run.id.clone(), verdict });
        let proposal = ProposalStore::new(&context.env.root).save(proposal)?;
        let tasks = suite.usable_tasks().into_iter().map(String::from).collect();
        let spent = context.spent()?;
        Ok(Self {
            verdict,
            proposal,
            alpha,
            effects,
            families,
            unaffected,
            principles,
            option_for,
            patches,
            revisions,
            tasks,
            trials,
            spent,
        })
    }

    pub(crate) fn summary(&self) -> String {
        let verdict = variant_name(self.verdict);
        if self.option_for.is_empty() {
            return verdict;
        }
        format!("{verdict}, but an option for {}", text::count(self.option_for.len(), "model"))
    }

    fn describe_effects(&self, document: &mut Document) {
        let mut rows = Vec::new();
        for effect in &self.effects {
            let mut verdict = variant_name(effect.verdict);
            if effect.is_doubtful && effect.verdict != Verdict::Worse {
                verdict += ", signs of harm";
            }
            // Only the first row of a family names the family and its verdict.
            let mut labels = [effect.family.clone(), verdict];
            for contrast in &effect.contrasts {
                let mut cells = Vec::from(std::mem::take(&mut labels));
                cells.extend(contrast_cells(contrast));
                rows.push((effect.verdict.tone(), cells));
            }
        }
        document.table(["Family", "Verdict"].into_iter().chain(CONTRAST_HEADINGS), rows);
    }

    fn describe_principles(&self, document: &mut Document) {
        let mut rows = Vec::new();
        for ((principle, _), contrast) in principles::METRICS.iter().zip(&self.principles) {
            let mut tone = Tone::Plain;
            if is_violation(contrast) {
                tone = Tone::Unsure;
                let why = format!("{} {}", variant_name(contrast.metric), contrast.format_means());
                let objection = principle.objection(&why);
                document.text_with_tone(tone, format!("It goes against a principle, {objection}"));
            }
            let mut cells = vec![variant_name(principle)];
            cells.extend(contrast_cells(contrast));
            rows.push((tone, cells));
        }
        document.detail(|page| {
            page.heading("The five principles");
            page.table(["Principle"].into_iter().chain(CONTRAST_HEADINGS), rows);
        });
    }

    fn describe_change(&self, page: &mut Document) {
        page.heading("The change");
        for rewrite in ModelChange::unique_rewrites(&self.revisions) {
            let [old, new] = rewrite.texts.each_ref().map(|text| format!("{}\n", text.trim_end()));
            page.add(Block::Diff(unified_diff(
                rewrite.passage.trim_start_matches('/'),
                &old,
                &new,
            )));
        }
        let profile = &self.proposal.change.profile;
        if !profile.is_empty() {
            page.code(toml::to_string(profile).unwrap_or_default());
        }
    }

    fn describe_patches(&self, document: &mut Document) {
        document.heading("Nothing has been applied").text(match self.verdict {
            Verdict::Better => "To take it:".into(),
            _ if !self.option_for.is_empty() => {
                format!("It is offered as an option for {} alone:", join_models(&self.option_for))
            }
            Verdict::Worse => {
                "It should not be taken. For the record, this is what was tested:".into()
            }
            Verdict::NotEnoughEvidence => {
                "A new experiment with more tasks or trials may settle it. This is what was tested:"
                    .into()
            }
        });
        let commands =
            self.patches.iter().map(|patch| format!("# {}\n{}\n", patch.of, patch.command));
        document.code(commands.collect::<String>());
    }

    fn describe_method(&self, page: &mut Document) {
        let models = Vec::from_iter(self.families.values().flatten().cloned());
        let lost = self.trials.iter().filter(|trial| trial.grade == Grade::Lost).count();
        page.heading("Method").text(format!(
            "{} of {}, on {} that did not go into the proposal: {}. Each pair ran side by side, in random \
             order, and {} lost. Cost, tokens, requests and time count only the tasks that both sides \
             always passed. Each p is from an exact sign test; with Holm's correction, a change that does \
             nothing is called better or worse at most {:.1}% of the time. The verdict holds for these \
             tasks and models.",
            text::count(self.trials.len() - lost, "trial"),
            join_models(&models),
            text::count(self.tasks.len(), "task"),
            self.tasks.join(", "),
            if lost == 1 { "1 trial was".into() } else { format!("{lost} trials were") },
            self.alpha * 100.0,
        ));
        if !self.unaffected.is_empty() {
            page.text(format!("It changes nothing for {}.", join_models(&self.unaffected)));
        }
        if self.proposal.tests.len() > 1 {
            page.text_with_tone(Tone::Unsure, "It has been tested before, and each further test adds to the chance of a false verdict.");
        }
    }
}

impl StepResult for Experiment {
    const KIND: &str = "test";

    fn describe(&self, _: &Run, document: &mut Document) {
        let Self { verdict, proposal, .. } = self;
        let headline = format!("Verdict on proposal {}: {}.", proposal.id, variant_name(verdict));
        document.text_with_tone(verdict.tone(), headline).text(&proposal.hypothesis);
        self.describe_effects(document);
        self.describe_principles(document);
        document.detail(|page| self.describe_change(page));
        self.describe_patches(document);
        document.detail(|page| self.describe_method(page));
        trials::report::add_unsuccessful(document, &self.trials);
        document.text(format::spent(&self.spent));
    }
}

/// Writes the config and the patches for the models in `option_for`, or for all models if it is empty.
fn write_user_patches(
    run: &Run,
    home: &Path,
    changes: &[ModelChange],
    option_for: &[ModelName],
) -> Result<Vec<Patch>> {
    let mut offered = changes.to_vec();
    let mut stem = "change";
    if !option_for.is_empty() {
        offered.retain(|change| option_for.contains(&change.model));
        stem = "option";
    }
    let config = toml::to_string_pretty(&ModelChange::to_config(&offered)).unwrap_or_default();
    write_atomically(&run.path(format!("{stem}.toml")), config)?;
    Patch::write_for_user(run, stem, home, &offered)
}

fn is_violation(contrast: &Contrast) -> bool {
    contrast.direction() < 0
        && contrast.p_value < VIOLATION_ALPHA
        && contrast.means.is_some_and(|[old, new]| new > old * VIOLATION_FACTOR)
}

fn join_models(models: &[ModelName]) -> String {
    models.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn contrast_cells(contrast: &Contrast) -> [String; 5] {
    let Contrast { metric, tasks, pairs, wins, losses, p_value, .. } = contrast;
    [
        variant_name(metric),
        contrast.format_means(),
        tasks.to_string(),
        format!("{wins} better, {losses} worse, of {pairs}"),
        format::p_value(*p_value),
    ]
}
