//! Descriptions of the live tree of sessions, and of one session's status.

use std::path::PathBuf;

use futures_util::future::join_all;
use ractor::{ActorCell, ActorRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::state::ContextUse;
use troupe_core::{Autonomy, Effort, JobId, ModelName, SessionId, Spend, Timestamp, Todo};

use super::SessionMsg;
use crate::base::actor::call_actor;

/// A session, and the sub-agents that work for it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Agent")]
#[non_exhaustive]
pub struct AgentNode {
    /// The session.
    pub session_id: SessionId,
    /// The agent's type for a sub-agent, or the task's id for a fleet's task.
    pub name: Option<String>,
    /// The session's actor, to steer or interrupt. A sub-agent that waits for a slot has none yet.
    #[serde(skip)]
    pub actor: Option<ActorRef<SessionMsg>>,
    /// What the session is waiting for.
    pub activity: Activity,
    /// The start of the prompt that the session works on.
    pub title: String,
    /// How many approvals and questions wait in the session for the user.
    pub asking: usize,
    /// The session's latest calls or words, in a line.
    pub doing: String,
    /// When the session last wrote a record, if it has since it was opened.
    pub last_active: Option<Timestamp>,
    /// The total spend of the session and its sub-agents.
    pub tally: Spend,
    /// The live sub-agents.
    pub children: Vec<AgentNode>,
}

/// A session's model, autonomy level, context use, spend and running jobs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// The folder that the session works in.
    pub cwd: PathBuf,
    /// The model of the next request.
    pub model: ModelName,
    /// The model's reasoning effort.
    pub effort: Option<Effort>,
    /// Whether the router chose the model.
    pub is_routed: bool,
    /// The autonomy level.
    pub auto: Autonomy,
    /// Whether the last run was interrupted, stopped, failed or crashed, so that
    /// [`SessionMsg::Finish`] has something to go on with.
    pub is_unfinished: bool,
    /// What fills the context.
    pub context: ContextUse,
    /// How many tokens the context may hold.
    pub window: u64,
    /// The total spend of the session and its sub-agents.
    pub total: Spend,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// The jobs that run in the background.
    pub jobs: Vec<RunningJob>,
}

/// A call that goes on in the background.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunningJob {
    /// The job's id.
    pub id: JobId,
    /// What the job does, in a line.
    pub label: String,
    /// When the call went to the background.
    pub started: Timestamp,
    /// The end of the job's output so far.
    pub output: String,
}

/// What a session is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// A prompt.
    Idle,
    /// An agent slot, room in a shared budget, or the provider's rate limiter.
    Queued,
    /// The model's response.
    Thinking,
    /// The time to send a failed request again.
    BackingOff,
    /// Its provider, which is unavailable.
    Outage,
    /// Its calls.
    Working,
    /// Its jobs.
    Asleep,
}

/// The topmost sessions below `actor`, each with its own tree.
pub(crate) async fn sessions_below(actor: &ActorCell) -> Vec<AgentNode> {
    let mut unvisited = actor.get_children();
    let mut replies = Vec::new();
    while let Some(child) = unvisited.pop() {
        if child.is_message_type_of::<SessionMsg>() == Some(true) {
            replies.push(call_actor(&child.into(), SessionMsg::Inspect));
        } else {
            unvisited.extend(child.get_children());
        }
    }

    let mut nodes: Vec<AgentNode> = join_all(replies).await.into_iter().flatten().collect();
    nodes.sort_by(|left, right| {
        let left_name = left.name.as_deref().unwrap_or_default();
        let right_name = right.name.as_deref().unwrap_or_default();
        let by_name = alphanumeric_sort::compare_str(left_name, right_name);
        by_name.then_with(|| left.session_id.cmp(&right.session_id))
    });
    nodes
}
