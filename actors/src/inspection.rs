//! A picture of the live tree.

use futures_util::future::join_all;
use ractor::{ActorCell, ActorRef};
use troupe_core::{SessionId, Tally};

use crate::SessionMsg;
use crate::tree::ask;

/// A session, and the sub-agents that work for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// The session.
    pub session_id: SessionId,
    /// Its type if it is a sub-agent, or its task's id if it is a fleet's.
    pub name: Option<String>,
    /// Its actor, to steer or interrupt. A sub-agent that waits for its turn has none yet.
    pub actor: Option<ActorRef<SessionMsg>>,
    /// What it is waiting for.
    pub activity: Activity,
    /// Its latest calls or words, in a line.
    pub doing: String,
    /// All that it and its sub-agents have spent.
    pub tally: Tally,
    /// Its live sub-agents.
    pub children: Vec<Node>,
}

/// What a session is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            Some(true) => answers.push(ask(&child.into(), SessionMsg::Inspect)),
            _ => unseen.extend(child.get_children()),
        }
    }
    let mut nodes = Vec::from_iter(join_all(answers).await.into_iter().flatten());
    nodes.sort_by(|a, b| (&a.name, &a.session_id).cmp(&(&b.name, &b.session_id)));
    nodes
}
