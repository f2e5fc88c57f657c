//! `factory traces`: the causes that recur in failed trials and in real sessions.

mod evidence;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use evidence::{Evidence, FrictionCount, SessionDigest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, SessionId, text};

use crate::error::Result;
use crate::eval::Evaluation;
use crate::execution::agents::{AnalystAgents, quote_section};
use crate::execution::{RunContext, run_blocking};
use crate::report::{Document, StepResult, Tone};
use crate::runs::{RESULT_FILE, Run};
use crate::session_stats::variant_name;
use crate::{FactoryProgress, SessionSelection};

const EVIDENCE: &str = "evidence.json";
/// How many sessions one analyst reads.
const SESSIONS_PER_ANALYST: usize = 12;
/// How many rows the report's table of friction has.
const FRICTION_ROWS: usize = 15;

/// The result of `factory traces`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Traces {
    /// The run of the evaluation whose failed trials were read.
    eval: Option<String>,
    failed_trials: usize,
    real_sessions: usize,
    friction: Vec<FrictionCount>,
    /// The most widespread finding comes first.
    pub(crate) findings: Vec<Finding>,
    /// How many causes were dropped, because their cited sessions do not span two tasks.
    unsupported: usize,
    /// Why some sessions went unread.
    problems: Vec<String>,
    /// The tasks that agents have been shown, which an experiment must not use.
    pub(crate) seen: BTreeSet<String>,
    /// Where the evaluation's tasks came from.
    pub(crate) sources: Vec<PathBuf>,
    /// The models of the sessions that agents have been shown.
    pub(crate) models: Vec<ModelName>,
}

/// A cause that recurs. An agent wrote the text, and the numbers are counted from its citations.
#[derive(Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) explanation: String,
    pub(crate) sessions: Vec<SessionId>,
    tasks: usize,
    models: BTreeSet<String>,
}

// These two types are the schema of an analyst's answer, so their names and doc comments reach it.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Causes {
    causes: Vec<Cause>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Cause {
    /// In a few words
    name: String,
    /// What the agent does, and what leads it to
    explanation: String,
    sessions: Vec<String>,
}

/// Runs `factory traces`, or returns its stored result.
pub(crate) async fn run(
    work: &RunContext<'_>,
    run: &Run,
    eval: Option<&str>,
    sources: SessionSelection,
    analyst: &Option<ModelName>,
) -> Result<Traces> {
    run.load_or_compute(
        RESULT_FILE,
        analyze(&AnalystAgents { context: work, run, model: analyst }, eval, sources),
    )
    .await
}

async fn analyze(
    analysts: &AnalystAgents<'_>,
    eval: Option<&str>,
    sources: SessionSelection,
) -> Result<Traces> {
    let runs = analysts.context.env.runs();
    // The choice is stored, so that a resumed run reads the same evaluation.
    let find_eval = async { Ok(runs.find_finished("eval", eval)?.map(|found| found.id)) };
    let eval: Option<String> = analysts.run.load_or_compute("eval.json", find_eval).await?;
    let evaluation = match &eval {
        Some(id) => Some(runs.find(id)?.read_required::<Evaluation>(RESULT_FILE)?),
        None => None,
    };
    let task_sources = evaluation.as_ref().map(|evaluation| evaluation.sources.clone());

    let store = analysts.context.store.clone();
    let factory_dir = analysts.context.env.root.clone();
    let gather =
        run_blocking(move || Evidence::gather(&store, &factory_dir, evaluation.as_ref(), sources));
    let evidence: Evidence = analysts.run.load_or_compute(EVIDENCE, gather).await?;
    let digests = &evidence.stories;

    let (causes, problems) = find_causes(analysts, digests).await?;
    let mut findings: Vec<Finding> =
        causes.iter().filter_map(|cause| Finding::from_cause(cause, digests)).collect();
    findings.sort_by_key(|finding| {
        Reverse((finding.tasks, finding.models.len(), finding.sessions.len()))
    });

    Ok(Traces {
        eval,
        failed_trials: evidence.failed_trials,
        real_sessions: evidence.real_sessions,
        unsupported: causes.len() - findings.len(),
        findings,
        problems,
        sources: task_sources.unwrap_or_default(),
        models: distinct_models(digests),
        friction: evidence.counts,
        seen: evidence.seen,
    })
}

/// Each analyst reads one batch of sessions, and one more agent merges what they found. Returns
/// the causes, and the errors of the analysts that failed.
async fn find_causes(
    analysts: &AnalystAgents<'_>,
    digests: &[SessionDigest],
) -> Result<(Vec<Cause>, Vec<String>)> {
    // A cause must show in two tasks to count as recurring.
    if digests.iter().all(|digest| digest.task == digests[0].task) {
        return Ok(Default::default());
    }

    let step = format!("reading {}", text::count(digests.len(), "session"));
    analysts.context.send_progress(FactoryProgress::Step(step)).await;
    let prompts = digests.chunks(SESSIONS_PER_ANALYST).map(analyst_prompt).collect();
    let mut answers = Vec::new();
    let mut problems = Vec::new();
    for answer in analysts.ask::<Causes>("read", prompts).await? {
        match answer {
            Ok(answer) if answer.causes.is_empty() => {}
            Ok(answer) => answers.push(answer),
            Err(problem) => problems.push(problem),
        }
    }

    if answers.len() > 1 {
        let merged = analysts.ask("merge", vec![merger_prompt(&answers)]).await?;
        answers = merged.into_iter().flatten().collect();
    }
    let causes = answers.into_iter().flat_map(|answer| answer.causes).collect();
    Ok((causes, problems))
}

fn analyst_prompt(digests: &[SessionDigest]) -> String {
    let mut prompt = include_str!("../prompts/analyst.md").to_owned();
    prompt.extend(digests.iter().map(SessionDigest::quoted_for_prompt));
    prompt
}

fn merger_prompt(answers: &[Causes]) -> String {
    let mut prompt = include_str!("../prompts/merger.md").to_owned();
    for (answer, number) in answers.iter().zip(1..) {
        let notes = serde_json::json!(answer).to_string();
        prompt += &quote_section("notes", &format!("analyst {number}"), &notes);
    }
    prompt
}

fn distinct_models(digests: &[SessionDigest]) -> Vec<ModelName> {
    let mut models = Vec::new();
    for model in digests.iter().filter_map(|digest| digest.model.as_ref()) {
        if !models.contains(model) {
            models.push(model.clone());
        }
    }
    models
}

impl Finding {
    /// Accepts `cause` only if it cites sessions that exist and that span more than one task.
    fn from_cause(cause: &Cause, digests: &[SessionDigest]) -> Option<Self> {
        let mut sessions = Vec::new();
        let mut tasks = BTreeSet::new();
        let mut models = BTreeSet::new();
        for digest in digests {
            if cause.sessions.iter().any(|cited| cited.trim() == digest.session.as_str()) {
                sessions.push(digest.session.clone());
                tasks.insert(&digest.task);
                models.extend(digest.model.as_ref().map(ToString::to_string));
            }
        }
        if tasks.len() < 2 {
            return None;
        }

        Some(Self {
            name: cause.name.clone(),
            explanation: cause.explanation.clone(),
            sessions,
            tasks: tasks.len(),
            models,
        })
    }

    fn describe(&self, number: usize, document: &mut Document) {
        let sessions: Vec<&str> = self.sessions.iter().map(SessionId::as_str).collect();
        let tasks = text::count(self.tasks, "task");
        let models = text::count(self.models.len(), "model");
        document.heading(format!("Finding {number}: {}", text::first_line(&self.name, 100)));
        document.text(&self.explanation);
        document.text(format!("In {tasks} on {models}: {}", sessions.join(", ")));
    }
}

impl Traces {
    /// The digests that the agents of `run` were shown.
    pub(crate) fn digests(run: &Run) -> Result<Vec<SessionDigest>> {
        let evidence: Evidence = run.read_required(EVIDENCE)?;
        Ok(evidence.stories)
    }

    fn what_was_read(&self) -> String {
        let real = text::count(self.real_sessions, "real session");
        let trials = text::count(self.failed_trials, "failed trial");
        match &self.eval {
            Some(eval) => format!(
                "Read {real}, and {trials} from half of the tasks of {eval}. \
                 The other half is kept for experiments."
            ),
            None => format!("Read {real}. There is no finished evaluation to read beside them."),
        }
    }

    fn next_step(&self, run: &Run) -> String {
        if !self.findings.is_empty() {
            format!("To turn these into proposals: troupe factory propose {}", run.id)
        } else if self.seen.len() == 1 {
            "No cause recurs. Those trials are all of one task, and a cause must show in two; \
             evaluate more tasks."
                .into()
        } else {
            "No cause recurs.".into()
        }
    }
}

impl StepResult for Traces {
    const KIND: &str = "traces";

    fn describe(&self, run: &Run, document: &mut Document) {
        document.text(self.what_was_read());
        document.table(
            ["Friction", "Cause", "Times", "Failed trials", "Real sessions", "Models"],
            self.friction
                .iter()
                .take(FRICTION_ROWS)
                .map(|count| (Tone::Plain, friction_row(count))),
        );

        for (finding, number) in self.findings.iter().zip(1..) {
            finding.describe(number, document);
        }
        if self.unsupported > 0 {
            let causes = text::count(self.unsupported, "cause");
            document.text(format!("Left out {causes} whose citations do not span two tasks."));
        }
        for problem in &self.problems {
            document.text_with_tone(Tone::Unsure, format!("Some sessions went unread: {problem}"));
        }
        document.text(self.next_step(run));
    }
}

fn friction_row(count: &FrictionCount) -> Vec<String> {
    vec![
        variant_name(count.kind),
        count.cause.clone(),
        count.times.to_string(),
        count.failed_trials.to_string(),
        count.real_sessions.to_string(),
        count.models.len().to_string(),
    ]
}
