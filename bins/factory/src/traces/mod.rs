//! `factory traces`: the causes that recur in failed trials and in real sessions.

mod evidence;

use std::collections::BTreeSet;
use std::path::PathBuf;

use evidence::{Count, Evidence, Story};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, SessionId, text};

use crate::agents::{Panel, quoted};
use crate::conduct::name_of;
use crate::error::Result;
use crate::eval::Evaluation;
use crate::report::{Document, Findings, Tone};
use crate::runs::{RESULT, Run};
use crate::work::{Work, blocking};
use crate::{News, Sources};

const EVIDENCE: &str = "evidence.json";
/// The sessions that one analyst reads.
const BATCH: usize = 12;
const SHOWN_COUNTS: usize = 15;

#[derive(Serialize, Deserialize)]
pub(crate) struct Traces {
    eval: Option<String>,
    failed_trials: usize,
    real_sessions: usize,
    friction: Vec<Count>,
    /// The most widespread first.
    pub(crate) findings: Vec<Finding>,
    /// Causes that the sessions cited for them do not show to recur.
    unsupported: usize,
    /// Why some sessions went unread.
    problems: Vec<String>,
    pub(crate) seen: BTreeSet<String>,
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) models: Vec<ModelName>,
}

/// The words are an agent's, and the numbers are counted from what it cited.
#[derive(Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) explanation: String,
    pub(crate) sessions: Vec<SessionId>,
    tasks: usize,
    models: BTreeSet<String>,
}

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

pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    eval: Option<&str>,
    sources: Sources,
    analyst: &Option<ModelName>,
) -> Result<Traces> {
    run.once(RESULT, async {
        let runs = work.factory.runs();
        let eval: Option<String> = run
            .once("eval.json", async { Ok(runs.of_kind("eval", eval)?.map(|it| it.id)) })
            .await?;
        let evaluation =
            eval.as_ref().map(|id| runs.named(id)?.require::<Evaluation>(RESULT)).transpose()?;
        let task_sources = evaluation.as_ref().map(|it| it.sources.clone()).unwrap_or_default();
        let (store, root) = (work.store.clone(), work.factory.root.clone());
        let gather =
            blocking(move || Evidence::gather(&store, &root, evaluation.as_ref(), sources));
        let Evidence { failed_trials, real_sessions, counts, stories, seen } =
            run.once(EVIDENCE, gather).await?;

        let (causes, problems) =
            name_causes(&Panel { work, run, model: analyst }, &stories).await?;
        let mut findings = Vec::from_iter(causes.iter().filter_map(|it| Finding::of(it, &stories)));
        findings
            .sort_by_key(|it| std::cmp::Reverse((it.tasks, it.models.len(), it.sessions.len())));
        let mut models = Vec::new();
        for model in stories.into_iter().filter_map(|it| it.model) {
            models.extend((!models.contains(&model)).then_some(model));
        }
        let (unsupported, friction, sources) =
            (causes.len() - findings.len(), counts, task_sources);
        Ok(Traces {
            eval,
            failed_trials,
            real_sessions,
            friction,
            findings,
            unsupported,
            problems,
            seen,
            sources,
            models,
        })
    })
    .await
}

/// Analysts read a batch each, and one more joins what they found.
async fn name_causes(panel: &Panel<'_>, stories: &[Story]) -> Result<(Vec<Cause>, Vec<String>)> {
    // Nothing can recur in one task.
    if stories.iter().all(|it| it.task == stories[0].task) {
        return Ok(Default::default());
    }
    panel.work.tell(News::Step(format!("reading {}", text::count(stories.len(), "session")))).await;
    let prompt = |batch: &[Story]| {
        include_str!("../prompts/analyst.md").to_owned()
            + &String::from_iter(batch.iter().map(Story::shown))
    };
    let answers = panel.ask::<Causes>("read", stories.chunks(BATCH).map(prompt).collect()).await?;
    let problems = Vec::from_iter(answers.iter().filter_map(|it| it.as_ref().err().cloned()));
    let mut lists =
        Vec::from_iter(answers.into_iter().flatten().filter(|it| !it.causes.is_empty()));
    if lists.len() > 1 {
        let notes = lists.iter().zip(1..).map(|(it, number)| {
            quoted("notes", &format!("analyst {number}"), &serde_json::json!(it).to_string())
        });
        let prompt = include_str!("../prompts/merger.md").to_owned() + &String::from_iter(notes);
        lists = panel.ask("merge", vec![prompt]).await?.into_iter().flatten().collect();
    }
    Ok((lists.into_iter().flat_map(|it| it.causes).collect(), problems))
}

impl Finding {
    /// `cause`, if the sessions that it cites exist, and are of more than one task.
    fn of(cause: &Cause, stories: &[Story]) -> Option<Self> {
        let cited = stories
            .iter()
            .filter(|story| cause.sessions.iter().any(|it| it.trim() == story.session.as_str()));
        let tasks = BTreeSet::from_iter(cited.clone().map(|it| &it.task)).len();
        (tasks > 1).then(|| Self {
            name: cause.name.clone(),
            explanation: cause.explanation.clone(),
            sessions: cited.clone().map(|it| it.session.clone()).collect(),
            tasks,
            models: cited.filter_map(|it| Some(it.model.as_ref()?.to_string())).collect(),
        })
    }
}

impl Traces {
    /// The sessions that the agents of `run` were shown.
    pub(crate) fn stories(run: &Run) -> Result<Vec<Story>> {
        run.require(EVIDENCE).map(|it: Evidence| it.stories)
    }
}

impl Findings for Traces {
    const KIND: &str = "traces";

    fn describe(&self, run: &Run, document: &mut Document) {
        let real = text::count(self.real_sessions, "real session");
        document.text(match &self.eval {
            Some(eval) => format!(
                "Read {real}, and {} from half of the tasks of {eval}. The other half is kept for experiments.",
                text::count(self.failed_trials, "failed trial")
            ),
            None => format!("Read {real}. There is no finished evaluation to read beside them."),
        });
        let rows = self.friction.iter().take(SHOWN_COUNTS).map(|it| {
            let numbers = [it.times as usize, it.failed_trials, it.real_sessions, it.models.len()]
                .map(|it| it.to_string());
            (Tone::Plain, [[name_of(it.kind), it.cause.clone()].as_slice(), &numbers].concat())
        });
        document.table(
            ["Friction", "Cause", "Times", "Failed trials", "Real sessions", "Models"],
            rows,
        );
        for (finding, number) in self.findings.iter().zip(1..) {
            let sessions =
                Vec::from_iter(finding.sessions.iter().map(SessionId::as_str)).join(", ");
            let (tasks, models) =
                (text::count(finding.tasks, "task"), text::count(finding.models.len(), "model"));
            document.heading(format!("Finding {number}: {}", text::first_line(&finding.name, 100)));
            document.text(&finding.explanation).text(format!("In {tasks} on {models}: {sessions}"));
        }
        if self.unsupported > 0 {
            let causes = text::count(self.unsupported, "cause");
            document.text(format!("Left out {causes} whose citations do not span two tasks."));
        }
        self.problems.iter().for_each(|it| {
            _ = document.note(Tone::Unsure, format!("Some sessions went unread: {it}"))
        });
        document.text(match self.findings.is_empty() {
            true if self.seen.len() == 1 => "No cause recurs. Those trials are all of one task, and a cause must show in two; evaluate more tasks.".into(),
            true => "No cause recurs.".into(),
            false => format!("To turn these into proposals: troupe factory propose {}", run.id),
        });
    }
}
