//! Fleets: many tasks, each a supervised session, under one budget and one journal.
//!
//! ```no_run
//! use troupe_actors::fleet::{FleetOptions, FleetPlan, FleetTask};
//!
//! # async fn example(runtime: troupe_actors::Runtime) -> Result<(), troupe_actors::Error> {
//! let read = |name| FleetTask::new(format!("read-{name}"), format!("What does {name} do?"));
//! let summary = FleetTask::new("summary", "Describe the project.").needs("read-*");
//! let plan = FleetPlan::new([read("core"), read("cli"), summary]);
//! let result = runtime.start_fleet(plan, FleetOptions::default()).await?.wait().await?;
//! println!("{}", result.tasks[2].answer);
//! # Ok(()) }
//! ```

mod actor;
mod check;
#[cfg(feature = "nats")]
#[path = "../cluster/mod.rs"]
pub mod cluster;
mod course;
mod handle;
mod restrictions;
mod steward;
mod stored;
mod task;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;

pub use actor::FleetMsg;
pub use handle::{FleetHandle, FleetResult, FleetUpdate, FleetUpdates, Retry};
use ractor::ActorCell;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use steward::{Chore, Steward};
pub use stored::StoredFleet;
use troupe_core::SessionId;
use troupe_core::limits::Budget;
pub use troupe_fleet::{
    FleetError, FleetPlan, FleetProgress, FleetTask, Need, Problem, TaskReport, TaskStatus,
};
use troupe_fleet::{FleetEvent, FleetFiles, FleetJournal, Schedule};
use troupe_git::SourceCheckout;
pub use troupe_git::{Conflict, Merged};
pub use troupe_tools::CheckFailed;

use crate::base::actor::run_blocking;
use crate::{Error, Runtime};

/// How to start or resume a fleet.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FleetOptions {
    /// What to call a new fleet. The default is a random name.
    pub id: Option<String>,
    /// How many tasks run at once, in place of the plan's.
    pub concurrency: Option<NonZeroUsize>,
    /// Limits in place of the plan's. What the fleet has spent before counts.
    pub budget: Budget,
    /// Whether a resume starts the tasks that failed afresh.
    pub failed: bool,
    /// Whether a resume drops the rules, hooks and confinement that the fleet was given before, so
    /// that its tasks are held only to this runtime's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lift_restrictions: bool,
    /// An actor of your own to link it under, instead of the runtime's root.
    #[serde(skip)]
    pub supervisor: Option<ActorCell>,
    /// Prepares and judges its tasks. A fleet that began with one is resumed only with one.
    #[serde(skip)]
    pub steward: Option<Arc<dyn Steward>>,
}

impl FleetOptions {
    fn apply(&self, plan: &mut FleetPlan) {
        plan.concurrency = self.concurrency.or(plan.concurrency);
        plan.budget = self.budget.or(plan.budget);
        plan.resumed_by = self.steward.as_ref().map(|steward| steward.resume_command());
    }
}

impl Runtime {
    /// Finds all that would keep `plan` from running, and spends nothing: its ids and needs, and each
    /// task's model, price, folder and repository. Gives what the user should be warned of.
    pub async fn check_fleet(&self, plan: &FleetPlan) -> Result<Vec<String>, Error> {
        Schedule::new(plan.clone())?;
        Ok(check::settle(&self.services, None, &mut plan.clone()).await?.warnings)
    }

    /// Checks `plan`, freezes it in a new journal, and starts its tasks.
    pub async fn start_fleet(
        &self,
        mut plan: FleetPlan,
        options: FleetOptions,
    ) -> Result<FleetHandle, Error> {
        let id = options.id.clone().unwrap_or_else(|| SessionId::random().to_string());
        let files = FleetFiles::new(self.services.machine.home(), &id)?;
        options.apply(&mut plan);
        let found = check::settle(&self.services, options.steward.as_deref(), &mut plan).await?;
        let schedule = Schedule::new(plan)?;
        let create =
            || FleetJournal::create(files, schedule.plan()).map(|journal| (journal, schedule));
        let (journal, schedule) = run_blocking(create).await?;
        actor::start(self.services.clone(), journal, schedule, options, found).await
    }

    /// Goes on with the fleet called `id`. Tasks that are over are not run again, and those that were
    /// under way go on from their own journals.
    pub async fn resume_fleet(
        &self,
        id: &str,
        options: FleetOptions,
    ) -> Result<FleetHandle, Error> {
        let files = FleetFiles::new(self.services.machine.home(), id)?;
        let services = self.services.clone();
        let open = move || {
            let (journal, schedule) = FleetJournal::open(files)?;
            let kept = restrictions::kept_by(&schedule, &services.store);
            Ok::<_, FleetError>((journal, schedule, kept))
        };
        let (mut journal, mut schedule, kept) = run_blocking(open).await?;
        let mut plan = schedule.plan().clone();
        plan.restrictions =
            if options.lift_restrictions { restrictions::lifted(kept) } else { kept };
        if let Some(command) = plan.resumed_by.take().filter(|_| options.steward.is_none()) {
            return Err(FleetError::NeedsSteward(command).into());
        }
        // What only finished tasks needed may well be gone.
        let mut statuses = schedule.reports().map(|report| report.status);
        plan.tasks.retain(|_| match statuses.next() {
            Some(TaskStatus::Failed) => options.failed,
            status => status != Some(TaskStatus::Done),
        });
        drop(statuses);
        options.apply(&mut plan);
        let found = check::settle(&self.services, options.steward.as_deref(), &mut plan).await?;
        if plan.restrictions != schedule.plan().restrictions {
            let restricted = FleetEvent::Restricted { restrictions: plan.restrictions };
            journal.append(&restricted)?;
            schedule.apply(&restricted);
        }
        let resumed = FleetEvent::Resumed {
            concurrency: plan.concurrency,
            budget: plan.budget,
            failed: options.failed,
        };
        journal.append(&resumed)?;
        schedule.apply(&resumed);
        actor::start(self.services.clone(), journal, schedule, options, found).await
    }

    /// Joins the branches of a fleet's tasks that are done on a new branch from HEAD, in the plan's
    /// order, and leaves out any that conflicts. The user's checkout is not touched. Gives one result
    /// for each repository that has such branches.
    pub async fn merge_fleet(&self, id: &str) -> Result<Vec<Merged>, Error> {
        let machine = &self.services.machine;
        let files = FleetFiles::new(machine.home(), id)?;
        let schedule = run_blocking(move || files.read()).await?;
        let mut repositories = BTreeMap::<_, Vec<_>>::new();
        let mut tops = HashMap::new();
        for (task, report) in schedule.plan().tasks.iter().zip(schedule.reports()) {
            let Some(kept) = report.kept.as_ref().filter(|_| report.status == TaskStatus::Done)
            else {
                continue;
            };
            let folder = check::folder_of(schedule.plan(), task);
            if !tops.contains_key(&folder) {
                tops.insert(folder.clone(), SourceCheckout::of(&machine.git, &folder).await?.top);
            }
            repositories.entry(tops[&folder].clone()).or_default().push(kept.branch.clone());
        }
        let mut merges = Vec::new();
        for (top, branches) in repositories {
            merges.push(
                troupe_git::merge(&machine.git, &top, &format!("troupe/{id}-merged"), branches)
                    .await?,
            );
        }
        Ok(merges)
    }
}
