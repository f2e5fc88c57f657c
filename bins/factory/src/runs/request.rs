//! What the factory is asked to do. A request is stored, so these types change only by addition.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use troupe_actors::{Budget, ModelName};

use super::Variant;

/// A job, and the limits on all that it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FactoryRequest {
    /// What to do.
    pub job: Job,
    /// The folder whose config and AGENTS.md apply.
    pub project: PathBuf,
    /// `KEY=VALUE` overrides of the config. An override that holds a provider's key is not stored.
    #[serde(default)]
    pub settings: Vec<String>,
    /// The most that the run may spend over all resumes. The time limit restarts at each resume.
    pub budget: Budget,
    /// How many sessions run at once.
    pub concurrency: NonZeroUsize,
}

/// One step of the loop, or all of them. An `analyst` is the model that reads and writes for the
/// factory. An unset model means the default model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields are the flags of the command")]
pub enum Job {
    /// Tests a model on the behaviours that Troupe relies on.
    Check { model: Option<ModelName>, trials: NonZeroU32 },
    /// Shows that each task fails untouched and passes with its solution.
    Tasks { tasks: Vec<PathBuf>, only: Vec<String> },
    /// Measures models and variants on tasks.
    Eval { trials: TrialSelection, variants: Vec<Variant>, feeds_router: bool },
    /// Finds the causes that recur in an evaluation's failures and in real sessions.
    Traces { eval: Option<String>, sources: SessionSelection, analyst: Option<ModelName> },
    /// Drafts a change for each finding of a `Traces` run.
    Propose { traces: Option<String>, findings: Vec<usize>, analyst: Option<ModelName> },
    /// Compares a proposal with the present setup.
    Test { proposal: String, trials: TrialSelection },
    /// Looks for faults in a model's prompt and instructions.
    Audit { model: Option<ModelName>, analyst: Option<ModelName> },
    /// Runs the whole loop: eval, traces, propose, audit and test.
    Run {
        trials: TrialSelection,
        sources: SessionSelection,
        experiments: usize,
        analyst: Option<ModelName>,
    },
}

impl Job {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Check { .. } => "check",
            Self::Tasks { .. } => "tasks",
            Self::Eval { .. } => "eval",
            Self::Traces { .. } => "traces",
            Self::Propose { .. } => "propose",
            Self::Test { .. } => "test",
            Self::Audit { .. } => "audit",
            Self::Run { .. } => "run",
        }
    }
}

/// Which models are tried on which tasks, and how many times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrialSelection {
    /// Task folders, or folders of tasks. Empty means the built-in tasks.
    pub tasks: Vec<PathBuf>,
    /// Patterns for the names of the tasks to use. Empty means all.
    pub only: Vec<String>,
    /// The models to try. If empty, the step chooses.
    pub models: Vec<ModelName>,
    /// The number of trials for each task, model and variant. If unset, the step chooses.
    pub count: Option<NonZeroU32>,
}

/// Which real sessions are read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SessionSelection {
    /// The most sessions to read, starting from the latest.
    pub sessions: usize,
    /// The age of the oldest session to read.
    pub since: Duration,
}
