//! The methods of [`Runtime`] that check, start, resume and merge fleets.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use troupe_core::Autonomy;
use troupe_fleet::{
    FleetError, FleetEvent, FleetFiles, FleetJournal, FleetPlan, FleetTask, Schedule, TaskStatus,
};
use troupe_git::{Merged, SourceCheckout};
use troupe_tools::{CheckFailed, UserCommand};

use super::restrictions::{lift_restrictions, recorded_restrictions};
use super::{Chore, FleetHandle, FleetOptions, actor, preflight};
use crate::base::actor::run_blocking;
use crate::base::real_folder;
use crate::{Error, Runtime};

impl Runtime {
    /// Finds everything that would keep `plan` from running, and spends nothing. It checks the ids
    /// and needs, and each task's model, price, folder and repository. Returns warnings for the user.
    pub async fn check_fleet(&self, plan: &FleetPlan) -> Result<Vec<String>, Error> {
        Schedule::new(plan.clone())?;
        let preflight = preflight::resolve_plan(&self.services, None, &mut plan.clone()).await?;
        Ok(preflight.warnings)
    }

    /// Checks `plan`, records it in a new journal, and starts its tasks.
    pub async fn start_fleet(
        &self,
        mut plan: FleetPlan,
        options: FleetOptions,
    ) -> Result<FleetHandle, Error> {
        let files = FleetFiles::new(self.services.host_env.home(), &options.id_or_random())?;
        options.apply_to(&mut plan);
        let steward = options.steward.as_deref();
        let preflight = preflight::resolve_plan(&self.services, steward, &mut plan).await?;

        let schedule = Schedule::new(plan)?;
        let create_journal = move || {
            let journal = FleetJournal::create(files, schedule.plan())?;
            Ok::<_, FleetError>((journal, schedule))
        };
        let (journal, schedule) = run_blocking(create_journal).await?;
        actor::start(self.services.clone(), journal, schedule, options, preflight).await
    }

    /// Resumes the fleet called `id`. Tasks that have ended are not run again, and tasks that were
    /// running continue from their own journals.
    pub async fn resume_fleet(
        &self,
        id: &str,
        options: FleetOptions,
    ) -> Result<FleetHandle, Error> {
        let files = FleetFiles::new(self.services.host_env.home(), id)?;
        let services = self.services.clone();
        let open_journal = move || {
            let (journal, schedule) = FleetJournal::open(files)?;
            let restrictions = recorded_restrictions(&schedule, &services.store);
            Ok::<_, FleetError>((journal, schedule, restrictions))
        };
        let (mut journal, mut schedule, restrictions) = run_blocking(open_journal).await?;

        let mut plan = schedule.plan().clone();
        if options.steward.is_none()
            && let Some(command) = plan.resumed_by
        {
            return Err(FleetError::NeedsSteward(command).into());
        }
        plan.restrictions =
            if options.lift_restrictions { lift_restrictions(restrictions) } else { restrictions };
        // Only the remaining tasks are checked, since a finished task's folder or model may be gone.
        plan.tasks = remaining_tasks(&schedule, options.failed);
        options.apply_to(&mut plan);
        let steward = options.steward.as_deref();
        let preflight = preflight::resolve_plan(&self.services, steward, &mut plan).await?;

        let mut events = Vec::new();
        if plan.restrictions != schedule.plan().restrictions {
            events.push(FleetEvent::Restricted { restrictions: plan.restrictions });
        }
        events.push(FleetEvent::Resumed {
            concurrency: plan.concurrency,
            budget: plan.budget,
            failed: options.failed,
        });
        let record_resume = move || {
            for event in &events {
                journal.append(event)?;
                schedule.apply(event);
            }
            Ok::<_, FleetError>((journal, schedule))
        };
        let (journal, schedule) = run_blocking(record_resume).await?;
        actor::start(self.services.clone(), journal, schedule, options, preflight).await
    }

    /// Merges the branches of a fleet's successful tasks into a new branch from HEAD, in the plan's
    /// order, and leaves out any branch that conflicts. The user's checkout is not touched. Returns
    /// one result for each repository that has such branches.
    pub async fn merge_fleet(&self, id: &str) -> Result<Vec<Merged>, Error> {
        let host_env = &self.services.host_env;
        let files = FleetFiles::new(host_env.home(), id)?;
        let schedule = run_blocking(move || files.read_schedule()).await?;

        let mut branches_by_repository = BTreeMap::<PathBuf, Vec<String>>::new();
        let mut repository_by_folder = HashMap::new();
        for (task, report) in schedule.plan().tasks.iter().zip(schedule.reports()) {
            let (TaskStatus::Done, Some(kept)) = (report.status, &report.kept) else { continue };
            let folder = preflight::task_folder(schedule.plan(), task);
            if !repository_by_folder.contains_key(&folder) {
                let checkout = SourceCheckout::discover(&host_env.git, &folder).await?;
                repository_by_folder.insert(folder.clone(), checkout.top);
            }
            let repository = repository_by_folder[&folder].clone();
            branches_by_repository.entry(repository).or_default().push(kept.branch.clone());
        }

        let target = merged_branch_name(id);
        let mut merges = Vec::new();
        for (repository, branches) in branches_by_repository {
            merges.push(troupe_git::merge(&host_env.git, &repository, &target, branches).await?);
        }
        Ok(merges)
    }

    /// Runs `chore` without the providers' keys, confined as at `medium`. Any process that the
    /// command starts ends with the command. The inner result says whether the command succeeded.
    pub async fn run_chore(&self, chore: Chore) -> Result<Result<(), CheckFailed>, Error> {
        let services = &self.services;
        let folder = real_folder(Some(&chore.folder))?;
        let default_timeout = (services.config.limits.check_time, "limits.check_time");
        let (time, limit) = chore.time.unwrap_or(default_timeout);
        let check = UserCommand {
            host_env: &services.host_env,
            permissions: &services.permissions(&folder, Autonomy::Medium)?,
            variables: &chore.variables,
            timeout: time,
            timeout_setting: limit,
            log: chore.log,
        };
        Ok(check.run(&chore.command, &folder).await)
    }
}

/// The branch that a fleet's branches are merged into.
pub(super) fn merged_branch_name(fleet: &str) -> String {
    format!("troupe/{fleet}-merged")
}

/// The tasks that a resume may still run.
fn remaining_tasks(schedule: &Schedule, include_failed: bool) -> Vec<FleetTask> {
    let mut remaining = Vec::new();
    for (task, report) in schedule.plan().tasks.iter().zip(schedule.reports()) {
        match report.status {
            TaskStatus::Done => {}
            TaskStatus::Failed if !include_failed => {}
            _ => remaining.push(task.clone()),
        }
    }
    remaining
}
