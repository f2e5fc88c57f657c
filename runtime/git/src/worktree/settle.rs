//! Putting an agent's work on its branch when its session stops, and freeing its checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use troupe_core::journal::SessionFiles;
use troupe_core::{Baseline, KeptWork, Worktree, text};

use super::changes::CheckoutSurvey;
use super::hand_back::HandBack;
use super::ignored::{IgnoredChanges, IgnoredKind, IgnoredWatch};
use super::message::{CommittedFiles, commit_message};
use super::record::CheckoutAssignment;
use super::staging::stage;
use super::{Checkout, Retention};
use crate::command::as_line;
use crate::error::{Result, cannot};
use crate::signing::CommitSigner;
use crate::{Git, SourceCheckout, folders};

/// The folder of a session that holds the ignored files which it made, while it has no checkout.
pub const SET_ASIDE_FOLDER: &str = "ignored";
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

struct Settling<'a> {
    request: &'a SettleRequest<'a>,
    checkout: Checkout,
    source: SourceCheckout,
    assignment: CheckoutAssignment,
    signer: CommitSigner,
    kept: KeptWork,
    /// Why some of the work is only in the checkout.
    problems: Vec<String>,
    files: BTreeSet<PathBuf>,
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
        let tip = self.publish(tip).await?;
        let other_work = self
            .checkout
            .publish_other_work(&self.source, &worktree.branch, &tip, references)
            .await?;
        self.kept.notes.extend(other_work);
        self.kept.notes.extend(
            self.signer.failure.take().map(|why| format!("the commits are not signed: {why}")),
        );
        let has_commits = tip != baseline.commit || !self.kept.notes.is_empty();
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

    /// Commits all that is not ignored, but for what only the setup wrote, and gives HEAD.
    async fn commit(&mut self, survey: &CheckoutSurvey) -> Result<String> {
        let SettleRequest { worktree, baseline, session, prompt, .. } = *self.request;
        let status = &survey.status;
        let repository = self.checkout.command();
        let no_commit = || {
            cannot("commit")(std::io::Error::other("the agent left a branch that has no commit"))
        };
        let mut tip = status.head.clone().ok_or_else(no_commit)?;
        if !status.is_clean() {
            let setup_files = self.checkout.untouched_setup_files(baseline, status).await?;
            let initial = &self.assignment.initial_repositories;
            let is_wanted = |path: &Path| {
                !setup_files.contains(path)
                    && !initial.iter().any(|folder| path == Path::new(folder))
            };
            let nested = stage(&repository, status, &is_wanted).await?;
            // The agent may have staged them along with its own.
            let unstage = [
                "--literal-pathspecs",
                "reset",
                "--quiet",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ];
            repository.feed_paths(&unstage, &Vec::from_iter(setup_files)).await?;
            let git_folders =
                nested.staged.iter().map(|folder| folder.join(".git").to_string_lossy().into());
            self.assignment.nested_git_folders.extend(git_folders);
            if !nested.left_out.is_empty() {
                self.problems
                    .push(format!("{} is a repository of its own", names(&nested.left_out)));
                self.files.extend(nested.left_out);
            }
            let tree = repository.run(&["write-tree"]).await?;
            let mut files = CommittedFiles::default();
            for change in self.checkout.changes_between("".as_ref(), &tip, &tree).await? {
                match change.letter {
                    b'A' => files.added.push(change.path),
                    b'D' => files.removed.push(change.path),
                    _ => files.changed.push(change.path),
                }
            }
            if !files.is_empty() {
                let message = commit_message(prompt, &files, session.id());
                let args = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", &tree, "-p", &tip];
                let commit = as_line(&repository.feed(&args, message.as_bytes()).await?);
                tip = self.signer.sign(&repository, commit).await?;
                repository.run(&["update-ref", "HEAD", &tip]).await?;
            }
        }
        if status.branch.as_ref() != Some(&worktree.branch) {
            self.return_to_own_branch(&tip).await?;
        }
        Ok(tip)
    }

    /// The branch gets what the agent ended with. Any commits that it had apart from those get another.
    async fn return_to_own_branch(&mut self, tip: &str) -> Result<()> {
        let branch = &self.request.worktree.branch;
        let repository = self.checkout.command();
        let own = format!("refs/heads/{branch}");
        if let Ok(earlier) = repository.run(&["rev-parse", "--verify", &own]).await
            && earlier != self.request.baseline.commit
        {
            let left = vec![(earlier, "refs/heads/earlier".into())];
            let notes = self.checkout.publish_other_work(&self.source, branch, tip, left).await?;
            self.kept.notes.extend(notes);
        }
        repository.run(&["update-ref", &own, tip]).await.map(drop)
    }

    fn check_submodules(&mut self, survey: &CheckoutSurvey) {
        if survey.changed_submodules.is_empty()
            || survey.submodules_fingerprint(&self.checkout.folder)
                == self.assignment.initial_submodule_changes
        {
            return;
        }
        let (submodules, paths): (Vec<_>, Vec<_>) =
            survey.changed_submodules.iter().cloned().unzip();
        self.problems.push(format!(
            "the changes in the submodule {} are only in the folder",
            names(&submodules)
        ));
        self.files.extend(paths.concat());
    }

    /// Sends the commits up to `tip` to the source, and gives the last of them that is there.
    async fn publish(&mut self, tip: String) -> Result<String> {
        let SettleRequest { worktree, baseline, session, .. } = *self.request;
        let start = &baseline.commit;
        if tip == *start && tip == self.assignment.published_head {
            return Ok(tip);
        }
        let changes = self.checkout.changes_between("".as_ref(), start, &tip).await?;
        self.files.extend(changes.iter().map(|change| change.path.clone()));
        let marked = self.checkout.files_with_conflict_markers(start, &tip).await?;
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
                .publish(&self.source, &worktree.branch, &self.assignment.published, &commit)
                .await?;
            if self.kept.branch == worktree.branch {
                self.assignment.published = commit;
                self.assignment.published_head.clone_from(&tip);
            }
        }
        if worktree.inherits_changes && self.request.retention == Retention::Reuse {
            match self.checkout.hand_back(&self.source, start, &tip, session).await? {
                HandBack::Patch(file) => self.kept.patch = Some(file),
                HandBack::Nothing => {}
                HandBack::Conflict => self.kept.notes.push("the same lines have changed in the parent's files since, so the branch must be merged".into()),
            }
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
        let SettleRequest { worktree, retention, is_unfinished, .. } = *self.request;
        let ignored_work = self.ignored_work(survey, ignored.work);
        let has_problems = !self.problems.is_empty();
        let has_work = has_commits
            || has_problems
            || !ignored_work.is_empty()
            || retention == Retention::KeepWithWork && ignored.has_any;
        let keeps_checkout =
            has_problems || has_work && (is_unfinished || retention == Retention::KeepWithWork);
        if ignored.spoils_setup {
            self.checkout.record.setup = None;
        }
        if !has_work {
            // What could not be removed is clutter, and no reason to say that there is work.
            let _ =
                self.source.branches().delete(&worktree.branch, &self.assignment.published).await;
        }
        let git = self.checkout.git.clone();
        if keeps_checkout {
            self.kept.folder.clone_from(&self.checkout.folder);
            self.kept.uncommitted = has_problems.then(|| self.problems.join("; "));
            self.assignment.is_finished = !has_problems;
            self.checkout.record.assignment = Some(self.assignment);
            self.checkout.save().await?;
            drop(self.checkout);
            super::cleanup::trim_finished(&git, worktree.main_checkout()).await;
        } else if retention == Retention::Reuse {
            self.clear_ignored_files(survey, ignored_work).await?;
            self.checkout.release().await?;
        } else {
            let _ = self.checkout.discard().await;
        }
        let files_changed = Some(self.files.into_iter().collect());
        Ok(Settlement { kept: has_work.then_some(self.kept), files_changed, keeps_checkout })
    }

    /// Adds to `work` what the agent wrote by hand among the caches, and its own repositories' history.
    fn ignored_work(&self, survey: &CheckoutSurvey, mut work: Vec<PathBuf>) -> Vec<PathBuf> {
        let top = &self.checkout.folder;
        let is_in =
            |paths: &[PathBuf], path: &Path| paths.iter().any(|outer| path.starts_with(outer));
        let written = self.request.written.iter().filter_map(|path| path.strip_prefix(top).ok());
        let in_caches =
            written.filter(|path| is_in(&survey.status.ignored, path) && !is_in(&work, path));
        let more = Vec::from_iter(in_caches.map(Path::to_owned));
        work.extend(more);
        work.extend(self.assignment.nested_git_folders.iter().map(PathBuf::from));
        work.retain(|path| folders::exists(&top.join(path)));
        work
    }

    /// Moves `work` to the session's folder, so that it is neither lost nor seen by the next task.
    async fn clear_ignored_files(
        &mut self,
        survey: &CheckoutSurvey,
        work: Vec<PathBuf>,
    ) -> Result<()> {
        let session = self.request.session.folder();
        let set_aside = session.canonicalize().unwrap_or(session.into()).join(SET_ASIDE_FOLDER);
        let mut bytecode = survey.status.ignored.clone();
        bytecode.retain(|path| IgnoredKind::of(path).0 == IgnoredKind::Bytecode);
        if work.iter().any(|path| IgnoredKind::of(path).0 == IgnoredKind::Dependencies) {
            self.checkout.record.setup = None;
        }
        if !work.is_empty() || !bytecode.is_empty() {
            let top = self.checkout.folder.clone();
            let target = set_aside.clone();
            let moving = move || {
                for path in work.iter().map(PathBuf::from_iter) {
                    // Through a link that the agent made, this would move a file from anywhere.
                    let from = top.join(&path);
                    if from.parent().is_some_and(|folder| {
                        folder.canonicalize().is_ok_and(|real| real == folder)
                    }) {
                        folders::rename(&from, &target.join(&path))?;
                    }
                }
                bytecode.iter().try_for_each(|path| folders::remove(&top.join(path)))
            };
            self.checkout.git.blocking("set its ignored files aside", moving).await?;
        }
        if set_aside.exists() {
            let kept = Vec::from_iter(
                folders::entries(&set_aside)
                    .iter()
                    .filter_map(|path| Some(path.file_name()?.into())),
            );
            self.kept
                .notes
                .push(format!("the folder has only what git ignores, in {}", names(&kept)));
            self.kept.folder = set_aside;
        }
        Ok(())
    }
}

fn names(paths: &[PathBuf]) -> String {
    text::list(paths.iter().map(|path| path.display()), NAMED_FILES)
}
