//! What all the tasks of one worker share.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use troupe_core::{Autonomy, SessionId};
use troupe_fleet::TaskReport;

use super::Cluster;
use super::error::Result;
use crate::Runtime;
use crate::fleet::task::failed_report;

/// An event in the life of a worker. A task is named `FLEET/ID`.
#[derive(Debug)]
#[non_exhaustive]
pub enum WorkerEvent {
    /// The worker has claimed a task, and runs it in this session.
    Started(String, SessionId),
    /// The worker has recorded a task's result.
    Ended(String, Arc<TaskReport>),
    /// The worker has lost a task's lease, or released it without a result.
    GivenUp(String),
    /// A warning for the worker's operator.
    Warning(String),
}

pub(super) type WorkerListener = Box<dyn Fn(WorkerEvent) + Send + Sync>;

pub(super) struct WorkerContext {
    pub(super) cluster: Cluster,
    pub(super) runtime: Arc<Runtime>,
    pub(super) name: String,
    /// The folder of tasks that name no git URL.
    pub(super) folder: PathBuf,
    pub(super) max_autonomy: Autonomy,
    /// For each fleet, the latest run that has been told to stop.
    pub(super) stopped_runs: watch::Sender<HashMap<String, u64>>,
    /// Interrupts every task.
    pub(super) abort: CancellationToken,
    pub(super) listener: WorkerListener,
}

impl WorkerContext {
    pub(super) fn notify(&self, event: WorkerEvent) {
        (self.listener)(event);
    }

    pub(super) fn warn(&self, message: impl ToString) {
        self.notify(WorkerEvent::Warning(message.to_string()));
    }

    /// Runs `work`, and warns the operator if it fails or panics. A lease that `work` held then
    /// expires, and the server hands its job out again.
    pub(super) async fn report_failure(&self, name: &str, work: impl Future<Output = Result<()>>) {
        match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.warn(error),
            Err(_) => {
                tracing::error!(worker = self.name, name, "a worker's background task panicked");
                self.warn(format!("{name} crashed"));
            }
        }
    }

    /// Masks the keys in `report`. Parts of a report, such as the output of `verify`, have not been
    /// through a session's journal, which would have masked them.
    pub(super) fn mask_report(&self, report: TaskReport) -> TaskReport {
        let json = self.runtime.mask_secrets(serde_json::json!(report).to_string());
        serde_json::from_str(&json).unwrap_or_else(failed_report)
    }

    /// Notes that `run` of `fleet`, and every earlier run, has been told to stop.
    pub(super) fn mark_run_stopped(&self, fleet: String, run: u64) {
        self.stopped_runs.send_modify(|stopped_runs| {
            let latest = stopped_runs.entry(fleet).or_default();
            *latest = run.max(*latest);
        });
    }

    pub(super) fn is_run_stopped(&self, fleet: &str, run: u64) -> bool {
        self.stopped_runs.borrow().get(fleet).is_some_and(|&latest| latest >= run)
    }

    pub(super) async fn wait_until_run_stopped(&self, fleet: &str, run: u64) {
        let mut changes = self.stopped_runs.subscribe();
        while !self.is_run_stopped(fleet, run) && changes.changed().await.is_ok() {}
    }
}
