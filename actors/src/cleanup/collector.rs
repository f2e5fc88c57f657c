//! One clean-up: what may go, in which order, and the account of it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::text;
use troupe_fleet::FleetJournal;
use troupe_git::snapshot::SnapshotStore;
use troupe_git::worktree::{
    CheckoutRemoval, CheckoutSummary, all_checkouts, remove_checkout, set_aside_folder,
};
use troupe_git::{Git, SourceCheckout, fetched_repositories, folders};

use super::inventory::{Inventory, SessionGroup, StoredSession};
use super::{CleanupReport, KeptItem, RemovedItem, RemovedKind};
use crate::Error;
use crate::api::stored;
use crate::base::actor::run_blocking;
use crate::session::Services;

/// How many branches a line names.
const NAMED_BRANCHES: usize = 10;

pub(super) struct GarbageCollector<'a> {
    git: &'a Git,
    inventory: &'a Inventory,
    removal: CheckoutRemoval,
    checkouts: Vec<CheckoutSummary>,
    removed_sessions: HashSet<&'a str>,
    report: CleanupReport,
}

impl<'a> GarbageCollector<'a> {
    pub(super) fn new(
        services: &'a Services,
        inventory: &'a Inventory,
        removal: CheckoutRemoval,
    ) -> Self {
        let git = &services.machine.git;
        let checkouts = all_checkouts(git);
        Self {
            git,
            inventory,
            removal,
            checkouts,
            removed_sessions: HashSet::new(),
            report: CleanupReport::default(),
        }
    }

    pub(super) fn keep(&mut self, owner: String, reason: String) {
        self.report.kept.push(KeptItem { owner, reason });
    }

    fn note_removed(&mut self, kind: RemovedKind, name: impl ToString, bytes: u64) {
        self.report.removed.push(RemovedItem { kind, name: name.to_string(), bytes });
    }

    /// Files that no branch has keep all its journals. So does an unmerged branch, unless the user has
    /// named the group.
    pub(super) async fn remove_group(
        &mut self,
        group: &'a SessionGroup,
        is_named: bool,
    ) -> Result<(), Error> {
        // This keeps a resume out meanwhile.
        let journal = match group.fleet.clone().filter(|_| self.removal != CheckoutRemoval::DryRun)
        {
            Some(fleet) => Some(run_blocking(move || FleetJournal::open(fleet)).await),
            None => None,
        };
        if let Some(Err(error)) = journal.as_ref().filter(|_| !is_named) {
            self.keep(group.name(), error.to_string());
            return Ok(());
        }
        let kept_before = self.report.kept.len();
        for session in &group.sessions {
            if let Some(reason) = self.remove_files_of(session).await? {
                self.keep(format!("session {}", session.files.id()), reason);
            }
        }
        let has_kept_files = self.report.kept.len() > kept_before;
        self.remove_branches(group, is_named).await?;
        if has_kept_files || !is_named && self.report.kept.len() > kept_before {
            return Ok(());
        }
        for session in &group.sessions {
            self.remove_session(session).await?;
        }
        if let Some(fleet) = &group.fleet {
            self.remove_folder(RemovedKind::Fleet, fleet.id(), &fleet.file("")).await?;
        }
        Ok(())
    }

    /// Removes the session's checkout, or tells which of its files no branch has.
    async fn remove_files_of(&mut self, session: &StoredSession) -> Result<Option<String>, Error> {
        let id = session.files.id().as_str();
        while let Some(index) =
            self.checkouts.iter().position(|checkout| checkout.session.as_deref() == Some(id))
        {
            if !self.remove_checkout(index).await? {
                return Ok(Some(format!(
                    "{} has work that is on no branch, or is in use",
                    self.checkouts[index].folder.display()
                )));
            }
        }
        let set_aside = set_aside_folder(&session.files);
        let stays = set_aside.exists() && self.removal != CheckoutRemoval::Forced;
        Ok(stays.then(|| format!("{} has ignored files that the agent made", set_aside.display())))
    }

    async fn remove_checkout(&mut self, index: usize) -> Result<bool, Error> {
        let Some(bytes) = remove_checkout(self.git, &self.checkouts[index], self.removal).await?
        else {
            return Ok(false);
        };
        let checkout = self.checkouts.remove(index);
        self.note_removed(RemovedKind::Checkout, checkout.folder.display(), bytes);
        Ok(true)
    }

    /// The branches of the sessions that still have a checkout stay, since its files build on them.
    async fn remove_branches(&mut self, group: &SessionGroup, is_named: bool) -> Result<(), Error> {
        let with_checkouts = Vec::from_iter(group.sessions.iter().filter(|session| {
            let id = session.files.id().as_str();
            self.checkouts.iter().any(|checkout| checkout.session.as_deref() == Some(id))
        }));
        let mut planned = BTreeMap::<&PathBuf, BTreeSet<String>>::new();
        let joined = group.fleet.as_ref().map(|fleet| format!("troupe/{}-merged", fleet.id()));
        for (top, branches) in group.sessions.iter().flat_map(|session| &session.branches) {
            planned.entry(top).or_default().extend(branches.iter().chain(&joined).cloned());
        }
        for (top, planned) in planned {
            let Ok(source) = SourceCheckout::of(self.git, top).await else { continue };
            let branches = source.branches();
            // What an agent leaves beside its branch is named after that.
            let is_like = |name: &str, branch: &str| {
                name.strip_prefix(branch)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let mut found = branches.list(&["troupe"]).await?;
            found.retain(|name, _| {
                name.match_indices('.')
                    .map(|(end, _)| &name[..end])
                    .chain([&**name])
                    .any(|stem| planned.contains(stem))
            });
            let joined_tips = Vec::from_iter(found.iter().filter(|(name, _)| {
                is_named && joined.as_ref().is_some_and(|joined| is_like(name, joined))
            }));
            let mut unmerged = Vec::new();
            for (name, commit) in &found {
                if with_checkouts
                    .iter()
                    .any(|session| session.branches.get(top).is_some_and(|own| own.contains(name)))
                {
                    continue;
                }
                let mut may_go =
                    self.removal == CheckoutRemoval::Forced || branches.is_merged(commit).await?;
                if !joined_tips.iter().any(|(joined, _)| *joined == name) {
                    for (_, tip) in &joined_tips {
                        may_go = may_go || branches.contains(tip, commit).await;
                    }
                }
                if may_go
                    && (self.removal == CheckoutRemoval::DryRun
                        || branches.delete(name, commit).await?)
                {
                    self.note_removed(RemovedKind::Branch, name, 0);
                } else {
                    unmerged.push(name);
                }
            }
            if !unmerged.is_empty() {
                let names = text::list(unmerged, NAMED_BRANCHES);
                self.keep(
                    group.name(),
                    format!("{names} in {}: not merged, or checked out", top.display()),
                );
            }
        }
        Ok(())
    }

    async fn remove_session(&mut self, session: &'a StoredSession) -> Result<(), Error> {
        let files = session.files.clone();
        let is_dry_run = self.removal == CheckoutRemoval::DryRun;
        let removing = move || {
            let bytes = folders::size(files.folder());
            if is_dry_run { Ok(bytes) } else { stored::remove(&files).map(|()| bytes) }
        };
        match run_blocking(removing).await {
            Ok(bytes) => {
                self.removed_sessions.insert(session.files.id().as_str());
                self.note_removed(RemovedKind::Session, session.files.id(), bytes);
            }
            Err(error) => self.keep(format!("session {}", session.files.id()), error.to_string()),
        }
        Ok(())
    }

    async fn remove_folder(
        &mut self,
        kind: RemovedKind,
        name: &str,
        folder: &Path,
    ) -> Result<(), Error> {
        let path = folder.to_owned();
        let is_dry_run = self.removal == CheckoutRemoval::DryRun;
        let removing = move || {
            let bytes = folders::size(&path);
            let removed = if is_dry_run { Ok(()) } else { folders::remove(&path) };
            removed
                .map(|()| bytes)
                .map_err(|source| troupe_core::journal::JournalError::Io { path, source })
        };
        let bytes = run_blocking(removing).await?;
        self.note_removed(kind, name, bytes);
        Ok(())
    }

    fn remaining_sessions(&self) -> impl Iterator<Item = &'a StoredSession> {
        let all = self.inventory.groups.iter().flat_map(|group| &group.sessions);
        all.filter(|session| !self.removed_sessions.contains(session.files.id().as_str()))
    }

    /// Removes the chosen checkouts that are idle, or whose session is gone.
    pub(super) async fn remove_unowned_checkouts(
        &mut self,
        is_chosen: impl Fn(&CheckoutSummary) -> bool,
    ) -> Result<(), Error> {
        let unreadable = self.inventory.unreadable.iter().map(|(id, _)| id.as_str());
        let known: HashSet<_> = self
            .remaining_sessions()
            .map(|session| session.files.id().as_str())
            .chain(unreadable)
            .collect();
        for index in (0..self.checkouts.len()).rev() {
            let checkout = &self.checkouts[index];
            let owner = checkout.session.clone();
            // A session that began after the inventory is not gone.
            let is_owned = owner.as_deref().is_some_and(|id| {
                known.contains(id) || checkout.last_used >= self.inventory.read_at
            });
            if !is_owned
                && is_chosen(checkout)
                && !self.remove_checkout(index).await?
                && let Some(id) = owner
            {
                self.keep(
                    format!("session {id}"),
                    format!(
                        "{} has work that is on no branch, or is in use",
                        self.checkouts[index].folder.display()
                    ),
                );
            }
        }
        Ok(())
    }

    /// Removes the copies from before `cutoff` that no session, checkout or branch needs.
    pub(super) async fn remove_fetched_repositories(
        &mut self,
        cutoff: SystemTime,
    ) -> Result<(), Error> {
        for top in fetched_repositories(self.git) {
            let is_old =
                top.metadata().and_then(|found| found.modified()).is_ok_and(|time| time <= cutoff);
            let is_needed =
                self.remaining_sessions().any(|session| session.branches.contains_key(&top))
                    || self
                        .checkouts
                        .iter()
                        .any(|checkout| checkout.main_checkout.as_ref() == Some(&top))
                    || self
                        .inventory
                        .groups
                        .iter()
                        .any(|group| group.fleet.is_some() && group.is_in_use());
            let Ok(source) = SourceCheckout::of(self.git, &top).await else { continue };
            if is_old && !is_needed && source.branches().list(&["troupe"]).await?.is_empty() {
                self.remove_folder(RemovedKind::Repository, &top.to_string_lossy(), &top).await?;
            }
        }
        Ok(())
    }

    /// Removes the snapshots that no remaining session has.
    pub(super) async fn finish(mut self) -> Result<CleanupReport, Error> {
        for (id, error) in &self.inventory.unreadable {
            self.keep(format!("session {id}"), format!("{error}; so no snapshot is removed"));
        }
        let stores = if self.inventory.unreadable.is_empty() {
            SnapshotStore::all(self.git)
        } else {
            Vec::new()
        };
        for store in stores {
            let users = Vec::from_iter(
                self.remaining_sessions()
                    .filter(|session| session.snapshots.contains_key(&store.name)),
            );
            if users.iter().any(|session| session.files.is_in_use())
                || store.last_used() >= self.inventory.read_at
            {
                continue;
            }
            let kept: BTreeSet<_> = users
                .iter()
                .flat_map(|session| session.snapshots[&store.name].iter().cloned())
                .collect();
            let before = store.size();
            let bytes = match self.removal {
                CheckoutRemoval::DryRun if kept.is_empty() => before,
                CheckoutRemoval::DryRun => 0,
                _ => store.keep_only(kept).await.map(|()| before.saturating_sub(store.size()))?,
            };
            if bytes > 0 {
                self.note_removed(RemovedKind::Snapshots, &store.name, bytes);
            }
        }
        Ok(self.report)
    }
}
