//! Reopens the checkout that a resumed session still owns.

use std::collections::HashMap;

use troupe_core::Worktree;
use troupe_journal::SessionFiles;

use super::checkout::Checkout;
use super::checkout::cleanup::holds_unpublished_work;
use super::checkout::migrate::lock_session_checkout;
use super::checkout::record::CheckoutAssignment;
use super::checkout::repository_copy::{RepositoryCopy, link_objects};
use super::checkout::set_aside::restore_ignored_files;
use crate::command::git::Git;
use crate::command::status::CheckoutStatus;
use crate::error::Result;
use crate::repository::source::SourceCheckout;

/// Readies the checkout of `worktree` for more work. Returns whether `session` still owns it.
pub async fn reopen(git: &Git, worktree: &Worktree, session: &SessionFiles) -> Result<bool> {
    let Some(mut checkout) = lock_session_checkout(git, worktree, session.id()).await? else {
        return Ok(false);
    };
    let Some(mut assignment) = checkout.record.assignment.clone() else { return Ok(false) };
    assignment.worktree = worktree.clone();
    checkout.clear_stale_locks()?;
    // A crash may have interrupted the moving of the ignored files.
    restore_ignored_files(&checkout, session).await?;

    // The agent's files must stay usable even if the source is gone.
    if let Ok(source) = SourceCheckout::discover(git, &worktree.repository).await {
        // The user merged or dropped the branch, so the session restarts from the project's current state.
        if source.branches().tip(&worktree.branch).await?.is_none()
            && !holds_unpublished_work(&checkout).await
        {
            return checkout.discard().await.map(|()| false);
        }
        let _ = sync_references(&checkout, &source, &mut assignment).await;
    }

    assignment.is_finished = false;
    checkout.record.assignment = Some(assignment);
    checkout.save().await.map(|()| true)
}

/// Brings the references that the agent has not moved up to date with the source's.
async fn sync_references(
    checkout: &Checkout,
    source: &SourceCheckout,
    assignment: &mut CheckoutAssignment,
) -> Result<()> {
    let copy = RepositoryCopy::read(source).await?;
    assignment.signing = copy.settings.signing;
    let objects = source.common_folder.join("objects");
    let borrowed = checkout.borrowed_objects_folder("".as_ref());
    checkout
        .git
        .run_blocking("borrow git's objects", move || link_objects(&objects, &borrowed, false))
        .await?;

    let repository = checkout.command();
    let status = CheckoutStatus::read(&repository).await?;
    let own = format!("refs/heads/{}", assignment.worktree.branch);
    let checked_out = status.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
    let known = checkout.known_references();
    let current: HashMap<_, _> =
        checkout.references().await?.into_iter().map(|(commit, name)| (name, commit)).collect();

    let mut updates = String::new();
    let mut own_tip = None;
    for (commit, name) in copy.references.lines().filter_map(|line| line.split_once(' ')) {
        let must_stay = current
            .get(name)
            .is_some_and(|now| now == commit || !known.contains(&format!("{now} {name}")));
        if name == own {
            own_tip = Some(commit);
        } else if !must_stay && checked_out.as_deref() != Some(name) {
            updates += &format!("update {name} {commit}\n");
        }
    }

    checkout.add_known_references(copy.references.lines().map(Into::into))?;
    repository.run_with_input(&["update-ref", "--stdin"], updates.as_bytes()).await?;

    // The user may have added to the branch, or rebased it.
    let is_as_published =
        checked_out == Some(own) && status.head.as_ref() == Some(&assignment.branch_tip);
    if let Some(tip) = own_tip.filter(|tip| is_as_published && *tip != assignment.branch_tip) {
        repository.run(&["reset", "--quiet", "--keep", tip]).await?;
        assignment.branch_tip = tip.into();
        assignment.published_head = tip.into();
    }
    Ok(())
}
