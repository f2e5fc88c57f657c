//! `factory test`: a proposal against what there is, pair by pair, on tasks that did not go into it.

mod review;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use troupe_actors::{Family, ModelName, Tally, Wording};

use crate::conduct::name_of;
use crate::error::{Error, Result};
use crate::proposal::principles::{
    MEASURES, {self},
};
use crate::proposal::{Instructions, Patch, Proposal, Revision, Shelf, Tested};
use crate::runs::{RESULT, Run, replace};
use crate::tasks::Suite;
use crate::trials::{
    Grade, Slot, Trial, {self},
};
use crate::variant::BASELINE;
use crate::verdict::{ALPHA, Contrast, Effect, Pairs, Verdict, judge};
use crate::work::Work;
use crate::{News, Trials, Variant};

pub(crate) const DESIGN: &str = "design.json";
const TRIALS: u32 = 5;
const CANDIDATE: &str = "proposal";
/// A gain must outlast leaving out any one task.
const LEAST_TASKS: usize = 2;

/// What is fixed when the run begins.
#[derive(Serialize, Deserialize)]
struct Design {
    proposal: Proposal,
    revisions: Vec<Revision>,
    families: BTreeMap<String, Vec<ModelName>>,
    /// The models that it would not change.
    unaffected: Vec<ModelName>,
    variants: [Variant; 2],
    suite: Suite,
    slots: Vec<Slot>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Experiment {
    pub(crate) verdict: Verdict,
    pub(crate) proposal: Proposal,
    alpha: f64,
    effects: Vec<Effect>,
    families: BTreeMap<String, Vec<ModelName>>,
    unaffected: Vec<ModelName>,
    /// The measure of each principle, over all models.
    principles: Vec<Contrast>,
    /// The models that it helps, if it is not better for all.
    pub(crate) option_for: Vec<ModelName>,
    /// Those of the option, if there is one, or else of the whole change.
    patches: Vec<Patch>,
    revisions: Vec<Revision>,
    tasks: Vec<String>,
    trials: Vec<Trial>,
    spent: Tally,
}

/// It is one of `among` experiments, which share the chance of a false verdict.
pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    proposal: &str,
    trials: &Trials,
    among: usize,
) -> Result<Experiment> {
    let experiment = run.once(RESULT, async {
        let design = run.once(DESIGN, Design::new(work, run, proposal, trials)).await?;
        design.suite.conduct(work, run, &design.slots, &design.variants).await?;
        let trials = Trial::all(run)?;
        // A verdict is given once: looking early and going on would find more than there is.
        match design
            .slots
            .len()
            .saturating_sub(trials.iter().filter(|it| it.grade != Grade::Lost).count())
        {
            lost if lost * 10 > design.slots.len() => {
                Err(Error::Failed(trials::still_lost(lost, &trials)))
            }
            _ => design.conclude(work, run, trials, ALPHA / among as f64),
        }
    });
    let experiment = experiment.await?;
    Suite::discard(run).map(|()| experiment)
}

/// Models that Troupe knows nothing of have nothing in common.
fn family(wording: &Wording) -> String {
    match wording.family {
        Family::Other => wording.setup.model.to_string(),
        known => name_of(known),
    }
}

impl Design {
    async fn new(work: &Work<'_>, run: &Run, given: &str, trials: &Trials) -> Result<Self> {
        let proposal = Shelf::of(work.factory).find(given)?;
        let refused = |why: String| Error::Refused(format!("`{given}` cannot be tested: {why}"));
        let (wordings, instructions) = (work.wordings(&trials.models)?, Instructions::read(work)?);
        let mut revisions = proposal.change.revisions(&wordings, &instructions).map_err(refused)?;
        let objections =
            [proposal.objections.clone(), principles::objections(&proposal, &revisions)];
        if let Some(objections) = objections.iter().find(|it| !it.is_empty()) {
            return Err(refused(objections.join("; ")));
        }
        if let Some(Tested { run, verdict }) = proposal.tests.last() {
            let again = "each further test adds to the chance of a false verdict";
            work.tell(News::Warning(format!("{run} found it {}; {again}", name_of(verdict)))).await;
        }
        let changed = work
            .runtime_for(&Variant::of(CANDIDATE, &Revision::config(&revisions)), &[], |it| it)
            .await?;
        let (mut families, mut unaffected) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for wording in &wordings {
            let model = wording.setup.model.clone();
            let rewrites = revisions.iter().any(|it| it.model == model && !it.rewrites.is_empty());
            match rewrites || changed.wording(Some(model.clone()))? != *wording {
                true => families.entry(family(wording)).or_default().push(model),
                false => unaffected.push(model),
            }
        }
        revisions.retain(|it| !unaffected.contains(&it.model));
        if revisions.is_empty() {
            return Err(refused(
                "it changes nothing for these models, or your config overrides it".into(),
            ));
        }
        let variants = variants(&revisions, &instructions);

        let sources = if trials.tasks.is_empty() { &proposal.sources } else { &trials.tasks };
        let seen = Vec::from_iter(proposal.seen.iter().cloned());
        let suite = Suite::gather(work, run, sources, &trials.only, &seen).await?;
        let tasks = if suite.proofs.is_empty() { Vec::new() } else { suite.fit(work).await? };
        if tasks.len() < LEAST_TASKS {
            return Err(refused(format!(
                "it takes {LEAST_TASKS} tasks that did not go into it, and has {}",
                tasks.len()
            )));
        }
        let (models, count) =
            (Vec::from_iter(revisions.iter().map(|it| it.model.clone())), trials.count);
        let slots = Slot::interleaved(
            &tasks,
            &models,
            &[BASELINE, CANDIDATE],
            count.map_or(TRIALS, u32::from),
        )?;
        Ok(Self { proposal, revisions, families, unaffected, variants, suite, slots })
    }

    fn conclude(
        self,
        work: &Work<'_>,
        run: &Run,
        trials: Vec<Trial>,
        alpha: f64,
    ) -> Result<Experiment> {
        let Self { mut proposal, revisions, families, unaffected, suite, .. } = self;
        let pairs = |models: &[ModelName]| {
            Pairs::of(
                trials.iter().filter(|it| models.contains(&it.slot.model)),
                [BASELINE, CANDIDATE],
            )
        };
        let by_family = families.iter().map(|(family, models)| (family.clone(), pairs(models)));
        let (verdict, effects) = judge(&by_family.collect(), proposal.metric, alpha);
        let all = Pairs::of(trials.iter(), [BASELINE, CANDIDATE]);
        let principles = MEASURES.map(|(_, metric)| all.contrast(metric)).into();

        // An AGENTS.md is read by every model.
        let can_split = verdict != Verdict::Better
            && revisions.iter().flat_map(|it| &it.rewrites).all(|it| it.file().is_none());
        let helped = effects.iter().filter(|it| can_split && it.verdict == Verdict::Better);
        let option_for = Vec::from_iter(helped.flat_map(|it| families[&it.family].clone()));
        let offered = Vec::from_iter(
            revisions
                .iter()
                .filter(|it| option_for.is_empty() || option_for.contains(&it.model))
                .cloned(),
        );
        let stem = if option_for.is_empty() { "change" } else { "option" };
        replace(
            &run.path(format!("{stem}.toml")),
            toml::to_string_pretty(&Revision::config(&offered)).unwrap_or_default(),
        )?;
        let mut patches = Patch::for_user(run, stem, &work.factory.home, &offered)?;
        if verdict == Verdict::Better
            && proposal.change.models.is_empty()
            && proposal.change.profile.is_empty()
        {
            patches.extend(Patch::for_source(run, &revisions)?);
        }

        proposal.tests.push(Tested { run: run.id.clone(), verdict });
        let proposal = Shelf::of(work.factory).keep(proposal)?;
        let tasks =
            suite.proofs.into_iter().filter(|it| it.problem.is_none()).map(|it| it.task).collect();
        let spent = work.spent()?;
        Ok(Experiment {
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
}

/// If an AGENTS.md is to change, both variants are given the user's instructions with each task.
fn variants(revisions: &[Revision], instructions: &Instructions) -> [Variant; 2] {
    let mut variants =
        [Variant::named(BASELINE), Variant::of(CANDIDATE, &Revision::config(revisions))];
    let rewrites = Revision::rewrites(revisions);
    for (side, variant) in
        variants.iter_mut().enumerate().filter(|_| rewrites.iter().any(|it| it.file().is_some()))
    {
        let texts = instructions.0.iter().map(|(path, text)| {
            rewrites.iter().find(|it| it.file() == Some(path)).map_or(&**text, |it| &it.texts[side])
        });
        variant.instructions = Some(Vec::from_iter(texts).join("\n\n"));
    }
    variants
}
