//! The fleets in memory. One that has ended stays for a while, for those who ask late.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::Instant;
use troupe_actors::fleet::{FleetHandle, FleetProgress, FleetUpdate, StoredFleet};
use troupe_actors::ractor::ActorStatus;

use super::notes::{Shelf, Work};
use super::patron::Stage;
use super::{Host, blocking};
use crate::lock;
use crate::protocol::{Cause, Fault, Launched};

pub(super) struct HostedFleet {
    pub(super) handle: FleetHandle,
    pub(super) progress: Mutex<FleetProgress>,
    number: u64,
    ended: OnceLock<Instant>,
}

impl HostedFleet {
    pub(super) fn is_running(&self) -> bool {
        self.handle.actor().get_status() < ActorStatus::Draining
    }

    pub(super) fn ended_for(&self) -> Option<Duration> {
        self.ended.get().map(Instant::elapsed)
    }
}

impl Host {
    /// The oldest first.
    pub(super) fn running_fleets(&self) -> Vec<Arc<HostedFleet>> {
        let mut fleets = Vec::from_iter(lock(&self.fleets).values().cloned());
        fleets.retain(|fleet| fleet.is_running());
        fleets.sort_by_key(|fleet| fleet.number);
        fleets
    }

    pub(super) async fn fleet(&self, id: &String) -> Result<Arc<HostedFleet>, Fault> {
        let _turn = self.fleet_turns.take(id).await;
        if let Some(fleet) = lock(&self.fleets).get(id) {
            return Ok(fleet.clone());
        }
        self.stored_fleet(id).await?;
        Err(Cause::NotOpen.because(format_args!(
            "fleet {id} is not running here; `fleet.status` reads it, and `fleet.resume` goes on"
        )))
    }

    pub(super) async fn stored_fleet(&self, id: &str) -> Result<StoredFleet, Fault> {
        let (home, id) = (self.home.clone(), id.to_owned());
        blocking(move || StoredFleet::read(&home, &id)).await
    }

    /// Sees a fleet that has just begun to its end.
    pub(super) fn keep_fleet(&self, handle: FleetHandle, stage: Arc<Stage>) -> Launched {
        let launched =
            Launched { fleet_id: handle.id().into(), warnings: handle.warnings().into() };
        let (host, work) = (self.clone(), Work::Fleet(handle.id().into()));
        let (number, (progress, ended)) = (self.next_number(), Default::default());
        let fleet = Arc::new(HostedFleet { handle, progress, number, ended });
        lock(&self.fleets).insert(launched.fleet_id.clone(), fleet.clone());
        self.take_over(&work);
        if let Some(notes) = &self.notes {
            notes.put(Shelf::Running, &notes.about(work.clone(), &stage, 0));
        }
        self.trackers.spawn(async move {
            let mut updates = fleet.handle.subscribe();
            while let Some(update) = updates.next().await {
                if let FleetUpdate::Progress(progress) = update {
                    *lock(&fleet.progress) = progress;
                }
            }
            let is_cut_short = updates.result().await.is_err();
            drop(stage);
            fleet.ended.get_or_init(Instant::now);
            // A resume may have taken its place, and its note, already.
            let fleets = lock(&host.fleets);
            let is_latest = fleets.get(fleet.handle.id()).is_some_and(|it| it.number == number);
            if is_latest && !(host.is_pausing() && is_cut_short) {
                host.forget(Shelf::Running, &work);
            }
        });
        launched
    }
}
