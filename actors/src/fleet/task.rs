//! One task of a fleet: its session, its attempts, and its `verify` command.
//!
//! Any step may run again after a crash. Each attempt's prompt has an idempotency key, so the session
//! accepts the prompt once. Each result of `verify` is in the fleet's journal before it is acted on.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use ractor::ActorCell;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use troupe_core::{
    Origin, Outcome, Restrictions, SessionId, Spend, StopReason, WorktreeResult, rules,
};
use troupe_fleet::{
    AttemptState, FleetEvent, FleetFiles, FleetTask, TaskReport, TaskStatus, branch_name,
};
use troupe_git::{GitError, is_resource_shortage};
use troupe_journal::JournalError;
use troupe_process::resources::WorkKind;
use troupe_session::Progress;
use troupe_tools::{UserCommand, sync_journal};

use super::dependencies::DependencyResults;
use super::journal_queue::QueuedEvent;
use super::{Steward, preflight};
use crate::limits::SharedBudget;
use crate::session::opening::{ChildSpec, ChildWorkspace, ParentBudget};
use crate::session::{ChildSession, Services};
use crate::{Error, Prompt, SessionHandle};

/// What a task reports to its fleet.
#[derive(Debug)]
pub(super) enum TaskEvent {
    /// An event for the fleet's journal.
    Record(QueuedEvent),
    /// A request of the task has failed, and will be retried.
    Retrying {
        task: usize,
        cause: String,
    },
    Warning(String),
}

pub(super) type TaskListener = Arc<dyn Fn(TaskEvent) + Send + Sync>;

/// Runs one task to its report, in a local fleet or on a worker.
pub(super) struct TaskRun {
    pub(super) services: Arc<Services>,
    pub(super) steward: Option<Arc<dyn Steward>>,
    pub(super) on_event: TaskListener,
    /// The actor that the task's session is linked under.
    pub(super) parent: ActorCell,
    pub(super) files: FleetFiles,
    pub(super) fleet_budget: Arc<SharedBudget>,
    /// The task's index in the plan.
    pub(super) index: usize,
    pub(super) task: FleetTask,
    pub(super) cwd: PathBuf,
    /// The restrictions that the fleet keeps for tasks in `cwd`.
    pub(super) restrictions: Option<Arc<Restrictions>>,
    pub(super) session: SessionId,
    pub(super) attempts: AttemptState,
    pub(super) dependencies: Arc<DependencyResults>,
    /// The commit that the task's worktree starts from.
    pub(super) base_commit: Option<String>,
    /// The dependencies' branches, which the worktree also starts from.
    pub(super) source_branches: Vec<String>,
    pub(super) cancel: CancellationToken,
    /// Whether the task was stopped by something that is not its fault, such as a full disk or an
    /// outage. A suspended task is left for a resume.
    pub(super) is_suspended: bool,
}

impl TaskRun {
    /// Runs the task. A panic, such as one in a steward, fails only this task.
    pub(super) async fn run(self) -> TaskReport {
        let fleet = self.files.id().to_owned();
        let task = self.task.id.clone();
        tracing::info!(fleet, task, session = %self.session, "task started");

        let result = AssertUnwindSafe(self.run_with_steward()).catch_unwind().await;
        let report = result.unwrap_or_else(|_| {
            tracing::error!(fleet, task, "task panicked");
            failed_report("the task's driver crashed")
        });
        let attempts = report.attempts;
        tracing::info!(fleet, task, status = ?report.status, attempts, "task ended");
        report
    }

    async fn run_with_steward(mut self) -> TaskReport {
        let Some(steward) = self.steward.take() else { return self.run_session().await };
        let started = Instant::now();
        let cancel = self.cancel.clone();
        let task = self.task.clone();
        let session = self.session.clone();

        let mut report = TaskReport::default();
        let outcome = match cancel.run_until_cancelled(steward.prepare(&task, &session)).await {
            None => None,
            Some(Some(early_outcome)) => Some(early_outcome),
            Some(None) => {
                report = Box::pin(self.run_session()).await;
                if report.status == TaskStatus::Unfinished {
                    return report;
                }
                cancel.run_until_cancelled(steward.judge(&task, &session, &report)).await
            }
        };

        report.status = match outcome {
            Some(Outcome::Done) => TaskStatus::Done,
            Some(_) => TaskStatus::Failed,
            None => TaskStatus::Unfinished,
        };
        report.outcome = Some(outcome.unwrap_or_else(interrupted_outcome));
        report.duration = started.elapsed();
        report
    }

    async fn run_session(mut self) -> TaskReport {
        let resources = &self.services.host_env.resources;
        let permit = resources.acquire_unless_cancelled(WorkKind::session(0), &self.cancel).await;
        let Some(_permit) = permit else { return interrupted_report() };

        let started = Instant::now();
        let mut report = TaskReport::default();
        let task_budget = SharedBudget::new(
            "the task's",
            self.task.budget,
            self.attempts.spent,
            Some(self.fleet_budget.clone()),
        );
        let result = match Box::pin(self.open_session(task_budget.clone())).await {
            Ok(mut session) => {
                let result = self.run_attempts(&mut session, &mut report).await;
                let closed = session.stop().await;
                report.kept = closed.kept;
                report.files_changed = closed.files_changed;
                report.refused = closed.refused;
                result
            }
            Err(Error::Git(GitError::Interrupted)) => Ok(interrupted_outcome()),
            Err(error) => Err(error),
        };

        self.is_suspended |= is_machine_fault(&result, report.kept.as_ref());
        let outcome = final_outcome(result, report.kept.as_ref());
        report.status = self.status_for(&outcome, &task_budget);
        report.outcome = Some(outcome);
        report.duration = started.elapsed();
        report
    }

    fn status_for(&self, outcome: &Outcome, task_budget: &SharedBudget) -> TaskStatus {
        let only_fleet_budget_refused =
            task_budget.refusal().is_none() && self.fleet_budget.refusal().is_some();
        match outcome {
            Outcome::Done => TaskStatus::Done,
            _ if self.is_suspended => TaskStatus::Unfinished,
            Outcome::Stopped { reason: StopReason::Interrupted, .. } => TaskStatus::Unfinished,
            Outcome::Stopped {
                reason: StopReason::MaxCost | StopReason::MaxTokens | StopReason::MaxTurns,
                ..
            } if only_fleet_budget_refused => TaskStatus::Unfinished,
            _ => TaskStatus::Failed,
        }
    }

    async fn open_session(
        &mut self,
        task_budget: Arc<SharedBudget>,
    ) -> Result<ChildSession, Error> {
        let fleet = self.files.id();
        let child_spec = ChildSpec {
            id: self.session.clone(),
            parent_journal: self.files.unsynced().clone(),
            origin: Origin::for_task(fleet.into(), self.task.id.clone(), self.index).into(),
            parent_budget: ParentBudget::new(
                task_budget,
                self.attempts.spent,
                self.status_listener(),
            ),
            overrides: preflight::agent_overrides(&self.task),
            is_verified: self.task.verify.is_some(),
            position: None,
            child_workspace: ChildWorkspace {
                variables: self.task.variables(),
                parent_permissions: None,
                restrictions: self.restrictions.clone(),
                branch: self.task.worktree.then(|| branch_name(fleet, &self.task.id)),
                base: self.base_commit.take(),
                sources: std::mem::take(&mut self.source_branches),
                setup: self.task.setup.clone(),
                task: self.task.worktree.then(|| self.task.prompt.clone()),
                servers: None,
            },
        };
        let options =
            preflight::session_options(&self.task).cwd(&self.cwd).supervisor(self.parent.clone());
        ChildSession::open(self.services.clone(), options, child_spec, self.cancel.clone()).await
    }

    /// Passes the session's spend, retries and warnings on to the fleet.
    fn status_listener(&self) -> Arc<dyn Fn(Spend, Progress) + Send + Sync> {
        let on_event = self.on_event.clone();
        let fleet = self.files.id().to_owned();
        let task_id = self.task.id.clone();
        let task = self.index;
        Arc::new(move |total, status| {
            let spent = TaskEvent::Record(FleetEvent::Spent { task, total }.into());
            match status {
                Progress::Working(_) => on_event(spent),
                Progress::Retrying(cause) => {
                    tracing::debug!(fleet, task = task_id, "task is retrying a request");
                    on_event(spent);
                    on_event(TaskEvent::Retrying { task, cause });
                }
                Progress::Warning(message) => on_event(TaskEvent::Warning(message)),
                Progress::BackingOff(_) | Progress::Outage(_) | Progress::OutageOver => {}
            }
        })
    }

    /// Prompts the session until `verify` passes or no attempts are left.
    async fn run_attempts(
        &mut self,
        session: &mut ChildSession,
        report: &mut TaskReport,
    ) -> Result<Outcome, Error> {
        let max_attempts = self.task.attempts.map_or(1, u32::from);
        loop {
            let AttemptState { verified, verify_failure: problem, .. } = &self.attempts;
            let is_decided = *verified > 0 && (problem.is_none() || *verified >= max_attempts);
            let attempt = if is_decided { *verified } else { verified + 1 };
            report.attempts = attempt;
            if attempt > 1 && !is_decided {
                let fleet = self.files.id();
                tracing::info!(fleet, task = self.task.id, attempt, "task retried");
            }

            // After a crash the report has no answer, and the session repeats the one that it gave.
            if !is_decided || report.session_id.is_none() {
                let result = session.run(self.build_prompt(attempt).await?, |_| {}).await?;
                report.answer = result.answer;
                report.structured = result.structured;
                report.session_id = Some(result.session_id);
                self.is_suspended = result.is_suspended;
                if result.outcome != Outcome::Done {
                    return Ok(result.outcome);
                }
            }

            let Some(command) = &self.task.verify else { return Ok(Outcome::Done) };
            if is_decided {
                let Some(problem) = problem else { return Ok(Outcome::Done) };
                return Ok(rules::verify_failure_outcome(command, problem));
            }

            // A power cut must not keep the result of `verify` and lose the answer that it checked.
            sync_journal(&session.handle.info.files).await?;
            let verifying = Box::pin(self.run_verify(command, &session.handle, attempt));
            let Some(problem) = self.cancel.run_until_cancelled(verifying).await else {
                return Ok(interrupted_outcome());
            };
            self.record_verified(attempt, problem).await?;
        }
    }

    async fn build_prompt(&self, attempt: u32) -> Result<Prompt, Error> {
        let text = match (&self.task.verify, &self.attempts.verify_failure) {
            (Some(command), Some(problem)) => rules::verify_retry_prompt(command, problem),
            _ => self.task.prompt.clone() + self.dependencies.prompt_text().await?,
        };
        Ok(Prompt {
            schema: self.task.schema.clone(),
            key: Some(format!("attempt {attempt}")),
            ..Prompt::new(text)
        })
    }

    /// Runs the `verify` command. Returns how the command failed, or `None` if it passed.
    async fn run_verify(
        &self,
        command: &str,
        session: &SessionHandle,
        attempt: u32,
    ) -> Option<String> {
        let check = UserCommand {
            host_env: &self.services.host_env,
            permissions: &session.info.permissions,
            variables: &self.task.variables(),
            timeout: self.services.config.limits.check_time,
            timeout_setting: "limits.check_time",
            log: self.files.file(&format!("verify-{}-{attempt}.log", self.session)),
        };
        check.run(command, session.cwd()).await.err().map(|failure| failure.to_string())
    }

    /// Sends the result of `verify` to the fleet's journal, and waits until it is written.
    async fn record_verified(
        &mut self,
        attempt: u32,
        problem: Option<String>,
    ) -> Result<(), Error> {
        let fleet = self.files.id();
        let passed = problem.is_none();
        tracing::info!(fleet, task = self.task.id, attempt, passed, "task verified");
        self.attempts.verified = attempt;
        self.attempts.verify_failure = problem.clone();

        let event = FleetEvent::Verified { task: self.index, attempt, problem };
        let (on_written, written) = oneshot::channel();
        (self.on_event)(TaskEvent::Record(QueuedEvent { event, on_written: Some(on_written) }));
        written.await.or(Err(Error::Gone))
    }
}

/// Whether the session failed because of the machine, as on a full disk, and not because of the task.
fn is_machine_fault(result: &Result<Outcome, Error>, kept: Option<&WorktreeResult>) -> bool {
    match result {
        Err(Error::Journal(
            JournalError::Io { .. } | JournalError::Store(_) | JournalError::InUse(_),
        )) => true,
        Err(Error::Fleet(_)) => true,
        Err(Error::Git(error)) => is_resource_shortage(&error.to_string()),
        Ok(Outcome::Done) => {
            let commit_error = kept.and_then(|kept| kept.uncommitted.as_deref());
            commit_error.is_some_and(is_resource_shortage)
        }
        _ => false,
    }
}

fn final_outcome(result: Result<Outcome, Error>, kept: Option<&WorktreeResult>) -> Outcome {
    match (result, kept) {
        // The tasks that need this task would start from a branch without its work.
        (Ok(Outcome::Done), Some(WorktreeResult { uncommitted: Some(reason), folder, .. })) => {
            let folder = folder.display();
            let message = format!("its work is in {folder}, but could not be committed: {reason}");
            Outcome::Failed { message }
        }
        (Ok(outcome), _) => outcome,
        (Err(error), _) => Outcome::Failed { message: error.to_string() },
    }
}

/// The report of a task that failed with no result.
pub(super) fn failed_report(message: impl ToString) -> TaskReport {
    let mut report = TaskReport::default();
    report.status = TaskStatus::Failed;
    report.outcome = Some(Outcome::Failed { message: message.to_string() });
    report
}

/// The report of a task that was interrupted before its session opened.
pub(super) fn interrupted_report() -> TaskReport {
    let mut report = TaskReport::default();
    report.status = TaskStatus::Unfinished;
    report.outcome = Some(interrupted_outcome());
    report
}

fn interrupted_outcome() -> Outcome {
    Outcome::Stopped { reason: StopReason::Interrupted, message: "interrupted".into() }
}
