//! A connection to a cluster, for submitting and following fleets.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Restrictions, SessionId};
use troupe_fleet::{FleetError, FleetPlan, PlanIssue, Schedule, TaskReport, TaskStatus};
use troupe_git::{Merged, SourceCheckout};
use troupe_journal::{SessionFiles, Store};
use troupe_nats::{Nats, NatsServer, Queue};

use super::error::{ClusterError, Result};
use super::remote_task::check_portable;
use super::replica::{Phase, Replica};
use super::wire::{
    Broadcast, CoordinatorJob, FORMAT_VERSION, LogEntry, bundle_object, fleet_subject,
};
use super::{Worker, WorkerEvent, WorkerOptions, archive, coordinator};
use crate::base::real_folder;
use crate::fleet::run::cancelled_outcome;
use crate::fleet::runtime::merged_branch_name;
use crate::fleet::{FleetOptions, FleetUpdates, StoredFleet, preflight};
use crate::session::Services;
use crate::{Runtime, RuntimeOptions};

/// How long the task queue rejects a duplicate message. A later duplicate is harmless.
const TASK_DUPLICATE_WINDOW: Duration = Duration::from_mins(2);
/// The same for runs. A duplicate would give a run two coordinators, each with its own budget.
const RUN_DUPLICATE_WINDOW: Duration = Duration::from_hours(24 * 365);

/// The fleets and the workers on one NATS server. Clones share one connection.
#[derive(Clone)]
pub struct Cluster {
    pub(super) server: Arc<NatsServer>,
    pub(super) nats: Nats,
    pub(super) task_queue: Queue,
    /// Holds one message for each run of a fleet, for a worker to coordinate.
    pub(super) run_queue: Queue,
    pub(super) lease_duration: watch::Sender<Duration>,
}

/// Leaves out the server, whose address may hold credentials.
impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}

impl Cluster {
    /// Connects, and sets the server up if it is new to Troupe. After that, every call waits while
    /// the server is unreachable, and `warn` is told of the wait.
    pub async fn connect(
        server: NatsServer,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let nats = Nats::connect(&server, warn).await?;
        let (task_queue, run_queue) = tokio::try_join!(
            nats.open_queue("tasks", TASK_DUPLICATE_WINDOW),
            nats.open_queue("fleets", RUN_DUPLICATE_WINDOW),
        )?;
        let lease_duration = watch::Sender::new(task_queue.lease_duration());
        Ok(Self { server: server.into(), nats, task_queue, run_queue, lease_duration })
    }

    /// Whether the server seemed to have a worker when this client connected.
    pub fn has_workers(&self) -> bool {
        self.run_queue.has_workers() || self.task_queue.has_workers()
    }

    /// Starts a runtime from `runtime`, and returns a worker that uses it. The worker's agents
    /// cannot read this connection's credentials. `listener` must not block.
    pub async fn worker(
        &self,
        runtime: RuntimeOptions,
        options: WorkerOptions,
        listener: impl Fn(WorkerEvent) + Send + Sync + 'static,
    ) -> Result<Worker> {
        Worker::new(self.clone(), runtime, options, Box::new(listener)).await
    }

    /// Checks `plan` as far as is possible without a worker, submits it, and returns the fleet's
    /// name. `runtime` knows the keys that must not be in the plan, and its config fills in `model`
    /// and `auto`.
    pub async fn submit(
        &self,
        runtime: &Runtime,
        mut plan: FleetPlan,
        options: FleetOptions,
    ) -> Result<String> {
        let id = options.id_or_random();
        troupe_fleet::validate_fleet_id(&id)?;
        options.apply_to(&mut plan);
        resolve_tasks(&runtime.services, &mut plan)?;
        if options.steward.is_some() {
            let reason = "a steward cannot follow its fleet to other machines";
            return Err(ClusterError::Refused(reason.into()));
        }

        // Each worker has its own folder, so the rules are stored under the empty path.
        let rules = runtime.services.project_policy(&real_folder(None)?)?.restrictions.only_rules();
        plan.restrictions.clear();
        if rules != Restrictions::default() {
            plan.restrictions.insert(PathBuf::new(), rules.into());
        }
        Schedule::new(plan.clone())?;

        let entry = LogEntry::Submitted { version: FORMAT_VERSION, nonce: fastrand::u64(..), plan };
        let Some(run) = self.nats.append_to_log(&fleet_subject(&id), 0, &entry).await? else {
            return Err(ClusterError::Exists(id));
        };
        self.enqueue_run(&id, run).await?;
        Ok(id)
    }

    /// Resumes a fleet that has stopped, whose unfinished tasks start again. Returns false if the
    /// fleet was still running.
    pub async fn resume(&self, id: &str, options: FleetOptions) -> Result<bool> {
        if options.lift_restrictions {
            let reason = "a submitted fleet keeps its rules for good; submit it again without them";
            return Err(ClusterError::Refused(reason.into()));
        }
        loop {
            let (replica, _) = Replica::load(&self.nats, id).await?;
            match replica.phase {
                Phase::Running => {
                    // The submitter may have died between writing the log and the queue.
                    self.enqueue_run(id, replica.run_id).await?;
                    return Ok(false);
                }
                Phase::Stopping => coordinator::coordinate(self, id, replica.run_id).await?,
                Phase::Concluded => {
                    let plan = replica.run.schedule().plan();
                    let resumed = LogEntry::Resumed {
                        concurrency: options.concurrency.or(plan.concurrency),
                        budget: options.budget.or(plan.budget),
                        failed: options.failed,
                    };
                    if let Some(run) = self.append_to_fleet(&replica, &resumed).await? {
                        self.enqueue_run(id, run).await?;
                        return Ok(true);
                    }
                }
            }
        }
    }

    /// Returns the updates of a fleet's latest run, from its start to its result.
    pub async fn follow(&self, id: &str) -> Result<FleetUpdates> {
        let (replica, log) = Replica::load(&self.nats, id).await?;
        let updates = replica.run.subscribe();
        let fleet = id.to_owned();
        let publisher = tokio::spawn(async move {
            // After a panic the updates end, and their result is an error.
            if AssertUnwindSafe(replica.follow_to_end(log)).catch_unwind().await.is_err() {
                tracing::error!(fleet, "following a fleet's log panicked");
            }
        });
        Ok(updates.with_publisher(AbortOnDropHandle::new(publisher)))
    }

    /// Interrupts a fleet's tasks, and waits until the fleet has stopped. Returns whether the fleet
    /// was running.
    pub async fn cancel(&self, id: &str) -> Result<bool> {
        let mut was_running = false;
        loop {
            let (replica, _) = Replica::load(&self.nats, id).await?;
            match replica.phase {
                Phase::Running => {
                    let stopping = LogEntry::Stopping { outcome: cancelled_outcome() };
                    self.append_to_fleet(&replica, &stopping).await?;
                    was_running = true;
                }
                Phase::Stopping => {
                    // There may be no worker to conclude the run.
                    coordinator::coordinate(self, id, replica.run_id).await?;
                    return Ok(true);
                }
                Phase::Concluded => return Ok(was_running),
            }
        }
    }

    /// Reads a fleet's progress and its tasks' reports.
    pub async fn status(&self, id: &str) -> Result<StoredFleet> {
        let (replica, _) = Replica::load(&self.nats, id).await?;
        Ok(replica.to_stored_fleet())
    }

    /// Lists the names of the server's fleets.
    pub async fn ids(&self) -> Result<Vec<String>> {
        let subjects = self.nats.log_subjects(&fleet_subject("*")).await?;
        let parts = subjects.iter().filter_map(|subject| subject.split_once('.'));
        Ok(parts.map(|(id, _)| id.to_owned()).collect())
    }

    /// Fetches the commits of a task that has a branch, as a git bundle whose `HEAD` is that branch.
    pub async fn bundle(&self, report: &TaskReport) -> Result<Option<Vec<u8>>> {
        match (&report.kept, &report.session_id) {
            (Some(_), Some(session)) => Ok(Some(self.fetch_bundle(session).await?)),
            _ => Ok(None),
        }
    }

    /// Creates the branches of a fleet's successful tasks in the repository at `project`, and merges
    /// them as [`Runtime::merge_fleet`] does. Also returns why any branch could not be created.
    pub async fn merge(
        &self,
        runtime: &Runtime,
        id: &str,
        project: &Path,
    ) -> Result<(Option<Merged>, Vec<String>)> {
        let git = &runtime.services.host_env.git;
        let fleet = self.status(id).await?;
        let checkout = SourceCheckout::discover(git, &real_folder(Some(project))?).await?;

        let mut branches = Vec::new();
        let mut problems = Vec::new();
        for report in fleet.tasks.iter().filter(|report| report.status == TaskStatus::Done) {
            let Some(bundle) = self.bundle(report).await? else { continue };
            // The name in the worker's report is not trusted: it could be any of the user's branches.
            let branch = troupe_fleet::branch_name(id, &report.task);
            if let Err(error) = troupe_git::import_bundle(&checkout, &bundle, &branch).await {
                problems.push(format!("{branch}: {error}"));
            }
            branches.push(branch);
        }
        if branches.is_empty() {
            return Ok((None, problems));
        }

        let target = merged_branch_name(id);
        let merged = troupe_git::merge(git, &checkout.top, &target, branches).await?;
        Ok((Some(merged), problems))
    }

    /// Copies a session and its sub-agents into `store`, which must not be a runtime's own.
    pub async fn session(&self, store: &Store, id: &str) -> Result<SessionFiles> {
        archive::download(&self.nats, store, id).await
    }

    pub(super) async fn fetch_bundle(&self, session: &SessionId) -> Result<Vec<u8>> {
        self.nats.get_object(&bundle_object(session)).await?.ok_or_else(|| {
            let reason = format!("the bundle of session {session} is no longer on the server");
            ClusterError::Refused(reason)
        })
    }

    /// Sets the duration of leases for all of the server's workers.
    pub(super) async fn set_lease_duration(&self, term: Duration) -> Result<()> {
        if term == self.task_queue.lease_duration() && term == self.run_queue.lease_duration() {
            return Ok(());
        }
        Broadcast::Lease { term }.publish(&self.nats).await?;
        tokio::try_join!(
            self.task_queue.set_lease_duration(term),
            self.run_queue.set_lease_duration(term)
        )?;
        self.lease_duration.send_replace(term);
        Ok(())
    }

    /// Returns the entry's sequence number, or `None` if `replica` was out of date.
    async fn append_to_fleet(&self, replica: &Replica, entry: &LogEntry) -> Result<Option<u64>> {
        Ok(self
            .nats
            .append_to_log(&fleet_subject(&replica.id), replica.last_fleet_seq, entry)
            .await?)
    }

    /// Asks for a worker to coordinate `run`. This is idempotent.
    async fn enqueue_run(&self, fleet: &str, run: u64) -> Result<()> {
        let job = CoordinatorJob { fleet: fleet.into(), run };
        Ok(self.run_queue.add(&run.to_string(), &job).await?)
    }
}

/// Fills in each task's `model` and `auto`, and checks that the task can run on another machine.
fn resolve_tasks(services: &Services, plan: &mut FleetPlan) -> Result<(), FleetError> {
    let mut problems = Vec::new();
    for task in &mut plan.tasks {
        if task.model.is_none() {
            task.model = services.config.model.clone();
        }
        task.auto.get_or_insert(services.config.auto);
        let checked = preflight::validate_task(services, task).and_then(|()| check_portable(task));
        if let Err(problem) = checked {
            problems.push(PlanIssue::new(task.location(), problem));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(FleetError::Plan(problems)) }
}
