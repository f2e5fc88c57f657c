//! A fleet as the fold of its log. Whoever reads the same entries has the same.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use troupe_core::text;
use troupe_fleet::{FleetEvent, Schedule, TaskReport, TaskStatus};
use troupe_nats::{Follower, Logged, Nats};

use super::entries::{Entry, Held, VERSION, fleet_subject};
use super::{ClusterError, Result};
use crate::fleet::StoredFleet;
use crate::fleet::course::Course;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Running,
    Stopping,
    Concluded,
}

pub(super) struct Replica {
    pub(super) id: String,
    pub(super) course: Course,
    pub(super) phase: Phase,
    pub(super) run: u64,
    pub(super) began: SystemTime,
    updated: SystemTime,
    /// The place of the last entry on the fleet's subject, and on each task's.
    pub(super) head: u64,
    heads: HashMap<usize, u64>,
    /// The tasks that wait for a worker, and those that have had one and have not ended.
    pub(super) queued: BTreeSet<usize>,
    pub(super) held: BTreeSet<usize>,
}

pub(super) fn task_of(logged: &Logged<Entry>) -> Option<usize> {
    logged.subject.rsplit('.').next()?.parse().ok()
}

impl Replica {
    /// The fleet as it stands, and what is to come of its log.
    pub(super) async fn read(nats: &Nats, id: &str) -> Result<(Self, Follower<Entry>)> {
        troupe_fleet::check_id(id)?;
        if nats.head(&fleet_subject(id)).await? == 0 {
            return Err(ClusterError::NoFleet(id.into()));
        }
        let mut log = nats.follow(&format!("{id}.*")).await?;
        let Logged { seq, at, entry, .. } = log.next().await?;
        let course = match entry {
            Entry::Submitted { version, .. } if version > VERSION => {
                return Err(ClusterError::TooNew(id.into()));
            }
            Entry::Submitted { plan, .. } => Course::new(Schedule::new(plan)?),
            _ => return Err(ClusterError::Headless(id.into())),
        };
        let (id, phase, (heads, queued, held)) = (id.into(), Phase::Running, Default::default());
        let mut this = Self {
            id,
            course,
            phase,
            run: seq,
            began: at,
            updated: at,
            head: seq,
            heads,
            queued,
            held,
        };
        while !log.has_caught_up() {
            this = this.fold(log.next().await?);
        }
        Ok((this, log))
    }

    pub(super) fn head_of(&self, task: usize) -> u64 {
        self.heads.get(&task).copied().unwrap_or(0)
    }

    pub(super) fn stored(&self) -> StoredFleet {
        let schedule = &self.course.schedule;
        StoredFleet {
            id: self.id.clone(),
            cwd: schedule.plan().cwd.clone().unwrap_or_default(),
            is_running: self.phase != Phase::Concluded,
            updated: self.updated,
            retrying: None,
            progress: schedule.progress(),
            tasks: schedule.reports().collect(),
        }
    }

    pub(super) fn fold(mut self, logged: Logged<Entry>) -> Self {
        let (task, Logged { seq, at, entry, .. }) = (task_of(&logged), logged);
        self.updated = at;
        if let Some(task) = task {
            self.heads.insert(task, seq);
            if self.phase != Phase::Concluded && task < self.course.schedule.plan().tasks.len() {
                self.fold_task(task, entry);
            }
            return self;
        }
        self.head = seq;
        match entry {
            Entry::Resumed { concurrency, budget, failed } => {
                let mut schedule = self.course.schedule;
                schedule.apply(&FleetEvent::Resumed { concurrency, budget, failed });
                (self.course, self.phase, self.run, self.began) =
                    (Course::new(schedule), Phase::Running, seq, at);
            }
            Entry::Stopping { outcome } => {
                (self.course.stopped, self.phase) = (Some(outcome), Phase::Stopping)
            }
            Entry::Concluded { stopped } => {
                self.course.conclude(stopped, at.duration_since(self.began).unwrap_or_default());
                (self.queued, self.held, self.phase) =
                    (BTreeSet::new(), BTreeSet::new(), Phase::Concluded);
            }
            _ => {}
        }
        self
    }

    fn fold_task(&mut self, task: usize, entry: Entry) {
        match entry {
            Entry::Queued { run } if run == self.run => drop(self.queued.insert(task)),
            Entry::Withdrawn if self.held.contains(&task) => {
                let mut report = TaskReport::default();
                (report.status, report.outcome) =
                    (TaskStatus::Unfinished, self.course.stopped.clone());
                self.end(task, report);
            }
            Entry::Withdrawn => drop(self.queued.remove(&task)),
            Entry::Held(held) if held.claim.run == self.run => self.fold_word(task, *held),
            _ => {}
        }
    }

    fn fold_word(&mut self, task: usize, Held { claim, total, news }: Held) {
        let is_first = self.held.insert(task);
        if is_first || self.course.schedule.attempts(task).session.as_ref() != Some(&claim.session)
        {
            self.queued.remove(&task);
            if let Some(earlier) =
                self.course.schedule.attempts(task).session.as_ref().filter(|_| !is_first)
            {
                let id = text::first_line(&self.course.schedule.plan().tasks[task].id, 60);
                let again =
                    format!("`{id}` starts again on {}, since its worker is gone", claim.worker);
                self.course.warn(format!("{again}; that session was {earlier}"));
            }
            self.course.apply(&FleetEvent::Started { task, session: claim.session });
        }
        self.course.apply(&FleetEvent::Spent { task, total });
        news.charge.into_iter().for_each(|charge| self.course.shared_budget.charge(charge));
        news.warnings.into_iter().for_each(|warning| self.course.warn(warning));
        news.retry.into_iter().for_each(|cause| self.course.retrying(task, cause));
        news.report.into_iter().for_each(|report| self.end(task, report));
    }

    fn end(&mut self, task: usize, report: TaskReport) {
        self.held.remove(&task);
        self.course.apply(&FleetEvent::Ended { task, report: report.into() });
    }
}
