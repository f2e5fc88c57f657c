//! Which checkout a session gets, and giving it up again.
//!
//! The checkout `worktrees/NAME` has its record, its lock and its borrowed objects in `checkouts/NAME`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_core::{SessionId, Worktree};
use troupe_process::deadline::timeout;

use super::record::{CheckoutRecord, RECORD_FILE};
use crate::command::GitCommand;
use crate::error::{Result, cannot};
use crate::lock::FileLock;
use crate::{Git, folders};

pub(super) const CHECKOUTS_FOLDER: &str = "worktrees";
pub(super) const RECORDS_FOLDER: &str = "checkouts";
pub(super) const LOCK_FILE: &str = "lock";
const VISITORS_FILE: &str = "visitors";
/// How long to wait for the git that a crashed process left running.
const ORPHAN_WAIT: Duration = Duration::from_secs(3);

/// A checkout, locked.
pub struct Checkout {
    pub(super) git: Git,
    pub(super) folder: PathBuf,
    pub(super) record_folder: PathBuf,
    pub(super) record: CheckoutRecord,
    /// Whether an earlier use has left files in it.
    pub(super) is_reused: bool,
    lock: FileLock,
}

impl Checkout {
    /// Takes an idle checkout for `worktree`, or else makes an empty one. If `session` has been given one
    /// before, and has no work there, it gets that.
    pub async fn claim(
        git: &Git,
        worktree: &Worktree,
        session: Option<&SessionId>,
    ) -> Result<Self> {
        let record_folders = git.private_folder(RECORDS_FOLDER)?;
        let checkouts = git.private_folder(CHECKOUTS_FOLDER)?;
        let is_free = |record: &CheckoutRecord| {
            record.main_checkout == worktree.main_checkout()
                && record.session().is_none_or(|owner| Some(owner) == session)
        };
        if let Some(record_folder) = record_folder_of(git, &worktree.folder)
            && CheckoutRecord::read(&record_folder).ok().flatten().as_ref().is_some_and(is_free)
        {
            let _ = timeout(ORPHAN_WAIT, FileLock::take(&record_folder.join(LOCK_FILE))).await;
        }
        super::cleanup::clear_leftovers(git).await;
        let _pool = lock_pool(git).await?;
        let mut free = records(git);
        free.retain(|(_, record)| is_free(record));
        free.sort_by_key(|(record_folder, record)| {
            let has_same_setup =
                record.setup.as_ref().is_some_and(|setup| setup.command == worktree.setup);
            (
                record.session().is_none(),
                record_folder.file_name() != worktree.folder.file_name(),
                !has_same_setup,
            )
        });
        for (record_folder, _) in free {
            if let Ok(Some(checkout)) = Self::try_lock(git, &record_folder).await
                && is_free(&checkout.record)
                && checkout.folder.is_dir()
                && !checkout.has_visitors().await
            {
                return Ok(checkout);
            }
        }
        let is_unused = |name: &&SessionId| {
            [&record_folders, &checkouts]
                .iter()
                .all(|folder| !folders::exists(&folder.join(name.as_str())))
        };
        let name = session.filter(is_unused).cloned().unwrap_or_else(SessionId::random);
        let record =
            CheckoutRecord { main_checkout: worktree.main_checkout().into(), ..Default::default() };
        let checkout = Self::create(git, name.as_str(), record).await?;
        std::fs::create_dir(&checkout.folder).map_err(cannot("make a worktree's folder"))?;
        Ok(checkout)
    }

    /// The pool must be locked.
    pub(super) async fn create(git: &Git, name: &str, record: CheckoutRecord) -> Result<Self> {
        let record_folder = git.private_folder(RECORDS_FOLDER)?.join(name);
        std::fs::create_dir_all(&record_folder).map_err(cannot("make a worktree's record"))?;
        let lock = FileLock::take(&record_folder.join(LOCK_FILE)).await?;
        let folder = git.private_folder(CHECKOUTS_FOLDER)?.join(name);
        let checkout =
            Self { git: git.clone(), folder, record_folder, record, is_reused: false, lock };
        checkout.save().await?;
        Ok(checkout)
    }

    /// The checkout whose record is in `record_folder`, unless someone holds it.
    pub(super) async fn try_lock(git: &Git, record_folder: &Path) -> Result<Option<Self>> {
        match FileLock::try_take(&record_folder.join(LOCK_FILE)).await? {
            Some(lock) => Self::locked(git, record_folder, lock),
            None => Ok(None),
        }
    }

    /// The checkout at `folder`, if it is `session`'s.
    pub(super) async fn assigned(
        git: &Git,
        folder: &Path,
        session: &SessionId,
    ) -> Result<Option<Self>> {
        let Some(record_folder) = record_folder_of(git, folder).filter(|_| folder.is_dir()) else {
            return Ok(None);
        };
        let is_own = |record: &CheckoutRecord| record.session() == Some(session);
        if !CheckoutRecord::read(&record_folder)?.as_ref().is_some_and(is_own) {
            return Ok(None);
        }
        let lock = FileLock::take(&record_folder.join(LOCK_FILE)).await?;
        Ok(Self::locked(git, &record_folder, lock)?.filter(|checkout| is_own(&checkout.record)))
    }

    fn locked(git: &Git, record_folder: &Path, lock: FileLock) -> Result<Option<Self>> {
        let Some(record) = CheckoutRecord::read(record_folder)? else { return Ok(None) };
        let folder = folder_of(git, record_folder);
        Ok(Some(Self {
            git: git.clone(),
            folder,
            record_folder: record_folder.into(),
            record,
            is_reused: true,
            lock,
        }))
    }

    /// Whether a session other than its own is open in it.
    pub(super) async fn has_visitors(&self) -> bool {
        let file = self.record_folder.join(VISITORS_FILE);
        file.exists() && matches!(FileLock::try_take(&file).await, Ok(None))
    }

    /// Its top.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Git there, which may write nothing else.
    pub(crate) fn command(&self) -> GitCommand {
        let command = self.git.at(&self.folder).writing(&self.folder).holding(&self.lock);
        command.env("GIT_CEILING_DIRECTORIES", self.folder.parent().unwrap_or(&self.folder))
    }

    pub(super) fn git_folder(&self) -> PathBuf {
        self.folder.join(".git")
    }

    /// No command of the agent's is running, so a lock was left by a git that was killed.
    pub(super) fn clear_stale_locks(&self) -> Result<()> {
        let git_folder = self.git_folder();
        let references = folders::walk(&git_folder.join("refs")).into_iter().flatten();
        let mut files = folders::entries(&git_folder)
            .into_iter()
            .chain(references.map(|entry| entry.into_path()));
        files
            .try_for_each(|file| {
                match file.extension().is_some_and(|extension| extension == "lock") {
                    true => folders::remove(&file),
                    false => Ok(()),
                }
            })
            .map_err(cannot("clear git's locks"))
    }

    pub(super) async fn save(&self) -> Result<()> {
        let record = self.record.clone();
        let record_folder = self.record_folder.clone();
        self.git.blocking("write a worktree's record", move || record.write(&record_folder)).await
    }

    /// Lets another session have it. All its work must be elsewhere.
    pub(crate) async fn release(mut self) -> Result<()> {
        if self.record.assignment.take().is_some() {
            self.save().await?;
        }
        let git = self.git.clone();
        drop(self);
        super::cleanup::trim_idle(&git).await;
        Ok(())
    }

    /// Removes all its files. They are moved first, so that a crash cannot leave half of them to be used.
    pub(super) async fn empty(&mut self) -> Result<()> {
        self.record.setup = None;
        self.record.ignored.clear();
        self.is_reused = false;
        self.save().await?;
        let folder = self.folder.clone();
        let waste = self.record_folder.join("waste");
        let emptying = move || {
            folders::rename(&folder, &waste)?;
            std::fs::create_dir(&folder)?;
            folders::remove(&waste)
        };
        self.git.blocking("clear a worktree's folder", emptying).await
    }

    /// Removes it. Whatever a crash leaves of it has no record or no folder, and is cleared by the next claim.
    pub(super) async fn discard(self) -> Result<()> {
        let folder = self.folder.clone();
        let record_folder = self.record_folder.clone();
        let removing = move || {
            if folders::exists(&folder) {
                folders::rename(&folder, &record_folder.join("waste"))?;
            }
            folders::remove(&record_folder.join(RECORD_FILE))?;
            folders::remove(&record_folder.join("waste"))?;
            folders::remove(&record_folder)
        };
        self.git.blocking("remove a worktree", removing).await
    }
}

/// Keeps a checkout from being removed or reused while a session that does not own it is open there.
pub struct CheckoutVisit {
    _lock: FileLock,
}

impl CheckoutVisit {
    /// A visit to the checkout that `path` is in, if it is in one.
    pub async fn begin(git: &Git, path: &Path) -> Option<Self> {
        let file = record_folder_of(git, path)?.join(VISITORS_FILE);
        Some(Self { _lock: FileLock::try_share(&file).await.ok()?? })
    }
}

/// Held while a checkout is chosen or gets its first record.
pub(super) async fn lock_pool(git: &Git) -> Result<FileLock> {
    FileLock::take(&git.private_folder(RECORDS_FOLDER)?.join(".lock")).await
}

/// The folder of each record that can be read, and the record.
pub(super) fn records(git: &Git) -> Vec<(PathBuf, CheckoutRecord)> {
    let record_folders = folders::entries(&git.home().join(RECORDS_FOLDER)).into_iter();
    let read = |record_folder: PathBuf| {
        Some((record_folder.clone(), CheckoutRecord::read(&record_folder).ok()??))
    };
    record_folders.filter_map(read).collect()
}

pub(super) fn folder_of(git: &Git, record_folder: &Path) -> PathBuf {
    let checkouts = git.home().join(CHECKOUTS_FOLDER);
    checkouts
        .canonicalize()
        .unwrap_or(checkouts)
        .join(record_folder.file_name().unwrap_or_default())
}

/// The folder for the record of the checkout that `path` is in.
pub(super) fn record_folder_of(git: &Git, path: &Path) -> Option<PathBuf> {
    let checkouts = git.home().join(CHECKOUTS_FOLDER).canonicalize().ok()?;
    let name = path.strip_prefix(checkouts).ok()?.iter().next()?;
    let record_folders = git.home().join(RECORDS_FOLDER);
    Some(record_folders.canonicalize().unwrap_or(record_folders).join(name))
}

/// The folder that holds the objects which the checkout at `folder` borrows.
pub fn borrowed_objects(git: &Git, folder: &Path) -> Option<PathBuf> {
    Some(record_folder_of(git, folder)?.join("borrowed"))
}

/// Whether `path` is in a checkout that has been freed, or given to another session, since `last_used`.
pub fn has_changed_hands(git: &Git, path: &Path, last_used: SystemTime) -> bool {
    let record = record_folder_of(git, path)
        .and_then(|record_folder| CheckoutRecord::read(&record_folder).ok()?);
    record.is_some_and(|record| {
        record.assignment.is_none_or(|assignment| assignment.since > last_used)
    })
}
