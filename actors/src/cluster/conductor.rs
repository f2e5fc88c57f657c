//! Seeing one run of a fleet to its end: queueing what is ready, and stopping what must stop.
//!
//! That is itself a message in a queue, so any worker does it, and another after it. It keeps nothing
//! but the log, and each of its writes names the entry before, so two at once do no harm.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use troupe_fleet::{FleetTask, Need};

use super::entries::{Bulletin, Entry, Inputs, Job, VERSION, fleet_subject, task_subject};
use super::replica::{Phase, Replica, task_of};
use super::treasury::Treasury;
use super::{Cluster, ClusterError, Result};

/// How many of a fleet's tasks wait in the queue, so that the next fleet need not wait for them all.
const AHEAD: usize = 256;
/// Beyond a lease, how long a task that is told to stop has for it.
const GRACE: Duration = Duration::from_secs(5);

/// The name of an object, once it is stored.
type Sharing = Shared<BoxFuture<'static, Result<String, Arc<troupe_nats::NatsError>>>>;

/// What a task's inputs depend on: its needs, its repository and commit, and whether it has a worktree.
type Wants = (Vec<Need>, Option<[String; 2]>, bool);

struct Conductor {
    cluster: Cluster,
    /// Writes under way. Each ends in an entry on its subject: its own, or one that came first.
    writes: FuturesUnordered<BoxFuture<'static, Result<()>>>,
    /// Their subjects: a task's, or with `None` the fleet's.
    awaited: HashSet<Option<usize>>,
    /// Tasks with the same needs start one after another, and there may be thousands.
    latest_inputs: Option<(Wants, Sharing)>,
    /// Once the tasks have been told to stop, when those that have not are given up.
    patience: Option<Instant>,
}

/// Ends when `run` of the fleet is concluded.
pub(super) async fn conduct(cluster: &Cluster, fleet: &str, run: u64) -> Result<()> {
    let (mut replica, mut log) = Replica::read(&cluster.nats, fleet).await?;
    let mut treasury = Treasury::open(&cluster.nats, fleet).await?;
    let (writes, awaited, latest_inputs, patience) = Default::default();
    let mut this = Conductor { cluster: cluster.clone(), writes, awaited, latest_inputs, patience };
    // The last may have died between the log and the queue.
    for &task in &replica.queued {
        let (job, queued) = (this.job(&replica, task), replica.head_of(task));
        this.writes.push(send(cluster.clone(), job, queued).boxed());
    }
    let (now, used) = (Instant::now(), replica.began.elapsed().unwrap_or_default());
    let limit = replica.course.schedule.plan().budget.time;
    let deadline = limit.and_then(|it| now.checked_add(it.saturating_sub(used)));
    while replica.run == run && replica.phase != Phase::Concluded {
        let now = Instant::now();
        this.advance(&mut replica, deadline.is_some_and(|it| it <= now), now);
        let alarm = deadline.into_iter().chain(this.patience).filter(|it| *it > now).min();
        tokio::select! {
            logged = log.next() => {
                let logged = logged?;
                this.awaited.remove(&task_of(&logged));
                let freed = treasury.settle(&logged);
                replica = replica.fold(logged);
                // Only now that what they were for is charged.
                drop(freed);
            }
            Some(written) = this.writes.next() => written?,
            () = treasury.serve(&replica, &cluster.term) => {}
            () = sleep_until(alarm.unwrap_or(now)), if alarm.is_some() => {}
        }
    }
    Ok(())
}

impl Conductor {
    fn advance(&mut self, replica: &mut Replica, is_out_of_time: bool, now: Instant) {
        if replica.phase == Phase::Running && is_out_of_time {
            return self.write(
                replica,
                None,
                Entry::Stopping { outcome: replica.course.out_of_time() },
            );
        } else if replica.phase == Phase::Stopping && self.patience.is_none() {
            self.patience = Some(now + *self.cluster.term.borrow() + GRACE);
            let (nats, stop) = (
                self.cluster.nats.clone(),
                Bulletin::Stop { fleet: replica.id.clone(), run: replica.run },
            );
            self.writes.push(async move { Ok(stop.post(&nats).await?) }.boxed());
        }
        let has_ready = replica.course.next().is_some();
        if has_ready && replica.course.may_start() {
            return self.queue_ready(replica);
        }
        let is_overdue = self.patience.is_some_and(|it| it <= now);
        for &task in replica.queued.iter().chain(replica.held.iter().take_while(|_| is_overdue)) {
            self.write(replica, Some(task), Entry::Withdrawn);
        }
        if replica.queued.is_empty() && replica.held.is_empty() && self.awaited.is_empty() {
            self.write(replica, None, Entry::Concluded { stopped: replica.course.stopped.clone() });
        }
    }

    fn queue_ready(&mut self, replica: &Replica) {
        let (schedule, waiting) =
            (&replica.course.schedule, replica.queued.len() + self.awaited.len());
        // With no limit of its own, a fleet has that of its workers' slots.
        let slots = schedule.plan().concurrency.map_or(usize::MAX, usize::from);
        let room = slots.saturating_sub(replica.held.len()).min(AHEAD).saturating_sub(waiting);
        let is_new =
            |task: &usize| !replica.queued.contains(task) && !self.awaited.contains(&Some(*task));
        for task in Vec::from_iter(replica.course.ready().filter(is_new).take(room)) {
            let (cluster, job) = (self.cluster.clone(), self.job(replica, task));
            let (subject, after) = (task_subject(&replica.id, task), replica.head_of(task));
            let entry = Entry::Queued { run: replica.run };
            let queue = async move {
                let Some(queued) = cluster.nats.append(&subject, after, &entry).await? else {
                    return Ok(());
                };
                send(cluster, job, queued).await
            };
            self.awaited.insert(Some(task));
            self.writes.push(queue.boxed());
        }
    }

    fn write(&mut self, replica: &Replica, task: Option<usize>, entry: Entry) {
        let (subject, after) = match task {
            _ if !self.awaited.insert(task) => return,
            Some(task) => (task_subject(&replica.id, task), replica.head_of(task)),
            None => (fleet_subject(&replica.id), replica.head),
        };
        let (nats, stop) = (
            self.cluster.nats.clone(),
            Bulletin::Stop { fleet: replica.id.clone(), run: replica.run },
        );
        let write = async move {
            // For a task that another conductor has queued this very moment.
            if matches!(entry, Entry::Concluded { stopped: Some(_) }) {
                stop.post(&nats).await?;
            }
            Ok(nats.append(&subject, after, &entry).await.map(drop)?)
        };
        self.writes.push(write.boxed());
    }

    fn job(&mut self, replica: &Replica, index: usize) -> (Job, Option<Sharing>) {
        let (fleet, run, plan) = (replica.id.clone(), replica.run, replica.course.schedule.plan());
        let (task, budget) = (plan.tasks[index].clone(), plan.budget);
        let inputs = (!task.needs.is_empty()).then(|| self.inputs(replica, index));
        let rules = plan.restrictions.values().next().cloned();
        (
            Job {
                version: VERSION,
                fleet,
                run,
                queued: 0,
                index,
                task,
                budget,
                rules,
                inputs: None,
            },
            inputs,
        )
    }

    fn inputs(&mut self, replica: &Replica, index: usize) -> Sharing {
        let schedule = &replica.course.schedule;
        let (tasks, nats) = (&schedule.plan().tasks, self.cluster.nats.clone());
        let origin = |task: &FleetTask| Some([task.git.clone()?, task.commit.clone()?]);
        let kind = (tasks[index].needs.clone(), origin(&tasks[index]), tasks[index].has_worktree());
        self.latest_inputs.take_if(|latest| latest.0 != kind);
        let share = || {
            let sources = kind.2.then(|| schedule.sources(index)).into_iter().flatten();
            let sources =
                sources.filter(|&it| origin(&tasks[it]) == kind.1).map(|it| schedule.report(it));
            let sources = sources
                .filter_map(|it| Some((it.kept.as_ref()?.branch.clone(), it.session_id.clone()?)));
            let inputs = Inputs { reports: schedule.needed_by(index), sources: sources.collect() };
            (kind.clone(), async move { Ok(nats.share(&inputs).await?) }.boxed().shared())
        };
        self.latest_inputs.get_or_insert_with(share).1.clone()
    }
}

async fn send(
    cluster: Cluster,
    (mut job, inputs): (Job, Option<Sharing>),
    queued: u64,
) -> Result<()> {
    if let Some(inputs) = inputs {
        job.inputs = Some(inputs.await.map_err(ClusterError::Nats)?);
    }
    job.queued = queued;
    Ok(cluster.tasks.add(&queued.to_string(), &job).await?)
}
