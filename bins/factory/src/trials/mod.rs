//! Trials: the order that they run in, and the record of each.

pub(crate) mod report;
mod runner;

use std::path::PathBuf;

pub(crate) use runner::{TrialSubject, run_trials};
use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, SessionId};

use crate::error::{Error, Result};
use crate::runs::Run;
use crate::runs::files::list_files;
use crate::session_stats::{Friction, SessionStats};

const MAX_TRIALS: usize = 100_000;

/// A trial that is to be run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrialSpec {
    pub(crate) task: String,
    pub(crate) model: ModelName,
    pub(crate) variant: String,
    /// The round that the trial is in, counted from 1.
    pub(crate) number: u32,
}

impl TrialSpec {
    /// Plans the trials round by round, with the variants of a task side by side. Both orders are
    /// random, so that neither the time of day nor a warm cache favours a variant.
    pub(crate) fn interleave(
        tasks: &[&str],
        models: &[ModelName],
        variants: &[&str],
        rounds: u32,
    ) -> Result<Vec<Self>> {
        let total = (tasks.len() * models.len() * variants.len()).saturating_mul(rounds as usize);
        if total > MAX_TRIALS {
            return Err(Error::Refused(format!(
                "that makes {total} trials, and {MAX_TRIALS} is the most"
            )));
        }

        let mut blocks = Vec::new();
        for &task in tasks {
            blocks.extend(models.iter().map(|model| (task, model)));
        }
        let mut variants = variants.to_vec();
        let mut specs = Vec::new();
        for number in 1..=rounds {
            fastrand::shuffle(&mut blocks);
            for &(task, model) in &blocks {
                fastrand::shuffle(&mut variants);
                for &variant in &variants {
                    specs.push(Self {
                        task: task.into(),
                        model: model.clone(),
                        variant: variant.into(),
                        number,
                    });
                }
            }
        }
        Ok(specs)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grade {
    Passed,
    Failed,
    /// The provider or the set-up failed, so the trial says nothing about the model.
    Lost,
}

/// The record of a trial that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    #[serde(flatten)]
    pub(crate) slot: TrialSpec,
    pub(crate) session: SessionId,
    pub(crate) grade: Grade,
    /// Why the trial did not pass.
    pub(crate) detail: String,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) tokens: u64,
    pub(crate) requests: u32,
    pub(crate) seconds: f64,
    pub(crate) friction: Friction,
    /// The agent's working folder, which is kept only if the trial failed.
    pub(crate) folder: Option<PathBuf>,
}

impl Trial {
    /// Returns a trial that has spent nothing.
    pub(crate) fn new(slot: TrialSpec, session: SessionId, grade: Grade, detail: String) -> Self {
        Self {
            slot,
            session,
            grade,
            detail,
            cost_usd: Some(0.0),
            tokens: 0,
            requests: 0,
            seconds: 0.0,
            friction: Friction::default(),
            folder: None,
        }
    }

    /// Adds the spending and the friction of the trial's session.
    fn with_stats(self, stats: SessionStats) -> Self {
        Self {
            cost_usd: stats.tally.cost_usd,
            tokens: stats.tally.usage.total_tokens(),
            requests: stats.tally.all_turns(),
            seconds: stats.time.as_secs_f64(),
            friction: stats.friction,
            ..self
        }
    }

    /// Loads the trials of `run`, including every lost attempt.
    pub(crate) fn load_all(run: &Run) -> Result<Vec<Self>> {
        let mut paths = list_files(&run.path("trials"), "json");
        paths.sort();
        paths.iter().filter_map(|path| run.read(path).transpose()).collect()
    }
}
