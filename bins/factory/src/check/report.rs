//! The result of a check: a grade for each behaviour, and a draft profile.

use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, Outcome, SessionId, Spend, text};

use super::probes::{self, PROBES, Probe};
use crate::report::{Document, StepResult, Tone, format};
use crate::runs::Run;
use crate::trials::{Grade, Trial};

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckResult {
    model: ModelName,
    behaviours: Vec<Behaviour>,
    /// A draft of the model's profile, as TOML.
    pub(super) profile: String,
    spent: Spend,
}

impl CheckResult {
    pub(super) fn new(model: ModelName, trials: &[Trial], spent: Spend) -> Self {
        let behaviours: Vec<_> = PROBES.iter().map(|probe| Behaviour::new(probe, trials)).collect();
        let has_prices = trials.iter().all(|trial| trial.cost_usd.is_some());
        let profile = draft_profile(&model, &behaviours, has_prices);
        Self { model, behaviours, profile, spent }
    }

    /// Whether every required behaviour was graded.
    pub(super) fn is_complete(&self) -> bool {
        self.required().all(|behaviour| behaviour.grade != Grade::Lost)
    }

    fn required(&self) -> impl Iterator<Item = &Behaviour> {
        self.behaviours.iter().filter(|behaviour| !behaviour.optional)
    }
}

impl StepResult for CheckResult {
    const KIND: &str = "check";

    fn describe(&self, _: &Run, document: &mut Document) {
        document.table(
            ["Behaviour", "Result", "Session", "Why"],
            self.behaviours.iter().map(Behaviour::row),
        );
        if self.behaviours.iter().any(|behaviour| behaviour.graded > 0) {
            document.heading("A draft profile, for config.toml").code(&self.profile);
        }
        document.text(format::spent(&self.spent));
    }

    fn outcome(&self) -> Outcome {
        let with_grade = |grade| self.required().filter(move |behaviour| behaviour.grade == grade);
        let total = self.required().count();
        let lost = with_grade(Grade::Lost).count();
        let failed = with_grade(Grade::Failed).count();

        let message = match with_grade(Grade::Lost).next() {
            Some(first) => {
                format!("{lost} of {total} behaviours could not be checked: {}", first.detail)
            }
            None if failed > 0 => format!("{} failed {failed} of {total} behaviours", self.model),
            None => return Outcome::Done,
        };
        Outcome::Failed { message }
    }
}

/// The result of one probe, over all its trials.
#[derive(Serialize, Deserialize)]
struct Behaviour {
    name: String,
    /// A behaviour passes if most of its graded trials pass.
    grade: Grade,
    optional: bool,
    passed: usize,
    graded: usize,
    /// The detail of an example trial, which is a failed trial if there is any.
    detail: String,
    session: Option<SessionId>,
}

impl Behaviour {
    fn new(probe: &Probe, trials: &[Trial]) -> Self {
        let with_grade = |grade| {
            trials.iter().filter(move |trial| trial.slot.task == probe.name && trial.grade == grade)
        };
        let passed = with_grade(Grade::Passed).count();
        let failed = with_grade(Grade::Failed).count();
        let grade = if passed > failed {
            Grade::Passed
        } else if failed > 0 {
            Grade::Failed
        } else {
            Grade::Lost
        };

        let example = with_grade(Grade::Failed).next().or(with_grade(grade).next());
        Self {
            name: probe.name.into(),
            grade,
            optional: probe.is_optional,
            passed,
            graded: passed + failed,
            detail: example.map(|trial| trial.detail.clone()).unwrap_or_default(),
            session: example.map(|trial| trial.session.clone()),
        }
    }

    fn row(&self) -> (Tone, [String; 4]) {
        let (tone, word) = match self.grade {
            Grade::Passed => (Tone::Plain, "ok"),
            _ if self.optional => (Tone::Unsure, "no (optional)"),
            Grade::Failed => (Tone::Bad, "failed"),
            Grade::Lost => (Tone::Unsure, "lost"),
        };
        let mut result = word.to_owned();
        if self.graded > 1 {
            result += &format!(" {}/{}", self.passed, self.graded);
        }
        let session = self.session.as_ref().map(ToString::to_string).unwrap_or_default();
        (tone, [self.name.clone(), result, session, text::first_line(&self.detail, 100)])
    }
}

/// Drafts a profile that holds only what the probes showed.
fn draft_profile(model: &ModelName, behaviours: &[Behaviour], has_prices: bool) -> String {
    let has_grade = |name: &str, grade| {
        behaviours.iter().any(|behaviour| behaviour.name == name && behaviour.grade == grade)
    };
    let passed = |name| has_grade(name, Grade::Passed);
    let failed = |name| has_grade(name, Grade::Failed);

    let mut profile = format!("[models.{}]\n", toml_edit::Key::new(model.to_string()));
    if probes::SCRIPT_PROBES.into_iter().all(passed) {
        profile += "tool_mode = \"script\"\n";
    } else if probes::SCRIPT_PROBES.into_iter().any(failed) {
        profile += "tool_mode = \"direct\"\n";
    }
    if failed(probes::EDIT_PROBE) && passed(probes::PATCH_PROBE) {
        profile += "edit_tool = \"ApplyPatch\"\n";
    } else if passed(probes::EDIT_PROBE) && failed(probes::PATCH_PROBE) {
        profile += "edit_tool = \"Edit\"\n";
    }
    profile += &format!("vision = {}\n", passed(probes::VISION_PROBE));

    let mut advice = Vec::new();
    if failed(probes::PARALLEL_PROBE) {
        advice.push("Make all calls that do not depend on each other in one reply.");
    }
    if failed(probes::POLLING_PROBE) {
        advice.push(
            "Never check on a background job. End your turn, and you are woken when it ends.",
        );
    }
    if !advice.is_empty() {
        profile += &format!("extra_prompt = \"{}\" # untested\n", advice.join(" "));
    }

    if !has_prices {
        profile += "# window = …                         # in tokens, from its maker's docs\n";
        profile += "# prices = { input = …, output = … } # in dollars a million tokens\n";
    }
    profile
}
