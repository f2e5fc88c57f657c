//! Fleets on many machines, through NATS JetStream. This needs the feature `nats`.
//!
//! ```no_run
//! use troupe_actors::fleet::cluster::{Cluster, ClusterError, Server};
//! use troupe_actors::fleet::{FleetOptions, FleetPlan, FleetTask};
//!
//! # async fn example(runtime: troupe_actors::Runtime) -> Result<(), ClusterError> {
//! let cluster = Cluster::connect(Server::new("nats://127.0.0.1"), |it| eprintln!("{it}")).await?;
//! let plan = FleetPlan::new([FleetTask::new("hello", "What is in this folder?")]);
//! let id = cluster.submit(&runtime, plan, FleetOptions::default()).await?;
//! println!("{}", cluster.follow(&id).await?.result().await?.tasks[0].answer);
//! # Ok(()) }
//! ```

mod archive;
mod conductor;
mod entries;
mod errand;
mod error;
mod holding;
mod replica;
mod scribe;
mod treasury;
mod worker;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use entries::{Charge, Entry, VERSION, bundle_name, fleet_subject};
pub use error::ClusterError;
use error::Result;
use replica::{Phase, Replica};
use tokio::sync::watch;
use troupe_core::{Restrictions, SessionId};
use troupe_fleet::{FleetError, FleetPlan, FleetTask, Problem, Schedule, TaskReport, TaskStatus};
use troupe_git::SourceCheckout;
use troupe_journal::{SessionFiles, Store};
use troupe_nats::{Nats, Queue};
pub use troupe_nats::{NatsError, Server};
pub use worker::{Worker, WorkerNews, WorkerOptions};

use super::{FleetOptions, FleetUpdates, Merged, StoredFleet, check, course};
use crate::Runtime;
use crate::base::real_folder;

/// The fleets and the workers on one NATS server. Its clones share one connection.
#[derive(Clone)]
pub struct Cluster {
    server: Arc<Server>,
    nats: Nats,
    tasks: Queue,
    /// Each run of a fleet, for a worker to conduct.
    fleets: Queue,
    /// How long a lease lasts.
    term: watch::Sender<Duration>,
}

impl Cluster {
    /// Connects, and sets the server up if it is new to Troupe. From then on every call waits out a
    /// server that is away, and `warn` is told of that.
    pub async fn connect(
        server: Server,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let nats = Nats::connect(&server, warn).await?;
        // A task's duplicate is harmless, but a run must not get two purses.
        let (tasks, fleets) = tokio::try_join!(
            nats.queue("tasks", Duration::from_mins(2)),
            nats.queue("fleets", Duration::from_hours(24 * 365)),
        )?;
        Ok(Self {
            server: server.into(),
            term: watch::Sender::new(tasks.term()),
            nats,
            tasks,
            fleets,
        })
    }

    /// Whether it seemed to have a worker when this connected.
    pub fn has_workers(&self) -> bool {
        self.fleets.has_takers() || self.tasks.has_takers()
    }

    /// Checks `plan` as far as can be done without its workers, hands it to them, and gives its name.
    /// `runtime` knows the keys that must not be in it, and its config fills in `model` and `auto`.
    pub async fn submit(
        &self,
        runtime: &Runtime,
        mut plan: FleetPlan,
        options: FleetOptions,
    ) -> Result<String> {
        let (id, services) = (
            options.id.clone().unwrap_or_else(|| SessionId::random().to_string()),
            &runtime.services,
        );
        troupe_fleet::check_id(&id)?;
        options.apply(&mut plan);
        let mut problems = Vec::new();
        for task in &mut plan.tasks {
            task.model = task.model.take().or(services.config.model.clone());
            task.auto.get_or_insert(services.config.auto);
            let problem = check::check_alone(services, task).and_then(|()| check_portable(task));
            problems.extend(problem.err().map(|it| Problem::new(task.place(), it)));
        }
        if !problems.is_empty() {
            return Err(FleetError::Plan(problems).into());
        } else if options.steward.is_some() {
            return Err(ClusterError::Refused(
                "a steward cannot follow its fleet to other machines".into(),
            ));
        }
        // Each worker has a folder of its own, so the rules are stored under none.
        let rules = services.guard(&real_folder(None)?)?.restrictions.only_rules();
        let rules = Some(rules).filter(|rules| *rules != Restrictions::default());
        plan.restrictions = rules.map(|rules| (PathBuf::new(), rules.into())).into_iter().collect();
        Schedule::new(plan.clone())?;
        let entry = Entry::Submitted { version: VERSION, nonce: fastrand::u64(..), plan };
        let run = self.nats.append(&fleet_subject(&id), 0, &entry).await?;
        self.offer(&id, run.ok_or(ClusterError::Exists(id.clone()))?).await.map(|()| id)
    }

    /// Goes on with a fleet that has stopped; its unfinished tasks start again. Gives whether it had.
    pub async fn resume(&self, id: &str, options: FleetOptions) -> Result<bool> {
        if options.lift_restrictions {
            let why = "a submitted fleet keeps its rules for good; submit it again without them";
            return Err(ClusterError::Refused(why.into()));
        }
        loop {
            let (replica, _) = Replica::read(&self.nats, id).await?;
            let plan = replica.course.schedule.plan();
            let (concurrency, budget) =
                (options.concurrency.or(plan.concurrency), options.budget.or(plan.budget));
            let resumed = Entry::Resumed { concurrency, budget, failed: options.failed };
            match replica.phase {
                // Its submitter may have died between the log and the queue.
                Phase::Running => return self.offer(id, replica.run).await.map(|()| false),
                Phase::Stopping => conductor::conduct(self, id, replica.run).await?,
                Phase::Concluded => {
                    let Some(run) =
                        self.nats.append(&fleet_subject(id), replica.head, &resumed).await?
                    else {
                        continue;
                    };
                    return self.offer(id, run).await.map(|()| true);
                }
            }
        }
    }

    async fn offer(&self, fleet: &str, run: u64) -> Result<()> {
        Ok(self.fleets.add(&run.to_string(), &Charge { fleet: fleet.into(), run }).await?)
    }

    /// The updates of a fleet's latest run, from its start to its result.
    pub async fn follow(&self, id: &str) -> Result<FleetUpdates> {
        let (mut replica, mut log) = Replica::read(&self.nats, id).await?;
        let updates = replica.course.updates();
        tokio::spawn(async move {
            while replica.phase != Phase::Concluded {
                match log.next().await {
                    Ok(logged) => replica = replica.fold(logged),
                    Err(error) => return replica.course.warn(error.to_string()),
                }
            }
        });
        Ok(updates)
    }

    /// Interrupts a fleet's tasks, and waits until it has stopped. Gives whether it was running.
    pub async fn cancel(&self, id: &str) -> Result<bool> {
        let mut was_running = false;
        loop {
            let (replica, _) = Replica::read(&self.nats, id).await?;
            match replica.phase {
                Phase::Concluded => return Ok(was_running),
                // It may have no worker to do that.
                Phase::Stopping => {
                    return conductor::conduct(self, id, replica.run).await.map(|()| true);
                }
                Phase::Running => {
                    let stopping = Entry::Stopping { outcome: course::cancelled() };
                    self.nats.append(&fleet_subject(id), replica.head, &stopping).await?;
                    was_running = true;
                }
            }
        }
    }

    /// How a fleet stands.
    pub async fn status(&self, id: &str) -> Result<StoredFleet> {
        Ok(Replica::read(&self.nats, id).await?.0.stored())
    }

    /// The names of its fleets.
    pub async fn ids(&self) -> Result<Vec<String>> {
        let subjects = self.nats.subjects(&fleet_subject("*")).await?;
        Ok(subjects.iter().filter_map(|it| Some(it.split_once('.')?.0.into())).collect())
    }

    /// The commits of a task that has a branch, as a git bundle whose `HEAD` is that branch.
    pub async fn bundle(&self, report: &TaskReport) -> Result<Option<Vec<u8>>> {
        let Some(session) = report.kept.as_ref().and(report.session_id.as_ref()) else {
            return Ok(None);
        };
        self.bundle_of(session).await.map(Some)
    }

    async fn bundle_of(&self, session: &SessionId) -> Result<Vec<u8>> {
        let gone = || {
            ClusterError::Refused(format!(
                "the bundle of session {session} is no longer on the server"
            ))
        };
        self.nats.get(&bundle_name(session)).await?.ok_or_else(gone)
    }

    /// Makes the branches of a fleet's tasks that are done in the repository at `project`, and joins
    /// them as [`Runtime::merge_fleet`] does. Gives too why any could not be made.
    pub async fn merge(
        &self,
        runtime: &Runtime,
        id: &str,
        project: &Path,
    ) -> Result<(Option<Merged>, Vec<String>)> {
        let (machine, fleet) = (&runtime.services.machine, self.status(id).await?);
        let source = SourceCheckout::of(&machine.git, &real_folder(Some(project))?).await?;
        let (mut branches, mut problems) = (Vec::new(), Vec::new());
        for report in fleet.tasks.iter().filter(|it| it.status == TaskStatus::Done) {
            let Some(bundle) = self.bundle(report).await? else { continue };
            // Not the name that the worker gives, which could be any of the user's branches.
            let branch = troupe_fleet::branch_name(id, &report.task);
            let made = troupe_git::unbundle(&source, &bundle, &branch).await;
            problems.extend(made.err().map(|error| format!("{branch}: {error}")));
            branches.push(branch);
        }
        if branches.is_empty() {
            return Ok((None, problems));
        }
        Ok((
            Some(
                troupe_git::merge(
                    &machine.git,
                    &source.top,
                    &format!("troupe/{id}-merged"),
                    branches,
                )
                .await?,
            ),
            problems,
        ))
    }

    /// Copies a session and its sub-agents into `store`, which must not be a runtime's own.
    pub async fn session(&self, store: &Store, id: &str) -> Result<SessionFiles> {
        archive::fetch(&self.nats, store, id).await
    }
}

/// What a task may have on its own machine, and not on another's.
fn check_portable(task: &FleetTask) -> Result<(), String> {
    let is_inside = |path: &Path| {
        path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
    };
    match task.cwd.as_deref() {
        Some(cwd) if !is_inside(cwd) => {
            Err("on a worker, `cwd` must be a folder below the worker's own".into())
        }
        _ if !task.env.is_empty() => Err("a task cannot set variables on a worker".into()),
        _ => Ok(()),
    }
}
