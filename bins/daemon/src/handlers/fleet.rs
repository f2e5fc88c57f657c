//! The methods of a fleet.

use troupe_actors::AgentNode;
use troupe_actors::cleanup::CleanupReport;
use troupe_actors::fleet::{FleetOptions, FleetResult, Merged};

use super::{HandleRequest, Requester};
use crate::protocol::*;
use crate::sync::{paused_fault, run_blocking};

const DEFAULT_LIST_LIMIT: usize = 20;

impl HandleRequest for FleetStart {
    async fn handle(mut self, requester: &Requester) -> Result<LaunchedFleet, Fault> {
        let Requester { host, client, .. } = requester;
        let options = self.options.clone();
        let _guard = host.fleets.lock(options.id.as_deref().unwrap_or_default()).await;

        let folder = client.resolve_folder(self.cwd.as_deref());
        let servers = std::mem::take(&mut self.servers);
        let project = client.runtime(client.runtime_key(folder.clone(), servers)).await?;

        self.file = self.file.map(|file| client.context().resolve_path(&file));
        self.cwd = Some(folder);
        let plan = run_blocking(move || self.plan()).await?;
        let handle = project.runtime().start_fleet(plan, options).await?;
        Ok(host.fleets.insert(handle, project))
    }
}

impl HandleRequest for FleetResume {
    async fn handle(self, requester: &Requester) -> Result<LaunchedFleet, Fault> {
        let Requester { host, client, .. } = requester;
        let Self { fleet_id, options, servers } = self;
        let _guard = host.fleets.lock(&fleet_id).await;

        if host.fleets.get(&fleet_id).is_some_and(|fleet| fleet.is_running()) {
            let mut warnings = Vec::new();
            if requests_changes(&options) {
                warnings.push("the fleet is running already, and keeps its terms".into());
            }
            return Ok(LaunchedFleet { fleet_id, warnings });
        }

        let folder = host.fleets.read_stored(&fleet_id).await?.cwd;
        let project = client.runtime(client.runtime_key(folder, servers)).await?;
        let handle = project.runtime().resume_fleet(&fleet_id, options).await?;
        Ok(host.fleets.insert(handle, project))
    }
}

fn requests_changes(options: &FleetOptions) -> bool {
    options.failed
        || options.lift_restrictions
        || options.concurrency.is_some()
        || options.budget != Default::default()
}

impl HandleRequest for FleetWait {
    async fn handle(self, requester: &Requester) -> Result<FleetResult, Fault> {
        let fleet = requester.host.fleets.find(&self.fleet_id).await?;
        match fleet.handle().wait().await {
            Ok(result) => Ok(result),
            Err(_) if requester.host.shutdown.is_pausing() => Err(paused_fault()),
            Err(error) => Err(error.into()),
        }
    }
}

impl HandleRequest for FleetCancel {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        requester.host.fleets.cancel(&self.fleet_id).await
    }
}

impl HandleRequest for FleetInspect {
    async fn handle(self, requester: &Requester) -> Result<Vec<AgentNode>, Fault> {
        let fleet = requester.host.fleets.find(&self.fleet_id).await?;
        Ok(fleet.handle().inspect().await)
    }
}

impl HandleRequest for FleetStatus {
    async fn handle(self, requester: &Requester) -> Result<FleetStatusReport, Fault> {
        Ok(requester.host.fleets.read_stored(&self.fleet_id).await?.into())
    }
}

impl HandleRequest for FleetList {
    async fn handle(self, requester: &Requester) -> Result<Vec<FleetStatusReport>, Fault> {
        let limit = self.limit.unwrap_or(DEFAULT_LIST_LIMIT);
        let fleets = requester.host.fleets.list_stored(limit).await?;
        Ok(fleets.into_iter().map(FleetStatusReport::from).collect())
    }
}

impl HandleRequest for FleetMerge {
    async fn handle(self, requester: &Requester) -> Result<Vec<Merged>, Fault> {
        let project = requester.client.runtime_in(None).await?;
        Ok(project.runtime().merge_fleet(&self.fleet_id).await?)
    }
}

impl HandleRequest for FleetRemove {
    async fn handle(self, requester: &Requester) -> Result<CleanupReport, Fault> {
        let fleets = &requester.host.fleets;
        let _guard = fleets.lock(&self.fleet_id).await;
        let project = requester.client.runtime_in(None).await?;
        let report = project.runtime().remove_fleet(&self.fleet_id, self.force).await?;
        fleets.remove(&self.fleet_id);
        Ok(report)
    }
}
