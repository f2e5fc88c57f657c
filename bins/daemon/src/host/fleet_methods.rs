//! The methods of a fleet.

use std::sync::Arc;

use troupe_actors::Node;
use troupe_actors::cleanup::CleanupReport;
use troupe_actors::fleet::{FleetPlan, FleetResult, FleetTask, Merged, StoredFleet};

use super::connection::Handle;
use super::notes::{Shelf, Work};
use super::patron::Patron;
use super::session_methods::schema;
use super::{blocking, paused};
use crate::lock;
use crate::protocol::*;

const LISTED: usize = 20;

impl FleetStart {
    /// The plan that this asks for, with its paths as they are. It reads the file, and so blocks.
    pub fn plan(&self) -> Result<FleetPlan, Fault> {
        let mut plan = match (&self.file, self.tasks.is_empty()) {
            (Some(file), true) => FleetPlan::load(file)?,
            (None, false) => {
                FleetPlan::new(self.tasks.iter().cloned().map(task).collect::<Result<Vec<_>, _>>()?)
            }
            _ => return Err(Cause::InvalidParams.because("give either a `file` or `tasks`")),
        };
        plan.cwd = self.cwd.clone();
        for task in &mut plan.tasks {
            task.model = task.model.take().or(self.model.clone());
            task.auto = task.auto.or(self.auto);
        }
        Ok(plan)
    }
}

fn task(given: Task) -> Result<FleetTask, Fault> {
    let task = FleetTask::new(given.id, given.prompt);
    let mut task = given.needs.iter().fold(task, |task, pattern| task.needs(pattern));
    (task.model, task.effort, task.tool_mode) = (given.model, given.effort, given.tool_mode);
    (task.auto, task.cwd, task.budget) = (given.auto, given.cwd, given.budget);
    (task.verify, task.attempts) = (given.verify, given.attempts);
    (task.worktree, task.setup) = (given.worktree, given.setup);
    task.schema = given.schema.map(schema).transpose()?;
    Ok(task)
}

impl Handle for FleetStart {
    async fn handle(mut self, patron: &Arc<Patron>) -> Result<Launched, Fault> {
        let (host, folder) = (&patron.host, patron.path(self.cwd.as_deref()));
        let (options, servers) = (self.options.clone(), std::mem::take(&mut self.servers));
        let _turn = host.fleet_turns.take(&options.id.clone().unwrap_or_default()).await;
        let stage = patron.stage(folder.clone(), servers).await?;
        (self.file, self.cwd) = (self.file.map(|file| patron.path(Some(&file))), Some(folder));
        let plan = blocking(move || self.plan()).await?;
        Ok(host.keep_fleet(stage.runtime.start_fleet(plan, options).await?, stage))
    }
}

impl Handle for FleetResume {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Launched, Fault> {
        let (host, Self { fleet_id, options, servers }) = (&patron.host, self);
        let _turn = host.fleet_turns.take(&fleet_id).await;
        if lock(&host.fleets).get(&fleet_id).is_some_and(|fleet| fleet.is_running()) {
            let asks = options.failed
                || options.lift_restrictions
                || options.concurrency.is_some()
                || options.budget != Default::default();
            let warning = "the fleet is running already, and keeps its terms";
            let warnings = Vec::from_iter(asks.then(|| warning.into()));
            return Ok(Launched { fleet_id, warnings });
        }
        let stage = patron.stage(host.stored_fleet(&fleet_id).await?.cwd, servers).await?;
        Ok(host.keep_fleet(stage.runtime.resume_fleet(&fleet_id, options).await?, stage))
    }
}

impl Handle for FleetWait {
    async fn handle(self, patron: &Arc<Patron>) -> Result<FleetResult, Fault> {
        let result = patron.host.fleet(&self.fleet_id).await?.handle.wait().await;
        result.map_err(|error| if patron.host.is_pausing() { paused() } else { error.into() })
    }
}

impl Handle for FleetCancel {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        match patron.host.fleet(&self.fleet_id).await {
            Ok(fleet) if fleet.is_running() => fleet.handle.cancel(),
            _ => drop(StoredFleet::cancel(&patron.host.home, &self.fleet_id).await?),
        }
        patron.host.forget(Shelf::Running, &Work::Fleet(self.fleet_id));
        Ok(())
    }
}

impl Handle for FleetInspect {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<Node>, Fault> {
        Ok(patron.host.fleet(&self.fleet_id).await?.handle.inspect().await)
    }
}

impl Handle for FleetStatus {
    async fn handle(self, patron: &Arc<Patron>) -> Result<FleetStanding, Fault> {
        patron.host.stored_fleet(&self.fleet_id).await.map(standing)
    }
}

impl Handle for FleetList {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<FleetStanding>, Fault> {
        let home = patron.host.home.clone();
        blocking(move || {
            let ids = StoredFleet::ids(&home);
            let fleets = ids.iter().flat_map(|id| StoredFleet::read(&home, id)).map(standing);
            let brief = fleets.map(|fleet| FleetStanding { tasks: Vec::new(), ..fleet });
            Ok::<_, Fault>(brief.take(self.limit.unwrap_or(LISTED)).collect())
        })
        .await
    }
}

impl Handle for FleetMerge {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<Merged>, Fault> {
        let stage = patron.stage(patron.path(None), Servers::new()).await?;
        Ok(stage.runtime.merge_fleet(&self.fleet_id).await?)
    }
}

impl Handle for FleetRemove {
    async fn handle(self, patron: &Arc<Patron>) -> Result<CleanupReport, Fault> {
        let host = &patron.host;
        let _turn = host.fleet_turns.take(&self.fleet_id).await;
        let stage = patron.stage(patron.path(None), Servers::new()).await?;
        let report = stage.runtime.remove_fleet(&self.fleet_id, self.force).await?;
        lock(&host.fleets).remove(&self.fleet_id);
        host.forget(Shelf::Running, &Work::Fleet(self.fleet_id));
        Ok(report)
    }
}

fn standing(fleet: StoredFleet) -> FleetStanding {
    let StoredFleet { id, cwd, is_running, updated, progress, tasks, .. } = fleet;
    FleetStanding { fleet_id: id, cwd, is_running, updated: updated.into(), progress, tasks }
}
