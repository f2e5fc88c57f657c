//! A fleet's methods, as the library's handle has them.

use futures_util::FutureExt;
use troupe_actors::Node;
use troupe_actors::fleet::{FleetResult, FleetUpdate};

use super::{Client, Feed};
use crate::protocol::*;

/// A fleet that this client has started or resumed.
#[derive(Clone)]
pub struct Fleet {
    client: Client,
    /// How it began.
    pub launched: Launched,
}

impl Client {
    /// Sends [`FleetStart`] or [`FleetResume`].
    pub async fn fleet(&self, params: impl Method<Reply = Launched>) -> Result<Fleet, Fault> {
        Ok(Fleet { launched: self.call(params).await?, client: self.clone() })
    }
}

impl Fleet {
    /// The name to resume it by.
    pub fn id(&self) -> &str {
        &self.launched.fleet_id
    }

    /// The connection that it is reached by.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// See [`FleetSubscribe`].
    pub async fn subscribe(&self) -> Result<Feed<FleetUpdate>, Fault> {
        let subscribed = self.client.call(FleetSubscribe { fleet_id: self.id().into() }).await?;
        Ok(Feed::new(self.client.clone(), subscribed, |client, subscription| {
            client.call(FleetNext { subscription }).boxed()
        }))
    }

    /// See [`FleetWait`].
    pub fn wait(&self) -> impl Future<Output = Result<FleetResult, Fault>> + use<> {
        self.client.call(FleetWait { fleet_id: self.id().into() })
    }

    /// See [`FleetCancel`].
    pub fn cancel(&self) {
        self.client.call(FleetCancel { fleet_id: self.id().into() }).now_or_never();
    }

    /// See [`FleetInspect`].
    pub async fn inspect(&self) -> Result<Vec<Node>, Fault> {
        self.client.call(FleetInspect { fleet_id: self.id().into() }).await
    }
}
