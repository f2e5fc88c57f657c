//! Gathers the sessions that `factory traces` reads, and counts their friction without any agent.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use troupe_actors::journal::{Store, Summary};
use troupe_actors::{Digest, ModelName, SessionId, Timestamp};

use crate::SessionSelection;
use crate::error::Result;
use crate::eval::Evaluation;
use crate::execution::agents::quote_section;
use crate::session_stats::{Friction, FrictionKind, SessionStats};
use crate::trials::Grade;

/// Agents read at most this many failed trials, and as many real sessions.
const MAX_DIGESTS: usize = 60;

/// One session in short, for an agent to read.
#[derive(Serialize, Deserialize)]
pub(crate) struct SessionDigest {
    pub(crate) session: SessionId,
    /// A trial's task, or a real session's own id.
    pub(super) task: String,
    pub(super) model: Option<ModelName>,
    text: String,
}

impl SessionDigest {
    /// The digest, quoted for an agent's prompt.
    pub(crate) fn quoted_for_prompt(&self) -> String {
        let model =
            self.model.as_ref().map(|model| format!("model: {model}\n")).unwrap_or_default();
        quote_section("session", self.session.as_str(), &(model + &self.text))
    }
}

/// How widespread one kind of friction with one cause is.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FrictionCount {
    pub(super) kind: FrictionKind,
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
    /// The most widespread friction comes first.
    pub(super) counts: Vec<FrictionCount>,
    pub(super) stories: Vec<SessionDigest>,
    /// The tasks whose trials agents are shown.
    pub(super) seen: BTreeSet<String>,
}

#[derive(Clone, Copy)]
enum SessionKind {
    FailedTrial,
    Real,
}

impl Evidence {
    /// Reads the failed trials of `evaluation`, and recent real sessions. Sessions that work inside
    /// `factory_dir` are the factory's own, and so are not real.
    pub(super) fn gather(
        store: &Store,
        factory_dir: &Path,
        evaluation: Option<&Evaluation>,
        sources: SessionSelection,
    ) -> Result<Self> {
        let mut evidence = Self::default();
        if let Some(evaluation) = evaluation {
            evidence.add_failed_trials(store, evaluation)?;
        }
        evidence.add_real_sessions(store, factory_dir, sources)?;

        evidence.counts.sort_by_cached_key(|count| {
            let sessions = count.failed_trials + count.real_sessions;
            (Reverse((sessions, count.times)), count.kind, count.cause.clone())
        });
        Ok(evidence)
    }

    fn add_failed_trials(&mut self, store: &Store, evaluation: &Evaluation) -> Result<()> {
        let tasks = studied_tasks(evaluation);
        // Trials are in the order of their rounds, so the first few cover the most tasks and models.
        for trial in &evaluation.trials {
            if trial.grade != Grade::Failed || !tasks.contains(&trial.slot.task.as_str()) {
                continue;
            }
            let Ok(files) = store.find(trial.session.as_str()) else { continue };
            let stats = SessionStats::read(store, &files)?;
            self.failed_trials += 1;
            self.count_friction(&stats.friction, Some(&trial.slot.model), SessionKind::FailedTrial);

            if self.stories.len() < MAX_DIGESTS {
                self.seen.insert(trial.slot.task.clone());
                self.stories.push(SessionDigest {
                    session: trial.session.clone(),
                    task: trial.slot.task.clone(),
                    model: Some(trial.slot.model.clone()),
                    text: format!("{}\n[the task's tests failed] {}", stats.digest(), trial.detail),
                });
            }
        }
        Ok(())
    }

    fn add_real_sessions(
        &mut self,
        store: &Store,
        factory_dir: &Path,
        sources: SessionSelection,
    ) -> Result<()> {
        let now = Timestamp::from(SystemTime::now());
        let max_digests = self.stories.len() + MAX_DIGESTS;
        let recent_sessions = store
            .all()?
            .into_iter()
            .filter_map(|files| Some((Summary::read(&files).ok()?, files)))
            .take_while(|(summary, _)| now.since(summary.updated) <= sources.since)
            .filter(|(summary, _)| is_real_session(summary, factory_dir))
            .take(sources.sessions);

        for (Summary { session_id, model, .. }, files) in recent_sessions {
            let Ok(stats) = SessionStats::read(store, &files) else { continue };
            self.real_sessions += 1;
            self.count_friction(&stats.friction, model.as_ref(), SessionKind::Real);

            // Retries and compactions alone say nothing about how the model behaves.
            let is_worth_reading = stats
                .friction
                .iter()
                .any(|(kind, ..)| !matches!(kind, FrictionKind::Retry | FrictionKind::Compaction));
            if is_worth_reading && self.stories.len() < max_digests {
                self.stories.push(SessionDigest {
                    task: session_id.to_string(),
                    session: session_id,
                    model,
                    text: stats.digest(),
                });
            }
        }
        Ok(())
    }

    fn count_friction(
        &mut self,
        friction: &Friction,
        model: Option<&ModelName>,
        session: SessionKind,
    ) {
        for (kind, cause, times) in friction.iter() {
            let count = self.count_for(kind, cause);
            count.times += times;
            count.models.extend(model.map(ToString::to_string));
            match session {
                SessionKind::FailedTrial => count.failed_trials += 1,
                SessionKind::Real => count.real_sessions += 1,
            }
        }
    }

    fn count_for(&mut self, kind: FrictionKind, cause: &str) -> &mut FrictionCount {
        let known = self.counts.iter().position(|count| count.kind == kind && count.cause == cause);
        let index = known.unwrap_or(self.counts.len());
        if known.is_none() {
            self.counts.push(FrictionCount {
                kind,
                cause: cause.into(),
                times: 0,
                failed_trials: 0,
                real_sessions: 0,
                models: BTreeSet::new(),
            });
        }
        &mut self.counts[index]
    }
}

/// Half of the usable tasks, chosen by their names alone. The other half is held out for
/// experiments, and no agent of the factory sees it.
fn studied_tasks(evaluation: &Evaluation) -> Vec<&str> {
    let usable = evaluation.tasks.iter().filter(|task| task.problem.is_none());
    let mut names: Vec<&str> = usable.map(|task| task.task.as_str()).collect();
    names.sort_by_cached_key(|name| Digest::of(name).to_string());
    names.truncate(names.len() / 2);
    names
}

/// A sub-agent is no session of its own here, because its friction counts as its parent's.
fn is_real_session(summary: &Summary, factory_dir: &Path) -> bool {
    let is_outside_factory = summary.cwd.as_ref().is_some_and(|cwd| !cwd.starts_with(factory_dir));
    let is_sub_agent = summary.origin.as_ref().is_some_and(|origin| origin.parent.is_some());
    is_outside_factory && !is_sub_agent
}
