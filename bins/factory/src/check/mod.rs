//! `factory check`: whether a model does what Troupe relies on, and the profile that would suit it.

mod probes;
mod report;
mod transcript;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use probes::{Conditions, NUDGE_WORD, PROBES, Probe};
use report::CheckResult;
use transcript::{ProbeTranscript, fill_template};
use troupe_actors::fleet::FleetTask;
use troupe_actors::journal::{Reader, SessionFiles};
use troupe_actors::{Digest, ModelName, RuleContext, RuntimeOptions, Verdict, text};

use crate::error::Result;
use crate::execution::{FactoryProgress, RunContext};
use crate::runs::files::write_atomically;
use crate::runs::{DESIGN_FILE, RESULT_FILE, Run, Variant};
use crate::session_stats::SessionStats;
use crate::trials::{self, Trial, TrialSpec, TrialSubject};

const MAX_TURNS: u32 = 16;
const PROBE_TIMEOUT: Duration = Duration::from_mins(10);
/// A context window that is too small for the five files of the compaction probe.
const SMALL_WINDOW_TOKENS: u32 = 5000;

pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    model: &Option<ModelName>,
    rounds: NonZeroU32,
) -> Result<CheckResult> {
    if let Some(finished) = run.read(RESULT_FILE)? {
        return Ok(finished);
    }
    let specs =
        run.load_or_compute(DESIGN_FILE, async { plan_trials(context, model, rounds) }).await?;

    let mut runtimes = HashMap::new();
    for spec in &specs {
        if runtimes.contains_key(&spec.variant) {
            continue;
        }
        let conditions = probe_for(spec).conditions;
        let add_rule = |options: RuntimeOptions| {
            if conditions == Conditions::Nudged { options.rule(nudge_rule) } else { options }
        };
        let runtime =
            context.start_runtime(&variant_for(conditions, &spec.model), &[], add_rule).await?;
        runtimes.insert(spec.variant.clone(), runtime);
    }
    context
        .send_progress(FactoryProgress::Step(format!(
            "checking {}",
            text::count(PROBES.len(), "behaviour")
        )))
        .await;
    trials::run_trials(context, run, &specs, runtimes, ProbeTrials).await?;

    let result = CheckResult::new(specs[0].model.clone(), &Trial::load_all(run)?, context.spent()?);
    write_atomically(&run.path("profile.toml"), &result.profile)?;
    if result.is_complete() {
        run.write(RESULT_FILE, &result)?;
    }
    Ok(result)
}

/// A trial's variant is named after its probe's conditions, so that such probes share a runtime.
fn plan_trials(
    context: &RunContext<'_>,
    model: &Option<ModelName>,
    rounds: NonZeroU32,
) -> Result<Vec<TrialSpec>> {
    let model = context.preview_prompt(model.as_ref())?.setup.model.clone();
    let names = PROBES.map(|probe| probe.name);
    let mut specs = TrialSpec::interleave(&names, &[model], &[""], rounds.get())?;
    for spec in &mut specs {
        spec.variant = format!("{:?}", probe_for(spec).conditions).to_lowercase();
    }
    Ok(specs)
}

fn probe_for(spec: &TrialSpec) -> &'static Probe {
    PROBES.iter().find(|probe| probe.name == spec.task).unwrap_or(&PROBES[0])
}

/// The user's own AGENTS.md is left out, because the check is about the model.
fn variant_for(conditions: Conditions, model: &ModelName) -> Variant {
    let setting = match conditions {
        Conditions::Usual | Conditions::Nudged => "permissions.deny=['Read(private.txt)']".into(),
        Conditions::SmallWindow => format!("limits.context_tokens={SMALL_WINDOW_TOKENS}"),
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

fn nudge_rule(moment: &RuleContext<'_>) -> Option<Verdict> {
    if !moment.is_ending() || moment.answer().to_uppercase().contains(NUDGE_WORD) {
        return None;
    }
    Some(Verdict::Nudge(format!("Give your answer again, and end it with the word {NUDGE_WORD}.")))
}

/// Returns a word that the model cannot guess. It comes from the folder, so it survives a resume.
fn code_word(root: &Path) -> String {
    let digest = Digest::of(root.as_os_str().as_encoded_bytes()).to_string();
    format!("kestrel{}", text::head(&digest, 4))
}

/// Sets up and grades the trials of probes.
struct ProbeTrials;

impl TrialSubject for ProbeTrials {
    fn fleet_task(&self, spec: &TrialSpec, root: &Path) -> FleetTask {
        let probe = probe_for(spec);
        let mut task = FleetTask::new("", fill_template(probe.prompt, &code_word(root)));
        task.cwd = Some(root.into());
        task.tool_mode = Some(probe.mode);
        task.tools = probe.tools.map(|tools| tools.iter().map(ToString::to_string).collect());
        task.schema = probe.schema.and_then(|schema| schema.parse().ok());
        task.budget.turns = MAX_TURNS.try_into().ok();
        task.budget.time = Some(PROBE_TIMEOUT);
        task
    }

    async fn set_up(&self, spec: &TrialSpec, root: &Path) -> Result<()> {
        for (name, mut bytes) in (probe_for(spec).files)() {
            if let Ok(template) = str::from_utf8(&bytes) {
                bytes = fill_template(template, &code_word(root)).into_bytes();
            }
            write_atomically(&root.join(name), bytes)?;
        }
        Ok(())
    }

    async fn grade(
        &self,
        spec: &TrialSpec,
        root: &Path,
        files: &SessionFiles,
        stats: &SessionStats,
    ) -> Result<Option<String>> {
        let mut events = Vec::new();
        for record in Reader::open(files)? {
            events.push(record?.event);
        }
        let transcript = ProbeTranscript { word: &code_word(root), folder: root, stats, events };
        Ok((probe_for(spec).grade)(&transcript).err())
    }
}
