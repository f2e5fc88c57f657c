//! One task of a fleet: its session, its attempts, and its `verify` command.
//!
//! Any step may be done again after a crash. Each attempt's prompt has a key, so the session takes it
//! once, and each verdict is in the fleet's journal before it is acted on.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use ractor::ActorCell;
use tokio::sync::{OnceCell, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use troupe_core::{KeptWork, Origin, Outcome, Restrictions, SessionId, StopReason};
use troupe_fleet::{
    Attempts, FleetError, FleetEvent, FleetFiles, FleetTask, Need, TaskReport, TaskStatus,
    branch_name, results_of, retry_prompt,
};
use troupe_git::{GitError, tells_of_shortage};
use troupe_journal::JournalError;
use troupe_process::resources::WorkKind;
use troupe_session::Progress;
use troupe_tools::{Check, sync_journal};

use super::{Steward, check};
use crate::base::actor::run_blocking;
use crate::limits::SharedBudget;
use crate::session::opening::{ChildSpec, ChildWorkspace, ParentBudget};
use crate::session::{ChildSession, Services};
use crate::{Error, Prompt, SessionHandle};

/// What a task tells its fleet.
pub(super) enum News {
    /// Journal this, then say so.
    Record(FleetEvent, Option<oneshot::Sender<()>>),
    /// A request of this task is to be sent again.
    Retrying(usize, String),
    Warning(String),
}

pub(super) struct TaskRun {
    pub(super) services: Arc<Services>,
    pub(super) steward: Option<Arc<dyn Steward>>,
    pub(super) tell: Arc<dyn Fn(News) + Send + Sync>,
    /// What its session is linked under.
    pub(super) parent: ActorCell,
    pub(super) files: FleetFiles,
    pub(super) fleet_budget: Arc<SharedBudget>,
    /// Its place in the plan.
    pub(super) index: usize,
    pub(super) task: FleetTask,
    pub(super) cwd: PathBuf,
    /// What the fleet keeps for the tasks in that folder.
    pub(super) restrictions: Option<Arc<Restrictions>>,
    pub(super) session: SessionId,
    pub(super) attempts: Attempts,
    pub(super) needs: Arc<Needs>,
    /// The commit and the branches that its worktree starts from.
    pub(super) base: Option<String>,
    pub(super) sources: Vec<String>,
    pub(super) cancel: CancellationToken,
    /// A full disk or a provider that is away says nothing of the task, which is left for a resume.
    pub(super) is_suspended: bool,
}

/// The results that a task is given. Tasks with the same needs share them, since there may be
/// thousands of each.
pub(super) struct Needs {
    pub(super) patterns: Vec<Need>,
    pub(super) reports: Vec<Arc<TaskReport>>,
    pub(super) overflow: PathBuf,
    pub(super) text: OnceCell<String>,
}

impl Needs {
    async fn text(self: &Arc<Self>) -> Result<&str, Error> {
        if self.reports.is_empty() {
            return Ok("");
        }
        let this = self.clone();
        let write = move || {
            results_of(&this.reports, &this.overflow).map_err(FleetError::at(&this.overflow))
        };
        Ok(self.text.get_or_try_init(|| run_blocking(write)).await?)
    }
}

/// The report of a task that came to nothing.
pub(super) fn failure(message: impl ToString) -> TaskReport {
    let mut report = TaskReport::default();
    (report.status, report.outcome) =
        (TaskStatus::Failed, Some(Outcome::Failed { message: message.to_string() }));
    report
}

/// That of one that was interrupted before it began.
pub(super) fn cut_short() -> TaskReport {
    let mut report = TaskReport::default();
    (report.status, report.outcome) = (TaskStatus::Unfinished, Some(interrupted()));
    report
}

fn interrupted() -> Outcome {
    Outcome::Stopped { reason: StopReason::Interrupted, message: "interrupted".into() }
}

impl TaskRun {
    /// A panic, in a steward for one, fails this task alone.
    pub(super) async fn run(self) -> TaskReport {
        let report = AssertUnwindSafe(self.run_with_steward()).catch_unwind().await;
        report.unwrap_or_else(|_| failure("the task's driver crashed"))
    }

    async fn run_with_steward(mut self) -> TaskReport {
        let Some(steward) = self.steward.take() else { return self.run_session().await };
        let (started, cancel) = (Instant::now(), self.cancel.clone());
        let (task, session) = (self.task.clone(), self.session.clone());
        let mut report = TaskReport::default();
        let outcome = match cancel.run_until_cancelled(steward.prepare(&task, &session)).await {
            Some(None) => {
                report = Box::pin(self.run_session()).await;
                if report.status == TaskStatus::Unfinished {
                    return report;
                }
                cancel.run_until_cancelled(steward.judge(&task, &session, &report)).await
            }
            decided => decided.flatten(),
        };
        report.status = match outcome {
            Some(Outcome::Done) => TaskStatus::Done,
            Some(_) => TaskStatus::Failed,
            None => TaskStatus::Unfinished,
        };
        (report.outcome, report.duration) =
            (Some(outcome.unwrap_or_else(interrupted)), started.elapsed());
        report
    }

    async fn run_session(mut self) -> TaskReport {
        let resources = &self.services.machine.resources;
        let permit = resources.acquire_unless_cancelled(WorkKind::session(0), &self.cancel).await;
        let Some(_permit) = permit else { return cut_short() };
        let (started, mut report) = (Instant::now(), TaskReport::default());
        let shared_budget = SharedBudget::new(
            "the task's",
            self.task.budget,
            self.attempts.spent,
            Some(self.fleet_budget.clone()),
        );
        let outcome = match Box::pin(self.open(shared_budget.clone())).await {
            Ok(mut session) => {
                let outcome = self.make_attempts(&mut session, &mut report).await;
                let closed = session.stop().await;
                (report.kept, report.files_changed) = (closed.kept, closed.files_changed);
                report.refused = closed.refused;
                outcome
            }
            Err(Error::Git(GitError::Interrupted)) => Ok(interrupted()),
            Err(error) => Err(error),
        };
        self.is_suspended |= matches!(
            outcome,
            Err(Error::Journal(
                JournalError::Io { .. } | JournalError::Store(_) | JournalError::InUse(_)
            ) | Error::Fleet(_))
        );
        let git_failure = match &outcome {
            Err(Error::Git(error)) => Some(error.to_string()),
            Ok(Outcome::Done) => report.kept.as_ref().and_then(|kept| kept.uncommitted.clone()),
            _ => None,
        };
        self.is_suspended |= git_failure.is_some_and(|said| tells_of_shortage(&said));
        let outcome = match (outcome, &report.kept) {
            // Those that need it would start from a branch without its work.
            (Ok(Outcome::Done), Some(KeptWork { uncommitted: Some(why), folder, .. })) => {
                Outcome::Failed {
                    message: format!(
                        "its work is in {}, but could not be committed: {why}",
                        folder.display()
                    ),
                }
            }
            (Ok(outcome), _) => outcome,
            (Err(error), _) => Outcome::Failed { message: error.to_string() },
        };
        let is_held_back =
            shared_budget.refusal().is_none() && self.fleet_budget.refusal().is_some();
        report.status = match outcome {
            Outcome::Done => TaskStatus::Done,
            _ if self.is_suspended => TaskStatus::Unfinished,
            Outcome::Stopped { reason: StopReason::Interrupted, .. } => TaskStatus::Unfinished,
            Outcome::Stopped {
                reason: StopReason::MaxCost | StopReason::MaxTokens | StopReason::MaxTurns,
                ..
            } if is_held_back => TaskStatus::Unfinished,
            _ => TaskStatus::Failed,
        };
        (report.outcome, report.duration) = (Some(outcome), started.elapsed());
        report
    }

    async fn open(&mut self, shared_budget: Arc<SharedBudget>) -> Result<ChildSession, Error> {
        let (tell, task, name) = (self.tell.clone(), self.index, self.files.id());
        let report = Arc::new(move |total, doing| {
            match doing {
                Progress::Warning(message) => return tell(News::Warning(message)),
                Progress::BackingOff(_) | Progress::Outage(_) | Progress::OutageOver => {
                    return;
                }
                Progress::Working(_) | Progress::Retrying(_) => {}
            }
            tell(News::Record(FleetEvent::Spent { task, total }, None));
            if let Progress::Retrying(cause) = doing {
                tell(News::Retrying(task, cause));
            }
        });
        let child_spec = ChildSpec {
            id: self.session.clone(),
            parent_journal: self.files.unsynced().clone(),
            origin: Origin::task(name.into(), self.task.id.clone(), task).into(),
            parent_budget: ParentBudget::new(shared_budget, self.attempts.spent, report),
            overrides: check::overrides(&self.task),
            position: None,
            child_workspace: ChildWorkspace {
                variables: self.task.variables(),
                parent: None,
                restrictions: self.restrictions.clone(),
                branch: self.task.worktree.then(|| branch_name(name, &self.task.id)),
                base: self.base.take(),
                sources: std::mem::take(&mut self.sources),
                setup: self.task.setup.clone(),
                task: self.task.worktree.then(|| self.task.prompt.clone()),
                servers: None,
            },
        };
        let options =
            check::session_options(&self.task).cwd(&self.cwd).supervisor(self.parent.clone());
        ChildSession::open(self.services.clone(), options, child_spec, self.cancel.clone()).await
    }

    async fn make_attempts(
        &mut self,
        session: &mut ChildSession,
        report: &mut TaskReport,
    ) -> Result<Outcome, Error> {
        let most = self.task.attempts.map_or(1, u32::from);
        loop {
            let Attempts { verified, problem, .. } = &self.attempts;
            let is_judged = *verified > 0 && (problem.is_none() || *verified >= most);
            report.attempts = if is_judged { *verified } else { verified + 1 };
            // After a crash, the session gives a judged attempt's answer again.
            if !is_judged || report.session_id.is_none() {
                let result = session.run(self.prompt(report.attempts).await?, |_| {}).await?;
                (report.answer, report.structured) = (result.answer, result.structured);
                report.session_id = Some(result.session_id);
                self.is_suspended = result.is_suspended;
                if result.outcome != Outcome::Done {
                    return Ok(result.outcome);
                }
            }
            let Some(command) = &self.task.verify else { return Ok(Outcome::Done) };
            if is_judged {
                let failed =
                    |problem| Outcome::Failed { message: format!("verify `{command}` {problem}") };
                return Ok(problem.as_ref().map_or(Outcome::Done, failed));
            }
            // A verdict must not outlive, in a power cut, the answer that it was given for.
            sync_journal(&session.handle.info.files).await?;
            let verdict = self.verify(command, &session.handle, report.attempts);
            let Some(problem) = self.cancel.run_until_cancelled(Box::pin(verdict)).await else {
                return Ok(interrupted());
            };
            (self.attempts.verified, self.attempts.problem) = (report.attempts, problem.clone());
            let event =
                FleetEvent::Verified { task: self.index, attempt: report.attempts, problem };
            let (written, is_written) = oneshot::channel();
            (self.tell)(News::Record(event, Some(written)));
            is_written.await.or(Err(Error::Gone))?;
        }
    }

    async fn prompt(&self, attempt: u32) -> Result<Prompt, Error> {
        let text = match self.task.verify.as_ref().zip(self.attempts.problem.as_ref()) {
            Some((command, problem)) => retry_prompt(command, problem),
            None => self.task.prompt.clone() + self.needs.text().await?,
        };
        Ok(Prompt {
            attachments: Vec::new(),
            text,
            schema: self.task.schema.clone(),
            key: Some(format!("attempt {attempt}")),
        })
    }

    /// How `command` failed, if it did.
    async fn verify(&self, command: &str, session: &SessionHandle, attempt: u32) -> Option<String> {
        let check = Check {
            machine: &self.services.machine,
            rights: &session.info.rights,
            variables: &self.task.variables(),
            time: self.services.config.limits.check_time,
            limit: "limits.check_time",
            log: self.files.file(&format!("verify-{}-{attempt}.log", self.session)),
        };
        check.run(command, session.cwd()).await.err().map(|failed| failed.to_string())
    }
}
