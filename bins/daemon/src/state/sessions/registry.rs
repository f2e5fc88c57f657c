//! The sessions in memory: adding them, tracking their runs, and closing or evicting them.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use futures_util::future::join_all;
use troupe_actors::{Error, RunResult, SessionHandle, SessionId, StopReport, journal};

use super::live::{LiveSession, SessionSpec};
use super::stored::StoredSessions;
use crate::protocol::{Fault, RunOutcome};
use crate::state::clients::ClientRegistry;
use crate::state::recovery::{Bucket, RecoveryStore, WorkId};
use crate::sync::{
    KeyedMutex, KeyedMutexGuard, Shutdown, TaskGroup, block_in_place, paused_fault, run_blocking,
};

/// Holds the lock of one session id.
pub(crate) type SessionGuard<'a> = KeyedMutexGuard<'a, SessionId>;

pub(crate) struct SessionRegistry {
    live: DashMap<SessionId, Arc<LiveSession>>,
    stored: StoredSessions,
    locks: KeyedMutex<SessionId>,
    next_number: AtomicU64,
    /// The runs, closings and rewinds that must finish even if their clients disconnect.
    tasks: TaskGroup,
    recovery: Arc<RecoveryStore>,
    clients: Arc<ClientRegistry>,
    shutdown: Arc<Shutdown>,
}

impl SessionRegistry {
    pub(crate) fn new(
        home: &Path,
        recovery: Arc<RecoveryStore>,
        clients: Arc<ClientRegistry>,
        shutdown: Arc<Shutdown>,
    ) -> Self {
        Self {
            live: DashMap::new(),
            stored: StoredSessions::new(home),
            locks: KeyedMutex::new(),
            next_number: AtomicU64::new(0),
            tasks: TaskGroup::default(),
            recovery,
            clients,
            shutdown,
        }
    }

    pub(crate) fn stored(&self) -> &StoredSessions {
        &self.stored
    }

    /// Takes the session's lock, whether or not the session is open.
    pub(crate) async fn lock(&self, id: &SessionId) -> SessionGuard<'_> {
        self.locks.lock(id).await
    }

    pub(crate) fn get(&self, id: &SessionId) -> Option<Arc<LiveSession>> {
        let session = self.live.get(id)?.clone();
        session.is_alive().then_some(session)
    }

    /// Lists the oldest session first.
    pub(crate) fn all(&self) -> Vec<Arc<LiveSession>> {
        self.live.retain(|_, session| session.is_alive());
        let mut sessions: Vec<_> = self.live.iter().map(|entry| entry.value().clone()).collect();
        sessions.sort_by_key(|session| session.number());
        sessions
    }

    /// The caller holds the session's lock, unless the session is new.
    pub(super) async fn open(&self, spec: SessionSpec) -> Result<Arc<LiveSession>, Fault> {
        self.shutdown.check_not_begun()?;
        let opening = spec.project.runtime().open(spec.options.clone());
        let handle = self.shutdown.run_until_begun(opening).await.ok_or(Error::Gone)??;
        self.insert(handle, spec)
    }

    /// Opens a session that was closed for a moment, and keeps its followers.
    pub(super) async fn reopen(&self, closed: &LiveSession) -> Result<Arc<LiveSession>, Fault> {
        self.open(SessionSpec { followers: closed.follower_guard(), ..closed.spec() }).await
    }

    pub(super) fn insert(
        &self,
        handle: SessionHandle,
        spec: SessionSpec,
    ) -> Result<Arc<LiveSession>, Fault> {
        let id = handle.id().clone();
        let files = self.stored.files(&id)?;
        let is_resumed = spec.options.resume.is_some();
        if is_resumed && self.recovery.is_enabled() {
            self.recovery.remove(Bucket::Evicted, &WorkId::Session(id.clone()));
        }
        tracing::info!(session = %id, client = spec.opened_by, is_resumed, "a session was opened");

        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let session =
            Arc::new(LiveSession::new(handle, files, spec, number, self.recovery.clone()));
        self.live.insert(id, session.clone());
        Ok(session)
    }

    /// Starts a run with `start`, and returns a future of its outcome. The run is tracked to its
    /// end even if that future is dropped. The caller holds the session's lock.
    pub(crate) fn start_run<S, F>(
        self: &Arc<Self>,
        session: Arc<LiveSession>,
        start: S,
    ) -> impl Future<Output = Result<RunOutcome, Fault>> + Send + use<S, F>
    where
        S: FnOnce(&SessionHandle) -> F,
        F: Future<Output = Result<RunResult, Error>> + Send + 'static,
    {
        session.mark_run_started();
        let run = start(session.handle());
        let registry = self.clone();
        let outcome = self.tasks.run("run", async move { registry.end_run(&session, run.await) });
        async { outcome.await? }
    }

    fn end_run(
        self: &Arc<Self>,
        session: &LiveSession,
        result: Result<RunResult, Error>,
    ) -> Result<RunOutcome, Fault> {
        let is_paused = self.shutdown.is_pausing() && result.is_err();
        let outcome = block_in_place(|| {
            let outcome = match result {
                Ok(result) => Ok(RunOutcome {
                    result,
                    seq: journal::last_seq(session.files()).unwrap_or_default(),
                }),
                Err(_) if is_paused => Err(paused_fault()),
                Err(error) => Err(error.into()),
            };
            session.mark_run_ended(&outcome, is_paused);
            outcome
        });
        self.evict_if_abandoned(session);
        outcome
    }

    /// Stops a session and removes it from memory. The caller holds the session's lock.
    pub(crate) async fn close(&self, session: &LiveSession) -> Result<StopReport, Fault> {
        self.live.remove(session.id());
        tracing::info!(session = %session.id(), "a session is closing");
        session.cancel_prompt_loads();

        let stopping = session.handle().stop();
        let project = session.project().clone();
        let closing = self.tasks.run("closing a session", async move {
            let report = stopping.await;
            // The runtime must last until the worktree is committed, even if the client
            // disconnects.
            drop(project);
            report
        });
        Ok(closing.await??)
    }

    /// Closes a session for all clients, so that it is not reopened on demand. The caller holds its
    /// lock.
    pub(crate) async fn stop(&self, id: &SessionId) -> Result<StopReport, Fault> {
        if let Some(session) = self.get(id) {
            return self.close(&session).await;
        }
        // This fails for an id that no session has.
        self.stored.files(id)?;
        self.recovery.remove(Bucket::Evicted, &WorkId::Session(id.clone()));
        Ok(StopReport::default())
    }

    /// Deletes a session that is not running.
    pub(crate) async fn remove(&self, id: &SessionId) -> Result<(), Fault> {
        let _guard = self.lock(id).await;
        let files = self.stored.files(id)?;
        self.close_unless_running(id).await?;
        self.recovery.remove(Bucket::Evicted, &WorkId::Session(id.clone()));
        run_blocking(move || journal::remove(&files)).await
    }

    /// Does `work` while the session is closed, and then reopens the session if it was open. The
    /// work goes on if the client disconnects, so that files are not left half restored. The caller
    /// holds the session's lock.
    pub(crate) async fn run_while_closed<T: Send + 'static>(
        &self,
        id: &SessionId,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Fault> {
        let closed = self.close_unless_running(id).await?;
        let result = self.tasks.run("work on a closed session", work).await;
        if let Some(closed) = closed {
            self.reopen(&closed).await?;
        }
        Ok(result??)
    }

    /// Unlocks a session's journal, and returns the session if it was open.
    async fn close_unless_running(
        &self,
        id: &SessionId,
    ) -> Result<Option<Arc<LiveSession>>, Fault> {
        let Some(session) = self.get(id) else { return Ok(None) };
        if session.is_running() {
            return Err(Error::Busy.into());
        }
        self.close(&session).await?;
        Ok(Some(session))
    }

    /// Closes a session if it has been idle for `idle_time`. A daemon reopens the session on
    /// demand.
    pub(crate) async fn evict(
        &self,
        id: &SessionId,
        idle_time: Duration,
    ) -> Result<Option<StopReport>, Fault> {
        let _guard = self.lock(id).await;
        let Some(session) = self.get(id).filter(|session| session.is_idle_for(idle_time)) else {
            return Ok(None);
        };
        tracing::info!(session = %id, "an idle session is evicted");
        session.save_for_eviction();
        self.close(&session).await.map(Some)
    }

    pub(crate) async fn evict_idle(&self, idle_time: Duration) {
        let mut idle_ids = Vec::new();
        for session in self.all() {
            if session.is_idle_for(idle_time) {
                idle_ids.push(session.id().clone());
            }
        }
        join_all(idle_ids.iter().map(|id| self.evict(id, idle_time))).await;
    }

    /// Evicts the idle sessions whose clients have disconnected, which unlocks their journals and
    /// commits their worktrees.
    pub(crate) fn evict_abandoned(self: &Arc<Self>) {
        for session in self.all() {
            self.evict_if_abandoned(&session);
        }
    }

    fn evict_if_abandoned(self: &Arc<Self>, session: &LiveSession) {
        let can_reopen = self.recovery.is_enabled() && !self.shutdown.has_begun();
        let has_client = self.clients.get(session.opened_by()).is_some();
        if !can_reopen || has_client || !session.is_idle_for(Duration::ZERO) {
            return;
        }
        let registry = self.clone();
        let id = session.id().clone();
        self.tasks.spawn("eviction", async move { registry.evict(&id, Duration::ZERO).await });
    }

    /// Waits for the last runs and closings during a shutdown, and then drops every session.
    pub(crate) async fn wait_until_stopped(&self) {
        self.tasks.wait().await;
        self.live.clear();
    }
}
