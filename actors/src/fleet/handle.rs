//! The handle of a running fleet.

use ractor::ActorRef;

use super::{FleetMsg, FleetResult, FleetUpdates};
use crate::base::actor::{call_actor, send_to};
use crate::{AgentNode, Error};

/// A fleet that has been started. Dropping the handle does not stop the fleet.
#[derive(Clone, Debug)]
pub struct FleetHandle {
    pub(super) id: String,
    pub(super) actor: ActorRef<FleetMsg>,
    pub(super) updates: FleetUpdates,
    pub(super) warnings: Vec<String>,
}

impl FleetHandle {
    /// The fleet's name, which a resume takes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The fleet's actor, to message or to link. It stops when the fleet has ended.
    pub fn actor(&self) -> &ActorRef<FleetMsg> {
        &self.actor
    }

    /// The warnings from the checks before the fleet started.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Returns the fleet's updates from its start, even if the fleet has ended.
    pub fn subscribe(&self) -> FleetUpdates {
        self.updates.clone()
    }

    /// Waits until the fleet has ended.
    pub async fn wait(&self) -> Result<FleetResult, Error> {
        self.subscribe().result().await
    }

    /// Interrupts the running tasks and starts no more. A resume continues them.
    pub fn cancel(&self) {
        send_to(&self.actor, FleetMsg::Cancel);
    }

    /// Describes the sessions of the running tasks.
    pub async fn inspect(&self) -> Vec<AgentNode> {
        call_actor(&self.actor, FleetMsg::Inspect).await.unwrap_or_default()
    }
}
