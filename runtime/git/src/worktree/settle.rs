//! Putting an agent's work on its branch when its session stops, and freeing its checkout.

use std::collections::BTreeSet;
use std::path::PathBuf;

use troupe_core::{Baseline, KeptWork, Worktree, text};
use troupe_journal::SessionFiles;

use super::changes::CheckoutSurvey;
use super::hand_back::SubAgentCommits;
use super::ignored::{IgnoredChanges, IgnoredWatch};
use super::record::CheckoutAssignment;
use super::{Checkout, Retention, set_aside_folder};
use crate::error::{Result, cannot};
use crate::signing::CommitSigner;
use crate::{Git, SourceCheckout, folders};

/// How many files a message names.
const NAMED_FILES: usize = 5;

/// A session that stops, and its worktree.
pub struct SettleRequest<'a> {
    /// The worktree.
    pub worktree: &'a Worktree,
    /// How the agent found it.
    pub baseline: &'a Baseline,
    /// The session.
    pub session: &'a SessionFiles,
    /// What the agent was asked to do.
    pub prompt: &'a str,
    /// What becomes of the checkout.
    pub retention: Retention,
    /// Whether its run is yet to be taken up again, which goes best in the same folder.
    pub is_unfinished: bool,
    /// The files that the agent is known to have changed. An ignored one among them is never taken for a cache.
    pub written: &'a [PathBuf],
}

/// What came of that.
#[derive(Default)]
pub struct Settlement {
    /// Where its work is, if it did any.
    pub kept: Option<KeptWork>,
    /// All that it changed, as paths from the top of the checkout, if git could tell.
    pub files_changed: Option<Vec<PathBuf>>,
    /// Whether the checkout is still the session's.
    pub keeps_checkout: bool,
}

/// Commits the agent's work to its branch. A worktree that has none is removed with its branch.
pub async fn settle(git: &Git, request: &SettleRequest<'_>) -> Settlement {
    let SettleRequest { worktree, session, .. } = request;
    let settling = async {
        let checkout = Checkout::assigned_or_migrated(git, worktree, session.id()).await?;
        let assignment = checkout.as_ref().and_then(|checkout| checkout.record.assignment.clone());
        let (checkout, assignment) = checkout
            .zip(assignment)
            .ok_or_else(|| cannot("find the worktree")(std::io::ErrorKind::NotFound.into()))?;
        let source = SourceCheckout::of(git, &worktree.repository).await?;
        let signer = CommitSigner::new(assignment.signing.clone());
        let kept = KeptWork::on_branch(worktree.branch.clone());
        Settling {
            request,
            checkout,
            source,
            assignment,
            signer,
            kept,
            problems: Vec::new(),
            other_work: Vec::new(),
            new_git_folders: Vec::new(),
            files: BTreeSet::new(),
        }
        .run()
        .await
    };
    settling.await.unwrap_or_else(|error| {
        let mut kept = KeptWork::on_branch(worktree.branch.clone());
        kept.folder.clone_from(&worktree.folder);
        kept.uncommitted = Some(error.to_string());
        Settlement { kept: Some(kept), files_changed: None, keeps_checkout: true }
    })
}

/// One checkout while it is settled.
pub(super) struct Settling<'a> {
    pub(super) request: &'a SettleRequest<'a>,
    pub(super) checkout: Checkout,
    pub(super) source: SourceCheckout,
    pub(super) assignment: CheckoutAssignment,
    pub(super) signer: CommitSigner,
    kept: KeptWork,
    /// Why some of the work is only in the checkout.
    pub(super) problems: Vec<String>,
    /// A line on each branch that the agent's work has gone to beside its own.
    pub(super) other_work: Vec<String>,
    /// The git folders of the repositories whose files have just been committed.
    pub(super) new_git_folders: Vec<PathBuf>,
    pub(super) files: BTreeSet<PathBuf>,
}

impl Settling<'_> {
    async fn run(mut self) -> Result<Settlement> {
        let SettleRequest { worktree, baseline, retention, .. } = *self.request;
        self.checkout.clear_stale_locks()?;
        let (survey, references) = tokio::try_join!(
            self.checkout.survey(),
            self.checkout.new_references(&worktree.branch)
        )?;
        let watch = IgnoredWatch { retention, has_setup: worktree.setup.is_some() };
        let ignored = self.checkout.ignored_changes(&survey, watch).await?;
        let tip = match self.checkout.unfinished_operation(&survey.status) {
            Some(operation) => self.leave_unfinished(operation, &survey).await?,
            None => self.commit(&survey).await?,
        };
        self.check_submodules(&survey);
        let tip = self.publish(tip, &survey).await?;
        let other_work = self
            .checkout
            .publish_other_work(&self.source, &worktree.branch, &tip, references)
            .await?;
        self.other_work.extend(other_work);
        let has_commits = tip != baseline.commit || !self.other_work.is_empty();
        self.kept.notes.append(&mut self.other_work);
        self.kept.notes.extend(
            self.signer.failure.take().map(|why| format!("the commits are not signed: {why}")),
        );
        self.finish(has_commits, &survey, ignored).await
    }

    /// Gives the last commit of the agent's own branch, which is all that is finished.
    async fn leave_unfinished(
        &mut self,
        operation: &str,
        survey: &CheckoutSurvey,
    ) -> Result<String> {
        let conflicts = match &*survey.status.unmerged {
            [] => String::new(),
            paths => format!(", with conflicts in {}", names(paths)),
        };
        self.problems.push(format!("a {operation} is unfinished{conflicts}"));
        self.files.extend(survey.status.changed().cloned());
        let own = format!("refs/heads/{}", self.request.worktree.branch);
        let tip = self.checkout.command().run(&["rev-parse", "--verify", &own]).await;
        Ok(tip.unwrap_or_else(|_| self.assignment.published_head.clone()))
    }

    fn check_submodules(&mut self, survey: &CheckoutSurvey) {
        if !survey.has_work_in_submodules(&self.checkout.folder, &self.assignment) {
            return;
        }
        let (submodules, paths): (Vec<_>, Vec<_>) =
            survey.changed_submodules.iter().cloned().unzip();
        self.problems.push(format!(
            "the changes in the submodule {} are only in the folder",
            names(&submodules)
        ));
        self.files.extend(
            paths.concat().into_iter().filter(|path| !path.iter().any(|name| name == ".git")),
        );
    }

    /// Sends the commits up to `tip` to the source, and gives the last of them that is there.
    async fn publish(&mut self, tip: String, survey: &CheckoutSurvey) -> Result<String> {
        let SettleRequest { worktree, baseline, session, .. } = *self.request;
        let start = &baseline.commit;
        if tip == *start && tip == self.assignment.published_head {
            return Ok(tip);
        }
        let resumed = self.assignment.published_head.clone();
        let changes = self.checkout.command().changes(start, &tip).await?;
        self.files.extend(changes.iter().map(|change| change.path.clone()));
        let marked = self.checkout.files_with_conflict_markers(survey, start, &tip).await?;
        if !marked.is_empty() {
            self.problems.push(format!("conflict markers are left in {}", names(&marked)));
            return Ok(self.assignment.published_head.clone());
        }
        let submodules =
            self.checkout.publish_submodules(&self.source, &worktree.branch, &changes).await?;
        self.kept.notes.extend(submodules.notes);
        if !submodules.only_here.is_empty() {
            self.problems.push(format!(
                "{} is a repository of its own, whose files are only in the folder",
                names(&submodules.only_here)
            ));
        }
        if tip != self.assignment.published_head
            || self.source.branches().tip(&worktree.branch).await?.is_none()
        {
            let commit = match worktree.inherits_changes && *start != worktree.base {
                true => {
                    self.checkout
                        .without_inherited_changes(worktree, start, &tip, session, &mut self.signer)
                        .await?
                }
                false => tip.clone(),
            };
            self.kept.branch = self
                .checkout
                .publish(&self.source, &worktree.branch, &self.assignment.branch_tip, &commit)
                .await?;
            if self.kept.branch == worktree.branch {
                self.assignment.branch_tip = commit;
                self.assignment.published_head.clone_from(&tip);
            }
        }
        if worktree.inherits_changes && self.request.retention == Retention::Reuse {
            let commits = SubAgentCommits { start, resumed: &resumed, tip: &tip };
            let handed =
                self.checkout.hand_back(&self.source, &worktree.project, &commits, session).await?;
            self.kept.take = handed.command;
            self.kept.notes.extend(handed.note.map(Into::into));
        }
        Ok(tip)
    }

    /// Keeps the checkout, lets another session have it, or removes it.
    async fn finish(
        mut self,
        has_commits: bool,
        survey: &CheckoutSurvey,
        ignored: IgnoredChanges,
    ) -> Result<Settlement> {
        let SettleRequest { worktree, session, retention, is_unfinished, written, .. } =
            *self.request;
        let mut ignored_work = self.checkout.ignored_work(survey, ignored.work, written);
        ignored_work.append(&mut self.new_git_folders);
        // A checkout would come back from its own branch, without what went to another.
        let is_diverted = self.kept.branch != worktree.branch;
        let has_problems = !self.problems.is_empty();
        let has_work = has_commits
            || has_problems
            || !ignored_work.is_empty()
            || retention == Retention::KeepWithWork && ignored.has_any;
        let keeps_checkout = has_problems
            || is_diverted
            || has_work && (is_unfinished || retention == Retention::KeepWithWork);
        if ignored.spoils_setup {
            self.checkout.record.setup = None;
        }
        if !has_work {
            // What could not be removed is clutter, and no reason to say that there is work.
            let _ =
                self.source.branches().delete(&worktree.branch, &self.assignment.branch_tip).await;
        }
        let git = self.checkout.git.clone();
        if keeps_checkout {
            self.kept.folder.clone_from(&self.checkout.folder);
            self.kept.uncommitted = has_problems.then(|| self.problems.join("; "));
            self.assignment.is_finished = !has_problems;
            self.assignment.ignored_work =
                ignored_work.iter().map(|path| path.to_string_lossy().into()).collect();
            self.checkout.record.assignment = Some(self.assignment);
            self.checkout.save().await?;
            drop(self.checkout);
            super::cleanup::trim_finished(&git, worktree.main_checkout()).await;
        } else if retention == Retention::Reuse {
            // A setup says which packages a task gets, and running it again would not remove others.
            let stale = if worktree.setup.is_some() { ignored.packages } else { Vec::new() };
            self.checkout.set_aside(survey, ignored_work, stale, session).await?;
            let set_aside = set_aside_folder(session);
            if set_aside.exists() {
                let inside = folders::entries(&set_aside);
                let inside =
                    Vec::from_iter(inside.iter().filter_map(|path| Some(path.file_name()?.into())));
                self.kept
                    .notes
                    .push(format!("the folder has only what git ignores: {}", names(&inside)));
                self.kept.folder = set_aside;
            }
            self.checkout.release().await?;
        } else {
            let _ = self.checkout.discard().await;
        }
        let files_changed = Some(self.files.into_iter().collect());
        Ok(Settlement { kept: has_work.then_some(self.kept), files_changed, keeps_checkout })
    }
}

pub(super) fn names(paths: &[PathBuf]) -> String {
    text::list(paths.iter().map(|path| path.display()), NAMED_FILES)
}
