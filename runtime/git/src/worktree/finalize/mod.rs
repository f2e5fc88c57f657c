//! Saves an agent's work to its branch when its session stops, and keeps or releases the checkout.

mod commit_message;
mod hand_back;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use troupe_core::{Worktree, WorktreeBaseline, WorktreeResult, text};
use troupe_journal::SessionFiles;

use self::commit_message::{CommittedFiles, commit_message};
use self::hand_back::{SubAgentCommits, hand_back, replay_without_inherited_changes};
use super::checkout::cleanup::trim_finished;
use super::checkout::ignored::{FingerprintScope, IgnoredChanges};
use super::checkout::migrate::lock_session_checkout;
use super::checkout::publish::{publish_branch, publish_other_work, publish_submodules};
use super::checkout::record::CheckoutAssignment;
use super::checkout::set_aside::{
    collect_ignored_work, saved_ignored_files_folder, set_aside_ignored_files,
};
use super::checkout::staging::stage;
use super::checkout::survey::{
    CheckoutSurvey, files_with_conflict_markers, ignored_changes, survey_checkout,
    unfinished_operation, untouched_setup_files,
};
use super::checkout::{Checkout, CheckoutPolicy};
use crate::command::git::Git;
use crate::command::runner::to_trimmed_string;
use crate::command::status::CheckoutStatus;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::repository::signing::CommitSigner;
use crate::repository::source::SourceCheckout;

/// How many files a message names.
const MAX_LISTED_FILES: usize = 5;

/// The inputs for finalizing the worktree of a session that is stopping.
pub struct FinalizeRequest<'a> {
    /// The worktree.
    pub worktree: &'a Worktree,
    /// The state in which the agent found the worktree.
    pub baseline: &'a WorktreeBaseline,
    /// The session.
    pub session: &'a SessionFiles,
    /// What the agent was asked to do.
    pub prompt: &'a str,
    /// What happens to the checkout.
    pub policy: CheckoutPolicy,
    /// Whether the run will be resumed, which works best in the same folder.
    pub is_unfinished: bool,
    /// The files that the agent is known to have changed. These are never mistaken for caches.
    pub written_files: &'a [PathBuf],
}

/// The result of finalizing a worktree.
#[derive(Default)]
pub struct FinalizedWorktree {
    /// Where the agent's work is, if it did any.
    pub work: Option<WorktreeResult>,
    /// The changed files, relative to the top of the checkout, if git could tell.
    pub files_changed: Option<Vec<PathBuf>>,
    /// Whether the checkout is still the session's.
    pub keeps_checkout: bool,
}

/// Commits the agent's work to its branch. A worktree with no work is removed, with its branch.
pub async fn finalize_worktree(git: &Git, request: &FinalizeRequest<'_>) -> FinalizedWorktree {
    let worktree = request.worktree;
    let finalizing = async { Finalizer::open(git, request).await?.run().await };
    finalizing.await.unwrap_or_else(|error| {
        let mut kept = WorktreeResult::on_branch(worktree.branch.clone());
        kept.folder.clone_from(&worktree.folder);
        kept.uncommitted = Some(error.to_string());
        FinalizedWorktree { work: Some(kept), files_changed: None, keeps_checkout: true }
    })
}

/// The state of one call to [`finalize_worktree`].
struct Finalizer<'a> {
    request: &'a FinalizeRequest<'a>,
    checkout: Checkout,
    source: SourceCheckout,
    assignment: CheckoutAssignment,
    signer: CommitSigner,
    kept: WorktreeResult,
    /// Why some of the work is only in the checkout.
    problems: Vec<String>,
    /// A note for each extra branch that received some of the agent's work.
    other_work: Vec<String>,
    /// The git folders of the nested repositories whose files have just been committed.
    new_git_folders: Vec<PathBuf>,
    /// The files that the agent changed.
    files: BTreeSet<PathBuf>,
}

impl<'a> Finalizer<'a> {
    /// Locks the session's checkout, and finds its source.
    async fn open(git: &Git, request: &'a FinalizeRequest<'a>) -> Result<Self> {
        let FinalizeRequest { worktree, session, .. } = request;
        let not_found = || failed_to("find the worktree")(std::io::ErrorKind::NotFound.into());
        let checkout =
            lock_session_checkout(git, worktree, session.id()).await?.ok_or_else(not_found)?;
        let assignment = checkout.record.assignment.clone().ok_or_else(not_found)?;

        Ok(Self {
            request,
            checkout,
            source: SourceCheckout::discover(git, &worktree.repository).await?,
            signer: CommitSigner::new(assignment.signing.clone()),
            assignment,
            kept: WorktreeResult::on_branch(worktree.branch.clone()),
            problems: Vec::new(),
            other_work: Vec::new(),
            new_git_folders: Vec::new(),
            files: BTreeSet::new(),
        })
    }

    async fn run(mut self) -> Result<FinalizedWorktree> {
        let FinalizeRequest { worktree, baseline, policy: checkout_policy, .. } = *self.request;
        self.checkout.clear_stale_locks()?;
        let (survey, references) = tokio::try_join!(
            survey_checkout(&self.checkout),
            self.checkout.new_references(&worktree.branch)
        )?;
        let scope =
            FingerprintScope { policy: checkout_policy, has_setup: worktree.setup.is_some() };
        let ignored = ignored_changes(&self.checkout, &survey, scope).await?;

        let tip = match unfinished_operation(&self.checkout, &survey.status) {
            Some(operation) => self.report_unfinished(operation, &survey).await?,
            None => self.commit(&survey).await?,
        };

        self.check_submodules(&survey);
        let tip = self.publish(tip, &survey).await?;
        let other_work =
            publish_other_work(&self.checkout, &self.source, &worktree.branch, &tip, references)
                .await?;
        self.other_work.extend(other_work);

        let has_commits = tip != baseline.commit || !self.other_work.is_empty();
        self.kept.notes.append(&mut self.other_work);
        if let Some(reason) = self.signer.failure.take() {
            self.kept.notes.push(format!("the commits are not signed: {reason}"));
        }
        self.finish(has_commits, &survey, ignored).await
    }

    /// Commits everything except ignored files and the setup's own output, and returns HEAD.
    async fn commit(&mut self, survey: &CheckoutSurvey) -> Result<String> {
        let status = &survey.status;
        let Some(mut tip) = status.head.clone() else {
            let reason = std::io::Error::other("the agent left a branch that has no commit");
            return Err(failed_to("commit")(reason));
        };

        if !status.is_clean() {
            self.stage_work(status).await?;
            tip = self.commit_index(tip).await?;
        }
        if status.branch.as_ref() != Some(&self.request.worktree.branch) {
            self.return_to_own_branch(&tip).await?;
        }
        Ok(tip)
    }

    async fn stage_work(&mut self, status: &CheckoutStatus) -> Result<()> {
        let baseline = self.request.baseline;
        let repository = self.checkout.command();
        let setup_files = untouched_setup_files(&self.checkout, baseline, status).await?;
        let initial = &self.assignment.initial_repositories;
        let is_wanted = |path: &Path| {
            !setup_files.contains(path) && !initial.iter().any(|folder| path == Path::new(folder))
        };
        let nested = stage(&repository, status, &is_wanted).await?;

        // The agent may have staged the setup's files along with its own.
        let unstage = [
            "--literal-pathspecs",
            "reset",
            "--quiet",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        repository.run_with_paths(&unstage, &Vec::from_iter(setup_files)).await?;
        self.new_git_folders.extend(nested.staged.iter().map(|folder| folder.join(".git")));
        if !nested.left_out.is_empty() {
            self.problems
                .push(format!("{} is a repository of its own", list_paths(&nested.left_out)));
            self.files.extend(nested.left_out);
        }
        Ok(())
    }

    /// Commits the index on top of `tip`, unless nothing changed, and returns the new HEAD.
    async fn commit_index(&mut self, mut tip: String) -> Result<String> {
        let FinalizeRequest { session, prompt, .. } = *self.request;
        let repository = self.checkout.command();
        let tree = repository.run(&["write-tree"]).await?;
        let mut files = CommittedFiles::default();
        for change in repository.changes(&tip, &tree).await? {
            match (change.before, change.after) {
                (None, _) => files.added.push(change.path),
                (_, None) => files.removed.push(change.path),
                _ => files.changed.push(change.path),
            }
        }

        if !files.is_empty() {
            let message = commit_message(prompt, &files, session.id());
            let args = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", &tree, "-p", &tip];
            let commit =
                to_trimmed_string(&repository.run_with_input(&args, message.as_bytes()).await?);
            tip = self.signer.sign(&repository, commit).await?;
            repository.run(&["update-ref", "HEAD", &tip]).await?;
        }
        Ok(tip)
    }

    /// Moves the worktree's branch to `tip`. Commits that only its old tip had are published on another branch.
    async fn return_to_own_branch(&mut self, tip: &str) -> Result<()> {
        let branch = &self.request.worktree.branch;
        let repository = self.checkout.command();
        let own = format!("refs/heads/{branch}");
        if let Ok(earlier) = repository.run(&["rev-parse", "--verify", &own]).await
            && earlier != self.request.baseline.commit
        {
            let left = vec![(earlier, "refs/heads/earlier".into())];
            let notes = publish_other_work(&self.checkout, &self.source, branch, tip, left).await?;
            self.other_work.extend(notes);
        }
        repository.run(&["update-ref", &own, tip]).await.map(drop)
    }

    /// Reports an unfinished git operation. Returns the tip of the agent's branch, which is all that is finished.
    async fn report_unfinished(
        &mut self,
        operation: &str,
        survey: &CheckoutSurvey,
    ) -> Result<String> {
        let conflicts = match &*survey.status.unmerged {
            [] => String::new(),
            paths => format!(", with conflicts in {}", list_paths(paths)),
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
            list_paths(&submodules)
        ));
        self.files.extend(
            paths.concat().into_iter().filter(|path| !path.iter().any(|name| name == ".git")),
        );
    }

    /// Publishes the commits up to `tip`, and returns the last commit that the source has.
    async fn publish(&mut self, tip: String, survey: &CheckoutSurvey) -> Result<String> {
        let FinalizeRequest { worktree, baseline, session, .. } = *self.request;
        let start = &baseline.commit;
        if tip == *start && tip == self.assignment.published_head {
            return Ok(tip);
        }

        let resumed = self.assignment.published_head.clone();
        let changes = self.checkout.command().changes(start, &tip).await?;
        self.files.extend(changes.iter().map(|change| change.path.clone()));
        let marked = files_with_conflict_markers(&self.checkout, survey, start, &tip).await?;
        if !marked.is_empty() {
            self.problems.push(format!("conflict markers are left in {}", list_paths(&marked)));
            return Ok(self.assignment.published_head.clone());
        }

        let submodules =
            publish_submodules(&self.checkout, &self.source, &worktree.branch, &changes).await?;
        self.kept.notes.extend(submodules.notes);
        if !submodules.unpublished.is_empty() {
            self.problems.push(format!(
                "{} is a repository of its own, whose files are only in the folder",
                list_paths(&submodules.unpublished)
            ));
        }

        if tip != self.assignment.published_head
            || self.source.branches().tip(&worktree.branch).await?.is_none()
        {
            self.move_branch(&tip).await?;
        }

        if worktree.inherits_changes && self.request.policy == CheckoutPolicy::Reuse {
            let commits = SubAgentCommits { start, resumed: &resumed, tip: &tip };
            let handed =
                hand_back(&self.checkout, &self.source, &worktree.project, &commits, session)
                    .await?;
            self.kept.take = handed.command;
            self.kept.notes.extend(handed.note.map(Into::into));
        }
        Ok(tip)
    }

    /// Moves the source's branch to `tip`, without any changes that were inherited from a parent agent.
    async fn move_branch(&mut self, tip: &str) -> Result<()> {
        let FinalizeRequest { worktree, baseline, session, .. } = *self.request;
        let start = &baseline.commit;
        let commit = if worktree.inherits_changes && *start != worktree.base {
            replay_without_inherited_changes(
                &self.checkout,
                worktree,
                start,
                tip,
                session,
                &mut self.signer,
            )
            .await?
        } else {
            tip.to_owned()
        };
        self.kept.branch = publish_branch(
            &self.checkout,
            &self.source,
            &worktree.branch,
            &self.assignment.branch_tip,
            &commit,
        )
        .await?;
        if self.kept.branch == worktree.branch {
            self.assignment.branch_tip = commit;
            self.assignment.published_head = tip.to_owned();
        }
        Ok(())
    }

    /// Moves the agent's ignored `work` to its session's folder, so that the checkout can be reused.
    async fn save_ignored_work(
        &mut self,
        survey: &CheckoutSurvey,
        work: Vec<PathBuf>,
        changed_packages: Vec<PathBuf>,
    ) -> Result<()> {
        let FinalizeRequest { worktree, session, .. } = *self.request;
        // The setup decides which packages a task gets, and running it again would not remove extra ones.
        let stale = if worktree.setup.is_some() { changed_packages } else { Vec::new() };
        set_aside_ignored_files(&mut self.checkout, survey, work, stale, session).await?;

        let folder = saved_ignored_files_folder(session);
        if folder.exists() {
            let entries = folders::entries(&folder);
            let names =
                Vec::from_iter(entries.iter().filter_map(|path| Some(path.file_name()?.into())));
            self.kept
                .notes
                .push(format!("the folder has only what git ignores: {}", list_paths(&names)));
            self.kept.folder = folder;
        }
        Ok(())
    }

    /// Keeps the checkout, returns it to the pool, or removes it.
    async fn finish(
        mut self,
        has_commits: bool,
        survey: &CheckoutSurvey,
        ignored: IgnoredChanges,
    ) -> Result<FinalizedWorktree> {
        let FinalizeRequest {
            worktree,
            policy: checkout_policy,
            is_unfinished,
            written_files: written,
            ..
        } = *self.request;
        let mut ignored_work = collect_ignored_work(&self.checkout, survey, ignored.work, written);
        ignored_work.append(&mut self.new_git_folders);

        // A released checkout is restored from its own branch, which lacks work that went to another branch.
        let is_diverted = self.kept.branch != worktree.branch;
        let has_problems = !self.problems.is_empty();
        let has_work = has_commits
            || has_problems
            || !ignored_work.is_empty()
            || checkout_policy == CheckoutPolicy::KeepIfChanged && ignored.has_any;
        let keeps_checkout = has_problems
            || is_diverted
            || has_work && (is_unfinished || checkout_policy == CheckoutPolicy::KeepIfChanged);

        if ignored.invalidates_setup {
            self.checkout.record.setup = None;
        }
        if !has_work {
            // A branch that cannot be deleted is only clutter, so the failure is not reported as work.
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
            trim_finished(&git, worktree.main_checkout()).await;
        } else if checkout_policy == CheckoutPolicy::Reuse {
            self.save_ignored_work(survey, ignored_work, ignored.packages).await?;
            self.checkout.release().await?;
        } else {
            let _ = self.checkout.discard().await;
        }

        let files_changed = Some(self.files.into_iter().collect());
        Ok(FinalizedWorktree { work: has_work.then_some(self.kept), files_changed, keeps_checkout })
    }
}

fn list_paths(paths: &[PathBuf]) -> String {
    text::list(paths.iter().map(|path| path.display()), MAX_LISTED_FILES)
}
