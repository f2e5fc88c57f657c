//! What a session is opened with.

use std::path::PathBuf;

use ractor::ActorCell;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::{Autonomy, Effort, ModelName, ToolMode};

#[cfg(doc)]
use crate::SessionMsg;

/// Which stored session to resume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resume {
    /// The session whose id is this, or starts with it.
    Id(String),
    /// The session that last ran in the folder.
    Latest,
    /// A copy of the session with this id. The original is left as it is.
    Fork(String),
}

/// How to open a session. An unset option stays as the session had it, or comes from the config.
/// Autonomy is never inherited, and a budget only by a run that finishes an earlier run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionOptions {
    /// A stored session to resume, instead of a new one.
    pub resume: Option<Resume>,
    /// The project folder. For a new session, the default is the process's.
    pub cwd: Option<PathBuf>,
    /// The model. Defaults to the session's last, then the config's.
    pub model: Option<ModelName>,
    /// The model's reasoning effort.
    pub effort: Option<Effort>,
    /// How the model calls tools.
    pub tool_mode: Option<ToolMode>,
    /// The autonomy level.
    pub auto: Option<Autonomy>,
    /// What each run may spend, with its sub-agents.
    pub budget: Budget,
    /// Whether the session works in a git worktree of the project, on a branch of its own. A session
    /// that has had a worktree always goes back to it.
    pub worktree: bool,
    /// Whether a call above the autonomy level or under an `ask` rule waits for
    /// [`SessionMsg::Approve`] instead of being refused. This holds for sub-agents' calls too. A call
    /// that gets no answer is denied after `limits.sleep`.
    pub approvals: bool,
    /// Whether a person follows the session. Then `AskUser` waits for [`SessionMsg::Respond`], and at
    /// the read-only level the model answers a task with a plan.
    pub interactive: bool,
    /// Whether a stored session drops the rules, hooks and confinement that it was given before, and
    /// is held only to this runtime's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lift_restrictions: bool,
    /// An actor of your own to link the session under, instead of the runtime's root. That actor is
    /// notified when the session stops or fails, and the session stops when that actor does.
    #[serde(skip)]
    pub supervisor: Option<ActorCell>,
    /// Whether to keep the session from becoming its folder's latest session.
    #[serde(skip)]
    pub scratch: bool,
}

impl SessionOptions {
    /// Sets the project folder.
    pub fn cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// Sets the model.
    pub fn model(self, model: ModelName) -> Self {
        Self { model: Some(model), ..self }
    }

    /// Sets the autonomy level.
    pub fn auto(self, auto: Autonomy) -> Self {
        Self { auto: Some(auto), ..self }
    }

    /// Sets what each run may spend.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Resumes a stored session.
    pub fn resume(self, resume: Resume) -> Self {
        Self { resume: Some(resume), ..self }
    }

    /// Gives the session a worktree.
    pub fn worktree(self) -> Self {
        Self { worktree: true, ..self }
    }

    /// Makes the session ask before calls that its autonomy does not allow.
    pub fn approvals(self) -> Self {
        Self { approvals: true, ..self }
    }

    /// Says that a person follows the session, and answers both approvals and questions.
    pub fn interactive(self) -> Self {
        Self { approvals: true, interactive: true, ..self }
    }

    /// Makes a stored session drop the restrictions that it was given before.
    pub fn lift_restrictions(self) -> Self {
        Self { lift_restrictions: true, ..self }
    }

    /// Keeps the session from becoming its folder's latest session.
    pub fn scratch(self) -> Self {
        Self { scratch: true, ..self }
    }

    /// Links the session under an actor of your own.
    pub fn supervisor(self, supervisor: ActorCell) -> Self {
        Self { supervisor: Some(supervisor), ..self }
    }
}
