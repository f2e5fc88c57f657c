//! Drives one run of a fleet to its end: queues the tasks that are ready, and stops what must stop.
//!
//! Coordinating is itself a job in a queue, so any worker can do it, and another can take over. A
//! coordinator keeps no state but the log, and each of its appends names the entry before. So two
//! coordinators at once do no harm.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use troupe_fleet::{DependencyPattern, FleetTask, Schedule};
use troupe_nats::NatsError;

use super::Cluster;
use super::budget_server::BudgetServer;
use super::error::{ClusterError, Result};
use super::replica::{Phase, Replica};
use super::wire::{
    Broadcast, FORMAT_VERSION, LogEntry, TaskInputs, TaskJob, fleet_subject, task_index,
    task_subject,
};

/// How many of a fleet's tasks wait in the queue, so that the next fleet need not wait for them all.
const MAX_QUEUED_TASKS: usize = 256;
/// How long a task has to stop, on top of one lease.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// An upload of [`TaskInputs`] that many jobs wait for. It resolves to the object's name.
type SharedUpload = Shared<BoxFuture<'static, Result<String, Arc<NatsError>>>>;

/// Coordinates the run `run_id` of `fleet`, and returns when that run is concluded.
pub(super) async fn coordinate(cluster: &Cluster, fleet: &str, run_id: u64) -> Result<()> {
    let (mut replica, mut log) = Replica::load(&cluster.nats, fleet).await?;
    let mut budget_server = BudgetServer::listen(&cluster.nats, fleet).await?;
    let mut coordinator = Coordinator::new(cluster.clone(), &replica);
    coordinator.resend_queued_jobs(&replica);

    while replica.run_id == run_id && replica.phase != Phase::Concluded {
        let now = Instant::now();
        coordinator.advance(&mut replica, now);
        let deadline = coordinator.next_deadline(now);
        tokio::select! {
            logged = log.next() => {
                let logged = logged?;
                coordinator.pending_subjects.remove(&task_index(&logged));
                let released = budget_server.take_released(&logged);
                replica = replica.fold(logged);
                // Reservations are released only after the fold has charged what they were for.
                drop(released);
            }
            Some(result) = coordinator.writes.next() => result?,
            () = budget_server.serve(&replica, &cluster.lease_duration) => {}
            () = sleep_until(deadline.unwrap_or(now)), if deadline.is_some() => {}
        }
    }
    Ok(())
}

struct Coordinator {
    cluster: Cluster,
    /// The writes in flight.
    writes: FuturesUnordered<BoxFuture<'static, Result<()>>>,
    /// The subjects with an append in flight: a task's, or with `None` the fleet's. Each append ends
    /// in a new entry on its subject, either its own or one that came first.
    pending_subjects: HashSet<Option<usize>>,
    /// A cache of one entry. Tasks with the same needs start in a row, and there may be thousands.
    latest_inputs: Option<(InputsKey, SharedUpload)>,
    /// When the fleet's time budget is spent.
    time_limit: Option<Instant>,
    /// When the tasks that were told to stop, and have not stopped, are withdrawn.
    stop_deadline: Option<Instant>,
}

impl Coordinator {
    fn new(cluster: Cluster, replica: &Replica) -> Self {
        let elapsed = replica.run_started_at.elapsed().unwrap_or_default();
        let time_budget = replica.run.schedule().plan().budget.time;
        let time_left = time_budget.map(|time| time.saturating_sub(elapsed));
        Self {
            cluster,
            writes: FuturesUnordered::new(),
            pending_subjects: HashSet::new(),
            latest_inputs: None,
            time_limit: time_left.and_then(|time| Instant::now().checked_add(time)),
            stop_deadline: None,
        }
    }

    /// The previous coordinator may have died between writing the log and the queue.
    fn resend_queued_jobs(&mut self, replica: &Replica) {
        for &task in &replica.queued {
            let job = self.prepare_job(replica, task);
            self.writes.push(job.send(self.cluster.clone(), replica.last_task_seq(task)).boxed());
        }
    }

    fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [self.time_limit, self.stop_deadline].into_iter().flatten();
        deadlines.filter(|&deadline| deadline > now).min()
    }

    /// Starts the writes that the fleet's state calls for.
    fn advance(&mut self, replica: &mut Replica, now: Instant) {
        let has_passed = |deadline: Option<Instant>| deadline.is_some_and(|time| time <= now);
        if replica.phase == Phase::Running && has_passed(self.time_limit) {
            let outcome = replica.run.out_of_time_outcome();
            self.append(replica, None, LogEntry::Stopping { outcome });
            return;
        }
        if replica.phase == Phase::Stopping && self.stop_deadline.is_none() {
            self.broadcast_stop(replica, now);
        }

        let has_ready_task = replica.run.ready_tasks().next().is_some();
        if has_ready_task && replica.run.may_start_task() {
            self.queue_ready_tasks(replica);
            return;
        }

        for &task in &replica.queued {
            self.append(replica, Some(task), LogEntry::Withdrawn);
        }
        if has_passed(self.stop_deadline) {
            for &task in &replica.claimed {
                self.append(replica, Some(task), LogEntry::Withdrawn);
            }
        }

        let has_live_tasks = !replica.queued.is_empty() || !replica.claimed.is_empty();
        if !has_live_tasks && self.pending_subjects.is_empty() {
            let stopped = replica.run.stop_outcome().cloned();
            self.append(replica, None, LogEntry::Concluded { stopped });
        }
    }

    fn broadcast_stop(&mut self, replica: &Replica, now: Instant) {
        tracing::info!(fleet = replica.id, run = replica.run_id, "fleet is stopping");
        self.stop_deadline = Some(now + *self.cluster.lease_duration.borrow() + STOP_GRACE_PERIOD);

        let nats = self.cluster.nats.clone();
        let stop = Broadcast::Stop { fleet: replica.id.clone(), run: replica.run_id };
        self.writes.push(async move { Ok(stop.publish(&nats).await?) }.boxed());
    }

    fn queue_ready_tasks(&mut self, replica: &Replica) {
        // A fleet with no concurrency of its own is limited only by its workers' slots.
        let slots = replica.run.schedule().plan().concurrency.map_or(usize::MAX, usize::from);
        let free_slots = slots.saturating_sub(replica.claimed.len());
        let waiting = replica.queued.len() + self.pending_subjects.len();
        let room = free_slots.min(MAX_QUEUED_TASKS).saturating_sub(waiting);

        let is_unqueued = |task: &usize| {
            !replica.queued.contains(task) && !self.pending_subjects.contains(&Some(*task))
        };
        let tasks: Vec<usize> = replica.run.ready_tasks().filter(is_unqueued).take(room).collect();
        for task in tasks {
            self.queue_task(replica, task);
        }
    }

    /// Appends the task's `Queued` entry, and then puts its job in the queue.
    fn queue_task(&mut self, replica: &Replica, task: usize) {
        let cluster = self.cluster.clone();
        let job = self.prepare_job(replica, task);
        let subject = task_subject(&replica.id, task);
        let last_seq = replica.last_task_seq(task);
        let entry = LogEntry::Queued { run: replica.run_id };
        let write = async move {
            match cluster.nats.append_to_log(&subject, last_seq, &entry).await? {
                Some(queued_seq) => job.send(cluster, queued_seq).await,
                None => Ok(()),
            }
        };
        self.pending_subjects.insert(Some(task));
        self.writes.push(write.boxed());
    }

    /// Appends `entry` to the subject of `task`, or to the fleet's. Does nothing if that subject has
    /// an append in flight.
    fn append(&mut self, replica: &Replica, task: Option<usize>, entry: LogEntry) {
        if !self.pending_subjects.insert(task) {
            return;
        }
        let (subject, last_seq) = match task {
            Some(task) => (task_subject(&replica.id, task), replica.last_task_seq(task)),
            None => (fleet_subject(&replica.id), replica.last_fleet_seq),
        };
        tracing::debug!(subject, ?entry, "coordinator is appending to the log");

        let nats = self.cluster.nats.clone();
        let stop = Broadcast::Stop { fleet: replica.id.clone(), run: replica.run_id };
        let write = async move {
            // Another coordinator may have queued a task at this very moment.
            if matches!(entry, LogEntry::Concluded { stopped: Some(_) }) {
                stop.publish(&nats).await?;
            }
            nats.append_to_log(&subject, last_seq, &entry).await?;
            Ok(())
        };
        self.writes.push(write.boxed());
    }

    fn prepare_job(&mut self, replica: &Replica, index: usize) -> UnsentJob {
        let schedule = replica.run.schedule();
        let plan = schedule.plan();
        let job = TaskJob {
            version: FORMAT_VERSION,
            fleet: replica.id.clone(),
            run: replica.run_id,
            queued: 0,
            index,
            task: plan.tasks[index].clone(),
            budget: plan.budget,
            rules: plan.restrictions.values().next().cloned(),
            inputs: None,
        };
        let has_inputs = !job.task.needs.is_empty();
        UnsentJob { job, inputs: has_inputs.then(|| self.upload_inputs(schedule, index)) }
    }

    fn upload_inputs(&mut self, schedule: &Schedule, index: usize) -> SharedUpload {
        let key = InputsKey::new(&schedule.plan().tasks[index]);
        if let Some((cached_key, upload)) = &self.latest_inputs
            && *cached_key == key
        {
            return upload.clone();
        }

        let nats = self.cluster.nats.clone();
        let inputs = collect_inputs(schedule, index);
        let upload = async move { Ok(nats.put_value(&inputs).await?) }.boxed().shared();
        self.latest_inputs = Some((key, upload.clone()));
        upload
    }
}

/// A job that still lacks its `queued` and `inputs` fields.
struct UnsentJob {
    job: TaskJob,
    inputs: Option<SharedUpload>,
}

impl UnsentJob {
    /// Completes the job and puts it in the task queue. The queue drops a duplicate.
    async fn send(self, cluster: Cluster, queued_seq: u64) -> Result<()> {
        let mut job = self.job;
        job.queued = queued_seq;
        if let Some(upload) = self.inputs {
            job.inputs = Some(upload.await.map_err(ClusterError::Nats)?);
        }
        cluster.task_queue.add(&queued_seq.to_string(), &job).await?;
        tracing::debug!(fleet = job.fleet, task = job.task.id, "task queued");
        Ok(())
    }
}

/// Everything that a task's inputs depend on.
#[derive(PartialEq)]
struct InputsKey {
    needs: Vec<DependencyPattern>,
    origin: Option<(String, String)>,
    has_worktree: bool,
}

impl InputsKey {
    fn new(task: &FleetTask) -> Self {
        Self {
            needs: task.needs.clone(),
            origin: git_origin(task),
            has_worktree: task.has_worktree(),
        }
    }
}

/// The git URL and the commit that `task` names.
fn git_origin(task: &FleetTask) -> Option<(String, String)> {
    task.git.clone().zip(task.commit.clone())
}

fn collect_inputs(schedule: &Schedule, index: usize) -> TaskInputs {
    let tasks = &schedule.plan().tasks;
    let mut sources = Vec::new();
    if tasks[index].has_worktree() {
        let origin = git_origin(&tasks[index]);
        for source in schedule.branch_sources(index) {
            let report = schedule.report(source);
            if git_origin(&tasks[source]) == origin
                && let (Some(kept), Some(session)) = (&report.kept, &report.session_id)
            {
                sources.push((kept.branch.clone(), session.clone()));
            }
        }
    }
    TaskInputs { reports: schedule.dependency_reports(index), sources }
}
