//! A fleet's state, as the fold of its log. Readers of the same entries get the same state.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use troupe_core::text;
use troupe_fleet::{FleetEvent, Schedule, TaskReport, TaskStatus};
use troupe_nats::{LogFollower, LogMessage, Nats};

use super::error::{ClusterError, Result};
use super::wire::{Claim, FORMAT_VERSION, LogEntry, TaskUpdate, fleet_subject, task_index};
use crate::fleet::StoredFleet;
use crate::fleet::run::FleetRun;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Running,
    Stopping,
    Concluded,
}

pub(super) struct Replica {
    pub(super) id: String,
    /// The fleet's latest run.
    pub(super) run: FleetRun,
    pub(super) run_id: u64,
    pub(super) phase: Phase,
    pub(super) run_started_at: SystemTime,
    updated_at: SystemTime,
    /// The sequence number of the last entry on the fleet's subject.
    pub(super) last_fleet_seq: u64,
    /// The sequence number of the last entry on each task's subject.
    last_task_seqs: HashMap<usize, u64>,
    /// The tasks that wait for a worker.
    pub(super) queued: BTreeSet<usize>,
    /// The tasks that a worker has claimed, and that have not ended.
    pub(super) claimed: BTreeSet<usize>,
}

impl Replica {
    /// Folds the fleet's log so far. Also returns a follower for the entries that come later.
    pub(super) async fn load(nats: &Nats, id: &str) -> Result<(Self, LogFollower<LogEntry>)> {
        troupe_fleet::validate_fleet_id(id)?;
        if nats.last_log_sequence(&fleet_subject(id)).await? == 0 {
            return Err(ClusterError::NoFleet(id.into()));
        }

        let mut log = nats.follow_log(&format!("{id}.*")).await?;
        let LogMessage { seq, stored_at: at, entry, .. } = log.next().await?;
        let LogEntry::Submitted { version, plan, .. } = entry else {
            return Err(ClusterError::PlanMissing(id.into()));
        };
        if version > FORMAT_VERSION {
            return Err(ClusterError::TooNew(id.into()));
        }

        let mut replica = Self {
            id: id.into(),
            run: FleetRun::new(Schedule::new(plan)?),
            run_id: seq,
            phase: Phase::Running,
            run_started_at: at,
            updated_at: at,
            last_fleet_seq: seq,
            last_task_seqs: HashMap::new(),
            queued: BTreeSet::new(),
            claimed: BTreeSet::new(),
        };
        while !log.has_caught_up() {
            replica = replica.fold(log.next().await?);
        }
        Ok((replica, log))
    }

    /// Folds new entries, which updates the run's subscribers, until the run is concluded.
    pub(super) async fn follow_to_end(mut self, mut log: LogFollower<LogEntry>) {
        while self.phase != Phase::Concluded {
            match log.next().await {
                Ok(logged) => self = self.fold(logged),
                Err(error) => {
                    self.run.warn(error.to_string());
                    return;
                }
            }
        }
    }

    pub(super) fn last_task_seq(&self, task: usize) -> u64 {
        self.last_task_seqs.get(&task).copied().unwrap_or(0)
    }

    pub(super) fn is_queued_or_claimed(&self, task: usize) -> bool {
        self.queued.contains(&task) || self.claimed.contains(&task)
    }

    pub(super) fn to_stored_fleet(&self) -> StoredFleet {
        let schedule = self.run.schedule();
        StoredFleet {
            id: self.id.clone(),
            cwd: schedule.plan().cwd.clone().unwrap_or_default(),
            is_running: self.phase != Phase::Concluded,
            updated: self.updated_at,
            retrying: None,
            progress: schedule.progress(),
            tasks: schedule.reports().collect(),
        }
    }

    pub(super) fn fold(mut self, logged: LogMessage<LogEntry>) -> Self {
        self.updated_at = logged.stored_at;
        let Some(task) = task_index(&logged) else { return self.fold_fleet_entry(logged) };

        self.last_task_seqs.insert(task, logged.seq);
        if self.phase != Phase::Concluded && task < self.run.schedule().plan().tasks.len() {
            self.apply_task_entry(task, logged.entry);
        }
        self
    }

    fn fold_fleet_entry(mut self, logged: LogMessage<LogEntry>) -> Self {
        self.last_fleet_seq = logged.seq;
        match logged.entry {
            LogEntry::Resumed { concurrency, budget, failed } => {
                let mut schedule = self.run.into_schedule();
                schedule.apply(&FleetEvent::Resumed { concurrency, budget, failed });
                self.run = FleetRun::new(schedule);
                self.run_id = logged.seq;
                self.run_started_at = logged.stored_at;
                self.phase = Phase::Running;
            }
            LogEntry::Stopping { outcome } => {
                self.run.stop(outcome);
                self.phase = Phase::Stopping;
            }
            LogEntry::Concluded { stopped } => {
                let duration =
                    logged.stored_at.duration_since(self.run_started_at).unwrap_or_default();
                self.run.conclude(stopped, duration);
                self.queued.clear();
                self.claimed.clear();
                self.phase = Phase::Concluded;
            }
            _ => {}
        }
        self
    }

    fn apply_task_entry(&mut self, task: usize, entry: LogEntry) {
        match entry {
            LogEntry::Queued { run } if run == self.run_id => {
                self.queued.insert(task);
            }
            LogEntry::Withdrawn if self.claimed.contains(&task) => {
                let mut report = TaskReport::default();
                report.status = TaskStatus::Unfinished;
                report.outcome = self.run.stop_outcome().cloned();
                self.end_task(task, report);
            }
            LogEntry::Withdrawn => {
                self.queued.remove(&task);
            }
            LogEntry::Held(update) if update.claim.run == self.run_id => {
                self.apply_update(task, *update);
            }
            _ => {}
        }
    }

    fn apply_update(&mut self, task: usize, update: TaskUpdate) {
        let TaskUpdate { claim, total, delta } = update;
        self.apply_claim(task, claim);
        self.run.apply(&FleetEvent::Spent { task, total });

        if let Some(charge) = delta.charge {
            self.run.shared_budget().charge(charge);
        }
        for warning in delta.warnings {
            self.run.warn(warning);
        }
        if let Some(cause) = delta.retry {
            self.run.publish_retry(task, cause);
        }
        if let Some(report) = delta.report {
            self.end_task(task, report);
        }
    }

    /// Starts the task, unless it is already running under `claim`.
    fn apply_claim(&mut self, task: usize, claim: Claim) {
        let was_claimed = !self.claimed.insert(task);
        let schedule = self.run.schedule();
        if was_claimed && let Some(previous) = &schedule.attempts(task).session {
            if *previous == claim.session {
                return;
            }
            let id = text::first_line(&schedule.plan().tasks[task].id, 60);
            let worker = &claim.worker;
            let warning = format!(
                "`{id}` starts again on {worker}, since its worker is gone; that session was {previous}"
            );
            self.run.warn(warning);
        }
        self.queued.remove(&task);
        self.run.apply(&FleetEvent::Started { task, session: claim.session });
    }

    fn end_task(&mut self, task: usize, report: TaskReport) {
        self.claimed.remove(&task);
        self.run.apply(&FleetEvent::Ended { task, report: report.into() });
    }
}
