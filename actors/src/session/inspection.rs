//! Pictures of the live tree, and of one session.

use std::path::PathBuf;

use futures_util::future::join_all;
use ractor::{ActorCell, ActorRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::state::ContextUse;
use troupe_core::{Autonomy, Effort, JobId, ModelName, SessionId, Tally, Timestamp, Todo};

use crate::SessionMsg;
use crate::base::actor::call_actor;

/// A session, and the sub-agents that work for it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Agent")]
#[non_exhaustive]
pub struct Node {
    /// The session.
    pub session_id: SessionId,
    /// Its type if it is a sub-agent, or its task's id if it is a fleet's.
    pub name: Option<String>,
    /// Its actor, to steer or interrupt. A sub-agent that waits for its turn has none yet.
    #[serde(skip)]
    pub actor: Option<ActorRef<SessionMsg>>,
    /// What it is waiting for.
    pub activity: Activity,
    /// The start of the prompt that it works on.
    pub title: String,
    /// How many approvals and questions wait in it for the user.
    pub asking: usize,
    /// Its latest calls or words, in a line.
    pub doing: String,
    /// When it last wrote a record, if it has since it was opened.
    pub last_active: Option<Timestamp>,
    /// All that it and its sub-agents have spent.
    pub tally: Tally,
    /// Its live sub-agents.
    pub children: Vec<Node>,
}

/// How a session stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// The folder that it works in.
    pub cwd: PathBuf,
    /// Who answers next.
    pub model: ModelName,
    /// How long that reasons.
    pub effort: Option<Effort>,
    /// Whether the router chose it.
    pub is_routed: bool,
    /// What it may do.
    pub auto: Autonomy,
    /// Whether its last run was interrupted, stopped, failed or crashed, so that
    /// [`SessionMsg::Finish`] has something to go on with.
    pub is_unfinished: bool,
    /// What fills its context.
    pub context: ContextUse,
    /// How many tokens that may hold.
    pub window: u64,
    /// All that it and its sub-agents have spent.
    pub total: Tally,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// Its background work.
    pub jobs: Vec<RunningJob>,
}

/// A call that goes on in the background.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunningJob {
    /// Its name.
    pub id: JobId,
    /// What it is, in a line.
    pub label: String,
    /// When it went to the background.
    pub started: Timestamp,
    /// The end of its output so far.
    pub output: String,
}

/// What a session is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// A prompt.
    Idle,
    /// Its turn: among the sub-agents, at a shared budget, or at the provider's gate.
    Queued,
    /// The model's response.
    Thinking,
    /// The time to send a failed request again.
    BackingOff,
    /// Its provider, which is away.
    Outage,
    /// Its calls.
    Working,
    /// Its jobs.
    Asleep,
}

/// The topmost sessions below `actor`, each with its own tree.
pub(crate) async fn sessions_below(actor: &ActorCell) -> Vec<Node> {
    let (mut unseen, mut answers) = (actor.get_children(), Vec::new());
    while let Some(child) = unseen.pop() {
        match child.is_message_type_of::<SessionMsg>() {
            Some(true) => answers.push(call_actor(&child.into(), SessionMsg::Inspect)),
            _ => unseen.extend(child.get_children()),
        }
    }
    let mut nodes = Vec::from_iter(join_all(answers).await.into_iter().flatten());
    nodes.sort_by(|a, b| {
        let [first, second] = [a, b].map(|it| it.name.as_deref().unwrap_or_default());
        alphanumeric_sort::compare_str(first, second).then_with(|| a.session_id.cmp(&b.session_id))
    });
    nodes
}
