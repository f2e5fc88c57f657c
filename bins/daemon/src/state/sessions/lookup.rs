//! Finding the agent that a request names, and reopening a session that was evicted.

use std::sync::Arc;

use troupe_actors::journal::SessionFiles;
use troupe_actors::ractor::ActorRef;
use troupe_actors::{SessionId, SessionMsg};

use super::live::{FollowerGuard, LiveSession, SessionSpec};
use super::registry::{SessionGuard, SessionRegistry};
use super::stored::is_delegated;
use crate::protocol::{Fault, FaultKind};
use crate::state::clients::{ClientRegistry, ClientState};
use crate::state::recovery::{Bucket, RecoveryRecord, RecoveryStore, WorkId};
use crate::state::runtimes::RuntimeFactory;
use crate::sync::block_in_place;

/// Finds sessions on behalf of one client.
#[derive(Clone, Copy)]
pub(crate) struct SessionLookup<'a> {
    client: &'a ClientState,
    sessions: &'a SessionRegistry,
    clients: &'a ClientRegistry,
    recovery: &'a RecoveryStore,
    runtimes: &'a RuntimeFactory,
}

impl<'a> SessionLookup<'a> {
    pub(crate) fn new(
        client: &'a ClientState,
        sessions: &'a SessionRegistry,
        clients: &'a ClientRegistry,
        recovery: &'a RecoveryStore,
        runtimes: &'a RuntimeFactory,
    ) -> Self {
        Self { client, sessions, clients, recovery, runtimes }
    }

    /// Locks a session that a client has opened, and reopens it if it was evicted.
    pub(crate) async fn lock_session(
        self,
        id: &SessionId,
    ) -> Result<(SessionGuard<'a>, Arc<LiveSession>), Fault> {
        let guard = self.sessions.lock(id).await;
        let session = self.get_or_reopen(id, |_| true).await?.ok_or_else(|| not_open(id))?;
        Ok((guard, session))
    }

    /// Like [`Self::lock_session`], but also finds sub-agents and fleets' tasks.
    pub(crate) async fn lock_agent(
        self,
        id: &SessionId,
    ) -> Result<(SessionGuard<'a>, ActorRef<SessionMsg>), Fault> {
        let guard = self.sessions.lock(id).await;
        if let Some(session) = self.get_or_reopen(id, |_| true).await? {
            return Ok((guard, session.handle().actor().clone()));
        }
        let files = self.sessions.stored().files(id)?;
        let agent = self.find_delegated(&files).await.ok_or_else(|| not_open(id))?;
        Ok((guard, agent))
    }

    /// Returns a session that is in memory, or reopens an evicted session if `should_reopen`
    /// accepts its record. Returns `None` for any other stored session. The caller holds the
    /// session's lock.
    pub(crate) async fn get_or_reopen(
        self,
        id: &SessionId,
        should_reopen: impl FnOnce(&RecoveryRecord) -> bool,
    ) -> Result<Option<Arc<LiveSession>>, Fault> {
        if let Some(session) = self.sessions.get(id) {
            session.mark_used();
            return Ok(Some(session));
        }

        // This refuses an id that no session has, before the id goes into the record's path.
        self.sessions.stored().files(id)?;
        let record = self.recovery.load(Bucket::Evicted, &WorkId::Session(id.clone()));
        let Some(record) = record.filter(should_reopen) else { return Ok(None) };

        tracing::info!(session = %id, "an evicted session is reopened");
        let project = match self.clients.get(record.opened_by()) {
            Some(opener) => opener.restore_runtime(self.recovery, &record, true).await?,
            None => self.client.restore_runtime(self.recovery, &record, false).await?,
        };
        let spec = SessionSpec {
            project,
            options: record.options().clone(),
            opened_by: record.opened_by(),
            followers: FollowerGuard::default(),
            last_run: record.last_run().cloned(),
        };
        self.sessions.open(spec).await.map(Some)
    }

    /// Finds a live sub-agent, or a running task of a fleet.
    pub(crate) async fn find_delegated(self, files: &SessionFiles) -> Option<ActorRef<SessionMsg>> {
        if !block_in_place(|| is_delegated(files)) {
            return None;
        }
        self.runtimes.find_agent(files.id()).await
    }
}

fn not_open(id: &SessionId) -> Fault {
    FaultKind::NotOpen
        .with_message(format_args!("session {id} is not open; `session.open` takes it up"))
}
