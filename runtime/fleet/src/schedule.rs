//! A fleet as the fold of its journal: which tasks may start, and how the rest stand.

use std::collections::BTreeSet;
use std::sync::Arc;

use troupe_core::{Outcome, SessionId, Tally};

use crate::graph::{Graph, Unmet};
use crate::{FleetError, FleetEvent, FleetPlan, FleetProgress, TaskReport, TaskStatus};

/// A plan, and how far it has come. Tasks are known by their place in it.
pub struct Schedule {
    plan: FleetPlan,
    graph: Graph,
    unmet: Unmet,
    ready: BTreeSet<usize>,
    /// The groups whose dependents have been skipped.
    failed_groups: BTreeSet<usize>,
    tasks: Vec<Task>,
    progress: FleetProgress,
}

#[derive(Clone, Default)]
struct Task {
    status: TaskStatus,
    attempts: Attempts,
    /// What its sessions before this one spent.
    earlier: Tally,
    report: Option<Arc<TaskReport>>,
}

/// What a task's latest session has been through.
#[derive(Clone, Debug, Default)]
pub struct Attempts {
    /// The session, once it has one.
    pub session: Option<SessionId>,
    /// What that has spent.
    pub spent: Tally,
    /// How many of its answers have been verified.
    pub verified: u32,
    /// What was wrong with the last of them, if anything.
    pub problem: Option<String>,
}

impl Schedule {
    /// Fails if the plan's ids or needs are wrong.
    pub fn new(plan: FleetPlan) -> Result<Self, FleetError> {
        let graph = Graph::of(&plan.tasks).map_err(FleetError::Plan)?;
        let (unmet, free) = graph.unmet();
        let progress = FleetProgress { waiting: plan.tasks.len(), ..FleetProgress::default() };
        let (ready, tasks) = (free.into_iter().collect(), vec![Task::default(); plan.tasks.len()]);
        Ok(Self { plan, graph, unmet, ready, failed_groups: BTreeSet::new(), tasks, progress })
    }

    /// The plan, with the limits of the latest resume.
    pub fn plan(&self) -> &FleetPlan {
        &self.plan
    }

    /// The fleet in numbers.
    pub fn progress(&self) -> FleetProgress {
        self.progress
    }

    /// The task to start next, if any is ready.
    pub fn next(&self) -> Option<usize> {
        self.ready.first().copied()
    }

    /// All that are ready, in that order.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        self.ready.iter().copied()
    }

    /// What the latest session of `task` has been through.
    pub fn attempts(&self, task: usize) -> &Attempts {
        &self.tasks[task].attempts
    }

    /// The reports of the tasks that `task` needs.
    pub fn needed_by(&self, task: usize) -> Vec<Arc<TaskReport>> {
        self.graph.needed_by(task).into_iter().map(|task| self.report(task)).collect()
    }

    /// The branches that `task` starts from. A task that left none passes on those that it needed.
    pub fn sources(&self, task: usize) -> Vec<usize> {
        let (mut sources, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut groups = self.graph.needs[task].clone();
        while let Some(group) = groups.pop() {
            for &member in self.graph.groups[group].members.iter().filter(|&&it| seen.insert(it)) {
                match self.tasks[member].report.as_ref().and_then(|report| report.kept.as_ref()) {
                    Some(_) => drop(sources.insert(member)),
                    None => groups.extend(&self.graph.needs[member]),
                }
            }
        }
        sources.into_iter().collect()
    }

    /// How `task` ended, or how it stands.
    pub fn report(&self, task: usize) -> Arc<TaskReport> {
        let ended = self.tasks[task].report.clone();
        ended.unwrap_or_else(|| self.complete(task, TaskReport::default()).into())
    }

    /// The report of every task, in the plan's order.
    pub fn reports(&self) -> impl Iterator<Item = Arc<TaskReport>> {
        (0..self.tasks.len()).map(|task| self.report(task))
    }

    /// Folds in the next event, and gives the tasks that it ends.
    pub fn apply(&mut self, event: &FleetEvent) -> Vec<usize> {
        match *event {
            FleetEvent::Resumed { concurrency, budget, failed } => {
                (self.plan.concurrency, self.plan.budget) = (concurrency, budget);
                self.reopen(failed);
            }
            FleetEvent::Restricted { ref restrictions } => {
                self.plan.restrictions.clone_from(restrictions);
            }
            FleetEvent::Started { task, ref session } if task < self.tasks.len() => {
                let Task { attempts, earlier, .. } = &mut self.tasks[task];
                // Another machine cannot go on with a session, so it starts its own.
                if attempts.session.as_ref() != Some(session) {
                    *earlier += std::mem::take(attempts).spent;
                }
                attempts.session = Some(session.clone());
                self.set(task, TaskStatus::Running);
            }
            FleetEvent::Spent { task, total } if let Some(task) = self.tasks.get_mut(task) => {
                self.progress.tally +=
                    total.since(std::mem::replace(&mut task.attempts.spent, total));
            }
            FleetEvent::Verified { task, attempt, ref problem }
                if let Some(task) = self.tasks.get_mut(task) =>
            {
                (task.attempts.verified, task.attempts.problem) = (attempt, problem.clone());
            }
            FleetEvent::Ended { task, ref report } if task < self.tasks.len() => {
                self.end(task, TaskReport::clone(report));
                return [task].into_iter().chain(self.pass_on(task)).collect();
            }
            _ => {}
        }
        Vec::new()
    }

    /// Marks the tasks that were under way, in a fleet that nothing runs now. If it was `stopped`, so
    /// are those that had not begun. Gives them.
    pub fn leave_unfinished(&mut self, stopped: Option<&Outcome>) -> Vec<usize> {
        let is_cut = |status| {
            status == TaskStatus::Running || (status == TaskStatus::Waiting && stopped.is_some())
        };
        let cut =
            Vec::from_iter((0..self.tasks.len()).filter(|&task| is_cut(self.tasks[task].status)));
        let report = TaskReport {
            status: TaskStatus::Unfinished,
            outcome: stopped.cloned(),
            ..TaskReport::default()
        };
        cut.iter().for_each(|&task| self.end(task, report.clone()));
        cut
    }

    fn set(&mut self, task: usize, status: TaskStatus) {
        *self.progress.count(std::mem::replace(&mut self.tasks[task].status, status)) -= 1;
        *self.progress.count(status) += 1;
        self.ready.remove(&task);
    }

    fn end(&mut self, task: usize, report: TaskReport) {
        self.set(task, report.status);
        self.tasks[task].report = Some(self.complete(task, report).into());
    }

    /// Adds what the schedule knows best.
    fn complete(&self, task: usize, report: TaskReport) -> TaskReport {
        let (Task { status, attempts, earlier, .. }, planned) =
            (&self.tasks[task], &self.plan.tasks[task]);
        let mut tally = *earlier;
        tally += attempts.spent;
        let (task, row, session_id) =
            (planned.id.clone(), planned.row.clone(), attempts.session.clone());
        TaskReport { task, status: *status, session_id, tally, row, ..report }
    }

    /// Lets what waits for `task` start, or skips all of that. Gives what it skips.
    fn pass_on(&mut self, task: usize) -> Vec<usize> {
        let mut skipped = Vec::new();
        match self.tasks[task].status {
            TaskStatus::Done => {
                let free = self.graph.meet(&mut self.unmet, task);
                self.ready.extend(
                    free.into_iter().filter(|&it| self.tasks[it].status == TaskStatus::Waiting),
                );
            }
            TaskStatus::Failed => {
                let message = format!("it needs `{}`, which failed", self.plan.tasks[task].id);
                let (status, outcome) = (TaskStatus::Skipped, Some(Outcome::Failed { message }));
                let mut groups = self.graph.member_of[task].clone();
                while let Some(group) = groups.pop() {
                    let is_news = self.failed_groups.insert(group);
                    for dependent in if is_news {
                        self.graph.groups[group].needed_by.clone()
                    } else {
                        Vec::new()
                    } {
                        if self.tasks[dependent].status == TaskStatus::Waiting {
                            self.end(
                                dependent,
                                TaskReport {
                                    status,
                                    outcome: outcome.clone(),
                                    ..TaskReport::default()
                                },
                            );
                            groups.extend(&self.graph.member_of[dependent]);
                            skipped.push(dependent);
                        }
                    }
                }
            }
            _ => {}
        }
        skipped
    }

    /// Makes all that is not over wait again. Tasks that `failed` start afresh, if they are to.
    fn reopen(&mut self, failed: bool) {
        for index in 0..self.tasks.len() {
            let task = &mut self.tasks[index];
            match task.status {
                TaskStatus::Failed if failed => {
                    task.earlier += std::mem::take(&mut task.attempts).spent
                }
                TaskStatus::Done | TaskStatus::Failed => continue,
                _ => {}
            }
            task.report = None;
            self.set(index, TaskStatus::Waiting);
        }
        let (unmet, mut free) = self.graph.unmet();
        free.retain(|&task| self.tasks[task].status == TaskStatus::Waiting);
        (self.unmet, self.ready, self.failed_groups) =
            (unmet, free.into_iter().collect(), BTreeSet::new());
        (0..self.tasks.len()).for_each(|task| drop(self.pass_on(task)));
    }
}
