//! The fleets in memory. A fleet that has ended stays for a while, for clients that ask late.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;
use troupe_actors::fleet::{FleetHandle, FleetProgress, FleetUpdate, StoredFleet};
use troupe_actors::ractor::ActorStatus;

use crate::protocol::{Fault, FaultKind, FleetNode, LaunchedFleet};
use crate::state::recovery::{Bucket, RecoveryStore, WorkId};
use crate::state::runtimes::ProjectRuntime;
use crate::sync::{KeyedMutex, KeyedMutexGuard, Shutdown, TaskGroup, lock, run_blocking};

pub(crate) struct LiveFleet {
    handle: FleetHandle,
    progress: Mutex<FleetProgress>,
    /// Counts the host's launches, so a fleet gets a new number when it is resumed.
    number: u64,
    ended_at: OnceLock<Instant>,
}

impl LiveFleet {
    pub(crate) fn handle(&self) -> &FleetHandle {
        &self.handle
    }

    pub(crate) fn is_running(&self) -> bool {
        self.handle.actor().get_status() < ActorStatus::Draining
    }

    pub(crate) async fn inspect(&self) -> FleetNode {
        let agents = self.handle.inspect().await;
        FleetNode { fleet_id: self.handle.id().into(), progress: *lock(&self.progress), agents }
    }

    /// Keeps the progress up to date until the fleet ends. Returns whether the fleet was cut short.
    async fn follow_to_end(&self) -> bool {
        let mut updates = self.handle.subscribe();
        while let Some(update) = updates.next().await {
            if let FleetUpdate::Progress(progress) = update {
                *lock(&self.progress) = progress;
            }
        }
        let is_cut_short = updates.result().await.is_err();
        self.ended_at.get_or_init(Instant::now);
        is_cut_short
    }

    fn has_been_over_for(&self, duration: Duration) -> bool {
        self.ended_at.get().is_some_and(|ended_at| ended_at.elapsed() >= duration)
    }
}

pub(crate) struct FleetRegistry {
    home: PathBuf,
    live: DashMap<String, Arc<LiveFleet>>,
    locks: KeyedMutex<String>,
    next_number: AtomicU64,
    /// One task follows each fleet to its end.
    tasks: TaskGroup,
    recovery: Arc<RecoveryStore>,
    shutdown: Arc<Shutdown>,
}

impl FleetRegistry {
    pub(crate) fn new(
        home: PathBuf,
        recovery: Arc<RecoveryStore>,
        shutdown: Arc<Shutdown>,
    ) -> Self {
        Self {
            home,
            live: DashMap::new(),
            locks: KeyedMutex::new(),
            next_number: AtomicU64::new(0),
            tasks: TaskGroup::default(),
            recovery,
            shutdown,
        }
    }

    /// Takes the fleet's lock, which keeps requests about the fleet in order.
    pub(crate) async fn lock(&self, id: &str) -> KeyedMutexGuard<'_, String> {
        self.locks.lock(&id.to_owned()).await
    }

    pub(crate) fn get(&self, id: &str) -> Option<Arc<LiveFleet>> {
        self.live.get(id).map(|fleet| fleet.clone())
    }

    /// Finds a fleet in memory, after any earlier request to start or resume it has been carried
    /// out.
    pub(crate) async fn find(&self, id: &str) -> Result<Arc<LiveFleet>, Fault> {
        let _guard = self.lock(id).await;
        if let Some(fleet) = self.get(id) {
            return Ok(fleet);
        }
        // This fails for an id that no fleet has.
        self.read_stored(id).await?;
        Err(FaultKind::NotOpen.with_message(format_args!(
            "fleet {id} is not running here; `fleet.status` reads it, and `fleet.resume` goes on"
        )))
    }

    /// Lists the oldest fleet first.
    pub(crate) fn running(&self) -> Vec<Arc<LiveFleet>> {
        let mut fleets: Vec<_> = self.live.iter().map(|entry| entry.value().clone()).collect();
        fleets.retain(|fleet| fleet.is_running());
        fleets.sort_by_key(|fleet| fleet.number);
        fleets
    }

    pub(crate) async fn read_stored(&self, id: &str) -> Result<StoredFleet, Fault> {
        let home = self.home.clone();
        let id = id.to_owned();
        run_blocking(move || StoredFleet::read(&home, &id)).await
    }

    /// Reads the latest stored fleets, without their tasks.
    pub(crate) async fn list_stored(&self, limit: usize) -> Result<Vec<StoredFleet>, Fault> {
        let home = self.home.clone();
        run_blocking(move || {
            let ids = StoredFleet::ids(&home);
            let mut fleets = Vec::new();
            for mut fleet in ids.iter().flat_map(|id| StoredFleet::read(&home, id)).take(limit) {
                fleet.tasks = Vec::new();
                fleets.push(fleet);
            }
            Ok::<_, Fault>(fleets)
        })
        .await
    }

    /// Adds a fleet that has just started or resumed, and follows it to its end.
    pub(crate) fn insert(
        self: &Arc<Self>,
        handle: FleetHandle,
        project: Arc<ProjectRuntime>,
    ) -> LaunchedFleet {
        let id = handle.id().to_owned();
        let launched = LaunchedFleet { fleet_id: id.clone(), warnings: handle.warnings().into() };
        tracing::info!(fleet = id, "a fleet was launched");

        let fleet = Arc::new(LiveFleet {
            handle,
            progress: Mutex::default(),
            number: self.next_number.fetch_add(1, Ordering::Relaxed),
            ended_at: OnceLock::new(),
        });
        self.live.insert(id.clone(), fleet.clone());

        let work = WorkId::Fleet(id);
        self.recovery.take_over(&work);
        if let Some(record) = self.recovery.new_record(work, &project) {
            self.recovery.save(Bucket::Running, &record);
        }

        let registry = self.clone();
        self.tasks.spawn("fleet", async move {
            let is_cut_short = fleet.follow_to_end().await;
            drop(project);
            registry.end(&fleet, is_cut_short);
        });
        launched
    }

    fn end(&self, fleet: &LiveFleet, is_cut_short: bool) {
        let id = fleet.handle.id();
        let is_paused = is_cut_short && self.shutdown.is_pausing();
        tracing::info!(fleet = id, is_paused, "a fleet ended");

        // A resume may already have replaced the fleet and its record. The map's guard keeps a
        // resume from doing so before the record is removed.
        if let Some(latest) = self.live.get(id)
            && latest.number == fleet.number
            && !is_paused
        {
            self.remove_record(id);
        }
    }

    /// Cancels a fleet, whichever process runs it, and keeps the next daemon from resuming it.
    pub(crate) async fn cancel(&self, id: &str) -> Result<(), Fault> {
        match self.find(id).await {
            Ok(fleet) if fleet.is_running() => fleet.handle.cancel(),
            _ => drop(StoredFleet::cancel(&self.home, id).await?),
        }
        self.remove_record(id);
        Ok(())
    }

    /// Forgets a fleet whose files have been deleted. The caller holds the fleet's lock.
    pub(crate) fn remove(&self, id: &str) {
        self.live.remove(id);
        self.remove_record(id);
    }

    /// Drops the fleets that ended at least `idle_time` ago.
    pub(crate) fn evict_ended(&self, idle_time: Duration) {
        self.live.retain(|_, fleet| !fleet.has_been_over_for(idle_time));
    }

    /// Waits for every fleet to end, during a shutdown.
    pub(crate) async fn wait_until_stopped(&self) {
        self.tasks.wait().await;
    }

    fn remove_record(&self, id: &str) {
        self.recovery.remove(Bucket::Running, &WorkId::Fleet(id.into()));
    }
}
