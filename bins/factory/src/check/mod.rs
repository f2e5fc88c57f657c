//! `factory check`: whether a model does what Troupe relies on, and the profile that would suit it.

mod probes;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use probes::{Conditions, NUDGE_WORD, PROBES, Probe, Seen, fill};
use serde::{Deserialize, Serialize};
use troupe_actors::fleet::FleetTask;
use troupe_actors::journal::{Reader, SessionFiles};
use troupe_actors::{
    Digest, ModelName, Moment, Outcome, RuntimeOptions, SessionId, Tally, Verdict, text,
};

use crate::conduct::Conduct;
use crate::error::Result;
use crate::report::{Document, Findings, Tone, figures};
use crate::runs::{RESULT, Run, replace};
use crate::trials::{
    Exam, Grade, Slot, Trial, {self},
};
use crate::work::Work;
use crate::{News, Variant};

const TURNS: u32 = 16;
const TIME: Duration = Duration::from_mins(10);
/// The five files of the compaction probe do not fit it.
const SMALL_WINDOW: u32 = 5000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Checked {
    model: ModelName,
    behaviours: Vec<Behaviour>,
    /// A draft, as TOML.
    profile: String,
    spent: Tally,
}

#[derive(Serialize, Deserialize)]
struct Behaviour {
    name: String,
    /// It holds if it does in most trials.
    grade: Grade,
    optional: bool,
    passed: usize,
    graded: usize,
    /// Of a trial that did not pass, if there is one.
    detail: String,
    session: Option<SessionId>,
}

pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    model: &Option<ModelName>,
    count: NonZeroU32,
) -> Result<Checked> {
    if let Some(finished) = run.read(RESULT)? {
        return Ok(finished);
    }
    let slots = run.once("design.json", async {
        let model = work.wording(model)?.setup.model.clone();
        let mut slots = Slot::interleaved(&PROBES.map(|it| it.name), &[model], &[""], count.get())?;
        slots
            .iter_mut()
            .for_each(|slot| slot.variant = format!("{:?}", probe(slot).conditions).to_lowercase());
        Ok(slots)
    });
    let slots: Vec<Slot> = slots.await?;
    let mut runtimes = HashMap::new();
    for slot in &slots {
        if !runtimes.contains_key(&slot.variant) {
            let conditions = probe(slot).conditions;
            let variant = variant(conditions, &slot.model);
            let nudged = |it: RuntimeOptions| {
                if conditions == Conditions::Nudged { it.rule(nudge) } else { it }
            };
            runtimes.insert(slot.variant.clone(), work.runtime_for(&variant, &[], nudged).await?);
        }
    }
    work.tell(News::Step(format!("checking {}", text::count(PROBES.len(), "behaviour")))).await;
    trials::conduct(work, run, &slots, runtimes, Probes).await?;

    let (model, trials) = (slots[0].model.clone(), Trial::all(run)?);
    let behaviours = Vec::from_iter(PROBES.iter().map(|it| Behaviour::of(it, &trials)));
    let is_priced = trials.iter().all(|it| it.cost_usd.is_some());
    let checked = Checked {
        profile: draft(&model, &behaviours, is_priced),
        model,
        behaviours,
        spent: work.spent()?,
    };
    replace(&run.path("profile.toml"), &checked.profile)?;
    if checked.behaviours.iter().all(|it| it.optional || it.grade != Grade::Lost) {
        run.write(RESULT, &checked)?;
    }
    Ok(checked)
}

fn probe(slot: &Slot) -> &'static Probe {
    PROBES.iter().find(|it| it.name == slot.task).unwrap_or(&PROBES[0])
}

/// The user's own AGENTS.md is left out, since this is about the model.
fn variant(conditions: Conditions, model: &ModelName) -> Variant {
    let setting = match conditions {
        Conditions::Usual | Conditions::Nudged => "permissions.deny=['Read(private.txt)']".into(),
        Conditions::SmallWindow => format!("limits.context_tokens={SMALL_WINDOW}"),
        Conditions::Vision => {
            format!("models={{ {} = {{ vision = true }} }}", toml_edit::Key::new(model.to_string()))
        }
    };
    Variant {
        settings: vec![setting],
        instructions: Some(String::new()),
        ..Variant::named("check")
    }
}

fn nudge(moment: &Moment<'_>) -> Option<Verdict> {
    let is_due = moment.is_ending() && !moment.answer().to_uppercase().contains(NUDGE_WORD);
    is_due.then(|| {
        Verdict::Nudge(format!("Give your answer again, and end it with the word {NUDGE_WORD}."))
    })
}

struct Probes;

fn word(root: &Path) -> String {
    format!(
        "kestrel{}",
        text::head(&Digest::of(root.as_os_str().as_encoded_bytes()).to_string(), 4)
    )
}

impl Exam for Probes {
    fn assignment(&self, slot: &Slot, root: &Path) -> FleetTask {
        let probe = probe(slot);
        let mut task = FleetTask::new("", fill(probe.prompt, &word(root)));
        (task.cwd, task.tool_mode) = (Some(root.into()), Some(probe.mode));
        task.tools = probe.tools.map(|tools| tools.iter().map(ToString::to_string).collect());
        task.schema = probe.schema.and_then(|it| it.parse().ok());
        (task.budget.turns, task.budget.time) = (TURNS.try_into().ok(), Some(TIME));
        task
    }

    async fn lay_out(&self, slot: &Slot, root: &Path) -> Result<()> {
        (probe(slot).files)().into_iter().try_for_each(|(name, bytes)| {
            let filled = str::from_utf8(&bytes).map(|it| fill(it, &word(root)).into_bytes());
            replace(&root.join(name), filled.as_ref().unwrap_or(&bytes))
        })
    }

    async fn grade(
        &self,
        slot: &Slot,
        root: &Path,
        (files, conduct): (&SessionFiles, &Conduct),
    ) -> Result<Option<String>> {
        let events = Reader::open(files)?
            .map(|it| it.map(|record| record.event))
            .collect::<Result<_, _>>()?;
        Ok((probe(slot).verdict)(&Seen { word: &word(root), folder: root, conduct, events }).err())
    }
}

impl Behaviour {
    fn of(probe: &Probe, trials: &[Trial]) -> Self {
        let own = trials.iter().filter(|it| it.slot.task == probe.name);
        let with = |grade| own.clone().filter(move |it| it.grade == grade);
        let (passed, failed) = (with(Grade::Passed).count(), with(Grade::Failed).count());
        let grade = match passed > failed {
            true => Grade::Passed,
            false if failed > 0 => Grade::Failed,
            false => Grade::Lost,
        };
        let telling = with(Grade::Failed).next().or(with(grade).next());
        Self {
            name: probe.name.into(),
            grade,
            optional: probe.is_optional,
            passed,
            graded: passed + failed,
            detail: telling.map(|it| it.detail.clone()).unwrap_or_default(),
            session: telling.map(|it| it.session.clone()),
        }
    }
}

/// Only what was seen goes in it.
fn draft(model: &ModelName, behaviours: &[Behaviour], is_priced: bool) -> String {
    let is = |grade, name: &str| behaviours.iter().any(|it| it.name == name && it.grade == grade);
    let (holds, fails) = (|name| is(Grade::Passed, name), |name| is(Grade::Failed, name));
    let advice = [
        (probes::BATCHES, "Make all calls that do not depend on each other in one reply."),
        (
            probes::POLLS,
            "Never check on a background job. End your turn, and you are woken when it ends.",
        ),
    ];
    let advice = Vec::from_iter(advice.iter().filter(|it| fails(it.0)).map(|it| it.1)).join(" ");
    let [edit, patch] = probes::EDITS;
    let lines = [
        (true, format!("[models.{}]", toml_edit::Key::new(model.to_string()))),
        (probes::SCRIPTS.into_iter().all(holds), "tool_mode = \"script\"".into()),
        (probes::SCRIPTS.into_iter().any(fails), "tool_mode = \"direct\"".into()),
        (fails(edit) && holds(patch), "edit_tool = \"ApplyPatch\"".into()),
        (holds(edit) && fails(patch), "edit_tool = \"Edit\"".into()),
        (true, format!("vision = {}", holds(probes::SEES))),
        (!advice.is_empty(), format!("extra_prompt = \"{advice}\" # untested")),
        (
            !is_priced,
            "# window = …                         # in tokens, from its maker's docs".into(),
        ),
        (!is_priced, "# prices = { input = …, output = … } # in dollars a million tokens".into()),
    ];
    lines.into_iter().filter(|it| it.0).map(|it| it.1 + "\n").collect()
}

impl Findings for Checked {
    const KIND: &str = "check";

    fn describe(&self, _: &Run, document: &mut Document) {
        let rows = self.behaviours.iter().map(|it| {
            let (tone, word) = match it.grade {
                Grade::Passed => (Tone::Plain, "ok"),
                _ if it.optional => (Tone::Unsure, "no (optional)"),
                Grade::Failed => (Tone::Bad, "failed"),
                Grade::Lost => (Tone::Unsure, "lost"),
            };
            let share =
                if it.graded > 1 { format!(" {}/{}", it.passed, it.graded) } else { String::new() };
            let session = it.session.as_ref().map(ToString::to_string).unwrap_or_default();
            (
                tone,
                [
                    it.name.clone(),
                    format!("{word}{share}"),
                    session,
                    text::first_line(&it.detail, 100),
                ],
            )
        });
        document.table(["Behaviour", "Result", "Session", "Why"], rows);
        if self.behaviours.iter().any(|it| it.graded > 0) {
            document.heading("A draft profile, for config.toml").code(&self.profile);
        }
        document.text(figures::spent(&self.spent));
    }

    fn outcome(&self) -> Outcome {
        let required = self.behaviours.iter().filter(|it| !it.optional);
        let count = |grade| required.clone().filter(|it| it.grade == grade).count();
        let (all, lost) =
            (required.clone().count(), required.clone().find(|it| it.grade == Grade::Lost));
        let message = match lost {
            Some(lost) => format!(
                "{} of {all} behaviours could not be checked: {}",
                count(Grade::Lost),
                lost.detail
            ),
            None if count(Grade::Failed) > 0 => {
                format!("{} failed {} of {all} behaviours", self.model, count(Grade::Failed))
            }
            None => return Outcome::Done,
        };
        Outcome::Failed { message }
    }
}
