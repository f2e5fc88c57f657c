//! Fleets on many machines, through NATS JetStream. This needs the feature `nats`.
//!
//! ```no_run
//! use troupe_actors::fleet::cluster::{Cluster, ClusterError, Server};
//! use troupe_actors::fleet::{FleetOptions, FleetPlan, FleetTask};
//!
//! # async fn example(runtime: troupe_actors::Runtime) -> Result<(), ClusterError> {
//! let server = Server::new("nats://127.0.0.1");
//! let cluster = Cluster::connect(server, |warning| eprintln!("{warning}")).await?;
//! let plan = FleetPlan::new([FleetTask::new("hello", "What is in this folder?")]);
//! let id = cluster.submit(&runtime, plan, FleetOptions::default()).await?;
//! println!("{}", cluster.follow(&id).await?.result().await?.tasks[0].answer);
//! # Ok(()) }
//! ```
//!
//! A fleet's state is its log on the server. Two work queues hand out leases: one for tasks, and one
//! for runs of fleets. The worker that leases a run coordinates it: it queues the tasks that are
//! ready, and keeps the budget.

mod archive;
mod budget_client;
mod budget_server;
mod client;
mod context;
mod coordinator;
mod error;
mod lease;
mod remote_task;
mod replica;
mod task_log;
mod wire;
mod worker;

pub use client::Cluster;
pub use context::WorkerEvent;
pub use error::ClusterError;
pub use troupe_nats::{NatsError, NatsServer as Server};
pub use worker::{Worker, WorkerOptions};
