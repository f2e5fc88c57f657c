//! One clean-up: what may be removed, and in which order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::text;
use troupe_fleet::FleetJournal;
use troupe_git::snapshot::SnapshotStore;
use troupe_git::worktree::{
    CheckoutRemoval, CheckoutSummary, all_checkouts, remove_checkout, saved_ignored_files_folder,
};
use troupe_git::{Git, SourceCheckout, fetched_repositories, folders};
use troupe_journal::{Journal, JournalError};

use super::inventory::{Inventory, SessionGroup, StoredSession};
use super::{CleanupReport, KeptItem, RemovedItem, RemovedKind};
use crate::base::Error;
use crate::base::actor::run_blocking;

/// The most branches that one line of the report names.
const MAX_NAMED_BRANCHES: usize = 10;

pub(super) struct GarbageCollector<'a> {
    git: &'a Git,
    inventory: &'a Inventory,
    removal: CheckoutRemoval,
    /// The checkouts that have not been removed.
    checkouts: Vec<CheckoutSummary>,
    removed_sessions: HashSet<&'a str>,
    report: CleanupReport,
}

impl<'a> GarbageCollector<'a> {
    pub(super) fn new(git: &'a Git, inventory: &'a Inventory, removal: CheckoutRemoval) -> Self {
        Self {
            git,
            inventory,
            removal,
            checkouts: all_checkouts(git),
            removed_sessions: HashSet::new(),
            report: CleanupReport::default(),
        }
    }

    pub(super) fn keep(&mut self, owner: String, reason: String) {
        self.report.kept.push(KeptItem { owner, reason });
    }

    /// Removes the group's checkouts and merged branches, and then its journals. Files that are on no
    /// branch keep all the journals. So does an unmerged branch, unless the user has named the group.
    pub(super) async fn remove_group(
        &mut self,
        group: &'a SessionGroup,
        is_named: bool,
    ) -> Result<(), Error> {
        // The fleet's lock keeps a resume out meanwhile.
        let mut _fleet_lock = None;
        if !self.is_dry_run()
            && let Some(fleet) = group.fleet.clone()
        {
            match run_blocking(move || FleetJournal::open(fleet)).await {
                Ok(journal) => _fleet_lock = Some(journal),
                Err(_) if is_named => {}
                Err(error) => {
                    self.keep(group.name(), error.to_string());
                    return Ok(());
                }
            }
        }

        let mut has_kept_files = false;
        for session in &group.sessions {
            if let Some(reason) = self.remove_session_checkouts(session).await? {
                self.keep(format!("session {}", session.files.id()), reason);
                has_kept_files = true;
            }
        }
        let has_kept_branches = self.remove_branches(group, is_named).await?;
        if has_kept_files || (has_kept_branches && !is_named) {
            return Ok(());
        }

        for session in &group.sessions {
            self.remove_session(session).await;
        }
        if let Some(fleet) = &group.fleet {
            self.remove_folder(RemovedKind::Fleet, fleet.id(), &fleet.file("")).await?;
        }
        Ok(())
    }

    /// Removes the chosen checkouts that are idle, or whose session is gone.
    pub(super) async fn remove_unowned_checkouts(
        &mut self,
        is_chosen: impl Fn(&CheckoutSummary) -> bool,
    ) -> Result<(), Error> {
        let mut stored_ids: HashSet<_> =
            self.remaining_sessions().map(|session| session.files.id().as_str()).collect();
        stored_ids.extend(self.inventory.unreadable.iter().map(|(id, _)| id.as_str()));

        for index in (0..self.checkouts.len()).rev() {
            let checkout = &self.checkouts[index];
            let owner = checkout.session.clone();
            // A session that began after the inventory was read is not gone.
            let is_recent = checkout.last_used >= self.inventory.read_at;
            let is_owned = owner.as_deref().is_some_and(|id| stored_ids.contains(id) || is_recent);
            if is_owned || !is_chosen(checkout) {
                continue;
            }
            if let Some(reason) = self.remove_checkout(index).await?
                && let Some(id) = owner
            {
                self.keep(format!("session {id}"), reason);
            }
        }
        Ok(())
    }

    /// Removes the fetched repositories from before `cutoff` that no session, checkout or branch needs.
    pub(super) async fn remove_fetched_repositories(
        &mut self,
        cutoff: SystemTime,
    ) -> Result<(), Error> {
        for top in fetched_repositories(self.git) {
            let modified = top.metadata().and_then(|metadata| metadata.modified());
            if !modified.is_ok_and(|time| time <= cutoff) || self.is_repository_needed(&top) {
                continue;
            }
            let Ok(source) = SourceCheckout::discover(self.git, &top).await else { continue };
            if source.branches().list(&["troupe"]).await?.is_empty() {
                self.remove_folder(RemovedKind::Repository, &top.to_string_lossy(), &top).await?;
            }
        }
        Ok(())
    }

    /// Removes the snapshots that no remaining session has, and returns the report.
    pub(super) async fn finish(mut self) -> Result<CleanupReport, Error> {
        for (id, error) in &self.inventory.unreadable {
            self.keep(format!("session {id}"), format!("{error}; so no snapshot is removed"));
        }
        if self.inventory.unreadable.is_empty() {
            for store in SnapshotStore::all(self.git) {
                self.remove_unused_snapshots(store).await?;
            }
        }
        Ok(self.report)
    }

    /// Returns why some of the session's files must stay, if any must.
    async fn remove_session_checkouts(
        &mut self,
        session: &StoredSession,
    ) -> Result<Option<String>, Error> {
        while let Some(index) = self.find_checkout(session) {
            if let Some(reason) = self.remove_checkout(index).await? {
                return Ok(Some(reason));
            }
        }
        let set_aside = saved_ignored_files_folder(&session.files);
        if set_aside.exists() && self.removal != CheckoutRemoval::Forced {
            return Ok(Some(format!(
                "{} has ignored files that the agent made",
                set_aside.display()
            )));
        }
        Ok(None)
    }

    /// Returns why the checkout must stay, if it must.
    async fn remove_checkout(&mut self, index: usize) -> Result<Option<String>, Error> {
        let checkout = &self.checkouts[index];
        let Some(bytes) = remove_checkout(self.git, checkout, self.removal).await? else {
            let folder = checkout.folder.display();
            return Ok(Some(format!("{folder} has work that is on no branch, or is in use")));
        };
        let checkout = self.checkouts.remove(index);
        self.report_removed(RemovedKind::Checkout, checkout.folder.display(), bytes);
        Ok(None)
    }

    /// Returns whether any of the group's branches stays because it is not merged.
    async fn remove_branches(
        &mut self,
        group: &SessionGroup,
        is_named: bool,
    ) -> Result<bool, Error> {
        let merge_branch =
            group.fleet.as_ref().map(|fleet| format!("troupe/{}-merged", fleet.id()));
        let mut by_repository = BTreeMap::<&PathBuf, BTreeSet<String>>::new();
        for (top, branches) in group.sessions.iter().flat_map(|session| &session.branches) {
            by_repository
                .entry(top)
                .or_default()
                .extend(branches.iter().chain(&merge_branch).cloned());
        }

        // For a fleet that the user has named, work that is in its merge branch counts as merged.
        let merge_branch = merge_branch.filter(|_| is_named);
        let mut has_unmerged = false;
        for (top, planned) in by_repository {
            let unmerged =
                self.remove_branches_in(top, &planned, group, merge_branch.as_deref()).await?;
            if !unmerged.is_empty() {
                let names = text::list(&unmerged, MAX_NAMED_BRANCHES);
                let reason = format!("{names} in {}: not merged, or checked out", top.display());
                self.keep(group.name(), reason);
                has_unmerged = true;
            }
        }
        Ok(has_unmerged)
    }

    /// Removes the `planned` branches of the repository at `top`, and returns those that must stay.
    async fn remove_branches_in(
        &mut self,
        top: &Path,
        planned: &BTreeSet<String>,
        group: &SessionGroup,
        merge_branch: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let Ok(source) = SourceCheckout::discover(self.git, top).await else {
            return Ok(Vec::new());
        };
        let branches = source.branches();
        let mut commits = branches.list(&["troupe"]).await?;
        commits.retain(|name, _| stems(name).any(|stem| planned.contains(stem)));

        let is_merge_branch = |name: &str| stems(name).any(|stem| Some(stem) == merge_branch);
        let merge_tips: Vec<_> = commits.iter().filter(|(name, _)| is_merge_branch(name)).collect();

        let mut unmerged = Vec::new();
        for (name, commit) in &commits {
            if self.has_checkout_on(group, top, name) {
                continue;
            }
            let mut is_removable =
                self.removal == CheckoutRemoval::Forced || branches.is_merged(commit).await?;
            if !is_merge_branch(name) {
                for (_, tip) in &merge_tips {
                    is_removable = is_removable || branches.contains(tip, commit).await;
                }
            }

            if is_removable && (self.is_dry_run() || branches.delete(name, commit).await?) {
                self.report_removed(RemovedKind::Branch, name, 0);
            } else {
                unmerged.push(name.clone());
            }
        }
        Ok(unmerged)
    }

    /// Whether `branch` belongs to a session that still has a checkout, whose files build on it.
    fn has_checkout_on(&self, group: &SessionGroup, top: &Path, branch: &str) -> bool {
        group.sessions.iter().any(|session| {
            session.branches.get(top).is_some_and(|branches| branches.contains(branch))
                && self.find_checkout(session).is_some()
        })
    }

    async fn remove_session(&mut self, session: &'a StoredSession) {
        let id = session.files.id();
        let files = session.files.clone();
        let is_dry_run = self.is_dry_run();
        let remove = move || {
            let bytes = folders::disk_usage(files.folder());
            if !is_dry_run {
                let (journal, _) = Journal::open(files)?;
                journal.delete()?;
            }
            Ok::<_, JournalError>(bytes)
        };
        match run_blocking(remove).await {
            Ok(bytes) => {
                self.removed_sessions.insert(id.as_str());
                self.report_removed(RemovedKind::Session, id, bytes);
            }
            Err(error) => self.keep(format!("session {id}"), error.to_string()),
        }
    }

    async fn remove_folder(
        &mut self,
        kind: RemovedKind,
        name: &str,
        folder: &Path,
    ) -> Result<(), Error> {
        let path = folder.to_owned();
        let is_dry_run = self.is_dry_run();
        let remove = move || {
            let bytes = folders::disk_usage(&path);
            if !is_dry_run {
                folders::remove(&path).map_err(|source| JournalError::Io { path, source })?;
            }
            Ok::<_, JournalError>(bytes)
        };
        let bytes = run_blocking(remove).await?;
        self.report_removed(kind, name, bytes);
        Ok(())
    }

    async fn remove_unused_snapshots(&mut self, store: SnapshotStore) -> Result<(), Error> {
        let mut needed = BTreeSet::new();
        for session in self.remaining_sessions() {
            if let Some(trees) = session.snapshots.get(&store.name) {
                if session.files.is_in_use() {
                    return Ok(());
                }
                needed.extend(trees.iter().cloned());
            }
        }
        if store.last_used() >= self.inventory.read_at {
            return Ok(());
        }

        let size_before = store.size();
        let freed = match self.removal {
            CheckoutRemoval::DryRun if needed.is_empty() => size_before,
            CheckoutRemoval::DryRun => 0,
            _ => {
                store.keep_only(needed).await?;
                size_before.saturating_sub(store.size())
            }
        };
        if freed > 0 {
            self.report_removed(RemovedKind::Snapshots, &store.name, freed);
        }
        Ok(())
    }

    /// Any fleet that is running may be about to use the repository.
    fn is_repository_needed(&self, top: &Path) -> bool {
        self.remaining_sessions().any(|session| session.branches.contains_key(top))
            || self.checkouts.iter().any(|checkout| checkout.main_checkout.as_deref() == Some(top))
            || self.inventory.groups.iter().any(|group| group.fleet.is_some() && group.is_in_use())
    }

    fn find_checkout(&self, session: &StoredSession) -> Option<usize> {
        let id = session.files.id().as_str();
        self.checkouts.iter().position(|checkout| checkout.session.as_deref() == Some(id))
    }

    fn remaining_sessions(&self) -> impl Iterator<Item = &'a StoredSession> {
        let all = self.inventory.groups.iter().flat_map(|group| &group.sessions);
        all.filter(|session| !self.removed_sessions.contains(session.files.id().as_str()))
    }

    fn is_dry_run(&self) -> bool {
        self.removal == CheckoutRemoval::DryRun
    }

    fn report_removed(&mut self, kind: RemovedKind, name: impl ToString, bytes: u64) {
        self.report.removed.push(RemovedItem { kind, name: name.to_string(), bytes });
    }
}

/// A branch's name up to each dot, and then whole. A branch that an agent leaves beside its own is
/// named `OWN.SUFFIX`.
fn stems(branch: &str) -> impl Iterator<Item = &str> {
    branch.match_indices('.').map(|(end, _)| &branch[..end]).chain([branch])
}
