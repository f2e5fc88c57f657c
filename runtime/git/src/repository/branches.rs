//! The branches of the source repository, which receive the work done in worktrees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::source::SourceCheckout;
use crate::command::runner::GitCommand;
use crate::error::Result;

/// A repository's branches.
pub struct Branches {
    command: GitCommand,
    common_folder: PathBuf,
}

impl Branches {
    pub(crate) fn new(source: &SourceCheckout) -> Self {
        let command = source.git.command_in(&source.top).allow_writes(&source.common_folder);
        Self { command, common_folder: source.common_folder.clone() }
    }

    /// Maps each branch that matches one of `patterns`, or is nested under one, to its commit.
    pub async fn list(&self, patterns: &[&str]) -> Result<BTreeMap<String, String>> {
        let patterns =
            Vec::from_iter(patterns.iter().map(|pattern| format!("refs/heads/{pattern}")));
        let mut args = vec!["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)"];
        args.extend(patterns.iter().map(String::as_str));

        let listed = self.command.run(&args).await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, commit)| (name.into(), commit.into())).collect())
    }

    /// Returns the commit that `branch` points to, if the branch exists.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(self.list(&[branch]).await?.remove(branch))
    }

    pub(crate) async fn create(&self, branch: &str, commit: &str) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        self.command.run(&["update-ref", &name, commit, ""]).await.map(drop)
    }

    /// Deletes `branch` if it is still at `commit` and is not checked out. Returns whether it was deleted.
    pub async fn delete(&self, branch: &str, commit: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        let args = ["for-each-ref", "--format=%(objectname)%(worktreepath)", &name];
        if self.command.run(&args).await? != commit {
            return Ok(false);
        }
        self.command.run(&["update-ref", "-d", &name, commit]).await.map(|_| true)
    }

    /// Fetches from the repository or bundle at `path`. Git verifies the objects, and refuses to move a
    /// branch that is checked out.
    pub(crate) async fn fetch(&self, path: &Path, refspec: &str) -> Result<()> {
        // `git gc --prune=now` removes loose objects that are written while it runs, but no new pack.
        let is_collecting = self.common_folder.join("gc.pid").exists();
        let args = [
            "-c",
            if is_collecting { "fetch.unpackLimit=1" } else { "fetch.unpackLimit=100" },
            "-c",
            "protocol.file.allow=always",
            "-c",
            "fetch.writeCommitGraph=false",
            "fetch",
            "--no-tags",
            "--no-prune",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            "--no-auto-gc",
            &path.to_string_lossy(),
            refspec,
        ];
        self.command.run(&args).await.map(drop)
    }

    /// Whether the user has merged `commit`. Either a reference that is not Troupe's contains the commit,
    /// or the user's current branch has the same version of each file that it changed, as after a squash.
    pub async fn is_merged(&self, commit: &str) -> Result<bool> {
        let args = [
            "rev-list",
            "--max-count=1",
            commit,
            "--not",
            "--exclude=troupe/*",
            "--branches",
            "--exclude=*/troupe/*",
            "--remotes",
            "--tags",
        ];
        if self.command.run(&args).await?.is_empty() {
            return Ok(true);
        }

        // Checking out an agent's branch does not count as merging it.
        let current = self.command.run(&["branch", "--show-current"]).await?;
        let is_users = !current.is_empty() && !current.starts_with("troupe/");
        Ok(is_users && self.command.contains_changes_of("HEAD", commit).await)
    }

    /// Whether `commit` is an ancestor of `later`.
    pub async fn contains(&self, later: &str, commit: &str) -> bool {
        self.command.is_ancestor(commit, later).await
    }

    /// Returns the patch from the commit `before` to the commit `after`.
    pub async fn diff(&self, before: &str, after: &str) -> Result<Vec<u8>> {
        self.command.patch(before, after).await
    }
}
