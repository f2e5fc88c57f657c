//! What a session is opened with.

use std::path::PathBuf;
use std::sync::Arc;

use ractor::{ActorCell, ActorRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use troupe_core::config::Budget;
use troupe_core::journal::UnsyncedPaths;
use troupe_core::{Autonomy, Effort, ModelName, Origin, Restrictions, SessionId, Tally, ToolMode};
use troupe_tools::Rights;
use troupe_tools::agent_type::AgentTypes;
use troupe_tools::server::Server;
use troupe_tools::skills::Skills;

use crate::SessionMsg;
use crate::limits::{AgentSlot, BudgetMembership, Outage, SharedBudget};

/// Which stored session to take up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resume {
    /// The one whose id is this, or starts with it.
    Id(String),
    /// The one that last ran in the folder.
    Latest,
    /// A copy of the one with this id, which is left as it is.
    Fork(String),
}

/// How to open a session. What is left unset stays as the session had it, or comes from the config;
/// autonomy is never inherited, and a budget only by a run that finishes the one that had it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionOptions {
    /// A stored session to take up, instead of a new one.
    pub resume: Option<Resume>,
    /// The project folder. For a new session, the default is the process's.
    pub cwd: Option<PathBuf>,
    /// Who answers.
    pub model: Option<ModelName>,
    /// How long it reasons.
    pub effort: Option<Effort>,
    /// How it calls tools.
    pub tool_mode: Option<ToolMode>,
    /// What it may do.
    pub auto: Option<Autonomy>,
    /// What each run may spend, with its sub-agents.
    pub budget: Budget,
    /// Whether it works in a git worktree of the project, on a branch of its own. A session that has
    /// had one always goes back to it.
    pub worktree: bool,
    /// Whether a call past its autonomy or under an `ask` rule, a sub-agent's too, waits for [`SessionMsg::Approve`] instead
    /// of being refused. It is denied after `limits.sleep`.
    pub approvals: bool,
    /// Whether a person follows it. Then `AskUser` waits for [`SessionMsg::Respond`], and while it may
    /// only read it answers a task with a plan.
    pub interactive: bool,
    /// Whether a stored session drops the rules, hooks and confinement that it was given before, and
    /// is held only to this runtime's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lift_restrictions: bool,
    /// An actor of your own to link it under, instead of the runtime's root. That hears when the
    /// session stops or fails, and takes the session along when it stops itself.
    #[serde(skip)]
    pub supervisor: Option<ActorCell>,
    /// Whether its folder's latest session stays the one that it was.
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

    /// Sets what the agent may do.
    pub fn auto(self, auto: Autonomy) -> Self {
        Self { auto: Some(auto), ..self }
    }

    /// Sets what each run may spend.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Takes up a stored session.
    pub fn resume(self, resume: Resume) -> Self {
        Self { resume: Some(resume), ..self }
    }

    /// Gives it a worktree.
    pub fn worktree(self) -> Self {
        Self { worktree: true, ..self }
    }

    /// Has it ask before calls that its autonomy does not allow.
    pub fn approvals(self) -> Self {
        Self { approvals: true, ..self }
    }

    /// Tells it that a person follows it, who answers both approvals and questions.
    pub fn interactive(self) -> Self {
        Self { approvals: true, interactive: true, ..self }
    }

    /// Has a stored session drop the restrictions that it was given before.
    pub fn lift_restrictions(self) -> Self {
        Self { lift_restrictions: true, ..self }
    }

    /// Keeps it from becoming its folder's latest session.
    pub fn scratch(self) -> Self {
        Self { scratch: true, ..self }
    }

    /// Links it under an actor of your own.
    pub fn supervisor(self, supervisor: ActorCell) -> Self {
        Self { supervisor: Some(supervisor), ..self }
    }
}

/// What more a sub-agent or a fleet's task is opened with.
#[derive(Clone)]
pub(crate) struct ChildSpec {
    /// Chosen and journalled by whoever commissions it, so that a crash cannot orphan it.
    pub(crate) id: SessionId,
    /// The journal that has that id.
    pub(crate) parent_journal: Arc<UnsyncedPaths>,
    pub(crate) origin: Arc<Origin>,
    pub(crate) parent_budget: ParentBudget,
    pub(crate) overrides: AgentTypeOverrides,
    /// For a sub-agent. A fleet's task is the top of a tree of its own.
    pub(crate) position: Option<TreePosition>,
    pub(crate) child_workspace: ChildWorkspace,
}

/// Who pays for a session.
#[derive(Clone)]
pub(crate) struct ParentBudget {
    pub(crate) shared_budget: Arc<SharedBudget>,
    /// What it knows the session to have spent. A crash may have kept it from hearing the rest.
    pub(crate) known: Tally,
    /// Takes the session's total, and what it is doing.
    pub(crate) report: Arc<dyn Fn(Tally, ChildStatus) + Send + Sync>,
    _membership: Arc<BudgetMembership>,
}

impl ParentBudget {
    pub(crate) fn new(
        shared_budget: Arc<SharedBudget>,
        known: Tally,
        report: Arc<dyn Fn(Tally, ChildStatus) + Send + Sync>,
    ) -> Self {
        Self { _membership: shared_budget.join(), shared_budget, known, report }
    }
}

/// What a session is doing, in a line.
pub(crate) enum ChildStatus {
    Working(String),
    Retrying(String),
    /// Telling the user something.
    Warning(String),
    /// Its request or a sub-agent's has begun to wait after a failure, or is sent again.
    BackingOff(bool),
    /// It or a sub-agent waits out this outage.
    Outage(Arc<Outage>),
    /// That provider has answered again.
    OutageOver,
}

/// What a type of agent changes in a prefix.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct AgentTypeOverrides {
    pub(crate) allowed: Option<Vec<String>>,
    pub(crate) instructions: String,
}

/// A session's place in a tree of sub-agents.
#[derive(Clone)]
pub(crate) struct TreePosition {
    pub(crate) top: SessionId,
    /// Where approvals are asked for.
    pub(crate) top_actor: ActorRef<SessionMsg>,
    pub(crate) depth: u8,
    pub(crate) slots: Arc<Semaphore>,
    /// The top needs none.
    pub(crate) slot: Option<Arc<AgentSlot>>,
    pub(crate) types: Arc<AgentTypes>,
    pub(crate) skills: Arc<Skills>,
}

/// Where a session works, beyond its folder.
#[derive(Clone, Default)]
pub(crate) struct ChildWorkspace {
    /// What its commands get beside the environment.
    pub(crate) variables: Vec<(String, String)>,
    /// Those of the session whose sub-agent it is.
    pub(crate) parent: Option<Arc<Rights>>,
    /// What its fleet keeps for it, in place of what its own journal has.
    pub(crate) restrictions: Option<Arc<Restrictions>>,
    /// If it has a worktree: its branch, the commit and the branches to start from, and the command
    /// that sets it up.
    pub(crate) branch: Option<String>,
    pub(crate) base: Option<String>,
    pub(crate) sources: Vec<String>,
    pub(crate) setup: Option<String>,
    /// What its commit describes, if later prompts only say that a check has failed.
    pub(crate) task: Option<String>,
    /// Its parent's MCP servers, which serve it too unless it has a worktree of its own.
    pub(crate) servers: Option<Arc<[Arc<dyn Server>]>>,
}
