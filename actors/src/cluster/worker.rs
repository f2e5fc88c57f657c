//! A worker: it takes tasks while it has slots, and any fleet that has no conductor.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troupe_core::{Autonomy, SessionId};
use troupe_fleet::TaskReport;
use troupe_nats::{Lease, Notice, Notices};
use troupe_providers::ProviderError;

use super::entries::{Bulletin, Charge};
use super::{Cluster, ClusterError, Result, conductor, holding};
use crate::base::real_folder;
use crate::fleet::check;
use crate::{Error, Runtime, RuntimeOptions};

const SLOTS: usize = 16;
const LEASES: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(1);

/// How a worker is set up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkerOptions {
    /// What it is called in results and messages. The default is the machine's name and the process's id.
    pub name: Option<String>,
    /// The folder of tasks that name no git URL. The default is the process's.
    pub cwd: Option<PathBuf>,
    /// How many tasks it runs at once; 16 unless set.
    pub slots: Option<NonZeroUsize>,
    /// The most that a task or its commands may do. The default is the config's `auto`.
    pub auto: Option<Autonomy>,
    /// How long a silent worker keeps its tasks. It is one for all of a server's workers, so this sets
    /// it for them all. It is 30 seconds until one does.
    pub lease: Option<Duration>,
}

/// What a worker is doing. A task is named `FLEET/ID`.
#[derive(Debug)]
#[non_exhaustive]
pub enum WorkerNews {
    /// It has claimed a task, for this session.
    Started(String, SessionId),
    /// It has recorded a task's result.
    Ended(String, Arc<TaskReport>),
    /// It has lost a task's lease, or given it back.
    GivenUp(String),
    /// Something for its operator.
    Warning(String),
}

/// A worker, which takes nothing until it is [run](Self::run).
pub struct Worker {
    post: Arc<Post>,
    slots: usize,
    drain: CancellationToken,
}

/// What all its tasks may use.
pub(super) struct Post {
    pub(super) cluster: Cluster,
    pub(super) runtime: Arc<Runtime>,
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) cap: Autonomy,
    /// The latest run of each fleet that has been told to stop.
    pub(super) stops: watch::Sender<HashMap<String, u64>>,
    pub(super) abort: CancellationToken,
    listener: Box<dyn Fn(WorkerNews) + Send + Sync>,
}

impl Post {
    pub(super) fn tell(&self, news: WorkerNews) {
        (self.listener)(news);
    }

    fn warn_of(&self, result: Result<()>) {
        result.unwrap_or_else(|error| self.tell(WorkerNews::Warning(error.to_string())));
    }
}

impl Cluster {
    /// Starts a runtime from `runtime` for a worker, whose agents are kept from this connection's
    /// credentials. `listener` must not block.
    pub async fn worker(
        &self,
        mut runtime: RuntimeOptions,
        options: WorkerOptions,
        listener: impl Fn(WorkerNews) + Send + Sync + 'static,
    ) -> Result<Worker> {
        let (folder, cap) =
            (real_folder(options.cwd.as_deref())?, options.auto.unwrap_or(runtime.config().auto));
        if options.lease.is_some_and(|it| !LEASES.contains(&it)) {
            return Err(ClusterError::Refused("a lease must be from 1s to 1h".into()));
        }
        for file in self.server.private_files().filter_map(|it| it.canonicalize().ok()) {
            runtime = runtime.hide(&file);
        }
        let runtime =
            Arc::new(Runtime::start(runtime.for_untrusted_tasks(cap, self.server.secret())).await?);
        if let Some(term) =
            options.lease.filter(|it| *it != self.tasks.term() || *it != self.fleets.term())
        {
            Bulletin::Lease { term }.post(&self.nats).await?;
            tokio::try_join!(self.tasks.set_term(term), self.fleets.set_term(term))?;
            self.term.send_replace(term);
        }
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let post = Post {
            cluster: self.clone(),
            name: options.name.unwrap_or(format!("{machine}:{}", std::process::id())),
            folder,
            cap: cap.min(runtime.services.policy.ceiling()),
            runtime,
            stops: Default::default(),
            abort: CancellationToken::new(),
            listener: Box::new(listener),
        };
        if let Err(error) = post.runtime.wording(None) {
            let why = match error {
                Error::Provider(ProviderError::NoModel { .. }) => {
                    "it has no provider's key, and its config no `model`".into()
                }
                error => error.to_string(),
            };
            post.tell(WorkerNews::Warning(format!(
                "this worker will fail tasks that name no model: {why}"
            )));
        }
        let slots = options.slots.map_or(SLOTS, usize::from).min(check::most_sessions());
        Ok(Worker { post: post.into(), slots, drain: CancellationToken::new() })
    }
}

impl Worker {
    /// Its name, slots, cap and lease, in words.
    pub fn describe(&self) -> String {
        let (Post { name, cap, cluster, .. }, slots) =
            (&*self.post, troupe_core::text::count(self.slots, "slot"));
        let lease = humantime::format_duration(*cluster.term.borrow());
        format!("{name} · {slots} · at most --auto {cap} · lease {lease}")
    }

    /// Has it take no more tasks, and end once those that it has are over.
    pub fn drain(&self) {
        self.drain.cancel();
    }

    /// Has it interrupt its tasks, give them back, and end.
    pub fn abort(&self) {
        self.drain.cancel();
        self.post.abort.cancel();
    }

    /// Works until it is drained or aborted.
    pub async fn run(&self) -> Result<()> {
        let (post, tasks_over) = (&self.post, CancellationToken::new());
        let notices = post.cluster.nats.notices().await?;
        let tasks = async {
            self.take_tasks().await;
            // Only now, since its own tasks may need their fleet's conductor.
            tasks_over.cancel();
        };
        tokio::select! {
            _ = async { tokio::join!(tasks, self.take_fleets(&tasks_over)) } => {}
            _ = async { tokio::join!(self.heed(notices), self.spread_pauses()) } => {}
        }
        post.runtime.wind_down().await;
        Ok(())
    }

    async fn take_tasks(&self) {
        let (slots, running) = (Arc::new(Semaphore::new(self.slots)), TaskTracker::new());
        while let Some(Ok(free)) = self.drain.run_until_cancelled(slots.acquire()).await {
            drop(free);
            let taking = self.post.cluster.tasks.take(slots.available_permits());
            let Some(taken) = self.drain.run_until_cancelled(taking).await else { break };
            let Ok(mut leases) = taken.map_err(|error| self.post.warn_of(Err(error.into()))) else {
                continue;
            };
            while let Some(lease) = leases.next().await {
                let (post, slot) = (self.post.clone(), slots.clone().try_acquire_owned());
                match slot.ok().filter(|_| !self.drain.is_cancelled()) {
                    Some(slot) => drop(running.spawn(async move {
                        post.warn_of(Box::pin(holding::hold(&post, &lease)).await);
                        drop(slot);
                    })),
                    None => drop(running.spawn(given_back_later(lease))),
                }
            }
        }
        running.close();
        // With the server away, an aborted task could never be given back.
        let gives_up = async {
            self.post.abort.cancelled().await;
            tokio::time::sleep(Duration::from_secs(10)).await;
        };
        tokio::select! {
            () = running.wait() => {}
            () = gives_up => {}
        }
    }

    async fn take_fleets(&self, end: &CancellationToken) {
        let conducting = TaskTracker::new();
        let take = async {
            loop {
                match self.post.cluster.fleets.take(1).await {
                    Ok(leases) => {
                        let start = |lease| {
                            conducting.spawn(conduct(self.post.clone(), lease, end.clone()))
                        };
                        leases.map(start).count().await;
                    }
                    Err(error) => self.post.warn_of(Err(error.into())),
                }
            }
        };
        end.run_until_cancelled(take).await;
        conducting.close();
        conducting.wait().await;
    }

    async fn heed(&self, mut notices: Notices) {
        let Post { stops, runtime, cluster, .. } = &*self.post;
        while let Some(Notice { value, age }) = notices.next().await {
            match value {
                Bulletin::Stop { fleet, run } => stops.send_modify(|all| {
                    all.entry(fleet).and_modify(|it| *it = run.max(*it)).or_insert(run);
                }),
                Bulletin::Pause { provider, time } => runtime
                    .services
                    .limits
                    .pauses
                    .impose(provider, time.saturating_sub(age.unwrap_or_default())),
                Bulletin::Lease { term } if age.is_none() => drop(cluster.term.send_replace(term)),
                Bulletin::Lease { .. } => {}
            }
        }
    }

    async fn spread_pauses(&self) {
        let mut asked = pin!(self.post.runtime.services.limits.pauses.asked());
        while let Some((provider, time)) = asked.next().await {
            let posted = Bulletin::Pause { provider, time }.post(&self.post.cluster.nats).await;
            self.post.warn_of(posted.map_err(Into::into));
        }
    }
}

/// Not at once, or the request that is still open would get it again.
async fn given_back_later(lease: Lease) {
    tokio::time::sleep(Duration::from_millis(200)).await;
    lease.give_back().await;
}

async fn conduct(post: Arc<Post>, lease: Lease, end: CancellationToken) {
    let conduct = async {
        let Charge { fleet, run } = lease.read().await?;
        match Box::pin(conductor::conduct(&post.cluster, &fleet, run)).await {
            // Its log has been removed.
            Err(ClusterError::NoFleet(_) | ClusterError::Headless(_)) | Ok(()) => {
                Ok(lease.finish().await?)
            }
            failed => failed,
        }
    };
    tokio::select! {
        result = conduct => return post.warn_of(result),
        () = lease.keep(post.cluster.term.subscribe()) => return,
        () = end.cancelled() => {}
    }
    given_back_later(lease).await;
}
