//! Removes checkouts that a crash left behind, that are over a limit, or that the user names.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::SessionId;

use super::ignored::{FingerprintScope, IgnoredKind};
use super::pool::{
    CHECKOUTS_FOLDER, LOCK_FILE, RECORDS_FOLDER, checkout_folder_of, lock_pool, record_folder_of,
    records,
};
use super::record::{CheckoutAssignment, CheckoutRecord, RECORD_FILE};
use super::set_aside::collect_ignored_work;
use super::survey::{ignored_changes, survey_checkout, unfinished_operation};
use super::{Checkout, CheckoutPolicy};
use crate::command::git::Git;
use crate::command::status::CheckoutStatus;
use crate::error::Result;
use crate::folders;
use crate::lock::FileLock;
use crate::repository::source::SourceCheckout;

/// How many idle checkouts are kept for reuse, over all repositories.
const MAX_IDLE: usize = 8;
/// How many finished checkouts of one repository are kept for review, though their work is on branches.
const MAX_FINISHED: usize = 8;

/// Describes a checkout on disk.
pub struct CheckoutSummary {
    /// The checkout's top-level folder.
    pub folder: PathBuf,
    /// The session that owns the checkout, or `None` if it is idle.
    pub session: Option<String>,
    /// The checkout that this one was created from, if known.
    pub main_checkout: Option<PathBuf>,
    /// When the checkout was last assigned or released.
    pub last_used: SystemTime,
}

/// The mode of [`remove_checkout`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckoutRemoval {
    /// Only reports what [`Self::UnlessItHasWork`] would free.
    DryRun,
    /// Keeps a checkout that holds work which no branch has.
    UnlessItHasWork,
    /// Removes the checkout even if it holds such work.
    Forced,
}

/// Lists every checkout.
pub fn all_checkouts(git: &Git) -> Vec<CheckoutSummary> {
    let checkouts = git.home().join(CHECKOUTS_FOLDER);
    let mut all = Vec::new();
    for folder in folders::entries(&checkouts.canonicalize().unwrap_or(checkouts)) {
        let Some(record_folder) = record_folder_of(git, &folder).filter(|_| folder.is_dir()) else {
            continue;
        };
        let (session, main_checkout) = match CheckoutRecord::read(&record_folder) {
            Ok(Some(record)) => {
                (record.session().map(SessionId::to_string), Some(record.main_checkout))
            }
            // A linked worktree is named after its session.
            _ => (folder.file_name().map(|name| name.to_string_lossy().into()), None),
        };
        let last_used = modified(&record_folder.join(RECORD_FILE)).max(modified(&folder));
        all.push(CheckoutSummary { folder, session, main_checkout, last_used });
    }
    all
}

/// Removes the checkout that `summary` describes, and returns the bytes freed. Returns `None` if the
/// checkout is kept, as when it is in use or has been reassigned.
pub async fn remove_checkout(
    git: &Git,
    summary: &CheckoutSummary,
    removal: CheckoutRemoval,
) -> Result<Option<u64>> {
    let Some(record_folder) = record_folder_of(git, &summary.folder) else { return Ok(None) };
    if CheckoutRecord::read(&record_folder)?.is_none() {
        return remove_linked_worktree(git, &summary.folder, removal).await;
    }

    let Some(checkout) = Checkout::try_lock(git, &record_folder).await? else { return Ok(None) };
    let is_same = checkout.record.session().map(SessionId::as_str) == summary.session.as_deref();
    if !is_same
        || checkout.has_visitors().await
        || removal != CheckoutRemoval::Forced && holds_unpublished_work(&checkout).await
    {
        return Ok(None);
    }

    let folder = summary.folder.clone();
    let size = git
        .run_blocking("measure a worktree", move || {
            Ok(folders::disk_usage(&folder) + folders::disk_usage(&record_folder))
        })
        .await?;
    if removal != CheckoutRemoval::DryRun {
        checkout.discard().await?;
    }
    Ok(Some(size))
}

async fn remove_linked_worktree(
    git: &Git,
    folder: &Path,
    removal: CheckoutRemoval,
) -> Result<Option<u64>> {
    let linked = SourceCheckout::discover(git, folder)
        .await
        .ok()
        .filter(|linked| linked.top == folder && linked.git_folder != linked.common_folder);

    if removal != CheckoutRemoval::Forced {
        let Some(linked) = &linked else { return Ok(None) };
        let status = linked.status().await;
        let has_no_work = |status: CheckoutStatus| {
            let has_ignored_work =
                status.ignored.iter().any(|path| IgnoredKind::classify(path) == IgnoredKind::Other);
            status.is_clean() && status.branch.is_some() && !has_ignored_work
        };
        let has_submodules = linked.git_folder.join("modules").exists();
        if has_submodules || !status.is_ok_and(has_no_work) {
            return Ok(None);
        }
    }

    let parts = Vec::from_iter(
        [folder.to_owned()].into_iter().chain(linked.map(|linked| linked.git_folder)),
    );
    let removing = move || {
        let size = parts.iter().map(|part| folders::disk_usage(part)).sum();
        if removal != CheckoutRemoval::DryRun {
            parts.iter().try_for_each(|part| folders::remove(part))?;
        }
        Ok(Some(size))
    };
    git.run_blocking("remove a worktree", removing).await
}

/// Whether removing the checkout would lose more than caches. True if git cannot tell.
pub(crate) async fn holds_unpublished_work(checkout: &Checkout) -> bool {
    let Some(assignment) = &checkout.record.assignment else { return false };
    find_unpublished_work(checkout, assignment).await.unwrap_or(true)
}

async fn find_unpublished_work(
    checkout: &Checkout,
    assignment: &CheckoutAssignment,
) -> Result<bool> {
    let survey = survey_checkout(checkout).await?;
    let status = &survey.status;
    let has_new_commits = status.head.as_ref() != Some(&assignment.published_head);
    let has_new_changes = !status.is_clean()
        && survey.changes_fingerprint(&checkout.folder) != assignment.initial_changes;
    if has_new_commits
        || has_new_changes
        || unfinished_operation(checkout, status).is_some()
        || survey.has_work_in_submodules(&checkout.folder, assignment)
    {
        return Ok(true);
    }

    let scope = FingerprintScope { policy: CheckoutPolicy::Reuse, has_setup: false };
    let ignored = ignored_changes(checkout, &survey, scope).await?;
    if !collect_ignored_work(checkout, &survey, ignored.work, &[]).is_empty()
        || !checkout.new_references(&assignment.worktree.branch).await?.is_empty()
    {
        return Ok(true);
    }

    // If the source lacks the branch's tip, this checkout has the only copy of the commits.
    let source = SourceCheckout::discover(&checkout.git, &assignment.worktree.repository).await?;
    let repository = checkout.git.command_in(&source.top);
    Ok(!repository.succeeds(&["cat-file", "-e", &assignment.branch_tip]).await)
}

/// Removes what a crash left half removed, and idle checkouts whose repository is gone.
pub(crate) async fn clear_leftovers(git: &Git) {
    let is_leftover = |record_folder: &PathBuf| match CheckoutRecord::read(record_folder) {
        Ok(Some(record)) => {
            !folders::exists(&checkout_folder_of(git, record_folder))
                || record.assignment.is_none() && !record.main_checkout.exists()
        }
        Ok(None) => record_folder.is_dir(),
        Err(_) => false,
    };
    // Release 0.1.0 appended a second id to a checkout's name before removing the checkout.
    let is_id = |part: Option<&OsStr>| {
        part.and_then(OsStr::to_str).is_some_and(|id| {
            id.len() == 10
                && id.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        })
    };

    let mut trash = folders::entries(&git.home().join(CHECKOUTS_FOLDER));
    trash.retain(|path| is_id(path.file_stem()) && is_id(path.extension()) && path.is_dir());
    let mut locks = Vec::new();
    let record_folders = folders::entries(&git.home().join(RECORDS_FOLDER));
    for record_folder in record_folders.iter().filter(|record_folder| is_leftover(record_folder)) {
        let Ok(_pool) = lock_pool(git).await else { return };
        if let Ok(Some(lock)) = FileLock::try_acquire(&record_folder.join(LOCK_FILE)).await
            && is_leftover(record_folder)
        {
            locks.push(lock);
            if record_folder.join(RECORD_FILE).exists() {
                trash.push(checkout_folder_of(git, record_folder));
            }
            trash.push(record_folder.clone());
        }
    }

    if !trash.is_empty() {
        let removing = move || trash.iter().try_for_each(|path| folders::remove(path));
        let _ = git.run_blocking("remove a worktree", removing).await;
    }
}

/// Removes the oldest idle checkouts that are over the limit.
pub(crate) async fn trim_idle(git: &Git) {
    trim(git, MAX_IDLE, |record| record.assignment.is_none()).await;
}

/// Removes the oldest finished checkouts of `main_checkout` that are over the limit, unless they hold
/// unpublished work.
pub(crate) async fn trim_finished(git: &Git, main_checkout: &Path) {
    let is_finished = |record: &CheckoutRecord| {
        record.main_checkout == main_checkout
            && record.assignment.as_ref().is_some_and(|assignment| assignment.is_finished)
    };
    trim(git, MAX_FINISHED, is_finished).await;
}

async fn trim(git: &Git, limit: usize, is_counted: impl Fn(&CheckoutRecord) -> bool) {
    let mut counted = records(git);
    counted.retain(|(_, record)| is_counted(record));
    if counted.len() <= limit {
        return;
    }

    // A checkout that is being prepared has no assignment yet, but is locked and so not counted.
    let mut unused = Vec::new();
    for (record_folder, _) in counted {
        if let Ok(Some(_)) = FileLock::try_acquire(&record_folder.join(LOCK_FILE)).await {
            unused.push(record_folder);
        }
    }

    unused.sort_by_key(|record_folder| Reverse(modified(&record_folder.join(RECORD_FILE))));
    for record_folder in unused.iter().skip(limit) {
        let Ok(Some(mut checkout)) = Checkout::try_lock(git, record_folder).await else { continue };
        if !is_counted(&checkout.record) || checkout.has_visitors().await {
            continue;
        }
        if !holds_unpublished_work(&checkout).await {
            let _ = checkout.discard().await;
        } else if let Some(assignment) = &mut checkout.record.assignment {
            // Clearing the flag keeps later trims from inspecting the checkout again.
            assignment.is_finished = false;
            let _ = checkout.save().await;
        }
    }
}

fn modified(path: &Path) -> SystemTime {
    path.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}
