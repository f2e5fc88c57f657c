//! Holding one task's lease on a worker, from its message to its result.

use std::collections::HashMap;
use std::future::pending;

use tokio::sync::mpsc;
use troupe_fleet::{TaskReport, TaskStatus};
use troupe_nats::Lease;

use super::entries::{Claim, Entry, Job, VERSION, task_subject};
use super::errand::Errand;
use super::scribe::{Scribe, Word};
use super::worker::{Post, WorkerNews};
use super::{ClusterError, Result, archive};

pub(super) async fn hold(post: &Post, lease: &Lease) -> Result<()> {
    let (nats, job) = (&post.cluster.nats, &lease.read::<Job>().await?);
    if job.version > VERSION {
        return Err(ClusterError::TooNew(job.fleet.clone()));
    }
    let Some(mut scribe) = Scribe::claim(nats, lease, job, &post.name).await? else {
        return Ok(());
    };
    let (claim, (words, heard)) = (scribe.claim.clone(), mpsc::unbounded_channel());
    let (session, cancel) = (claim.session.clone(), post.abort.child_token());
    let this = Errand { post, job, session, scribe: words, cancel };
    let name = format!("{}/{}", job.fleet, job.task.id);
    post.tell(WorkerNews::Started(name.clone(), this.session.clone()));

    let work = async {
        let mut report = tokio::select! {
            report = Box::pin(this.run()) => report,
            never = archive::keep_current(post, &this.session) => match never {},
        };
        if let Err(error) = archive::send(post, &this.session).await {
            this.warn(format!("a session's journal is only on {}: {error}", post.name));
        }
        report.worker = Some(post.name.clone());
        let report = this.masked(report);
        let kept = (!this.is_left_to_another(&report)).then(|| Box::new(report.clone()));
        let has_result = kept.is_some();
        let _ = this.scribe.send(Word::Over(kept, !has_result && post.abort.is_cancelled()));
        has_result.then_some(report)
    };
    let record = async {
        let is_ours = scribe.record(heard).await;
        this.cancel.cancel();
        is_ours
    };
    let (report, is_ours) = tokio::select! {
        both = async { tokio::join!(work, record) } => both,
        // Each of these only interrupts it. A result that it has all the same is still offered.
        () = async { tokio::join!(this.cancel_after(lease.keep(post.cluster.term.subscribe())),
                                  this.cancel_after(this.taken_from(&claim)),
                                  this.cancel_after(this.told_to_stop()));
                     pending().await } => return Ok(()),
    };
    match (report, is_ours?) {
        (Some(report), true) => {
            post.tell(WorkerNews::Ended(name, report.into()));
            return Ok(lease.finish().await?);
        }
        (None, true) => lease.give_back().await,
        (_, false) => {}
    }
    post.tell(WorkerNews::GivenUp(name));
    Ok(())
}

/// What interrupts it.
impl Errand<'_> {
    async fn cancel_after(&self, event: impl Future<Output = ()>) {
        event.await;
        self.cancel.cancel();
    }

    /// The server confirms a renewal even of a message that it has since given to another.
    async fn taken_from(&self, claim: &Claim) {
        let (cluster, subject) =
            (&self.post.cluster, task_subject(&self.job.fleet, self.job.index));
        loop {
            let pause = *cluster.term.borrow() / 3;
            tokio::time::sleep(pause).await;
            match cluster.nats.last(&subject).await {
                Ok(Some((_, Entry::Held(held)))) if held.claim == *claim => {}
                Ok(_) => return,
                Err(_) => {}
            }
        }
    }

    async fn told_to_stop(&self) {
        let _ = self.post.stops.subscribe().wait_for(|stops| self.is_among(stops)).await;
    }

    /// `stops` has the latest run of each fleet that was told to stop.
    fn is_among(&self, stops: &HashMap<String, u64>) -> bool {
        stops.get(&self.job.fleet) >= Some(&self.job.run)
    }

    /// Whether it was interrupted for the worker's own reasons, and not the fleet's.
    fn is_left_to_another(&self, report: &TaskReport) -> bool {
        let is_told = self.is_among(&self.post.stops.borrow());
        report.status == TaskStatus::Unfinished && self.cancel.is_cancelled() && !is_told
    }
}
