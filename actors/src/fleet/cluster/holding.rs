//! One task on a worker, from its message to its result.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::sync::CancellationToken;
use troupe_core::{Outcome, SessionId};
use troupe_fleet::{
    FleetEvent, FleetFiles, FleetPlan, FleetTask, TaskReport, TaskStatus, branch_name,
};
use troupe_nats::Lease;
use troupe_tools::git;

use super::entries::{Claim, Entry, Inputs, Job, VERSION, bundle_name, task_subject};
use super::scribe::{Scribe, Word};
use super::treasury::Branch;
use super::worker::{Post, WorkerNews};
use super::{ClusterError, Result, archive};
use crate::admission::Purse;
use crate::fleet::check;
use crate::fleet::task::{self, Needs, News, TaskRun};
use crate::opening::folder;

struct Holding<'a> {
    post: &'a Post,
    job: &'a Job,
    session: SessionId,
    scribe: UnboundedSender<Word>,
    cancel: CancellationToken,
}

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
    let this = Holding { post, job, session, scribe: words, cancel };
    let name = format!("{}/{}", job.fleet, job.task.id);
    post.tell(WorkerNews::Started(name.clone(), this.session.clone()));

    let work = async {
        let report = tokio::select! {
            report = AssertUnwindSafe(Box::pin(this.run())).catch_unwind() => report,
            never = archive::keep_current(post, &this.session) => match never {},
        };
        let mut report = report.unwrap_or_else(|_| task::failure("the task's driver crashed"));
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

impl Holding<'_> {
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
        let _ = self
            .post
            .stops
            .subscribe()
            .wait_for(|it| it.get(&self.job.fleet) >= Some(&self.job.run))
            .await;
    }

    /// Whether it was interrupted for the worker's own reasons, and not the fleet's.
    fn is_left_to_another(&self, report: &TaskReport) -> bool {
        let is_told = self.post.stops.borrow().get(&self.job.fleet) >= Some(&self.job.run);
        report.status == TaskStatus::Unfinished && self.cancel.is_cancelled() && !is_told
    }

    fn warn(&self, message: String) {
        let _ = self.scribe.send(Word::Warning(self.post.runtime.masked(message)));
    }

    /// A `verify` command's output, for one, has been through no journal.
    fn masked(&self, report: TaskReport) -> TaskReport {
        let json = self.post.runtime.masked(serde_json::json!(report).to_string());
        serde_json::from_str(&json).unwrap_or_else(task::failure)
    }

    async fn run(&self) -> TaskReport {
        let (machine, mut borrowed) = (&self.post.runtime.shared.machine, Vec::new());
        let report = match self.cancel.run_until_cancelled(self.prepare(&mut borrowed)).await {
            Some(Ok(run)) => {
                let (project, base) = (run.cwd.clone(), run.base.clone().unwrap_or_default());
                let mut report = Box::pin(run.run()).await;
                if let Some(Outcome::Failed { message }) = &mut report.outcome {
                    *message = message.replace(&self.borrowed_name(""), "");
                }
                self.send_work(report, &project, &base).await
            }
            Some(Err(ClusterError::Runtime(crate::Error::Fleet(
                troupe_fleet::FleetError::Plan(problems),
            )))) => {
                let problems = Vec::from_iter(problems.into_iter().map(|it| it.problem));
                task::failure(format!("on {}: {}", self.post.name, problems.join("; ")))
            }
            Some(Err(error)) => task::failure(format!("on {}: {error}", self.post.name)),
            None => task::cut_short(),
        };
        for (project, branch) in borrowed {
            let _ = git::drop_branch(machine, &project, &branch).await;
        }
        report
    }

    /// `borrowed` gets the branches that it has made for the task to start from.
    async fn prepare(&self, borrowed: &mut Vec<(PathBuf, String)>) -> Result<TaskRun> {
        let (Post { runtime, cluster, folder: own, .. }, job) = (self.post, self.job);
        let (shared, nats) = (&runtime.shared, &cluster.nats);
        let files = FleetFiles::new(shared.machine.home(), &job.fleet)?;
        files.make_folder()?;
        let mut plan = FleetPlan::new([self.capped(job.task.clone())?]);
        (plan.cwd, plan.budget) = (Some(own.clone()), job.budget);
        let mut found = check::settle(shared, None, &mut plan).await?;
        found.warnings.into_iter().for_each(|it| self.warn(format!("on {}: {it}", self.post.name)));
        let (cwd, task) = (check::folder_of(&plan, &plan.tasks[0]), plan.tasks.remove(0));
        // Before the agent spends anything.
        let (real, commands) =
            (folder(Some(&cwd))?, [("verify", &task.verify), ("setup", &task.setup)]);
        for (key, command) in commands.into_iter().filter_map(|(key, it)| Some((key, it.as_ref()?)))
        {
            let vetted =
                shared.rights(&real, task.auto.unwrap_or_default())?.vet_check(command, &real);
            vetted
                .map_err(|why| ClusterError::Refused(format!("its `{key}` is refused: {why}")))?;
        }

        let Inputs { reports, sources } = match &job.inputs {
            Some(name) => nats.shared(name).await?,
            None => Inputs::default(),
        };
        for (branch, session) in sources {
            let (bundle, branch) =
                (cluster.bundle_of(&session).await?, self.borrowed_name(&branch));
            git::unbundle(&shared.machine, &cwd, &bundle, &branch).await?;
            borrowed.push((cwd.clone(), branch));
        }
        let overflow = files.file(&format!("needs-{}.jsonl", self.session));
        let (fleet, session, scribe) =
            (job.fleet.clone(), self.session.clone(), self.scribe.clone());
        let bank = Branch {
            nats: nats.clone(),
            fleet,
            task: job.index,
            session,
            term: cluster.term.subscribe(),
            tickets: 0.into(),
            scribe,
        };
        Ok(TaskRun {
            shared: shared.clone(),
            steward: None,
            tell: self.listener(),
            parent: shared.root.get_cell(),
            files,
            fleet_purse: Purse::kept_by("the fleet's", job.budget, bank),
            index: job.index,
            task,
            base: found.heads.remove(&cwd),
            cwd,
            session: self.session.clone(),
            attempts: Default::default(),
            needs: Needs { patterns: Vec::new(), reports, overflow, text: Default::default() }
                .into(),
            sources: borrowed.iter().map(|it| it.1.clone()).collect(),
            cancel: self.cancel.clone(),
            is_machine_at_fault: false,
        })
    }

    /// Another task on this worker may start from the same branch.
    fn borrowed_name(&self, branch: &str) -> String {
        format!("{branch}.for-{}", self.session)
    }

    /// The task as this worker allows it. Its submitter's own checks are only a courtesy.
    fn capped(&self, mut task: FleetTask) -> Result<FleetTask> {
        let Post { cap, name, folder: own, .. } = self.post;
        super::check_portable(&task).map_err(ClusterError::Refused)?;
        let cwd =
            task.cwd.as_ref().filter(|_| task.git.is_none()).map(|it| folder(Some(&own.join(it))));
        if cwd.transpose()?.is_some_and(|it| !it.starts_with(own)) {
            return Err(ClusterError::Refused("its `cwd` leads out of the worker's folder".into()));
        } else if task.auto > Some(*cap) {
            self.warn(format!("{name} allows at most --auto {cap}, so that is used there"));
        }
        task.auto = Some(task.auto.unwrap_or_default().min(*cap));
        Ok(task)
    }

    fn listener(&self) -> Arc<dyn Fn(News) + Send + Sync> {
        let (scribe, runtime) = (self.scribe.clone(), self.post.runtime.clone());
        Arc::new(move |news| {
            let word = match news {
                News::Record(FleetEvent::Spent { total, .. }, _) => Word::Total(total),
                // No other worker goes on with this session, so none needs its verdicts.
                News::Record(_, written) => {
                    return written.into_iter().for_each(|it| _ = it.send(()));
                }
                News::Retrying(_, cause) => Word::Retrying(runtime.masked(cause)),
                News::Warning(message) => Word::Warning(runtime.masked(message)),
            };
            let _ = scribe.send(word);
        })
    }

    /// Moves what it left in a worktree to the server. If that fails, the worktree stays.
    async fn send_work(
        &self,
        mut report: TaskReport,
        project: &std::path::Path,
        base: &str,
    ) -> TaskReport {
        let machine = &self.post.runtime.shared.machine;
        let Some(mut kept) = report.kept.take() else { return report };
        let send = async {
            let bundle = match &kept.uncommitted {
                Some(why) => return Err(ClusterError::Refused(why.clone())),
                None => git::bundle(machine, &kept, base).await?,
            };
            let Some(bundle) = bundle else { return Ok(false) };
            Ok(self
                .post
                .cluster
                .nats
                .put(&bundle_name(&self.session), &bundle)
                .await
                .map(|()| true)?)
        };
        match send.await {
            Ok(has_commits) => {
                let _ = git::drop_work(machine, project, &kept).await;
                (kept.branch, kept.folder) =
                    (branch_name(&self.job.fleet, &self.job.task.id), PathBuf::new());
                report.kept = has_commits.then_some(kept);
            }
            Err(error) => {
                let message = format!(
                    "its work is only in {} on {}: {error}",
                    kept.folder.display(),
                    self.post.name
                );
                (report.status, report.outcome) =
                    (TaskStatus::Failed, Some(Outcome::Failed { message }));
            }
        }
        report
    }
}
