//! A worker's entries for one task, from its claim to its result.
//!
//! Each names the one before. So once another worker has claimed the task, none of this one's is
//! taken, and a task has one result whatever the leases did.

use tokio::sync::mpsc::UnboundedReceiver;
use troupe_core::{SessionId, Tally, text};
use troupe_fleet::TaskReport;
use troupe_nats::{Lease, Nats};

use super::Result;
use super::entries::{Claim, Entry, Held, Job, Tidings, fleet_subject, task_subject};
use crate::fleet::task::failure;

/// A task that has lost so many workers may well be what kills them.
const MOST_LOSSES: u32 = 3;

pub(super) enum Word {
    Total(Tally),
    Charge(Tally),
    Settled(u64),
    Warning(String),
    Retrying(String),
    /// The last, with the task's result if it has one.
    Over(Option<Box<TaskReport>>, bool),
}

pub(super) struct Scribe {
    nats: Nats,
    subject: String,
    pub(super) claim: Claim,
    total: Tally,
    head: u64,
}

impl Scribe {
    /// Claims the task, or else does with its message what should be done.
    pub(super) async fn claim(
        nats: &Nats,
        lease: &Lease,
        job: &Job,
        worker: &str,
    ) -> Result<Option<Self>> {
        let (subject, whole) = (task_subject(&job.fleet, job.index), fleet_subject(&job.fleet));
        loop {
            let (last, run) = tokio::try_join!(nats.last(&subject), nats.head(&whole))?;
            let (head, before) = match last {
                Some((head, _)) if run == job.run && head == job.queued => (head, None),
                Some((head, Entry::Held(held)))
                    if run == job.run
                        && held.claim.message == lease.seq
                        && held.news.report.is_none() =>
                {
                    (head, Some(held))
                }
                // It has ended or been withdrawn, its fleet is stopping, or the message is a duplicate.
                _ => return Ok(lease.finish().await.map(|()| None)?),
            };
            // This delivery lay unread while the worker was frozen, and a later one has the task.
            if before.as_ref().is_some_and(|it| it.claim.delivery >= lease.delivery) {
                return Ok(None);
            }
            let losses =
                before.as_ref().map_or(0, |it| it.claim.losses + u32::from(!it.news.is_given_back));
            let (message, delivery, worker) = (lease.seq, lease.delivery, worker.into());
            let claim = Claim {
                run,
                queued: job.queued,
                message,
                delivery,
                losses,
                worker,
                session: SessionId::random(),
            };
            let mut scribe = Self {
                nats: nats.clone(),
                subject: subject.clone(),
                claim,
                total: Tally::default(),
                head,
            };
            if let Some(last) = before.filter(|_| losses >= MOST_LOSSES) {
                let workers = text::count(losses as usize, "worker");
                let mut report = failure(format!("{workers} in a row were lost while running it"));
                report.worker = Some(last.claim.worker.clone());
                (scribe.claim, scribe.total) = (last.claim, last.total);
                scribe.write(Tidings { report: Some(report), ..Tidings::default() }).await?;
            } else if scribe.write(Tidings::default()).await? {
                return Ok(Some(scribe));
            }
        }
    }

    /// Writes `words` until the last. Gives whether the task was still this worker's.
    pub(super) async fn record(&mut self, mut words: UnboundedReceiver<Word>) -> Result<bool> {
        let (mut batch, mut is_over) = (Vec::new(), false);
        while !is_over && words.recv_many(&mut batch, usize::MAX).await > 0 {
            let mut news = Tidings::default();
            for word in batch.drain(..) {
                match word {
                    Word::Total(total) => self.total = total,
                    Word::Charge(spent) => *news.charge.get_or_insert_default() += spent,
                    Word::Settled(ticket) => news.settled.push(ticket),
                    Word::Warning(message) => news.warnings.push(message),
                    Word::Retrying(cause) => news.retry = Some(cause),
                    Word::Over(report, is_given_back) => {
                        (news.report, news.is_given_back, is_over) =
                            (report.map(|it| *it), is_given_back, true)
                    }
                }
            }
            if !self.write(news).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn write(&mut self, news: Tidings) -> Result<bool> {
        let entry = Entry::Held(Held { claim: self.claim.clone(), total: self.total, news }.into());
        let written = self.nats.append(&self.subject, self.head, &entry).await?;
        self.head = written.unwrap_or(self.head);
        Ok(written.is_some())
    }
}
