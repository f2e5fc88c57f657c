//! A fleet's state, built from its journal's events: which tasks may start, and the status of the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use troupe_core::{Outcome, SessionId, Spend};

use crate::graph::{DependencyGraph, UnmetCounts};
use crate::{FleetError, FleetEvent, FleetPlan, FleetProgress, TaskReport, TaskStatus};

/// A plan and the state of each task. Tasks are identified by their index in the plan.
pub struct Schedule {
    plan: FleetPlan,
    graph: DependencyGraph,
    unmet: UnmetCounts,
    ready: BTreeSet<usize>,
    /// The groups whose dependents have been skipped.
    failed_groups: BTreeSet<usize>,
    tasks: Vec<TaskState>,
    progress: FleetProgress,
}

#[derive(Clone, Default)]
struct TaskState {
    status: TaskStatus,
    attempts: AttemptState,
    /// What the task's earlier sessions spent.
    earlier_spend: Spend,
    report: Option<Arc<TaskReport>>,
}

/// The state of a task's latest session.
#[derive(Clone, Debug, Default)]
pub struct AttemptState {
    /// The session, once the task has started.
    pub session: Option<SessionId>,
    /// What the session has spent.
    pub spent: Spend,
    /// How many of the session's answers have been verified.
    pub verified: u32,
    /// Why the last verification failed, if it did.
    pub verify_failure: Option<String>,
}

impl Schedule {
    /// Creates the schedule before any event. Fails if the plan's ids or dependencies are invalid.
    pub fn new(plan: FleetPlan) -> Result<Self, FleetError> {
        let graph = DependencyGraph::build(&plan.tasks).map_err(FleetError::Plan)?;
        let (unmet, free) = graph.initial_counts();
        let progress = FleetProgress { waiting: plan.tasks.len(), ..FleetProgress::default() };
        let ready = free.into_iter().collect();
        let tasks = vec![TaskState::default(); plan.tasks.len()];
        Ok(Self { plan, graph, unmet, ready, failed_groups: BTreeSet::new(), tasks, progress })
    }

    /// The plan, with the limits of the latest resume.
    pub fn plan(&self) -> &FleetPlan {
        &self.plan
    }

    /// The number of tasks in each status, and their spend.
    pub fn progress(&self) -> FleetProgress {
        self.progress
    }

    /// The task to start next, if any is ready.
    pub fn next_ready(&self) -> Option<usize> {
        self.ready.first().copied()
    }

    /// Every ready task, in the plan's order.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        self.ready.iter().copied()
    }

    /// The state of the latest session of `task`.
    pub fn attempts(&self, task: usize) -> &AttemptState {
        &self.tasks[task].attempts
    }

    /// The reports of the tasks that `task` needs.
    pub fn dependency_reports(&self, task: usize) -> Vec<Arc<TaskReport>> {
        self.graph.dependencies(task).into_iter().map(|task| self.report(task)).collect()
    }

    /// Lists the tasks whose branches `task` starts from. A dependency that left no branch is replaced by
    /// its own dependencies.
    pub fn branch_sources(&self, task: usize) -> Vec<usize> {
        let mut sources = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut groups = self.graph.needs[task].clone();
        while let Some(group) = groups.pop() {
            for &member in &self.graph.groups[group].members {
                if !seen.insert(member) {
                    continue;
                }
                let report = self.tasks[member].report.as_ref();
                if report.is_some_and(|report| report.kept.is_some()) {
                    sources.insert(member);
                } else {
                    groups.extend(&self.graph.needs[member]);
                }
            }
        }
        sources.into_iter().collect()
    }

    /// The result of `task`, or its current state if it has not ended.
    pub fn report(&self, task: usize) -> Arc<TaskReport> {
        let ended = self.tasks[task].report.clone();
        ended.unwrap_or_else(|| self.complete_report(task, TaskReport::default()).into())
    }

    /// The report of every task, in the plan's order.
    pub fn reports(&self) -> impl Iterator<Item = Arc<TaskReport>> {
        (0..self.tasks.len()).map(|task| self.report(task))
    }

    /// Applies the next event, and returns the tasks that it ends.
    pub fn apply(&mut self, event: &FleetEvent) -> Vec<usize> {
        match *event {
            FleetEvent::Resumed { concurrency, budget, failed } => {
                self.plan.concurrency = concurrency;
                self.plan.budget = budget;
                self.reopen(failed);
            }
            FleetEvent::Restricted { ref restrictions } => {
                self.plan.restrictions.clone_from(restrictions);
            }
            FleetEvent::Started { task, ref session } if task < self.tasks.len() => {
                let TaskState { attempts, earlier_spend, .. } = &mut self.tasks[task];
                // Another machine cannot resume a session, so it starts a new one.
                if attempts.session.as_ref() != Some(session) {
                    *earlier_spend += std::mem::take(attempts).spent;
                }
                attempts.session = Some(session.clone());
                self.set_status(task, TaskStatus::Running);
            }
            FleetEvent::Spent { task, total } if let Some(task) = self.tasks.get_mut(task) => {
                self.progress.tally += total.since(task.attempts.spent);
                task.attempts.spent = total;
            }
            FleetEvent::Verified { task, attempt, ref problem }
                if let Some(task) = self.tasks.get_mut(task) =>
            {
                task.attempts.verified = attempt;
                task.attempts.verify_failure.clone_from(problem);
            }
            FleetEvent::Ended { task, ref report } if task < self.tasks.len() => {
                self.end(task, TaskReport::clone(report));
                return [task].into_iter().chain(self.update_dependents(task)).collect();
            }
            _ => {}
        }
        Vec::new()
    }

    /// Marks the running tasks as unfinished, once nothing runs the fleet. If the fleet was `stopped`, also
    /// marks the waiting tasks. Returns the marked tasks.
    pub fn mark_unfinished(&mut self, stopped: Option<&Outcome>) -> Vec<usize> {
        let is_interrupted = |status| {
            status == TaskStatus::Running || (status == TaskStatus::Waiting && stopped.is_some())
        };
        let interrupted = Vec::from_iter(
            (0..self.tasks.len()).filter(|&task| is_interrupted(self.tasks[task].status)),
        );
        let report = TaskReport {
            status: TaskStatus::Unfinished,
            outcome: stopped.cloned(),
            ..TaskReport::default()
        };
        for &task in &interrupted {
            self.end(task, report.clone());
        }
        interrupted
    }

    fn set_status(&mut self, task: usize, status: TaskStatus) {
        let previous = std::mem::replace(&mut self.tasks[task].status, status);
        *self.progress.count_mut(previous) -= 1;
        *self.progress.count_mut(status) += 1;
        self.ready.remove(&task);
    }

    fn end(&mut self, task: usize, report: TaskReport) {
        self.set_status(task, report.status);
        self.tasks[task].report = Some(self.complete_report(task, report).into());
    }

    /// Fills in the fields of `report` that the schedule tracks.
    fn complete_report(&self, task: usize, report: TaskReport) -> TaskReport {
        let TaskState { status, attempts, earlier_spend, .. } = &self.tasks[task];
        let planned = &self.plan.tasks[task];
        let mut tally = *earlier_spend;
        tally += attempts.spent;
        TaskReport {
            task: planned.id.clone(),
            status: *status,
            session_id: attempts.session.clone(),
            tally,
            row: planned.row.clone(),
            ..report
        }
    }

    /// Readies the dependents of `task` if it is done, or skips them if it failed. Returns the skipped tasks.
    fn update_dependents(&mut self, task: usize) -> Vec<usize> {
        match self.tasks[task].status {
            TaskStatus::Done => {
                for dependent in self.graph.mark_done(&mut self.unmet, task) {
                    if self.tasks[dependent].status == TaskStatus::Waiting {
                        self.ready.insert(dependent);
                    }
                }
                Vec::new()
            }
            TaskStatus::Failed => self.skip_dependents(task),
            _ => Vec::new(),
        }
    }

    /// Skips and returns every waiting task that needs the `failed` task, directly or not.
    fn skip_dependents(&mut self, failed: usize) -> Vec<usize> {
        let message = format!("it needs `{}`, which failed", self.plan.tasks[failed].id);
        let report = TaskReport {
            status: TaskStatus::Skipped,
            outcome: Some(Outcome::Failed { message }),
            ..TaskReport::default()
        };

        let mut skipped = Vec::new();
        let mut groups = self.graph.member_of[failed].clone();
        while let Some(group) = groups.pop() {
            if !self.failed_groups.insert(group) {
                continue;
            }
            for dependent in self.graph.groups[group].needed_by.clone() {
                if self.tasks[dependent].status == TaskStatus::Waiting {
                    self.end(dependent, report.clone());
                    groups.extend(&self.graph.member_of[dependent]);
                    skipped.push(dependent);
                }
            }
        }
        skipped
    }

    /// Sets every task that is not done or failed back to waiting, and the failed ones too if `retry_failed`.
    fn reopen(&mut self, retry_failed: bool) {
        for index in 0..self.tasks.len() {
            let task = &mut self.tasks[index];
            match task.status {
                TaskStatus::Failed if retry_failed => {
                    task.earlier_spend += std::mem::take(&mut task.attempts).spent
                }
                TaskStatus::Done | TaskStatus::Failed => continue,
                _ => {}
            }
            task.report = None;
            self.set_status(index, TaskStatus::Waiting);
        }

        let (unmet, mut free) = self.graph.initial_counts();
        free.retain(|&task| self.tasks[task].status == TaskStatus::Waiting);
        self.unmet = unmet;
        self.ready = free.into_iter().collect();
        self.failed_groups.clear();
        for task in 0..self.tasks.len() {
            self.update_dependents(task);
        }
    }
}
