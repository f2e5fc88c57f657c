//! What the factory is asked to do. An order is stored, so these types change only by addition.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use troupe_actors::{Budget, ModelName};

use crate::Variant;

/// A job, and the limits on all that it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// What to do.
    pub job: Job,
    /// The folder whose config and AGENTS.md count.
    pub project: PathBuf,
    /// `KEY=VALUE`, on top of the config. One that holds a provider's key is not stored.
    #[serde(default)]
    pub settings: Vec<String>,
    /// What it may spend, over all resumes. Its time is for each.
    pub budget: Budget,
    /// How many sessions run at once.
    pub concurrency: NonZeroUsize,
}

/// One step of the loop, or all of them. An `analyst` is the model that reads and writes for the
/// factory. A model that is unset is the default one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields are the flags of the command")]
pub enum Job {
    /// Puts a model through the behaviours that Troupe relies on.
    Check { model: Option<ModelName>, trials: NonZeroU32 },
    /// Shows that each task fails untouched and passes with its solution.
    Tasks { tasks: Vec<PathBuf>, only: Vec<String> },
    /// Measures models and variants on tasks.
    Eval { trials: Trials, variants: Vec<Variant>, feeds_router: bool },
    /// Finds the causes that recur in an evaluation's failures and in real sessions.
    Traces { eval: Option<String>, sources: Sources, analyst: Option<ModelName> },
    /// Drafts a change for each of those.
    Propose { traces: Option<String>, findings: Vec<usize>, analyst: Option<ModelName> },
    /// Tries a proposal against what there is.
    Test { proposal: String, trials: Trials },
    /// Looks for faults in what a model is told.
    Audit { model: Option<ModelName>, analyst: Option<ModelName> },
    /// Does it all.
    Run { trials: Trials, sources: Sources, experiments: usize, analyst: Option<ModelName> },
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

/// Who is tried on what, and how often.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trials {
    /// Tasks, or folders of them. With none, the built-in ones.
    pub tasks: Vec<PathBuf>,
    /// Patterns for the names of those to use, if not all.
    pub only: Vec<String>,
    /// With none, the step chooses.
    pub models: Vec<ModelName>,
    /// For each task, model and variant. Unset, the step chooses.
    pub count: Option<NonZeroU32>,
}

/// Which real sessions are read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sources {
    /// The most, the latest first.
    pub sessions: usize,
    /// None that is older.
    pub since: Duration,
}
