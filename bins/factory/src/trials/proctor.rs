//! Trials as a fleet: each in a fresh folder, under its variant's runtime, and graded once it is over.
//!
//! To the fleet a graded trial is done, whether it passed or not, and a lost one has failed. So running
//! the fleet's failures again reruns just the trials that were lost.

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

use super::{Grade, Slot, Trial};
use crate::News;
use crate::conduct::Conduct;
use crate::error::Result;
use crate::report::Tone;
use crate::runs::{Run, make_folder, remove_folder};
use crate::work::{Work, blocking};

/// What trials are about. `root` is a folder for one alone.
pub(crate) trait Exam: Send + Sync + 'static {
    /// The prompt, the folder and the limits.
    fn assignment(&self, slot: &Slot, root: &Path) -> FleetTask;

    /// Fills an empty `root`.
    fn lay_out(&self, slot: &Slot, root: &Path) -> impl Future<Output = Result<()>> + Send;

    /// Why the trial failed, if it did. With an error it is lost.
    fn grade(
        &self,
        slot: &Slot,
        root: &Path,
        session: (&SessionFiles, &Conduct),
    ) -> impl Future<Output = Result<Option<String>>> + Send;
}

/// Runs those of `slots` that have no grade yet. `runtimes` has one for each variant.
pub(crate) async fn conduct(
    work: &Work<'_>,
    run: &Run,
    slots: &[Slot],
    runtimes: HashMap<String, Arc<Runtime>>,
    exam: impl Exam,
) -> Result<()> {
    let (mut tasks, mut places) = (Vec::new(), HashMap::new());
    for (index, slot) in slots.iter().enumerate() {
        // Of one length, so that no variant's prompts are longer.
        let name = format!("{index:05}");
        let mut task = exam.assignment(slot, &run.path("work").join(&name)).auto(Autonomy::Medium);
        task.id = format!("{} · {} · {} · {}", slot.task, slot.model, slot.variant, slot.number);
        task.model = Some(slot.model.clone());
        task.cwd.as_deref().map_or(Ok(()), make_folder)?;
        places.insert(task.id.clone(), (name, slot.clone()));
        tasks.push(task);
    }
    let folders = Vec::from_iter(tasks.iter().filter_map(|it| it.cwd.clone()));
    let (store, news) = (work.store.clone(), work.factory.news.clone());
    let (run, resume) = (run.clone(), work.resume_command());
    let proctor = Proctor { exam, places, runtimes, run: run.clone(), store, news, resume };
    let result = work.fleet(&run, "trials", tasks, Some(Arc::new(proctor))).await;
    for folder in folders.iter().filter(|_| result.is_ok()) {
        let _ = folder.ancestors().try_for_each(fs::remove_dir);
    }
    result.map(drop)
}

struct Proctor<E> {
    exam: E,
    /// The name of each task's files, and what it is.
    places: HashMap<String, (String, Slot)>,
    runtimes: HashMap<String, Arc<Runtime>>,
    run: Run,
    store: Store,
    news: mpsc::Sender<News>,
    resume: String,
}

/// How far a session has come, so that a resume neither wipes its work nor lets it work on after its
/// tests have been seen.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Working(SessionId),
    Grading(SessionId),
}

/// One session of one trial.
struct Sitting<'a, E> {
    proctor: &'a Proctor<E>,
    task: &'a FleetTask,
    slot: &'a Slot,
    session: &'a SessionId,
    root: PathBuf,
    stage: PathBuf,
    record: PathBuf,
}

impl<E: Exam> Proctor<E> {
    fn sitting<'a>(&'a self, task: &'a FleetTask, session: &'a SessionId) -> Sitting<'a, E> {
        let (name, slot) = &self.places[&task.id];
        let root = self.run.path("work").join(name);
        let record = self.run.path(format!("trials/{name}-{session}.json"));
        Sitting {
            proctor: self,
            task,
            slot,
            session,
            stage: root.with_extension("json"),
            root,
            record,
        }
    }
}

impl<E: Exam> Steward for Proctor<E> {
    fn resume_command(&self) -> String {
        self.resume.clone()
    }

    fn runtime(&self, task: &FleetTask) -> Option<&Runtime> {
        self.runtimes.get(&self.places.get(&task.id)?.1.variant).map(|it| &**it)
    }

    fn prepare<'a>(
        &'a self,
        task: &'a FleetTask,
        session: &'a SessionId,
    ) -> BoxFuture<'a, Option<Outcome>> {
        async move {
            let sitting = self.sitting(task, session);
            match sitting.prepare().await.transpose()? {
                Ok(trial) => Some(sitting.conclude(trial).await),
                Err(error) => Some(sitting.conclude(sitting.lost(error)).await),
            }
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
            let sitting = self.sitting(task, session);
            let graded = sitting.grade(report.message()).await;
            sitting.conclude(graded.unwrap_or_else(|error| sitting.lost(error))).await
        }
        .boxed()
    }
}

impl<E: Exam> Sitting<'_, E> {
    fn lost(&self, why: impl ToString) -> Trial {
        Trial::new(self.slot.clone(), self.session.clone(), Grade::Lost, why.to_string())
    }

    /// Gives the trial if its agent has nothing left to do.
    async fn prepare(&self) -> Result<Option<Trial>> {
        let Proctor { run, exam, .. } = self.proctor;
        if let Some(trial) = run.read(&self.record)? {
            return Ok(Some(trial));
        }
        match run.read(&self.stage)? {
            Some(Stage::Working(session)) if session == *self.session => Ok(None),
            Some(Stage::Grading(session)) if session == *self.session => {
                // Tests may change the folder, so a second grading could come out otherwise.
                let (_, conduct) = self.read().await?.unzip();
                Ok(Some(
                    self.lost("its grading was cut short").charged(conduct.unwrap_or_default()),
                ))
            }
            _ => {
                self.clear().await?;
                exam.lay_out(self.slot, &self.root).await?;
                run.write(&self.stage, &Stage::Working(self.session.clone())).map(|()| None)
            }
        }
    }

    /// `trouble` is what the fleet has to say of a session that did not end well.
    async fn grade(&self, trouble: Option<&str>) -> Result<Trial> {
        let Proctor { run, exam, .. } = self.proctor;
        let never_ran = || self.lost(trouble.unwrap_or("its session did not end"));
        let Some((files, conduct)) = self.read().await? else { return Ok(never_ran()) };
        let trial = match conduct.loss() {
            Some(why) => self.lost(why),
            None if conduct.outcome.is_none() => never_ran(),
            None => {
                run.write(&self.stage, &Stage::Grading(self.session.clone()))?;
                match exam.grade(self.slot, &self.root, (&files, &conduct)).await {
                    Ok(None) => Trial { grade: Grade::Passed, ..self.lost("") },
                    Ok(Some(why)) => Trial {
                        grade: Grade::Failed,
                        folder: self.task.cwd.clone(),
                        ..self.lost(why)
                    },
                    Err(error) => self.lost(error),
                }
            }
        };
        Ok(trial.charged(conduct))
    }

    async fn read(&self) -> Result<Option<(SessionFiles, Conduct)>> {
        let store = self.proctor.store.clone();
        let Ok(files) = store.find(self.session.as_str()) else { return Ok(None) };
        blocking(move || Conduct::read(&store, &files).map(|it| Some((files, it)))).await
    }

    async fn conclude(&self, trial: Trial) -> Outcome {
        if let Err(error) = self.proctor.run.write(&self.record, &trial) {
            return Outcome::Failed { message: error.to_string() };
        }
        if trial.grade != Grade::Failed {
            let _ = self.clear().await;
        }
        let _ = fs::remove_file(&self.stage);
        let (tone, word) = match trial.grade {
            Grade::Passed => (Tone::Good, "passed"),
            Grade::Failed => (Tone::Bad, "failed"),
            Grade::Lost => (Tone::Unsure, "lost"),
        };
        let news = News::Trial(tone, word, self.task.id.clone(), trial.detail.clone());
        let _ = self.proctor.news.send(news).await;
        match trial.grade {
            Grade::Lost => Outcome::Failed { message: trial.detail },
            _ => Outcome::Done,
        }
    }

    /// The task's folder stays, since a fleet checks that it is there.
    async fn clear(&self) -> Result<()> {
        let (root, cwd) = (self.root.clone(), self.task.cwd.clone());
        blocking(move || remove_folder(&root).and_then(|()| make_folder(&cwd.unwrap_or(root))))
            .await
    }
}
