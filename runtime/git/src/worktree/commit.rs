//! Committing what an agent has left uncommitted.

use std::path::Path;

use super::SettleRequest;
use super::changes::CheckoutSurvey;
use super::message::{CommittedFiles, commit_message};
use super::settle::{Settling, names};
use super::staging::stage;
use crate::command::as_line;
use crate::error::{Result, cannot};

impl Settling<'_> {
    /// Commits all that is not ignored, but for what only the setup wrote, and gives HEAD.
    pub(super) async fn commit(&mut self, survey: &CheckoutSurvey) -> Result<String> {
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
            self.new_git_folders.extend(nested.staged.iter().map(|folder| folder.join(".git")));
            if !nested.left_out.is_empty() {
                self.problems
                    .push(format!("{} is a repository of its own", names(&nested.left_out)));
                self.files.extend(nested.left_out);
            }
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
            self.other_work.extend(notes);
        }
        repository.run(&["update-ref", &own, tip]).await.map(drop)
    }
}
