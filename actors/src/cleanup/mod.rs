//! Freeing the disk of old sessions, fleets, snapshots, checkouts and merged branches.

mod collector;
mod inventory;
mod report;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use troupe_fleet::{FleetError, FleetFiles};
use troupe_git::worktree::{CheckoutRemoval, CheckoutSummary};

use self::collector::GarbageCollector;
use self::inventory::Inventory;
pub use self::report::{CleanupReport, KeptItem, RemovedItem, RemovedKind};
use crate::base::Error;
use crate::base::actor::run_blocking;
use crate::session::Services;

pub(crate) async fn collect_garbage(
    services: &Arc<Services>,
    age: Duration,
    dry_run: bool,
) -> Result<CleanupReport, Error> {
    let cutoff = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
    let removal = if dry_run { CheckoutRemoval::DryRun } else { CheckoutRemoval::UnlessItHasWork };
    let inventory = read_inventory(services.clone()).await?;
    let mut collector = GarbageCollector::new(&services.host_env.git, &inventory, removal);

    for group in &inventory.groups {
        if group.last_used() > cutoff || group.is_in_use() {
            continue;
        }
        if group.belongs_to_another_command() {
            collector.keep(group.name(), "another command ran it, and may still read it".into());
        } else {
            collector.remove_group(group, false).await?;
        }
    }
    collector.remove_unowned_checkouts(|checkout| checkout.last_used <= cutoff).await?;
    collector.remove_fetched_repositories(cutoff).await?;
    collector.finish().await
}

pub(crate) async fn remove_fleet(
    services: &Arc<Services>,
    id: &str,
    force: bool,
) -> Result<CleanupReport, Error> {
    // This fails for an id that no fleet can have.
    FleetFiles::new(services.host_env.home(), id)?;
    let inventory = read_inventory(services.clone()).await?;
    let group = inventory.fleet_group(id).ok_or_else(|| FleetError::NotFound(id.into()))?;
    if group.is_in_use() {
        return Err(FleetError::InUse(id.into()).into());
    }

    let removal = if force { CheckoutRemoval::Forced } else { CheckoutRemoval::UnlessItHasWork };
    let mut collector = GarbageCollector::new(&services.host_env.git, &inventory, removal);
    collector.remove_group(group, true).await?;

    let is_idle_in_same_repository = |checkout: &CheckoutSummary| {
        let Some(main_checkout) = &checkout.main_checkout else { return false };
        checkout.session.is_none()
            && group.sessions.iter().any(|session| session.branches.contains_key(main_checkout))
    };
    collector.remove_unowned_checkouts(is_idle_in_same_repository).await?;
    collector.finish().await
}

async fn read_inventory(services: Arc<Services>) -> Result<Inventory, Error> {
    run_blocking(move || Inventory::read(&services.store, services.host_env.home())).await
}
