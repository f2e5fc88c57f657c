//! Everything that a host keeps for its clients.
//!
//! Each part owns its fields and its logic. A part uses only the parts before it in this list:
//! `runtimes`, `recovery`, `clients`, `sessions`, `fleets`, `subscriptions`.

pub(crate) mod clients;
pub(crate) mod fleets;
pub(crate) mod recovery;
pub(crate) mod runtimes;
pub(crate) mod sessions;
pub(crate) mod subscriptions;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use troupe_actors::Timestamp;

use self::clients::{ClientRegistry, Tokens};
use self::fleets::FleetRegistry;
use self::recovery::RecoveryStore;
use self::runtimes::RuntimeFactory;
use self::sessions::{LiveSession, SessionRegistry};
use crate::protocol::{self, DaemonStatusReport, DaemonStop, StopSummary};
use crate::sync::{Shutdown, TaskGroup};

const SHORTEST_EVICTION_INTERVAL: Duration = Duration::from_millis(10);

/// The parts of a host, and the few operations that span them.
pub(crate) struct HostState {
    pub(crate) runtimes: Arc<RuntimeFactory>,
    pub(crate) recovery: Arc<RecoveryStore>,
    pub(crate) clients: Arc<ClientRegistry>,
    pub(crate) tokens: Tokens,
    pub(crate) sessions: Arc<SessionRegistry>,
    pub(crate) fleets: Arc<FleetRegistry>,
    pub(crate) shutdown: Arc<Shutdown>,
    /// The tasks that outlast the sessions and fleets: in-process connections, and the shutdown
    /// itself.
    pub(crate) tasks: TaskGroup,
    /// Where the page and the WebSocket are. Only a daemon has an address.
    pub(crate) address: Option<SocketAddr>,
    started: Timestamp,
}

/// What happens to running work when a host stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopMode {
    /// The next daemon resumes the work. A host that is not a daemon interrupts it all the same.
    Pause,
    Interrupt,
}

impl From<DaemonStop> for StopMode {
    fn from(request: DaemonStop) -> Self {
        if request.cancel { Self::Interrupt } else { Self::Pause }
    }
}

impl HostState {
    pub(crate) fn new(home: PathBuf, recovery: RecoveryStore, address: Option<SocketAddr>) -> Self {
        let shutdown = Arc::new(Shutdown::default());
        let recovery = Arc::new(recovery);
        let clients = Arc::new(ClientRegistry::default());
        let is_daemon = recovery.is_enabled();
        let runtimes = RuntimeFactory::new(home.clone(), is_daemon, shutdown.clone());
        let sessions =
            SessionRegistry::new(&home, recovery.clone(), clients.clone(), shutdown.clone());
        let fleets = FleetRegistry::new(home, recovery.clone(), shutdown.clone());

        Self {
            runtimes: Arc::new(runtimes),
            recovery,
            clients,
            tokens: Tokens::default(),
            sessions: Arc::new(sessions),
            fleets: Arc::new(fleets),
            shutdown,
            tasks: TaskGroup::default(),
            address,
            started: SystemTime::now().into(),
        }
    }

    pub(crate) fn status(&self) -> DaemonStatusReport {
        let sessions = self.sessions.all();
        DaemonStatusReport {
            protocol: protocol::VERSION,
            version: crate::VERSION.into(),
            pid: std::process::id(),
            started: self.started,
            address: self.address.map(|address| address.to_string()),
            clients: self.clients.count(),
            sessions: sessions.len(),
            running: sessions.iter().filter(|session| session.is_running()).count(),
            fleets: self.fleets.running().len(),
            waiting: self.recovery.backlog().describe(),
        }
    }

    /// Stops all work, and waits until worktrees are committed and journals are unlocked.
    pub(crate) async fn stop(self: &Arc<Self>, mode: StopMode) -> StopSummary {
        self.shutdown.begin(mode == StopMode::Pause && self.recovery.is_enabled());
        let (running, idle): (Vec<_>, Vec<_>) =
            self.sessions.all().into_iter().partition(|session| session.is_running());
        let stopped = StopSummary { sessions: running.len(), fleets: self.fleets.running().len() };
        tracing::info!(?mode, stopped.sessions, stopped.fleets, "the host is stopping");

        // This is a task of its own, because the client that asked may disconnect.
        let state = self.clone();
        let _ = self.tasks.run("shutdown", async move { state.stop_work(&idle).await }).await;
        stopped
    }

    async fn stop_work(&self, idle_sessions: &[Arc<LiveSession>]) {
        let projects = self.runtimes.all();
        if self.shutdown.is_pausing() {
            join_all(idle_sessions.iter().map(|session| self.sessions.close(session))).await;
            // An interrupt would end Scripts and sub-agents, and start each budget afresh.
            for project in &projects {
                project.runtime().halt();
            }
        } else {
            self.recovery.abandon_backlog();
            join_all(projects.iter().map(|project| project.runtime().shut_down_shared())).await;
        }

        self.fleets.wait_until_stopped().await;
        self.sessions.wait_until_stopped().await;
        self.shutdown.finish();
    }

    /// Evicts the sessions and fleets that have been unused for `idle_timeout`, until the host
    /// stops.
    pub(crate) async fn evict_idle_until_stopped(&self, idle_timeout: Duration) {
        let interval = (idle_timeout / 4).max(SHORTEST_EVICTION_INTERVAL);
        while self.shutdown.run_until_begun(tokio::time::sleep(interval)).await.is_some() {
            self.fleets.evict_ended(idle_timeout);
            self.sessions.evict_idle(idle_timeout).await;
        }
    }
}
