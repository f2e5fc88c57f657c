//! Removing checkouts: what a crash left, those past a limit, and those that the user names.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::SessionId;

use super::ignored::{IgnoredKind, IgnoredWatch};
use super::pool::{
    CHECKOUTS_FOLDER, LOCK_FILE, RECORDS_FOLDER, folder_of, lock_pool, record_folder_of, records,
};
use super::record::{CheckoutRecord, RECORD_FILE};
use super::{Checkout, Retention};
use crate::error::Result;
use crate::lock::FileLock;
use crate::status::CheckoutStatus;
use crate::{Git, SourceCheckout, folders};

/// How many checkouts wait for reuse, in all.
const MOST_IDLE: usize = 8;
/// How many of one repository's stay for a person to look at, though their branches have all their work.
const MOST_FINISHED: usize = 8;

/// A checkout that is on the disk.
pub struct CheckoutSummary {
    /// Its top.
    pub folder: PathBuf,
    /// The name of the session that has it, unless it is idle.
    pub session: Option<String>,
    /// The checkout that it was made from, if that is known.
    pub main_checkout: Option<PathBuf>,
    /// When it was last given out or given up.
    pub last_used: SystemTime,
}

/// How far [`remove_checkout`] goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckoutRemoval {
    /// It only tells what [`Self::UnlessItHasWork`] would free.
    DryRun,
    /// It leaves one that holds anything which no branch has.
    UnlessItHasWork,
    /// It removes that too.
    Forced,
}

/// Every checkout.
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

/// Removes the checkout that `summary` describes, and gives the room that it took. One that has been given
/// to another session since, or that someone is using, stays.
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
        || removal != CheckoutRemoval::Forced && checkout.holds_unpublished_work().await
    {
        return Ok(None);
    }
    let folder = summary.folder.clone();
    let size = git
        .blocking("measure a worktree", move || {
            Ok(folders::size(&folder) + folders::size(&record_folder))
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
    let linked = SourceCheckout::of(git, folder)
        .await
        .ok()
        .filter(|linked| linked.top == folder && linked.git_folder != linked.common_folder);
    if removal != CheckoutRemoval::Forced {
        let Some(linked) = &linked else { return Ok(None) };
        let status = linked.status().await;
        let has_no_work = |status: CheckoutStatus| {
            let has_ignored_work =
                status.ignored.iter().any(|path| IgnoredKind::of(path) == IgnoredKind::Other);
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
        let size = parts.iter().map(|part| folders::size(part)).sum();
        if removal != CheckoutRemoval::DryRun {
            parts.iter().try_for_each(|part| folders::remove(part))?;
        }
        Ok(Some(size))
    };
    git.blocking("remove a worktree", removing).await
}

impl Checkout {
    /// Whether removing it would lose anything but caches. If git cannot tell, it would.
    pub(super) async fn holds_unpublished_work(&self) -> bool {
        let Some(assignment) = &self.record.assignment else { return false };
        let looking = async {
            let survey = self.survey().await?;
            let status = &survey.status;
            let watch = IgnoredWatch { retention: Retention::Reuse, has_setup: false };
            let has_work = status.head.as_ref() != Some(&assignment.published_head)
                || self.unfinished_operation(status).is_some()
                || !status.is_clean()
                    && survey.changes_fingerprint(&self.folder) != assignment.initial_changes
                || survey.has_work_in_submodules(&self.folder, assignment)
                || !self
                    .ignored_work(&survey, self.ignored_changes(&survey, watch).await?.work, &[])
                    .is_empty()
                || !self.new_references(&assignment.worktree.branch).await?.is_empty();
            // Without its source, this is the only copy of its commits.
            let source = SourceCheckout::of(&self.git, &assignment.worktree.repository).await?;
            let is_published = self
                .git
                .at(&source.top)
                .succeeds(&["cat-file", "-e", &assignment.branch_tip])
                .await;
            Result::<bool>::Ok(has_work || !is_published)
        };
        looking.await.unwrap_or(true)
    }
}

/// Removes what a crash left half removed, and idle checkouts whose repository is gone.
pub(super) async fn clear_leftovers(git: &Git) {
    let is_leftover = |record_folder: &PathBuf| match CheckoutRecord::read(record_folder) {
        Ok(Some(record)) => {
            !folders::exists(&folder_of(git, record_folder))
                || record.assignment.is_none() && !record.main_checkout.exists()
        }
        Ok(None) => record_folder.is_dir(),
        Err(_) => false,
    };
    // Release 0.1.0 added a second id to a checkout's name before it removed that.
    let is_id = |part: Option<&OsStr>| {
        part.and_then(OsStr::to_str).is_some_and(|id| {
            id.len() == 10
                && id.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        })
    };
    let mut waste = folders::entries(&git.home().join(CHECKOUTS_FOLDER));
    waste.retain(|path| is_id(path.file_stem()) && is_id(path.extension()) && path.is_dir());
    let mut locks = Vec::new();
    for record_folder in folders::entries(&git.home().join(RECORDS_FOLDER))
        .iter()
        .filter(|record_folder| is_leftover(record_folder))
    {
        let Ok(_pool) = lock_pool(git).await else { return };
        if let Ok(Some(lock)) = FileLock::try_take(&record_folder.join(LOCK_FILE)).await
            && is_leftover(record_folder)
        {
            locks.push(lock);
            let has_record = record_folder.join(RECORD_FILE).exists();
            waste.extend(has_record.then(|| folder_of(git, record_folder)));
            waste.push(record_folder.clone());
        }
    }
    if !waste.is_empty() {
        let removing = move || waste.iter().try_for_each(|path| folders::remove(path));
        let _ = git.blocking("remove a worktree", removing).await;
    }
}

/// Removes the idle checkouts that have waited longest, past the limit.
pub(super) async fn trim_idle(git: &Git) {
    trim(git, MOST_IDLE, |record| record.assignment.is_none()).await;
}

/// The same for the finished checkouts of `main_checkout`, but for those that hold more than their branch.
pub(super) async fn trim_finished(git: &Git, main_checkout: &Path) {
    let is_finished = |record: &CheckoutRecord| {
        record.main_checkout == main_checkout
            && record.assignment.as_ref().is_some_and(|assignment| assignment.is_finished)
    };
    trim(git, MOST_FINISHED, is_finished).await;
}

async fn trim(git: &Git, most: usize, counts: impl Fn(&CheckoutRecord) -> bool) {
    let mut counted = records(git);
    counted.retain(|(_, record)| counts(record));
    if counted.len() <= most {
        return;
    }
    // One that is being prepared has no assignment yet, and is not waiting.
    let mut unused = Vec::new();
    for (record_folder, _) in counted {
        if let Ok(Some(_)) = FileLock::try_take(&record_folder.join(LOCK_FILE)).await {
            unused.push(record_folder);
        }
    }
    unused.sort_by_key(|record_folder| Reverse(modified(&record_folder.join(RECORD_FILE))));
    for record_folder in unused.iter().skip(most) {
        let Ok(Some(mut checkout)) = Checkout::try_lock(git, record_folder).await else { continue };
        if !counts(&checkout.record) || checkout.has_visitors().await {
            continue;
        } else if !checkout.holds_unpublished_work().await {
            let _ = checkout.discard().await;
        } else if let Some(assignment) = &mut checkout.record.assignment {
            // So that it is not looked through again each time.
            assignment.is_finished = false;
            let _ = checkout.save().await;
        }
    }
}

fn modified(path: &Path) -> SystemTime {
    path.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}
