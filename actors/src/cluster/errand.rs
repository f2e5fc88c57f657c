//! One task's work on a worker: fetching what it starts from, running it, and sending its branch back.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use troupe_core::{Outcome, SessionId};
use troupe_fleet::{
    FleetEvent, FleetFiles, FleetPlan, FleetTask, TaskReport, TaskStatus, branch_name,
};
use troupe_git::SourceCheckout;

use super::entries::{Inputs, Job, bundle_name};
use super::scribe::Word;
use super::treasury::Branch;
use super::worker::Post;
use super::{ClusterError, Result};
use crate::base::real_folder;
use crate::fleet::check;
use crate::fleet::task::{
    Needs, News, TaskRun, {self},
};
use crate::limits::SharedBudget;

pub(super) struct Errand<'a> {
    pub(super) post: &'a Post,
    pub(super) job: &'a Job,
    pub(super) session: SessionId,
    pub(super) scribe: UnboundedSender<Word>,
    pub(super) cancel: CancellationToken,
}

impl Errand<'_> {
    pub(super) fn warn(&self, message: String) {
        let _ = self.scribe.send(Word::Warning(self.post.runtime.masked(message)));
    }

    /// A `verify` command's output, for one, has been through no journal.
    pub(super) fn masked(&self, report: TaskReport) -> TaskReport {
        let json = self.post.runtime.masked(serde_json::json!(report).to_string());
        serde_json::from_str(&json).unwrap_or_else(task::failure)
    }

    pub(super) async fn run(&self) -> TaskReport {
        let mut borrowed = Vec::new();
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
            self.delete_branch(&project, &branch).await;
        }
        report
    }

    /// `borrowed` gets the branches that it has made for the task to start from.
    async fn prepare(&self, borrowed: &mut Vec<(PathBuf, String)>) -> Result<TaskRun> {
        let (Post { runtime, cluster, folder: own, .. }, job) = (self.post, self.job);
        let (services, nats) = (&runtime.services, &cluster.nats);
        let files = FleetFiles::new(services.machine.home(), &job.fleet)?;
        files.make_folder()?;
        let mut plan = FleetPlan::new([self.capped(job.task.clone())?]);
        (plan.cwd, plan.budget) = (Some(own.clone()), job.budget);
        let mut found = check::settle(services, None, &mut plan).await?;
        found.warnings.into_iter().for_each(|it| self.warn(format!("on {}: {it}", self.post.name)));
        let (cwd, task) = (check::folder_of(&plan, &plan.tasks[0]), plan.tasks.remove(0));
        // Before the agent spends anything.
        let (real, commands) =
            (real_folder(Some(&cwd))?, [("verify", &task.verify), ("setup", &task.setup)]);
        for (key, command) in commands.into_iter().filter_map(|(key, it)| Some((key, it.as_ref()?)))
        {
            let vetted =
                services.rights(&real, task.auto.unwrap_or_default())?.vet_check(command, &real);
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
            let source = SourceCheckout::of(&services.machine.git, &cwd).await?;
            troupe_git::unbundle(&source, &bundle, &branch).await?;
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
            services: services.clone(),
            steward: None,
            restrictions: job.rules.as_ref().map(|rules| rules.only_rules().into()),
            tell: self.listener(),
            parent: services.tree.root(),
            files,
            fleet_budget: SharedBudget::remote("the fleet's", job.budget, bank),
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
            is_suspended: false,
        })
    }

    /// A branch that cannot be deleted is only clutter.
    async fn delete_branch(&self, project: &Path, branch: &str) {
        let Ok(source) = SourceCheckout::of(&self.post.runtime.services.machine.git, project).await
        else {
            return;
        };
        if let Ok(Some(tip)) = source.branches().tip(branch).await {
            let _ = source.branches().delete(branch, &tip).await;
        }
    }

    /// Another task on this worker may start from the same branch.
    fn borrowed_name(&self, branch: &str) -> String {
        format!("{branch}.for-{}", self.session)
    }

    /// The task as this worker allows it. Its submitter's own checks are only a courtesy.
    fn capped(&self, mut task: FleetTask) -> Result<FleetTask> {
        let Post { cap, name, folder: own, .. } = self.post;
        super::check_portable(&task).map_err(ClusterError::Refused)?;
        let cwd = task
            .cwd
            .as_ref()
            .filter(|_| task.git.is_none())
            .map(|it| real_folder(Some(&own.join(it))));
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

    /// Moves what it left in a worktree to the server. If that fails, its branch stays.
    async fn send_work(&self, mut report: TaskReport, project: &Path, base: &str) -> TaskReport {
        let machine = &self.post.runtime.services.machine;
        let Some(mut kept) = report.kept.take() else { return report };
        let send = async {
            let bundle = match &kept.uncommitted {
                Some(why) => return Err(ClusterError::Refused(why.clone())),
                None => {
                    let source = SourceCheckout::of(&machine.git, project).await?;
                    troupe_git::bundle(&source, &kept.branch, base, &machine.secrets).await?
                }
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
                self.delete_branch(project, &kept.branch).await;
                kept.notes
                    .iter_mut()
                    .for_each(|note| *note = format!("on {}: {note}", self.post.name));
                (kept.branch, kept.folder) =
                    (branch_name(&self.job.fleet, &self.job.task.id), PathBuf::new());
                report.kept = has_commits.then_some(kept);
            }
            Err(error) => {
                let place = match kept.folder().filter(|_| kept.uncommitted.is_some()) {
                    Some(folder) => folder.display().to_string(),
                    None => format!("the branch {} of {}", kept.branch, project.display()),
                };
                let message = format!("its work is only in {place} on {}: {error}", self.post.name);
                (report.status, report.outcome) =
                    (TaskStatus::Failed, Some(Outcome::Failed { message }));
            }
        }
        report
    }
}
