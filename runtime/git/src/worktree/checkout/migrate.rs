//! Converts the linked worktrees of release 0.1.0 into standalone repositories.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::{SessionId, Worktree};

use super::Checkout;
use super::pool::{lock_pool, record_folder_of};
use super::record::{CheckoutAssignment, CheckoutRecord};
use super::repository_copy::RepositoryCopy;
use crate::command::git::Git;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::repository::source::SourceCheckout;

/// The files that tie a linked worktree to its repository.
const LINK_FILES: [&str; 5] = ["commondir", "gitdir", "locked", "config.worktree", "modules"];

/// Locks the checkout of `worktree` if `session` owns it, after converting it if it is a linked worktree.
pub(crate) async fn lock_session_checkout(
    git: &Git,
    worktree: &Worktree,
    session: &SessionId,
) -> Result<Option<Checkout>> {
    let folder = &worktree.folder;
    let has_record = match record_folder_of(git, folder) {
        Some(record_folder) => CheckoutRecord::read(&record_folder)?.is_some(),
        None => return Ok(None),
    };
    // A linked worktree has no record, and is named after its session.
    if !has_record && folder.ends_with(session.as_str()) && folders::exists(&folder.join(".git")) {
        let source = SourceCheckout::discover(git, &worktree.repository).await?;
        let tip = source.branches().tip(&worktree.branch).await?.unwrap_or(worktree.base.clone());
        let mut assignment = CheckoutAssignment::new(session, worktree, tip);
        assignment.since = SystemTime::UNIX_EPOCH;
        let main_checkout = worktree.main_checkout().into();
        let record =
            CheckoutRecord { main_checkout, assignment: Some(assignment), ..Default::default() };
        let _pool = lock_pool(git).await?;
        Checkout::create(git, session.as_str(), record).await?;
    }

    let Some(checkout) = Checkout::lock_assigned(git, folder, session).await? else {
        return Ok(None);
    };
    if checkout.git_folder().is_symlink() {
        return Err(failed_to("use the worktree")(std::io::Error::other(
            "its .git has become a link",
        )));
    }
    if checkout.git_folder().is_file() {
        let source = SourceCheckout::discover(git, &worktree.repository).await?;
        copy_linked_repository(&checkout, &source).await?;
    }

    let draft = checkout.record_folder.join("git");
    let git_folder = checkout.git_folder();
    if !git_folder.exists() && draft.exists() {
        let source = SourceCheckout::discover(git, &worktree.repository).await?;
        let linked = source.common_folder.join("worktrees").join(session.as_str());
        let moved = folders::remove(&linked).and_then(|()| folders::rename(&draft, &git_folder));
        moved.map_err(failed_to("convert a linked worktree"))?;
    }
    Ok(Some(checkout))
}

/// Writes a draft of the new repository, with the worktree's HEAD, index and any merge in progress. The
/// link is removed last, so after a crash either the link exists or the draft is complete.
async fn copy_linked_repository(checkout: &Checkout, source: &SourceCheckout) -> Result<()> {
    let linked = source
        .common_folder
        .join("worktrees")
        .join(checkout.folder.file_name().unwrap_or_default());
    move_submodules(checkout, &linked.join("modules")).await?;
    let copy = RepositoryCopy::read(source).await?;
    checkout.add_known_references(copy.references.lines().map(Into::into))?;
    let draft = checkout.record_folder.join("git");
    let borrowed = checkout.borrowed_objects_folder("".as_ref());
    let link = checkout.git_folder();

    let copying = move || {
        let head = std::fs::read_to_string(linked.join("HEAD"))?;
        copy.write(&draft, head.trim_end(), &borrowed, &[])?;
        for path in folders::entries(&linked) {
            if !LINK_FILES.iter().any(|name| path.ends_with(name)) {
                folders::copy(&path, &draft.join(path.file_name().unwrap_or_default()))?;
            }
        }
        std::fs::remove_file(link)
    };
    checkout.git.run_blocking("convert a linked worktree", copying).await
}

/// Moves the git folders below `modules` into their submodules, the innermost first.
async fn move_submodules(checkout: &Checkout, modules: &Path) -> Result<()> {
    let all = folders::walk(modules).contents_first(true).into_iter().flatten();
    let is_repository =
        |path: &PathBuf| path.join("HEAD").is_file() && path.join("config").is_file();
    for git_folder in Vec::from_iter(all.map(|entry| entry.into_path()).filter(is_repository)) {
        let config = git_folder.join("config");
        let outside = checkout.git.command_in("/".as_ref()).allow_writes(&checkout.folder);
        let Ok(place) =
            outside.run(&["config", "--file", &config.to_string_lossy(), "core.worktree"]).await
        else {
            continue;
        };
        let Ok(top) = git_folder.join(place).canonicalize() else { continue };
        if top.starts_with(&checkout.folder) && top != checkout.folder {
            folders::rename(&git_folder, &top.join(".git"))
                .map_err(failed_to("move a submodule"))?;
            let config = top.join(".git/config");
            outside
                .run(&["config", "--file", &config.to_string_lossy(), "--unset", "core.worktree"])
                .await?;
        }
    }
    Ok(())
}

/// Unregisters a deleted linked worktree. Until then git treats its branch as checked out.
pub(crate) fn forget_removed_worktree(source: &SourceCheckout, session: &SessionId) {
    let linked = source.common_folder.join("worktrees").join(session.as_str());
    let link = std::fs::read_to_string(linked.join("gitdir"));
    if link.is_ok_and(|link| !Path::new(link.trim_end()).is_file()) {
        let _ = folders::remove(&linked);
    }
}
