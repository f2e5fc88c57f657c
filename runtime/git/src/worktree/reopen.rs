//! Going back to a checkout that a session still has.

use std::collections::HashMap;

use troupe_core::Worktree;
use troupe_journal::SessionFiles;

use super::Checkout;
use super::record::CheckoutAssignment;
use super::repository::{RepositoryCopy, link_objects};
use crate::error::Result;
use crate::status::CheckoutStatus;
use crate::{Git, SourceCheckout};

/// Readies the checkout of `worktree` for more work, and gives whether `session` still has it.
pub async fn reopen(git: &Git, worktree: &Worktree, session: &SessionFiles) -> Result<bool> {
    let Some(mut checkout) = Checkout::assigned_or_migrated(git, worktree, session.id()).await?
    else {
        return Ok(false);
    };
    let Some(mut assignment) = checkout.record.assignment.clone() else { return Ok(false) };
    assignment.worktree = worktree.clone();
    checkout.clear_stale_locks()?;
    // A crash may have come while its ignored files were being set aside.
    checkout.bring_back_ignored_files(session).await?;
    // The agent's files must be within reach even if the source is not.
    if let Ok(source) = SourceCheckout::of(git, &worktree.repository).await {
        // The user has merged or dropped its work, so it starts again from what the project has become.
        if source.branches().tip(&worktree.branch).await?.is_none()
            && !checkout.holds_unpublished_work().await
        {
            return checkout.discard().await.map(|()| false);
        }
        let _ = checkout.catch_up(&source, &mut assignment).await;
    }
    assignment.is_finished = false;
    checkout.record.assignment = Some(assignment);
    checkout.save().await.map(|()| true)
}

impl Checkout {
    /// Brings the references that the agent has not moved up to date with the source's.
    async fn catch_up(
        &self,
        source: &SourceCheckout,
        assignment: &mut CheckoutAssignment,
    ) -> Result<()> {
        let copy = RepositoryCopy::of(source).await?;
        assignment.signing = copy.settings.signing;
        let objects = source.common_folder.join("objects");
        let borrowed = self.borrowed_for("".as_ref());
        self.git
            .blocking("borrow git's objects", move || link_objects(&objects, &borrowed, false))
            .await?;

        let repository = self.command();
        let status = CheckoutStatus::read(&repository).await?;
        let own = format!("refs/heads/{}", assignment.worktree.branch);
        let checked_out = status.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
        let known = self.known_references();
        let current: HashMap<_, _> =
            self.references().await?.into_iter().map(|(commit, name)| (name, commit)).collect();
        let mut updates = String::new();
        let mut own_tip = None;
        for (commit, name) in copy.references.lines().filter_map(|line| line.split_once(' ')) {
            let is_agents = current
                .get(name)
                .is_some_and(|now| now == commit || !known.contains(&format!("{now} {name}")));
            if name == own {
                own_tip = Some(commit);
            } else if !is_agents && checked_out.as_deref() != Some(name) {
                updates += &format!("update {name} {commit}\n");
            }
        }
        self.add_known_references(copy.references.lines().map(Into::into))?;
        repository.feed(&["update-ref", "--stdin"], updates.as_bytes()).await?;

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
}
