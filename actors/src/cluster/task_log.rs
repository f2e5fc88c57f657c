//! A worker's log entries for one task, from its claim to its result.
//!
//! Each append names the entry before. So once another worker has claimed the task, the server
//! rejects this worker's entries, and a task has one result whatever happened to its leases.

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use troupe_core::{SessionId, Spend, text};
use troupe_fleet::TaskReport;
use troupe_nats::{Lease, Nats};

use super::error::Result;
use super::wire::{Claim, LogEntry, TaskDelta, TaskJob, TaskUpdate, fleet_subject, task_subject};
use crate::fleet::task::failed_report;

/// A task fails after losing this many workers, since it may well be what kills them.
const MAX_LOST_WORKERS: u32 = 3;

/// Something to put in the task's next log entry.
#[derive(Debug)]
pub(super) enum TaskLogMsg {
    /// Everything that the session has spent.
    Total(Spend),
    /// An amount to charge to the fleet's budget.
    Charge(Spend),
    ReleaseTicket(u64),
    Warning(String),
    Retrying(String),
    /// The last message. It has no report if another worker is to run the task.
    Finish {
        report: Option<Box<TaskReport>>,
        is_given_back: bool,
    },
}

/// Sends messages to a [`TaskLogWriter`].
#[derive(Clone)]
pub(super) struct TaskLogSender(UnboundedSender<TaskLogMsg>);

impl TaskLogSender {
    pub(super) fn channel() -> (Self, UnboundedReceiver<TaskLogMsg>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Sends `message`, which is dropped if the task has ended or gone to another worker.
    pub(super) fn send(&self, message: TaskLogMsg) {
        let _ = self.0.send(message);
    }
}

pub(super) struct TaskLogWriter {
    nats: Nats,
    subject: String,
    claim: Claim,
    total: Spend,
    last_seq: u64,
}

impl TaskLogWriter {
    /// Claims the task. Returns `None` if this worker must not run the task, and then removes the
    /// job from the queue unless another worker has it.
    pub(super) async fn try_claim(
        nats: &Nats,
        lease: &Lease,
        job: &TaskJob,
        worker: &str,
    ) -> Result<Option<Self>> {
        loop {
            let Some((last_seq, previous)) = read_if_claimable(nats, lease, job).await? else {
                lease.complete().await?;
                return Ok(None);
            };

            let mut losses = 0;
            if let Some(previous) = &previous {
                // This delivery lay unread while the worker was frozen, and a later one has the task.
                if previous.claim.delivery >= lease.delivery_count {
                    return Ok(None);
                }
                losses = previous.claim.losses + u32::from(!previous.delta.is_given_back);
            }

            let mut writer = Self {
                nats: nats.clone(),
                subject: task_subject(&job.fleet, job.index),
                claim: Claim {
                    run: job.run,
                    queued: job.queued,
                    message: lease.seq,
                    delivery: lease.delivery_count,
                    losses,
                    worker: worker.into(),
                    session: SessionId::random(),
                },
                total: Spend::default(),
                last_seq,
            };
            if losses >= MAX_LOST_WORKERS
                && let Some(previous) = previous
            {
                writer.fail_after_losses(*previous).await?;
            } else if writer.append(TaskDelta::default()).await? {
                return Ok(Some(writer));
            }
        }
    }

    pub(super) fn claim(&self) -> &Claim {
        &self.claim
    }

    /// Writes `messages` in batches, up to the last message. Returns whether the task was still this
    /// worker's.
    pub(super) async fn write_all(
        &mut self,
        mut messages: UnboundedReceiver<TaskLogMsg>,
    ) -> Result<bool> {
        let mut batch = Vec::new();
        let mut is_finished = false;
        while !is_finished && messages.recv_many(&mut batch, usize::MAX).await > 0 {
            let mut delta = TaskDelta::default();
            for message in batch.drain(..) {
                match message {
                    TaskLogMsg::Total(total) => self.total = total,
                    TaskLogMsg::Charge(spent) => *delta.charge.get_or_insert_default() += spent,
                    TaskLogMsg::ReleaseTicket(ticket) => delta.settled.push(ticket),
                    TaskLogMsg::Warning(warning) => delta.warnings.push(warning),
                    TaskLogMsg::Retrying(cause) => delta.retry = Some(cause),
                    TaskLogMsg::Finish { report, is_given_back } => {
                        delta.report = report.map(|report| *report);
                        delta.is_given_back = is_given_back;
                        is_finished = true;
                    }
                }
            }
            if !self.append(delta).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Records the task as failed, under the claim of the last worker that was lost.
    async fn fail_after_losses(mut self, last_update: TaskUpdate) -> Result<()> {
        let losses = self.claim.losses;
        tracing::warn!(subject = self.subject, losses, "task has lost too many workers");
        let workers = text::count(losses as usize, "worker");
        let mut report = failed_report(format!("{workers} in a row were lost while running it"));
        report.worker = Some(last_update.claim.worker.clone());

        self.claim = last_update.claim;
        self.total = last_update.total;
        self.append(TaskDelta { report: Some(report), ..TaskDelta::default() }).await?;
        Ok(())
    }

    /// Returns false if another writer's entry came first.
    async fn append(&mut self, delta: TaskDelta) -> Result<bool> {
        let update = TaskUpdate { claim: self.claim.clone(), total: self.total, delta };
        let entry = LogEntry::Held(Box::new(update));
        let Some(seq) = self.nats.append_to_log(&self.subject, self.last_seq, &entry).await? else {
            return Ok(false);
        };
        self.last_seq = seq;
        Ok(true)
    }
}

/// Returns the last sequence number on the task's subject, and the last update of any earlier claim.
///
/// Returns `None` if the task has ended or been withdrawn, its fleet is stopping, or the queue's
/// message is a duplicate.
async fn read_if_claimable(
    nats: &Nats,
    lease: &Lease,
    job: &TaskJob,
) -> Result<Option<(u64, Option<Box<TaskUpdate>>)>> {
    let task_subject = task_subject(&job.fleet, job.index);
    let fleet_subject = fleet_subject(&job.fleet);
    let (last_entry, last_fleet_seq) = tokio::try_join!(
        nats.last_log_entry(&task_subject),
        nats.last_log_sequence(&fleet_subject)
    )?;
    if last_fleet_seq != job.run {
        return Ok(None);
    }

    Ok(match last_entry {
        Some((seq, _)) if seq == job.queued => Some((seq, None)),
        Some((seq, LogEntry::Held(update)))
            if update.claim.message == lease.seq && update.delta.report.is_none() =>
        {
            Some((seq, Some(update)))
        }
        _ => None,
    })
}
