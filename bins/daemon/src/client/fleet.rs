//! A handle to a fleet, with the same methods as the library's handle.

use futures_util::FutureExt;
use troupe_actors::AgentNode;
use troupe_actors::fleet::{FleetResult, FleetUpdate};

use super::{Client, Subscription};
use crate::protocol::*;

/// A fleet that this client has started or resumed.
#[derive(Clone, Debug)]
pub struct Fleet {
    client: Client,
    /// The fleet's name, and the warnings from its launch.
    pub launched: LaunchedFleet,
}

impl Fleet {
    pub(super) fn new(client: Client, launched: LaunchedFleet) -> Self {
        Self { client, launched }
    }

    /// The fleet's name, which a resume takes.
    pub fn id(&self) -> &str {
        &self.launched.fleet_id
    }

    /// The connection that this handle uses.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// See [`FleetSubscribe`].
    pub async fn subscribe(&self) -> Result<Subscription<FleetUpdate>, Fault> {
        let subscribed = self.client.call(FleetSubscribe { fleet_id: self.id().into() }).await?;
        Ok(Subscription::new(self.client.clone(), subscribed, |client, subscription| {
            client.call(FleetNext { subscription }).boxed()
        }))
    }

    /// See [`FleetWait`].
    pub fn wait(&self) -> impl Future<Output = Result<FleetResult, Fault>> + use<> {
        self.client.call(FleetWait { fleet_id: self.id().into() })
    }

    /// See [`FleetCancel`].
    pub fn cancel(&self) {
        self.client.send(FleetCancel { fleet_id: self.id().into() });
    }

    /// See [`FleetInspect`].
    pub async fn inspect(&self) -> Result<Vec<AgentNode>, Fault> {
        self.client.call(FleetInspect { fleet_id: self.id().into() }).await
    }
}
