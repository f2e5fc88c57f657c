//! One task's work on a worker: fetching its inputs, running it, and uploading its branch.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use troupe_core::{Outcome, SessionId, WorktreeResult};
use troupe_fleet::{
    AttemptState, FleetError, FleetEvent, FleetFiles, FleetPlan, FleetTask, TaskReport, TaskStatus,
    branch_name,
};
use troupe_git::SourceCheckout;

use super::budget_client::BudgetClient;
use super::context::WorkerContext;
use super::error::{ClusterError, Result};
use super::task_log::{TaskLogMsg, TaskLogSender};
use super::wire::{TaskInputs, TaskJob, bundle_object};
use crate::Error;
use crate::base::real_folder;
use crate::fleet::dependencies::DependencyResults;
use crate::fleet::preflight;
use crate::fleet::task::{TaskEvent, TaskListener, TaskRun, failed_report, interrupted_report};
use crate::limits::SharedBudget;

pub(super) struct RemoteTaskRun<'a> {
    pub(super) worker: &'a WorkerContext,
    pub(super) job: &'a TaskJob,
    pub(super) session: &'a SessionId,
    pub(super) log: &'a TaskLogSender,
    pub(super) cancel: &'a CancellationToken,
}

/// A local copy of a dependency's branch, which is deleted when the task ends.
struct TemporaryBranch {
    project: PathBuf,
    name: String,
}

impl RemoteTaskRun<'_> {
    pub(super) async fn run(&self) -> TaskReport {
        let mut branches = Vec::new();
        let report = match self.cancel.run_until_cancelled(self.prepare(&mut branches)).await {
            Some(Ok(task_run)) => self.run_prepared(task_run).await,
            Some(Err(error)) => {
                failed_report(format!("on {}: {}", self.worker.name, describe_error(error)))
            }
            None => interrupted_report(),
        };
        for branch in branches {
            self.delete_branch(&branch.project, &branch.name).await;
        }
        report
    }

    /// Sends a warning to the fleet's subscribers.
    pub(super) fn warn(&self, message: String) {
        self.log.send(TaskLogMsg::Warning(self.worker.runtime.mask_secrets(message)));
    }

    /// Checks the task and fetches its inputs. Each branch is added to `branches` as it is made, so
    /// that the caller can delete the branches even after a failure or a cancellation.
    async fn prepare(&self, branches: &mut Vec<TemporaryBranch>) -> Result<TaskRun> {
        let Self { worker, job, session, .. } = *self;
        let services = &worker.runtime.services;
        let files = FleetFiles::new(services.host_env.home(), &job.fleet)?;
        files.make_folder()?;

        let mut plan = FleetPlan::new([self.restrict_to_worker(job.task.clone())?]);
        plan.cwd = Some(worker.folder.clone());
        plan.budget = job.budget;
        let mut preflight = preflight::resolve_plan(services, None, &mut plan).await?;
        for warning in preflight.warnings {
            self.warn(format!("on {}: {warning}", worker.name));
        }
        let task = plan.tasks.remove(0);
        let cwd = preflight::task_folder(&plan, &task);
        self.check_commands_allowed(&task, &cwd)?;

        let inputs: TaskInputs = match &job.inputs {
            Some(object) => worker.cluster.nats.get_value(object).await?,
            None => TaskInputs::default(),
        };
        for (branch, source_session) in &inputs.sources {
            branches.push(self.fetch_branch(&cwd, branch, source_session).await?);
        }

        let overflow_file = files.file(&format!("needs-{session}.jsonl"));
        let budget_client =
            BudgetClient::new(worker.cluster.clone(), job, session.clone(), self.log.clone());
        Ok(TaskRun {
            services: services.clone(),
            steward: None,
            on_event: self.task_listener(),
            parent: services.tree.root(),
            files,
            fleet_budget: SharedBudget::remote("the fleet's", job.budget, budget_client),
            index: job.index,
            task,
            base_commit: preflight.head_commits.remove(&cwd),
            source_branches: branches.iter().map(|branch| branch.name.clone()).collect(),
            cwd,
            restrictions: job.rules.as_ref().map(|rules| rules.only_rules().into()),
            session: session.clone(),
            attempts: AttemptState::default(),
            dependencies: DependencyResults::new(inputs.reports, overflow_file),
            cancel: self.cancel.clone(),
            is_suspended: false,
        })
    }

    /// Returns the task as this worker allows it. The submitter's own checks are not trusted.
    fn restrict_to_worker(&self, mut task: FleetTask) -> Result<FleetTask> {
        let WorkerContext { max_autonomy, name, folder, .. } = self.worker;
        check_portable(&task).map_err(ClusterError::Refused)?;
        if task.git.is_none()
            && let Some(cwd) = &task.cwd
            && !real_folder(Some(&folder.join(cwd)))?.starts_with(folder)
        {
            return Err(ClusterError::Refused("its `cwd` leads out of the worker's folder".into()));
        }

        if task.auto > Some(*max_autonomy) {
            self.warn(format!(
                "{name} allows at most --auto {max_autonomy}, so that is used there"
            ));
        }
        task.auto = Some(task.auto.unwrap_or_default().min(*max_autonomy));
        Ok(task)
    }

    /// Checks the permissions of `verify` and `setup`, before the agent spends anything.
    fn check_commands_allowed(&self, task: &FleetTask, cwd: &Path) -> Result<()> {
        let folder = real_folder(Some(cwd))?;
        let autonomy = task.auto.unwrap_or_default();
        for (key, command) in [("verify", &task.verify), ("setup", &task.setup)] {
            let Some(command) = command else { continue };
            let permissions = self.worker.runtime.services.permissions(&folder, autonomy)?;
            if let Err(reason) = permissions.check_task_command(command, &folder) {
                return Err(ClusterError::Refused(format!("its `{key}` is refused: {reason}")));
            }
        }
        Ok(())
    }

    async fn fetch_branch(
        &self,
        project: &Path,
        branch: &str,
        source_session: &SessionId,
    ) -> Result<TemporaryBranch> {
        let bundle = self.worker.cluster.fetch_bundle(source_session).await?;
        let name = format!("{branch}{}", self.temporary_branch_suffix());
        troupe_git::import_bundle(&self.open_checkout(project).await?, &bundle, &name).await?;
        Ok(TemporaryBranch { project: project.to_owned(), name })
    }

    /// Keeps this task's branches apart, since another task here may start from the same branch.
    fn temporary_branch_suffix(&self) -> String {
        format!(".for-{}", self.session)
    }

    /// Passes the task's events on to its log.
    fn task_listener(&self) -> TaskListener {
        let log = self.log.clone();
        let runtime = self.worker.runtime.clone();
        Arc::new(move |event| match event {
            TaskEvent::Record(queued) => {
                // Only spend is recorded. No other worker continues this session, so no other
                // worker needs the results of `verify`.
                if let FleetEvent::Spent { total, .. } = queued.event {
                    log.send(TaskLogMsg::Total(total));
                }
                if let Some(on_written) = queued.on_written {
                    let _ = on_written.send(());
                }
            }
            TaskEvent::Retrying { cause, .. } => {
                log.send(TaskLogMsg::Retrying(runtime.mask_secrets(cause)));
            }
            TaskEvent::Warning(message) => {
                log.send(TaskLogMsg::Warning(runtime.mask_secrets(message)))
            }
        })
    }

    async fn run_prepared(&self, task_run: TaskRun) -> TaskReport {
        let project = task_run.cwd.clone();
        let base_commit = task_run.base_commit.clone().unwrap_or_default();
        let mut report = Box::pin(task_run.run()).await;
        if let Some(Outcome::Failed { message }) = &mut report.outcome {
            *message = message.replace(&self.temporary_branch_suffix(), "");
        }
        self.move_work_to_server(&mut report, &project, &base_commit).await;
        report
    }

    /// Moves the task's branch to the server. If that fails, the task fails and the branch stays.
    async fn move_work_to_server(&self, report: &mut TaskReport, project: &Path, base: &str) {
        let Some(mut kept) = report.kept.take() else { return };
        let worker = &self.worker.name;
        match self.upload_bundle(&kept, project, base).await {
            Ok(has_commits) => {
                self.delete_branch(project, &kept.branch).await;
                for note in &mut kept.notes {
                    *note = format!("on {worker}: {note}");
                }
                kept.branch = branch_name(&self.job.fleet, &self.job.task.id);
                kept.folder = PathBuf::new();
                report.kept = has_commits.then_some(kept);
            }
            Err(error) => {
                let location = match kept.folder() {
                    Some(folder) if kept.uncommitted.is_some() => folder.display().to_string(),
                    _ => format!("the branch {} of {}", kept.branch, project.display()),
                };
                let message = format!("its work is only in {location} on {worker}: {error}");
                report.status = TaskStatus::Failed;
                report.outcome = Some(Outcome::Failed { message });
            }
        }
    }

    /// Uploads the branch's commits since `base`. Returns whether there were any.
    async fn upload_bundle(
        &self,
        kept: &WorktreeResult,
        project: &Path,
        base: &str,
    ) -> Result<bool> {
        if let Some(reason) = &kept.uncommitted {
            return Err(ClusterError::Refused(reason.clone()));
        }
        let secrets = &self.worker.runtime.services.host_env.secrets;
        let checkout = self.open_checkout(project).await?;
        let Some(bundle) =
            troupe_git::create_bundle(&checkout, &kept.branch, base, secrets).await?
        else {
            return Ok(false);
        };
        self.worker.cluster.nats.put_object(&bundle_object(self.session), &bundle).await?;
        Ok(true)
    }

    /// Ignores failures, since a branch that is left behind is only clutter.
    async fn delete_branch(&self, project: &Path, branch: &str) {
        if let Ok(checkout) = self.open_checkout(project).await
            && let Ok(Some(tip)) = checkout.branches().tip(branch).await
        {
            let _ = checkout.branches().delete(branch, &tip).await;
        }
    }

    async fn open_checkout(&self, project: &Path) -> Result<SourceCheckout> {
        Ok(SourceCheckout::discover(&self.worker.runtime.services.host_env.git, project).await?)
    }
}

/// Rejects the settings that a task may have on its own machine, but not on a worker.
pub(super) fn check_portable(task: &FleetTask) -> Result<(), String> {
    let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if let Some(cwd) = &task.cwd
        && !cwd.components().all(stays_inside)
    {
        return Err("on a worker, `cwd` must be a folder below the worker's own".into());
    }
    if !task.env.is_empty() {
        return Err("a task cannot set variables on a worker".into());
    }
    Ok(())
}

/// Describes why a task could not start. A plan's problems lose their places in the plan, since
/// the plan that a worker checks has only the one task.
fn describe_error(error: ClusterError) -> String {
    let ClusterError::Runtime(Error::Fleet(FleetError::Plan(problems))) = error else {
        return error.to_string();
    };
    let messages: Vec<_> = problems.into_iter().map(|problem| problem.problem).collect();
    messages.join("; ")
}
