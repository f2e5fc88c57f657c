//! The branches of the repository that worktrees hand their work to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::SourceCheckout;
use crate::command::GitCommand;
use crate::error::Result;

/// A repository's branches.
pub struct Branches {
    command: GitCommand,
    common_folder: PathBuf,
}

impl Branches {
    pub(crate) fn of(source: &SourceCheckout) -> Self {
        let command = source.git.at(&source.top).writing(&source.common_folder);
        Self { command, common_folder: source.common_folder.clone() }
    }

    /// Those that fit one of `patterns` or lie below it, each with its commit.
    pub async fn list(&self, patterns: &[&str]) -> Result<BTreeMap<String, String>> {
        let patterns =
            Vec::from_iter(patterns.iter().map(|pattern| format!("refs/heads/{pattern}")));
        let mut args = vec!["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)"];
        args.extend(patterns.iter().map(String::as_str));
        let listed = self.command.run(&args).await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, commit)| (name.into(), commit.into())).collect())
    }

    /// The commit of `branch`, if there is such a branch.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(self.list(&[branch]).await?.remove(branch))
    }

    pub(crate) async fn create(&self, branch: &str, commit: &str) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        self.command.run(&["update-ref", &name, commit, ""]).await.map(drop)
    }

    /// Deletes `branch` if it is still at `commit` and no checkout is on it. Gives whether it did.
    pub async fn delete(&self, branch: &str, commit: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        let args = ["for-each-ref", "--format=%(objectname)%(worktreepath)", &name];
        if self.command.run(&args).await? != commit {
            return Ok(false);
        }
        self.command.run(&["update-ref", "-d", &name, commit]).await.map(|_| true)
    }

    /// Fetches from the repository or bundle at `path`. Git checks what it gets, and does not move a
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

    /// Whether the user has taken `commit`: a reference that is not Troupe's holds it, or HEAD has each
    /// file as it left that, as after a squash.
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
        Ok(self.command.run(&args).await?.is_empty()
            || has_same_files(&self.command, commit, "HEAD").await)
    }

    /// Whether `later` has `commit` in its history.
    pub async fn contains(&self, later: &str, commit: &str) -> bool {
        is_ancestor(&self.command, commit, later).await
    }

    /// The changes from one commit to another, as a patch.
    pub async fn diff(&self, before: &str, after: &str) -> Result<Vec<u8>> {
        patch(&self.command, before, after).await
    }
}

pub(crate) async fn is_ancestor(repository: &GitCommand, commit: &str, later: &str) -> bool {
    repository.succeeds(&["merge-base", "--is-ancestor", commit, later]).await
}

/// Whether `target` has each file that `commit` changed since the two parted, just as `commit` has it.
pub(crate) async fn has_same_files(repository: &GitCommand, commit: &str, target: &str) -> bool {
    let compare = async {
        let parted = repository.run(&["merge-base", commit, target]).await?;
        let changed = BTreeSet::from_iter(changed_paths(repository, &parted, commit).await?);
        let different = changed_paths(repository, target, commit).await?;
        Result::<bool>::Ok(!different.iter().any(|path| changed.contains(path)))
    };
    compare.await.unwrap_or(false)
}

pub(crate) async fn changed_paths(
    repository: &GitCommand,
    before: &str,
    after: &str,
) -> Result<Vec<PathBuf>> {
    let args = ["diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", before, after];
    repository.paths(&args).await
}

/// What `git apply` takes to make `after` of `before`.
pub(crate) async fn patch(repository: &GitCommand, before: &str, after: &str) -> Result<Vec<u8>> {
    repository.bytes(&["diff-tree", "--patch", "--binary", "--find-renames", before, after]).await
}
