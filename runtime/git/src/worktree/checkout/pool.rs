//! Where checkouts and their records are kept, and the locks that guard them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::record::CheckoutRecord;
use crate::command::git::Git;
use crate::error::Result;
use crate::folders;
use crate::lock::FileLock;

pub(crate) const CHECKOUTS_FOLDER: &str = "worktrees";
pub(crate) const RECORDS_FOLDER: &str = "checkouts";
pub(crate) const LOCK_FILE: &str = "lock";
pub(crate) const VISITORS_FILE: &str = "visitors";

/// Keeps a checkout from being removed or reused while a session that does not own it is open there.
pub struct CheckoutUseGuard {
    _lock: FileLock,
}

impl CheckoutUseGuard {
    /// Takes a shared lock on the checkout that contains `path`, if there is one.
    pub async fn acquire(git: &Git, path: &Path) -> Option<Self> {
        let file = record_folder_of(git, path)?.join(VISITORS_FILE);
        Some(Self { _lock: FileLock::try_acquire_shared(&file).await.ok()?? })
    }
}

/// Takes the lock that is held while a checkout is chosen or gets its first record.
pub(crate) async fn lock_pool(git: &Git) -> Result<FileLock> {
    FileLock::acquire(&git.private_folder(RECORDS_FOLDER)?.join(".lock")).await
}

/// Lists every readable record, with its folder.
pub(crate) fn records(git: &Git) -> Vec<(PathBuf, CheckoutRecord)> {
    let mut records = Vec::new();
    for record_folder in folders::entries(&git.home().join(RECORDS_FOLDER)) {
        if let Ok(Some(record)) = CheckoutRecord::read(&record_folder) {
            records.push((record_folder, record));
        }
    }
    records
}

pub(crate) fn checkout_folder_of(git: &Git, record_folder: &Path) -> PathBuf {
    let checkouts = git.home().join(CHECKOUTS_FOLDER);
    checkouts
        .canonicalize()
        .unwrap_or(checkouts)
        .join(record_folder.file_name().unwrap_or_default())
}

/// The folder for the record of the checkout that `path` is in.
pub(crate) fn record_folder_of(git: &Git, path: &Path) -> Option<PathBuf> {
    let checkouts = git.home().join(CHECKOUTS_FOLDER).canonicalize().ok()?;
    let name = path.strip_prefix(checkouts).ok()?.iter().next()?;
    let record_folders = git.home().join(RECORDS_FOLDER);
    Some(record_folders.canonicalize().unwrap_or(record_folders).join(name))
}

/// The folder that holds the objects which the checkout at `folder` borrows.
pub fn borrowed_objects_root(git: &Git, folder: &Path) -> Option<PathBuf> {
    Some(record_folder_of(git, folder)?.join("borrowed"))
}

/// Whether `path` is in a checkout that has been freed, or given to another session, since `last_used`.
pub fn is_reassigned_since(git: &Git, path: &Path, last_used: SystemTime) -> bool {
    let record = record_folder_of(git, path)
        .and_then(|record_folder| CheckoutRecord::read(&record_folder).ok()?);
    record.is_some_and(|record| {
        record.assignment.is_none_or(|assignment| assignment.since > last_used)
    })
}
