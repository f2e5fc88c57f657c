//! Giving a checkout the files of a commit, whatever it held before.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use troupe_core::{Digest, Worktree};

use super::index::IndexSummary;
use super::repository::RepositoryCopy;
use super::staging::{ScratchIndex, stage};
use super::{Checkout, PathFilter};
use crate::command::GitCommand;
use crate::error::{Result, cannot};
use crate::signing::CommitSigner;
use crate::{SourceCheckout, folders, layout};

/// Lists the references that are not the agent's own making.
pub(super) const KNOWN_REFERENCES: &str = "references";

impl Checkout {
    /// Makes its repository, with `branch` checked out at `commit`. The files are not touched yet.
    pub(super) async fn write_repository(
        &self,
        copy: &Arc<RepositoryCopy>,
        branch: &str,
        commit: &str,
    ) -> Result<()> {
        // The index knows which files are unchanged, and the objects hold what the setup wrote.
        let has_setup_files = self.record.setup.as_ref().is_some_and(|setup| setup.tree.is_some());
        let kept: &[&str] = if has_setup_files { &["index", "objects"] } else { &["index"] };
        let copy = copy.clone();
        let git_folder = self.git_folder();
        let borrowed = self.borrowed_for("".as_ref());
        let known = self.record_folder.join(KNOWN_REFERENCES);
        let name = format!("refs/heads/{branch}");
        let commit = commit.to_owned();
        let writing = move || {
            copy.write(&git_folder, &format!("ref: {name}"), &borrowed, kept)?;
            layout::write_reference(&git_folder, &name, &commit)?;
            std::fs::write(known, &copy.references)
        };
        self.git.blocking("make a worktree's repository", writing).await
    }

    /// The folder for the borrowed objects of the repository at `path` in the checkout.
    pub(super) fn borrowed_for(&self, path: &Path) -> PathBuf {
        let name = Digest::of(path.as_os_str().as_encoded_bytes()).to_string();
        self.record_folder.join("borrowed").join(&name[..16])
    }

    /// Makes the files those of HEAD. Ignored ones stay.
    pub(super) async fn reset_files(&self, repository: &GitCommand) -> Result<()> {
        repository.run(&["reset", "--quiet", "--hard"]).await?;
        if self.is_reused {
            repository.run(&["clean", "--quiet", "-ffd"]).await?;
        }
        Ok(())
    }

    /// Commits the uncommitted files of `source` here, so that the agent's own changes stand apart.
    pub(super) async fn commit_inherited_changes(
        &self,
        source: &SourceCheckout,
        is_unreadable: &PathFilter,
    ) -> Result<()> {
        let status = source.status().await?;
        if status.is_clean() {
            return Ok(());
        }
        let repository = self.command();
        let scratch = ScratchIndex::new(&repository, "HEAD").await?;
        let is_wanted = |path: &Path| can_inherit(&source.top.join(path), is_unreadable);
        stage(&scratch.command.clone().with_files_of(&source.top), &status, &is_wanted).await?;
        let tree = scratch.command.run(&["write-tree"]).await?;
        let message = "Uncommitted changes of the parent agent";
        let commit = repository.run(&["commit-tree", &tree, "-p", "HEAD", "-m", message]).await?;
        repository.run(&["update-ref", "HEAD", &commit]).await.map(drop)
    }

    /// Fills each submodule below `path` that `source` has filled, and gives those that stay empty. With
    /// `inherited`, they also get the source's uncommitted files that this does not bar.
    pub(super) fn fill_submodules<'a>(
        &'a self,
        source: &'a SourceCheckout,
        path: &'a Path,
        is_sparse: bool,
        inherited: Option<&'a PathFilter>,
    ) -> BoxFuture<'a, Result<Vec<PathBuf>>> {
        let filling = async move {
            let index = IndexSummary::read(&self.command().inside(path)).await?;
            if !index.overlooked.is_empty() && !is_sparse {
                let why = io::Error::other("git was told to overlook some of its files");
                return Err(cannot("reuse a checkout")(why));
            }
            let mut empty = Vec::new();
            for (name, commit) in index.submodules {
                let inner_path = path.join(&name);
                let folder = self.folder.join(&inner_path);
                // A sparse checkout may leave it out.
                if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                    continue;
                }
                let Some(inner) = source.submodule_with(&name, &commit).await else {
                    let emptied =
                        folders::remove(&folder).and_then(|()| std::fs::create_dir(&folder));
                    emptied.map_err(cannot("empty a submodule"))?;
                    empty.push(inner_path);
                    continue;
                };
                let copy = RepositoryCopy::of(&inner).await?;
                let is_sparse = copy.settings.is_sparse;
                let borrowed = self.borrowed_for(&inner_path);
                let writing =
                    move || copy.write(&folder.join(".git"), &commit, &borrowed, &["index"]);
                self.git.blocking("make a submodule's repository", writing).await?;
                self.reset_files(&self.command().inside(&inner_path)).await?;
                empty
                    .extend(self.fill_submodules(&inner, &inner_path, is_sparse, inherited).await?);
                if let Some(is_unreadable) = inherited {
                    self.copy_uncommitted_files(&inner, &inner_path, is_unreadable).await?;
                }
            }
            Ok(empty)
        };
        filling.boxed()
    }

    async fn copy_uncommitted_files(
        &self,
        source: &SourceCheckout,
        path: &Path,
        is_unreadable: &PathFilter,
    ) -> Result<()> {
        let mut status = source.status().await?;
        let from = source.top.clone();
        status.written.retain(|name| {
            let file = from.join(name);
            can_inherit(&file, is_unreadable)
                && file.symlink_metadata().is_ok_and(|found| !found.is_dir())
        });
        let to = self.folder.join(path);
        let copying = move || {
            folders::confined(vec![to.clone()], || {
                status.removed.iter().try_for_each(|name| folders::remove(&to.join(name)))?;
                status
                    .written
                    .iter()
                    .try_for_each(|name| folders::copy(&from.join(name), &to.join(name)))
            })
        };
        self.git.blocking("copy a submodule's changes", copying).await
    }

    /// Checks out the base of `plan`, for work that runs no setup and no agent.
    pub(crate) async fn check_out_for_merging(
        &mut self,
        source: &SourceCheckout,
        plan: &Worktree,
    ) -> Result<CommitSigner> {
        let copy = Arc::new(RepositoryCopy::of(source).await?);
        loop {
            self.write_repository(&copy, &plan.branch, &plan.base).await?;
            match self.reset_files(&self.command()).await {
                Err(_) if self.is_reused => self.empty().await?,
                reset => return reset.map(|()| CommitSigner::new(copy.settings.signing.clone())),
            }
        }
    }
}

/// Whether both the parent's rights and the file's own permissions let it be read.
fn can_inherit(path: &Path, is_unreadable: &PathFilter) -> bool {
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let is_barred =
        is_unreadable(path) || is_file && std::fs::File::open(path).is_err_and(is_denied);
    !is_barred
}
