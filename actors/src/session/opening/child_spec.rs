//! What a sub-agent or a fleet's task is opened with, beside its options.

use std::sync::Arc;

use ractor::ActorRef;
use tokio::sync::Semaphore;
use troupe_context::agent_type::AgentTypes;
use troupe_context::skills::Skills;
use troupe_core::{Origin, Restrictions, SessionId, Spend};
use troupe_journal::UnsyncedWrites;
use troupe_session::Progress;
use troupe_tools::SessionPermissions;
use troupe_tools::server::Server;

use crate::limits::{AgentSlot, BudgetMembership, SharedBudget};
use crate::session::SessionMsg;

/// What a child session gets from its parent, which is a session or a fleet.
#[derive(Clone)]
pub(crate) struct ChildSpec {
    /// The parent chooses and journals the id first, so that a crash cannot orphan the child.
    pub(crate) id: SessionId,
    /// The parent's writes, which are synced whenever the child's are.
    pub(crate) parent_journal: Arc<UnsyncedWrites>,
    pub(crate) origin: Arc<Origin>,
    pub(crate) parent_budget: ParentBudget,
    pub(crate) overrides: AgentTypeOverrides,
    /// Whether the parent runs a `verify` command on each answer.
    pub(crate) is_verified: bool,
    /// Set for a sub-agent. A fleet's task is the top of a tree of its own.
    pub(crate) position: Option<TreePosition>,
    pub(crate) child_workspace: ChildWorkspace,
}

/// The budget that pays for a child session.
#[derive(Clone)]
pub(crate) struct ParentBudget {
    pub(crate) shared_budget: Arc<SharedBudget>,
    /// The child's spend as the parent knows it. After a crash, the child's journal may have more.
    pub(crate) known_spend: Spend,
    /// Reports the child's total spend and its status to the parent.
    pub(crate) report: Arc<dyn Fn(Spend, Progress) + Send + Sync>,
    _membership: Arc<BudgetMembership>,
}

impl ParentBudget {
    pub(crate) fn new(
        shared_budget: Arc<SharedBudget>,
        known: Spend,
        report: Arc<dyn Fn(Spend, Progress) + Send + Sync>,
    ) -> Self {
        Self { _membership: shared_budget.join(), shared_budget, known_spend: known, report }
    }
}

/// What an agent type changes in the prefix of requests.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct AgentTypeOverrides {
    /// The only tools that the agent gets, if the type limits them.
    pub(crate) allowed_tools: Option<Vec<String>>,
    /// Added to the system prompt.
    pub(crate) instructions: String,
}

/// A session's place in a tree of sub-agents.
#[derive(Clone)]
pub(crate) struct TreePosition {
    pub(crate) top_session: SessionId,
    /// The top session's actor, where the user answers approvals and questions.
    pub(crate) top_actor: ActorRef<SessionMsg>,
    pub(crate) depth: u8,
    /// The agent slots of the whole tree.
    pub(crate) slots: Arc<Semaphore>,
    /// This session's slot. The top session needs none.
    pub(crate) slot: Option<Arc<AgentSlot>>,
    pub(crate) agent_types: Arc<AgentTypes>,
    pub(crate) skills: Arc<Skills>,
}

/// The surroundings that a child session works in, beside its folder.
#[derive(Clone, Default)]
pub(crate) struct ChildWorkspace {
    /// Extra environment variables for the child's commands.
    pub(crate) variables: Vec<(String, String)>,
    /// For a sub-agent, its parent's permissions.
    pub(crate) parent_permissions: Option<Arc<SessionPermissions>>,
    /// The restrictions that a task's fleet keeps, which replace those in the task's own journal.
    pub(crate) restrictions: Option<Arc<Restrictions>>,
    /// The branch of the child's worktree.
    pub(crate) branch: Option<String>,
    /// The commit that the worktree starts from.
    pub(crate) base: Option<String>,
    /// The branches that the worktree starts from.
    pub(crate) sources: Vec<String>,
    /// The command that sets up the worktree.
    pub(crate) setup: Option<String>,
    /// The prompt that the worktree's commit describes. Later prompts only say that a check has failed.
    pub(crate) task: Option<String>,
    /// The parent's MCP servers, which serve the child too unless it has a worktree of its own.
    pub(crate) servers: Option<Arc<[Arc<dyn Server>]>>,
}
