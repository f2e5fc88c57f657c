//! The sessions that `traces` reads, and the friction in them, counted by code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use troupe_actors::journal::{Store, Summary};
use troupe_actors::{Digest, ModelName, SessionId, Timestamp};

use crate::Sources;
use crate::agents::quoted;
use crate::conduct::{Conduct, Snag};
use crate::error::Result;
use crate::eval::Evaluation;
use crate::trials::Grade;

/// Of the failed trials, and of the real sessions, agents read so many.
const STORIES: usize = 60;

/// One session, for an agent to read.
#[derive(Serialize, Deserialize)]
pub(crate) struct Story {
    pub(crate) session: SessionId,
    /// A trial's task, or a real session's own id.
    pub(super) task: String,
    pub(super) model: Option<ModelName>,
    text: String,
}

impl Story {
    pub(crate) fn shown(&self) -> String {
        let model = self.model.as_ref().map(|it| format!("model: {it}\n")).unwrap_or_default();
        quoted("session", self.session.as_str(), &(model + &self.text))
    }
}

/// One kind of friction with one cause.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Count {
    pub(super) kind: Snag,
    pub(super) cause: String,
    pub(super) times: u32,
    pub(super) failed_trials: usize,
    pub(super) real_sessions: usize,
    pub(super) models: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    pub(super) failed_trials: usize,
    pub(super) real_sessions: usize,
    /// The commonest first.
    pub(super) counts: Vec<Count>,
    pub(super) stories: Vec<Story>,
    /// The tasks whose trials are among those.
    pub(super) seen: BTreeSet<String>,
}

/// Half of the tasks, chosen by their names alone. The rest are for experiments, and no agent of the
/// factory hears of them.
fn studied(evaluation: &Evaluation) -> Vec<&str> {
    let fit = evaluation.tasks.iter().filter(|it| it.problem.is_none());
    let mut tasks = Vec::from_iter(fit.map(|it| &*it.task));
    tasks.sort_by_cached_key(|it| Digest::of(it).to_string());
    tasks.truncate(tasks.len() / 2);
    tasks
}

impl Evidence {
    /// `factory` is its folder, in which its own sessions work.
    pub(super) fn gather(
        store: &Store,
        factory: &Path,
        evaluation: Option<&Evaluation>,
        sources: Sources,
    ) -> Result<Self> {
        let (mut evidence, mut counts) = (Self::default(), BTreeMap::new());
        let mut count = |conduct: &Conduct, model: &Option<ModelName>, is_trial: bool| {
            for (kind, cause, times) in conduct.friction.all() {
                let (cause, models) = (cause.to_owned(), BTreeSet::new());
                let fresh = Count {
                    kind,
                    cause: cause.clone(),
                    times: 0,
                    failed_trials: 0,
                    real_sessions: 0,
                    models,
                };
                let count = counts.entry((kind, cause)).or_insert(fresh);
                count.times += times;
                *(if is_trial { &mut count.failed_trials } else { &mut count.real_sessions }) += 1;
                count.models.extend(model.as_ref().map(ToString::to_string));
            }
        };
        let studied = evaluation.map(studied).unwrap_or_default();
        // They are in the order of their rounds, so the first few cover the most tasks and models.
        let trials = evaluation.iter().flat_map(|it| &it.trials);
        for trial in
            trials.filter(|it| it.grade == Grade::Failed && studied.contains(&&*it.slot.task))
        {
            let Ok(files) = store.find(trial.session.as_str()) else { continue };
            let (conduct, model) = (Conduct::read(store, &files)?, Some(trial.slot.model.clone()));
            count(&conduct, &model, true);
            evidence.failed_trials += 1;
            if evidence.stories.len() < STORIES {
                let text =
                    format!("{}\n[the task's tests failed] {}", conduct.story(), trial.detail);
                evidence.seen.insert(trial.slot.task.clone());
                evidence.stories.push(Story {
                    session: trial.session.clone(),
                    task: trial.slot.task.clone(),
                    model,
                    text,
                });
            }
        }
        let (now, most) = (Timestamp::from(SystemTime::now()), evidence.stories.len() + STORIES);
        let summaries =
            store.all()?.into_iter().filter_map(|it| Some((Summary::read(&it).ok()?, it)));
        let recent = summaries.take_while(|(it, _)| now.since(it.updated) <= sources.since);
        // A sub-agent's friction counts as its parent's.
        let is_real = |it: &Summary| {
            it.cwd.as_ref().is_some_and(|cwd| !cwd.starts_with(factory))
                && it.origin.as_ref().is_none_or(|origin| origin.parent.is_none())
        };
        for (Summary { session_id, model, .. }, files) in
            recent.filter(|it| is_real(&it.0)).take(sources.sessions)
        {
            let Ok(conduct) = Conduct::read(store, &files) else { continue };
            count(&conduct, &model, false);
            evidence.real_sessions += 1;
            let is_models =
                conduct.friction.all().any(|it| !matches!(it.0, Snag::Retry | Snag::Compaction));
            if is_models && evidence.stories.len() < most {
                evidence.stories.push(Story {
                    task: session_id.to_string(),
                    session: session_id,
                    model,
                    text: conduct.story(),
                });
            }
        }
        evidence.counts = counts.into_values().collect();
        evidence
            .counts
            .sort_by_key(|it| std::cmp::Reverse((it.failed_trials + it.real_sessions, it.times)));
        Ok(evidence)
    }
}
