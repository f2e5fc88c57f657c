//! Freeing the disk of old sessions, fleets, snapshots, checkouts and merged branches.

mod collector;
mod inventory;

use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_fleet::{FleetError, FleetFiles};
use troupe_git::worktree::CheckoutRemoval;

use self::collector::GarbageCollector;
use self::inventory::Inventory;
use crate::base::actor::run_blocking;
use crate::{Error, Runtime};

/// What a clean-up removed, or would, and what it left.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CleanupReport {
    /// What is gone.
    pub removed: Vec<RemovedItem>,
    /// What stays, though it is old enough or was named.
    pub kept: Vec<KeptItem>,
}

/// One thing that a clean-up removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RemovedItem {
    /// What it was.
    pub kind: RemovedKind,
    /// Its id, name or path.
    pub name: String,
    /// The room that it took. A branch's is freed by the repository's own `git gc`.
    pub bytes: u64,
}

/// The kinds of thing that Troupe stores.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RemovedKind {
    /// A fleet's journal and logs.
    Fleet,
    /// A session's journal, blobs and logs.
    Session,
    /// A worktree's folder.
    Checkout,
    /// A branch that a worktree or a merge made.
    Branch,
    /// Some or all of one project's snapshots.
    Snapshots,
    /// The copy of a repository that a fleet's task named.
    Repository,
}

/// Something that a clean-up left.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptItem {
    /// The session or fleet that it belongs to.
    pub owner: String,
    /// Why it stays.
    pub reason: String,
}

impl CleanupReport {
    /// The room that was freed.
    pub fn bytes(&self) -> u64 {
        self.removed.iter().map(|item| item.bytes).sum()
    }
}

impl Runtime {
    /// Removes what has not been used for `age`. A session or a fleet with unmerged work stays, less its
    /// merged branches and the checkouts that hold nothing more. A `dry_run` only tells.
    pub async fn collect_garbage(
        &self,
        age: Duration,
        dry_run: bool,
    ) -> Result<CleanupReport, Error> {
        let cutoff = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
        let removal =
            if dry_run { CheckoutRemoval::DryRun } else { CheckoutRemoval::UnlessItHasWork };
        let inventory = self.inventory().await?;
        let mut collector = GarbageCollector::new(&self.services, &inventory, removal);
        for group in &inventory.groups {
            if group.last_used() > cutoff || group.is_in_use() {
                continue;
            }
            // The program that ran it, such as the factory, may read its sessions.
            let plan = group.fleet.as_ref().and_then(|fleet| fleet.read().ok());
            match plan.is_some_and(|schedule| schedule.plan().resumed_by.is_some()) {
                true => collector
                    .keep(group.name(), "another command ran it, and may still read it".into()),
                false => collector.remove_group(group, false).await?,
            }
        }
        collector.remove_unowned_checkouts(|checkout| checkout.last_used <= cutoff).await?;
        collector.remove_fetched_repositories(cutoff).await?;
        collector.finish().await
    }

    /// Removes the fleet called `id`, with its sessions, checkouts and merged branches. Its unmerged work
    /// goes too only with `force`.
    pub async fn remove_fleet(&self, id: &str, force: bool) -> Result<CleanupReport, Error> {
        FleetFiles::new(self.services.machine.home(), id)?;
        let inventory = self.inventory().await?;
        let named = inventory
            .groups
            .iter()
            .find(|group| group.fleet.as_ref().is_some_and(|fleet| fleet.id() == id));
        let group = named.ok_or_else(|| FleetError::NotFound(id.into()))?;
        if group.is_in_use() {
            return Err(FleetError::InUse(id.into()).into());
        }
        let removal =
            if force { CheckoutRemoval::Forced } else { CheckoutRemoval::UnlessItHasWork };
        let mut collector = GarbageCollector::new(&self.services, &inventory, removal);
        collector.remove_group(group, true).await?;
        let is_its_repository = |top: &std::path::PathBuf| {
            group.sessions.iter().any(|session| session.branches.contains_key(top))
        };
        collector
            .remove_unowned_checkouts(|checkout| {
                checkout.session.is_none()
                    && checkout.main_checkout.as_ref().is_some_and(is_its_repository)
            })
            .await?;
        collector.finish().await
    }

    async fn inventory(&self) -> Result<Inventory, Error> {
        let services = self.services.clone();
        run_blocking(move || Inventory::read(&services.store, services.machine.home())).await
    }
}
