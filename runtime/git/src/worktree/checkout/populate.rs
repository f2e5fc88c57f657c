//! Writes a commit's files and submodules into a checkout, whatever it held before.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::index::IndexSummary;
use super::repository_copy::RepositoryCopy;
use super::staging::{ScratchIndex, stage};
use super::{Checkout, KNOWN_REFERENCES, PathFilter};
use crate::command::runner::GitCommand;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::repository::layout;
use crate::repository::source::SourceCheckout;

/// Creates the checkout's repository, with `branch` checked out at `commit`. Working files are not touched.
pub(crate) async fn write_repository(
    checkout: &Checkout,
    copy: &Arc<RepositoryCopy>,
    branch: &str,
    commit: &str,
) -> Result<()> {
    // The index knows which files are unchanged, and the objects hold what the setup wrote.
    let has_setup_files = checkout.record.setup.as_ref().is_some_and(|setup| setup.tree.is_some());
    let kept: &[&str] = if has_setup_files { &["index", "objects"] } else { &["index"] };

    let copy = copy.clone();
    let git_folder = checkout.git_folder();
    let borrowed = checkout.borrowed_objects_folder("".as_ref());
    let known = checkout.record_folder.join(KNOWN_REFERENCES);
    let name = format!("refs/heads/{branch}");
    let commit = commit.to_owned();

    let writing = move || {
        copy.write(&git_folder, &format!("ref: {name}"), &borrowed, kept)?;
        layout::write_reference(&git_folder, &name, &commit)?;
        std::fs::write(known, &copy.references)
    };
    checkout.git.run_blocking("make a worktree's repository", writing).await
}

/// Resets the working files to HEAD. Ignored files are kept.
pub(crate) async fn reset_files(checkout: &Checkout, repository: &GitCommand) -> Result<()> {
    repository.run(&["reset", "--quiet", "--hard"]).await?;
    if checkout.is_reused {
        repository.run(&["clean", "--quiet", "-ffd"]).await?;
    }
    Ok(())
}

/// Commits the uncommitted files of `source` here, so that the agent's own changes stand apart.
pub(crate) async fn commit_inherited_changes(
    checkout: &Checkout,
    source: &SourceCheckout,
    is_unreadable: &PathFilter,
) -> Result<()> {
    let status = source.status().await?;
    if status.is_clean() {
        return Ok(());
    }

    let repository = checkout.command();
    let scratch = ScratchIndex::new(&repository, "HEAD").await?;
    let is_wanted = |path: &Path| can_inherit(&source.top.join(path), is_unreadable);
    stage(&scratch.command.clone().with_work_tree(&source.top), &status, &is_wanted).await?;
    let tree = scratch.command.run(&["write-tree"]).await?;

    let message = "Uncommitted changes of the parent agent";
    let commit = repository.run(&["commit-tree", &tree, "-p", "HEAD", "-m", message]).await?;
    repository.run(&["update-ref", "HEAD", &commit]).await.map(drop)
}

/// Checks out each submodule below `path` that `source` has checked out, and returns the ones left
/// empty. With `inherited`, also copies their uncommitted files, except those that the filter matches.
pub(crate) fn populate_submodules<'a>(
    checkout: &'a Checkout,
    source: &'a SourceCheckout,
    path: &'a Path,
    is_sparse: bool,
    inherited: Option<&'a PathFilter>,
) -> BoxFuture<'a, Result<Vec<PathBuf>>> {
    let populating = async move {
        let index = IndexSummary::read(&checkout.command().in_subfolder(path)).await?;
        if !index.flagged_unchanged.is_empty() && !is_sparse {
            let why =
                io::Error::other("some of its files are marked assume-unchanged or skip-worktree");
            return Err(failed_to("reuse a checkout")(why));
        }

        let mut empty = Vec::new();
        for (name, commit) in index.submodules {
            let inner_path = path.join(&name);
            let folder = checkout.folder.join(&inner_path);
            // A sparse checkout may leave the submodule out.
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                continue;
            }
            let Some(inner) = source.submodule_with(&name, &commit).await else {
                let emptied = folders::remove(&folder).and_then(|()| std::fs::create_dir(&folder));
                emptied.map_err(failed_to("empty a submodule"))?;
                empty.push(inner_path);
                continue;
            };

            let copy = RepositoryCopy::read(&inner).await?;
            let is_sparse = copy.settings.is_sparse;
            let borrowed = checkout.borrowed_objects_folder(&inner_path);
            let writing = move || copy.write(&folder.join(".git"), &commit, &borrowed, &["index"]);
            checkout.git.run_blocking("make a submodule's repository", writing).await?;
            reset_files(checkout, &checkout.command().in_subfolder(&inner_path)).await?;
            empty.extend(
                populate_submodules(checkout, &inner, &inner_path, is_sparse, inherited).await?,
            );
            if let Some(is_unreadable) = inherited {
                copy_uncommitted_files(checkout, &inner, &inner_path, is_unreadable).await?;
            }
        }
        Ok(empty)
    };
    populating.boxed()
}

async fn copy_uncommitted_files(
    checkout: &Checkout,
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

    let to = checkout.folder.join(path);
    let copying = move || {
        folders::confined(vec![to.clone()], || {
            for name in &status.removed {
                folders::remove(&to.join(name))?;
            }
            for name in &status.written {
                folders::copy(&from.join(name), &to.join(name))?;
            }
            Ok(())
        })
    };
    checkout.git.run_blocking("copy a submodule's changes", copying).await
}

/// Whether both the parent agent's permissions and the file's mode allow reading `path`.
fn can_inherit(path: &Path, is_unreadable: &PathFilter) -> bool {
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let is_forbidden =
        is_unreadable(path) || is_file && std::fs::File::open(path).is_err_and(is_denied);
    !is_forbidden
}
