//! Holds one task's lease on a worker, from the queue's message to the task's result.

use std::convert::Infallible;

use tokio_util::sync::CancellationToken;
use troupe_fleet::{TaskReport, TaskStatus};
use troupe_nats::Lease;

use super::archive;
use super::context::{WorkerContext, WorkerEvent};
use super::error::{ClusterError, Result};
use super::remote_task::RemoteTaskRun;
use super::task_log::{TaskLogMsg, TaskLogSender, TaskLogWriter};
use super::wire::{Claim, FORMAT_VERSION, LogEntry, TaskJob, task_subject};

/// Claims the task that `lease` is for, runs it, and records its result.
pub(super) async fn run_leased_task(worker: &WorkerContext, lease: &Lease) -> Result<()> {
    let job: TaskJob = lease.read().await?;
    if job.version > FORMAT_VERSION {
        return Err(ClusterError::TooNew(job.fleet));
    }
    let name = format!("{}/{}", job.fleet, job.task.id);
    let claiming = TaskLogWriter::try_claim(&worker.cluster.nats, lease, &job, &worker.name);
    let Some(writer) = claiming.await? else {
        tracing::debug!(task = name, delivery = lease.delivery_count, "lease is stale");
        return Ok(());
    };

    let claim = writer.claim().clone();
    tracing::info!(task = name, delivery = claim.delivery, losses = claim.losses, "lease claimed");
    worker.notify(WorkerEvent::Started(name.clone(), claim.session.clone()));
    let cancel = worker.abort.child_token();
    ClaimedTask { worker, lease, job: &job, name, claim, cancel }.run(writer).await
}

struct ClaimedTask<'a> {
    worker: &'a WorkerContext,
    lease: &'a Lease,
    job: &'a TaskJob,
    /// `FLEET/ID`.
    name: String,
    claim: Claim,
    cancel: CancellationToken,
}

impl ClaimedTask<'_> {
    async fn run(self, mut writer: TaskLogWriter) -> Result<()> {
        let (log, messages) = TaskLogSender::channel();
        let write_log = async {
            let is_still_ours = writer.write_all(messages).await;
            self.cancel.cancel();
            is_still_ours
        };
        let (report, is_still_ours) = tokio::select! {
            results = async { tokio::join!(self.execute(log), write_log) } => results,
            never = self.watch_for_interruptions() => match never {},
        };

        match (report, is_still_ours?) {
            (Some(report), true) => {
                self.worker.notify(WorkerEvent::Ended(self.name.clone(), report.into()));
                self.lease.complete().await?;
                tracing::info!(task = self.name, "lease released with a result");
            }
            (None, true) => {
                self.lease.release().await;
                tracing::info!(task = self.name, "lease released for another worker");
                self.worker.notify(WorkerEvent::GivenUp(self.name));
            }
            (_, false) => {
                tracing::warn!(task = self.name, "lease lost: the log rejected an entry");
                self.worker.notify(WorkerEvent::GivenUp(self.name));
            }
        }
        Ok(())
    }

    /// Runs the task and uploads its session. Returns the report, unless another worker is to run
    /// the task.
    async fn execute(&self, log: TaskLogSender) -> Option<TaskReport> {
        let worker = self.worker;
        let session = &self.claim.session;
        let task_run =
            RemoteTaskRun { worker, job: self.job, session, log: &log, cancel: &self.cancel };
        let mut report = tokio::select! {
            report = Box::pin(task_run.run()) => report,
            never = archive::upload_periodically(worker, session) => match never {},
        };
        if let Err(error) = archive::upload(worker, session).await {
            task_run.warn(format!("a session's journal is only on {}: {error}", worker.name));
        }
        report.worker = Some(worker.name.clone());
        let report = worker.mask_report(report);

        if self.is_for_another_worker(&report) {
            let is_given_back = worker.abort.is_cancelled();
            log.send(TaskLogMsg::Finish { report: None, is_given_back });
            return None;
        }
        log.send(TaskLogMsg::Finish { report: Some(report.clone().into()), is_given_back: false });
        Some(report)
    }

    /// Whether the task was interrupted for this worker's own reasons, and not by its fleet.
    fn is_for_another_worker(&self, report: &TaskReport) -> bool {
        report.status == TaskStatus::Unfinished
            && self.cancel.is_cancelled()
            && !self.worker.is_run_stopped(&self.job.fleet, self.job.run)
    }

    /// Renews the lease, and interrupts the task if the lease is lost or the fleet stops. A task
    /// that gets a result all the same still tries to record that result.
    async fn watch_for_interruptions(&self) -> Infallible {
        let lease_expired = async {
            self.lease.keep_alive(self.worker.cluster.lease_duration.subscribe()).await;
            tracing::warn!(task = self.name, "lease lost: it was not renewed in time");
            self.cancel.cancel();
        };
        let claim_replaced = async {
            self.wait_until_claim_replaced().await;
            tracing::warn!(task = self.name, "lease lost: the task was reclaimed or withdrawn");
            self.cancel.cancel();
        };
        let fleet_stopped = async {
            self.worker.wait_until_run_stopped(&self.job.fleet, self.job.run).await;
            tracing::debug!(task = self.name, "task interrupted by its fleet");
            self.cancel.cancel();
        };
        tokio::join!(lease_expired, claim_replaced, fleet_stopped);
        std::future::pending().await
    }

    /// Checks the log as often as the lease is renewed. The server confirms a renewal even of a
    /// message that it has since given to another worker, so only the log shows that one counted.
    async fn wait_until_claim_replaced(&self) {
        let cluster = &self.worker.cluster;
        let subject = task_subject(&self.job.fleet, self.job.index);
        loop {
            let interval = *cluster.lease_duration.borrow() / 3;
            tokio::time::sleep(interval).await;
            match cluster.nats.last_log_entry(&subject).await {
                Ok(Some((_, LogEntry::Held(update)))) if update.claim == self.claim => {
                    tracing::debug!(task = self.name, "lease renewed: the claim still stands");
                }
                Ok(_) => return,
                Err(error) => tracing::debug!(task = self.name, %error, "checking a claim failed"),
            }
        }
    }
}
