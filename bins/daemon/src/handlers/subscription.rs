//! The methods that follow a session or a fleet.

use troupe_actors::fleet::FleetUpdate;

use super::{HandleRequest, Requester};
use crate::protocol::*;
use crate::state::recovery::RecoveryRecord;
use crate::state::subscriptions::SessionFollower;

impl HandleRequest for SessionSubscribe {
    async fn handle(self, requester: &Requester) -> Result<Subscribed, Fault> {
        let sessions = &requester.host.sessions;
        let _guard = sessions.lock(&self.session_id).await;

        // Looking at another client's evicted session must not reopen it, which would lock its journal.
        let is_own = |record: &RecoveryRecord| record.opened_by() == requester.client.id();
        let session = requester.lookup().get_or_reopen(&self.session_id, is_own).await?;
        let files = sessions.stored().files(&self.session_id)?;
        let agent = match &session {
            Some(session) => Some(session.handle().actor().clone()),
            None => requester.lookup().find_delegated(&files).await,
        };

        let follower =
            SessionFollower::start(sessions.clone(), files, session.as_deref(), agent, &self)
                .await?;
        let seq = follower.began_at();
        let follower_guard = session.map(|session| session.follower_guard());
        let subscription = requester.subscriptions.add_session(follower, follower_guard)?;
        Ok(Subscribed { subscription, seq })
    }
}

impl HandleRequest for SessionNext {
    async fn handle(self, requester: &Requester) -> Result<Batch<Update>, Fault> {
        requester.subscriptions.next_of_session(self.subscription).await
    }
}

impl HandleRequest for FleetSubscribe {
    async fn handle(self, requester: &Requester) -> Result<Subscribed, Fault> {
        let fleet = requester.host.fleets.find(&self.fleet_id).await?;
        let subscription = requester.subscriptions.add_fleet(fleet.handle().subscribe())?;
        Ok(Subscribed { subscription, seq: 0 })
    }
}

impl HandleRequest for FleetNext {
    async fn handle(self, requester: &Requester) -> Result<Batch<FleetUpdate>, Fault> {
        requester.subscriptions.next_of_fleet(self.subscription).await
    }
}

impl HandleRequest for SubscriptionClose {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        requester.subscriptions.close(self.subscription);
        Ok(())
    }
}
