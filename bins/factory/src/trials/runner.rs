//! Runs trials as a fleet. Each has a fresh folder and its variant's runtime, and is graded at its end.
//!
//! To the fleet a graded trial is done, whether it passed or not, and a lost trial has failed. So
//! retrying the fleet's failures reruns just the trials that were lost.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use troupe_actors::fleet::{FleetTask, Steward, TaskReport};
use troupe_actors::journal::{SessionFiles, Store};
use troupe_actors::{Autonomy, Outcome, Runtime, SessionId};

use super::{Grade, Trial, TrialSpec};
use crate::error::Result;
use crate::execution::{FactoryProgress, RunContext, run_blocking};
use crate::report::Tone;
use crate::runs::Run;
use crate::runs::files::{make_folder, remove_folder};
use crate::session_stats::SessionStats;

/// What trials test, such as tasks or probes. `root` is the folder of one trial.
pub(crate) trait TrialSubject: Send + Sync + 'static {
    /// Returns the trial's prompt, working folder and limits.
    fn fleet_task(&self, spec: &TrialSpec, root: &Path) -> FleetTask;

    /// Creates the trial's files in the empty folder `root`.
    fn set_up(&self, spec: &TrialSpec, root: &Path) -> impl Future<Output = Result<()>> + Send;

    /// Returns why the trial failed, or `None` if it passed. An error makes the trial lost.
    fn grade(
        &self,
        spec: &TrialSpec,
        root: &Path,
        files: &SessionFiles,
        stats: &SessionStats,
    ) -> impl Future<Output = Result<Option<String>>> + Send;
}

/// Runs the trials in `specs` that have no grade yet. `runtimes` holds each variant's runtime.
pub(crate) async fn run_trials(
    context: &RunContext<'_>,
    run: &Run,
    specs: &[TrialSpec],
    runtimes: HashMap<String, Arc<Runtime>>,
    subject: impl TrialSubject,
) -> Result<()> {
    let mut tasks = Vec::new();
    let mut planned = HashMap::new();
    let mut working_folders = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        // All names have the same length, so that no variant's prompts are longer.
        let file_stem = format!("{index:05}");
        let root = run.path("work").join(&file_stem);
        let mut task = subject.fleet_task(spec, &root).auto(Autonomy::Medium);
        task.id = format!("{} · {} · {} · {}", spec.task, spec.model, spec.variant, spec.number);
        task.model = Some(spec.model.clone());
        if let Some(cwd) = &task.cwd {
            make_folder(cwd)?;
            working_folders.push(cwd.clone());
        }
        planned.insert(task.id.clone(), PlannedTrial { spec: spec.clone(), file_stem, root });
        tasks.push(task);
    }

    let runner = TrialRunner {
        subject,
        planned,
        runtimes,
        run: run.clone(),
        store: context.store.clone(),
        progress: context.env.progress.clone(),
        resume_command: context.resume_command(),
    };
    context.run_fleet(run, "trials", tasks, Some(Arc::new(runner))).await?;

    // Only empty folders are removed, so the work of a failed trial stays.
    for folder in working_folders {
        let _ = folder.ancestors().try_for_each(fs::remove_dir);
    }
    Ok(())
}

struct PlannedTrial {
    spec: TrialSpec,
    file_stem: String,
    root: PathBuf,
}

/// The fleet's steward, which prepares and grades each trial.
struct TrialRunner<S> {
    subject: S,
    /// The trials, by the id of their fleet task.
    planned: HashMap<String, PlannedTrial>,
    runtimes: HashMap<String, Arc<Runtime>>,
    run: Run,
    store: Store,
    progress: mpsc::Sender<FactoryProgress>,
    resume_command: String,
}

impl<S: TrialSubject> Steward for TrialRunner<S> {
    fn resume_command(&self) -> String {
        self.resume_command.clone()
    }

    fn runtime(&self, task: &FleetTask) -> Option<&Runtime> {
        let variant = &self.planned.get(&task.id)?.spec.variant;
        self.runtimes.get(variant).map(Arc::as_ref)
    }

    fn prepare<'a>(
        &'a self,
        task: &'a FleetTask,
        session: &'a SessionId,
    ) -> BoxFuture<'a, Option<Outcome>> {
        async move {
            let attempt = TrialAttempt::new(self, task, session);
            let trial = match attempt.prepare().await {
                Ok(None) => return None,
                Ok(Some(trial)) => trial,
                Err(error) => attempt.lost(error),
            };
            Some(attempt.finish(trial).await)
        }
        .boxed()
    }

    fn judge<'a>(
        &'a self,
        task: &'a FleetTask,
        session: &'a SessionId,
        report: &'a TaskReport,
    ) -> BoxFuture<'a, Outcome> {
        async move {
            let attempt = TrialAttempt::new(self, task, session);
            let graded = attempt.grade(report.message()).await;
            attempt.finish(graded.unwrap_or_else(|error| attempt.lost(error))).await
        }
        .boxed()
    }
}

/// How far a session has come. It is stored so that a resume neither wipes the agent's work nor lets
/// the agent continue once the tests are in its folder.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TrialPhase {
    Working(SessionId),
    Grading(SessionId),
}

/// One session of one trial. A lost trial is attempted again in a new session.
struct TrialAttempt<'a, S> {
    runner: &'a TrialRunner<S>,
    task: &'a FleetTask,
    spec: &'a TrialSpec,
    session: &'a SessionId,
    root: &'a Path,
    phase_file: PathBuf,
    record_file: PathBuf,
}

impl<'a, S: TrialSubject> TrialAttempt<'a, S> {
    fn new(runner: &'a TrialRunner<S>, task: &'a FleetTask, session: &'a SessionId) -> Self {
        let PlannedTrial { spec, file_stem, root } = &runner.planned[&task.id];
        let phase_file = root.with_extension("json");
        let record_file = runner.run.path(format!("trials/{file_stem}-{session}.json"));
        Self { runner, task, spec, session, root, phase_file, record_file }
    }

    fn trial(&self, grade: Grade, detail: String) -> Trial {
        Trial::new(self.spec.clone(), self.session.clone(), grade, detail)
    }

    fn lost(&self, why: impl ToString) -> Trial {
        self.trial(Grade::Lost, why.to_string())
    }

    /// Sets up the trial's folder if needed. Returns the trial if its agent has nothing left to do.
    async fn prepare(&self) -> Result<Option<Trial>> {
        let TrialRunner { run, subject, .. } = self.runner;
        if let Some(trial) = run.read(&self.record_file)? {
            return Ok(Some(trial));
        }

        match run.read(&self.phase_file)? {
            Some(TrialPhase::Working(session)) if session == *self.session => Ok(None),
            Some(TrialPhase::Grading(session)) if session == *self.session => {
                // Tests may change the folder, so a second grading could give another result.
                let stats = self.read_session().await?.map(|(_, stats)| stats).unwrap_or_default();
                Ok(Some(self.lost("its grading was cut short").with_stats(stats)))
            }
            _ => {
                self.empty_folder().await?;
                subject.set_up(self.spec, self.root).await?;
                run.write(&self.phase_file, &TrialPhase::Working(self.session.clone()))?;
                Ok(None)
            }
        }
    }

    /// `fleet_error` is the fleet's message about a session that did not end well.
    async fn grade(&self, fleet_error: Option<&str>) -> Result<Trial> {
        let TrialRunner { run, subject, .. } = self.runner;
        let unfinished = || self.lost(fleet_error.unwrap_or("its session did not end"));
        let Some((files, stats)) = self.read_session().await? else { return Ok(unfinished()) };
        if let Some(why) = stats.infrastructure_failure() {
            return Ok(self.lost(why).with_stats(stats));
        }
        if stats.outcome.is_none() {
            return Ok(unfinished().with_stats(stats));
        }

        run.write(&self.phase_file, &TrialPhase::Grading(self.session.clone()))?;
        let trial = match subject.grade(self.spec, self.root, &files, &stats).await {
            Ok(None) => self.trial(Grade::Passed, String::new()),
            Ok(Some(why)) => {
                Trial { folder: self.task.cwd.clone(), ..self.trial(Grade::Failed, why) }
            }
            Err(error) => self.lost(error),
        };
        Ok(trial.with_stats(stats))
    }

    async fn read_session(&self) -> Result<Option<(SessionFiles, SessionStats)>> {
        let store = self.runner.store.clone();
        let Ok(files) = store.find(self.session.as_str()) else { return Ok(None) };
        run_blocking(move || SessionStats::read(&store, &files).map(|stats| Some((files, stats))))
            .await
    }

    /// Stores and announces the trial, cleans up, and returns the outcome for the fleet.
    async fn finish(&self, trial: Trial) -> Outcome {
        if let Err(error) = self.runner.run.write(&self.record_file, &trial) {
            return Outcome::Failed { message: error.to_string() };
        }
        if trial.grade != Grade::Failed {
            let _ = self.empty_folder().await;
        }
        let _ = fs::remove_file(&self.phase_file);

        let (tone, word) = match trial.grade {
            Grade::Passed => (Tone::Good, "passed"),
            Grade::Failed => (Tone::Bad, "failed"),
            Grade::Lost => (Tone::Unsure, "lost"),
        };
        let progress =
            FactoryProgress::Trial(tone, word, self.task.id.clone(), trial.detail.clone());
        let _ = self.runner.progress.send(progress).await;

        match trial.grade {
            Grade::Lost => Outcome::Failed { message: trial.detail },
            Grade::Passed | Grade::Failed => Outcome::Done,
        }
    }

    /// The working folder is created again, because a fleet checks that it exists.
    async fn empty_folder(&self) -> Result<()> {
        let root = self.root.to_owned();
        let cwd = self.task.cwd.clone();
        run_blocking(move || {
            remove_folder(&root)?;
            make_folder(&cwd.unwrap_or(root))
        })
        .await
    }
}
