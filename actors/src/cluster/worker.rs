//! A worker, which takes tasks while it has free slots, and coordinates any fleet that has no
//! coordinator.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troupe_core::Autonomy;
use troupe_nats::{Lease, Notice, NoticeWatcher};
use troupe_providers::ProviderError;

use super::context::{WorkerContext, WorkerListener};
use super::error::{ClusterError, Result};
use super::lease::run_leased_task;
use super::wire::{Broadcast, CoordinatorJob};
use super::{Cluster, coordinator};
use crate::base::real_folder;
use crate::fleet::preflight;
use crate::{Error, Runtime, RuntimeOptions};

const DEFAULT_SLOTS: usize = 16;
const ALLOWED_LEASE_DURATIONS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_hours(1);
/// How long an aborted worker waits for its tasks. With the server away, they could never be released.
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);
/// A lease that was released at once would go back to this worker's open request for jobs.
const RELEASE_DELAY: Duration = Duration::from_millis(200);

/// How a worker is set up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkerOptions {
    /// The worker's name in results and messages. Defaults to the host name and the process id.
    pub name: Option<String>,
    /// The folder of tasks that name no git URL. Defaults to the process's working folder.
    pub cwd: Option<PathBuf>,
    /// How many tasks the worker runs at once. Defaults to 16.
    pub slots: Option<NonZeroUsize>,
    /// The highest autonomy level for a task or its commands. Defaults to the config's `auto`.
    pub auto: Option<Autonomy>,
    /// How long a silent worker keeps its tasks. A server has one value, so this sets the duration
    /// for all its workers. It is 30 seconds until a worker sets it.
    pub lease: Option<Duration>,
}

/// A worker, which takes no jobs until it is [run](Self::run). [`Cluster::worker`] makes one.
pub struct Worker {
    context: Arc<WorkerContext>,
    slots: usize,
    /// Cancelled when the worker is to take no more tasks.
    drain: CancellationToken,
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("name", &self.context.name)
            .field("slots", &self.slots)
            .finish_non_exhaustive()
    }
}

impl Worker {
    pub(super) async fn new(
        cluster: Cluster,
        mut runtime_options: RuntimeOptions,
        options: WorkerOptions,
        listener: WorkerListener,
    ) -> Result<Self> {
        let folder = real_folder(options.cwd.as_deref())?;
        let max_autonomy = options.auto.unwrap_or(runtime_options.config().auto);
        if options.lease.is_some_and(|lease| !ALLOWED_LEASE_DURATIONS.contains(&lease)) {
            return Err(ClusterError::Refused("a lease must be from 1s to 1h".into()));
        }

        for file in cluster.server.private_files().filter_map(|file| file.canonicalize().ok()) {
            runtime_options = runtime_options.hide(&file);
        }
        let runtime_options =
            runtime_options.for_untrusted_tasks(max_autonomy, cluster.server.secret());
        let runtime = Arc::new(Runtime::start(runtime_options).await?);
        if let Some(lease) = options.lease {
            cluster.set_lease_duration(lease).await?;
        }

        let context = WorkerContext {
            cluster,
            name: options.name.unwrap_or_else(default_name),
            folder,
            max_autonomy: max_autonomy.min(runtime.services.policy.max_autonomy()),
            runtime,
            stopped_runs: Default::default(),
            abort: CancellationToken::new(),
            listener,
        };
        warn_if_no_default_model(&context);
        let slots = options.slots.map_or(DEFAULT_SLOTS, usize::from).min(preflight::max_sessions());
        Ok(Self { context: context.into(), slots, drain: CancellationToken::new() })
    }

    /// Describes the worker in one line: its name, slots, highest autonomy level and lease.
    pub fn describe(&self) -> String {
        let WorkerContext { name, max_autonomy, cluster, .. } = &*self.context;
        let slots = troupe_core::text::count(self.slots, "slot");
        let lease = humantime::format_duration(*cluster.lease_duration.borrow());
        format!("{name} · {slots} · at most --auto {max_autonomy} · lease {lease}")
    }

    /// Makes the worker take no more tasks, and stop once its running tasks have ended.
    pub fn drain(&self) {
        self.drain.cancel();
    }

    /// Makes the worker interrupt its tasks, release them to other workers, and stop.
    pub fn abort(&self) {
        self.drain.cancel();
        self.context.abort.cancel();
    }

    /// Works until the worker is drained or aborted.
    pub async fn run(&self) -> Result<()> {
        let broadcasts = self.context.cluster.nats.watch_notices().await?;
        let tasks_ended = CancellationToken::new();
        let run_tasks = async {
            self.run_tasks().await;
            // Coordination ends last, since this worker's own tasks may need their coordinator.
            tasks_ended.cancel();
        };
        tokio::select! {
            _ = async { tokio::join!(run_tasks, self.coordinate_fleets(&tasks_ended)) } => {}
            _ = async { tokio::join!(self.apply_broadcasts(broadcasts), self.share_pauses()) } => {}
        }
        self.context.runtime.shut_down_shared().await;
        Ok(())
    }

    /// Takes tasks until the worker is drained, and then waits for the running tasks.
    async fn run_tasks(&self) {
        let slots = Arc::new(Semaphore::new(self.slots));
        let running = TaskTracker::new();
        while let Some(Ok(free_slot)) = self.drain.run_until_cancelled(slots.acquire()).await {
            drop(free_slot);
            let taking = self.context.cluster.task_queue.poll_leases(slots.available_permits());
            match self.drain.run_until_cancelled(taking).await {
                Some(Ok(mut leases)) => {
                    while let Some(lease) = leases.next().await {
                        self.spawn_task(&running, &slots, lease);
                    }
                }
                Some(Err(error)) => self.context.warn(error),
                None => break,
            }
        }

        running.close();
        let abort_timeout = async {
            self.context.abort.cancelled().await;
            tokio::time::sleep(ABORT_TIMEOUT).await;
        };
        tokio::select! {
            () = running.wait() => {}
            () = abort_timeout => {}
        }
    }

    /// Runs the leased task, or releases the lease if the worker is full or draining.
    fn spawn_task(&self, running: &TaskTracker, slots: &Arc<Semaphore>, lease: Lease) {
        let context = self.context.clone();
        let slot = slots.clone().try_acquire_owned().ok();
        let may_run = slot.is_some() && !self.drain.is_cancelled();
        running.spawn(async move {
            let work = async {
                if may_run {
                    return Box::pin(run_leased_task(&context, &lease)).await;
                }
                release_after_delay(&lease).await;
                Ok(())
            };
            context.report_failure("running a task", work).await;
            drop(slot);
        });
    }

    /// Takes runs to coordinate until `stop` is cancelled, and then waits until they are released.
    async fn coordinate_fleets(&self, stop: &CancellationToken) {
        let running = TaskTracker::new();
        let take_runs = async {
            loop {
                match self.context.cluster.run_queue.poll_leases(1).await {
                    Ok(mut leases) => {
                        while let Some(lease) = leases.next().await {
                            self.spawn_coordinator(&running, lease, stop.clone());
                        }
                    }
                    Err(error) => self.context.warn(error),
                }
            }
        };
        stop.run_until_cancelled(take_runs).await;
        running.close();
        running.wait().await;
    }

    fn spawn_coordinator(&self, running: &TaskTracker, lease: Lease, stop: CancellationToken) {
        let context = self.context.clone();
        running.spawn(async move {
            let work = hold_run_lease(&context.cluster, &lease, &stop);
            context.report_failure("coordinating a fleet", work).await;
        });
    }

    async fn apply_broadcasts(&self, mut broadcasts: NoticeWatcher) {
        let context = &self.context;
        // A broadcast has an age if it was stored before this worker began to listen.
        while let Some(Notice { value, age }) = broadcasts.next().await {
            match value {
                Broadcast::Stop { fleet, run } => context.mark_run_stopped(fleet, run),
                Broadcast::Pause { provider, time } => {
                    let remaining = time.saturating_sub(age.unwrap_or_default());
                    context.runtime.services.limits.pauses.pause_provider(provider, remaining);
                }
                Broadcast::Lease { term } if age.is_none() => {
                    context.cluster.lease_duration.send_replace(term);
                }
                Broadcast::Lease { .. } => {}
            }
        }
    }

    /// Tells the other workers of each pause that a provider asks this worker for.
    async fn share_pauses(&self) {
        let mut pauses = pin!(self.context.runtime.services.limits.pauses.subscribe());
        while let Some((provider, time)) = pauses.next().await {
            let pause = Broadcast::Pause { provider, time };
            if let Err(error) = pause.publish(&self.context.cluster.nats).await {
                self.context.warn(error);
            }
        }
    }
}

fn default_name() -> String {
    let system = rustix::system::uname();
    format!("{}:{}", system.nodename().to_string_lossy(), std::process::id())
}

fn warn_if_no_default_model(context: &WorkerContext) {
    let reason = match context.runtime.wording(None) {
        Ok(_) => return,
        Err(Error::Provider(ProviderError::NoModel { .. })) => {
            "it has no provider's key, and its config has no `model`".into()
        }
        Err(error) => error.to_string(),
    };
    context.warn(format!("this worker will fail tasks that name no model: {reason}"));
}

/// Coordinates the leased run until it is concluded, the lease is lost, or `stop` is cancelled.
async fn hold_run_lease(cluster: &Cluster, lease: &Lease, stop: &CancellationToken) -> Result<()> {
    tokio::select! {
        result = coordinate_leased_run(cluster, lease) => return result,
        () = lease.keep_alive(cluster.lease_duration.subscribe()) => {
            tracing::warn!(job = lease.seq, "coordinator's lease lost: it was not renewed in time");
            return Ok(());
        }
        () = stop.cancelled() => {}
    }
    release_after_delay(lease).await;
    Ok(())
}

async fn coordinate_leased_run(cluster: &Cluster, lease: &Lease) -> Result<()> {
    let CoordinatorJob { fleet, run } = lease.read().await?;
    tracing::info!(job = lease.seq, fleet, run, "coordinator's lease claimed");
    match Box::pin(coordinator::coordinate(cluster, &fleet, run)).await {
        Ok(()) => {}
        // The fleet's log has been removed, so there is nothing left to coordinate.
        Err(ClusterError::NoFleet(_) | ClusterError::PlanMissing(_)) => {}
        Err(error) => return Err(error),
    }
    lease.complete().await?;
    tracing::info!(job = lease.seq, fleet, run, "coordinator's lease released: the run is over");
    Ok(())
}

async fn release_after_delay(lease: &Lease) {
    tokio::time::sleep(RELEASE_DELAY).await;
    lease.release().await;
    tracing::debug!(job = lease.seq, "lease released for another worker");
}
