//! A locked checkout: claiming one from the pool, and releasing it.
//!
//! The checkout `worktrees/NAME` has its record, its lock and its borrowed objects in `checkouts/NAME`.

pub(crate) mod cleanup;
pub(crate) mod ignored;
pub(crate) mod index;
pub(crate) mod migrate;
pub(crate) mod pool;
pub(crate) mod populate;
pub(crate) mod publish;
pub(crate) mod record;
pub(crate) mod repository_copy;
pub(crate) mod set_aside;
pub(crate) mod staging;
pub(crate) mod survey;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use troupe_core::{Digest, SessionId, Worktree};
use troupe_process::deadline::timeout;

use self::cleanup::{clear_leftovers, trim_idle};
use self::pool::{
    CHECKOUTS_FOLDER, LOCK_FILE, RECORDS_FOLDER, VISITORS_FILE, checkout_folder_of, lock_pool,
    record_folder_of, records,
};
use self::record::{CheckoutRecord, RECORD_FILE};
use crate::command::git::Git;
use crate::command::runner::GitCommand;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::lock::FileLock;

/// Lists the references that the agent did not create.
pub(crate) const KNOWN_REFERENCES: &str = "references";
/// In a session's folder, holds a sub-agent's commits on top of its parent's changes, for a follow-up.
pub(crate) const BUNDLE_FILE: &str = "worktree.bundle";
/// How long to wait for the git that a crashed process left running.
const ORPHAN_WAIT: Duration = Duration::from_secs(3);

/// A predicate on canonical paths in the source checkout.
pub type PathFilter = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// What happens to a checkout when its session stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckoutPolicy {
    /// The checkout is kept for review if the agent changed anything.
    KeepIfChanged,
    /// The checkout returns to the pool once all its work is saved elsewhere.
    Reuse,
}

/// A checkout, locked for as long as this value lives.
pub struct Checkout {
    pub(crate) git: Git,
    pub(crate) folder: PathBuf,
    pub(crate) record_folder: PathBuf,
    pub(crate) record: CheckoutRecord,
    /// Whether the folder holds files from an earlier use.
    pub(crate) is_reused: bool,
    lock: FileLock,
}

impl Checkout {
    /// Claims an idle checkout for `worktree`, or creates an empty one. Prefers a checkout that is already
    /// assigned to `session`, then the worktree's earlier folder, then one with the same setup command.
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
            let _ = timeout(ORPHAN_WAIT, FileLock::acquire(&record_folder.join(LOCK_FILE))).await;
        }

        clear_leftovers(git).await;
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
        std::fs::create_dir(&checkout.folder).map_err(failed_to("make a worktree's folder"))?;
        Ok(checkout)
    }

    /// Creates a checkout's record. The caller must hold the pool's lock.
    pub(crate) async fn create(git: &Git, name: &str, record: CheckoutRecord) -> Result<Self> {
        let record_folder = git.private_folder(RECORDS_FOLDER)?.join(name);
        std::fs::create_dir_all(&record_folder).map_err(failed_to("make a worktree's record"))?;
        let lock = FileLock::acquire(&record_folder.join(LOCK_FILE)).await?;
        let folder = git.private_folder(CHECKOUTS_FOLDER)?.join(name);
        let checkout =
            Self { git: git.clone(), folder, record_folder, record, is_reused: false, lock };
        checkout.save().await?;
        Ok(checkout)
    }

    /// Locks the checkout whose record is in `record_folder`. Returns `None` if it is already locked.
    pub(crate) async fn try_lock(git: &Git, record_folder: &Path) -> Result<Option<Self>> {
        match FileLock::try_acquire(&record_folder.join(LOCK_FILE)).await? {
            Some(lock) => Self::from_lock(git, record_folder, lock),
            None => Ok(None),
        }
    }

    /// Locks the checkout at `folder`, if it is assigned to `session`.
    pub(crate) async fn lock_assigned(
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
        let lock = FileLock::acquire(&record_folder.join(LOCK_FILE)).await?;
        Ok(Self::from_lock(git, &record_folder, lock)?.filter(|checkout| is_own(&checkout.record)))
    }

    fn from_lock(git: &Git, record_folder: &Path, lock: FileLock) -> Result<Option<Self>> {
        let Some(record) = CheckoutRecord::read(record_folder)? else { return Ok(None) };
        let folder = checkout_folder_of(git, record_folder);
        Ok(Some(Self {
            git: git.clone(),
            folder,
            record_folder: record_folder.into(),
            record,
            is_reused: true,
            lock,
        }))
    }

    /// Whether a session other than the owner is open in the checkout.
    pub(crate) async fn has_visitors(&self) -> bool {
        let file = self.record_folder.join(VISITORS_FILE);
        file.exists() && matches!(FileLock::try_acquire(&file).await, Ok(None))
    }

    /// The checkout's top-level folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns a git command that may write only this checkout.
    pub(crate) fn command(&self) -> GitCommand {
        let command =
            self.git.command_in(&self.folder).allow_writes(&self.folder).with_lock(&self.lock);
        command.env("GIT_CEILING_DIRECTORIES", self.folder.parent().unwrap_or(&self.folder))
    }

    pub(crate) fn git_folder(&self) -> PathBuf {
        self.folder.join(".git")
    }

    /// The folder for the borrowed objects of the repository at `path` in the checkout.
    pub(crate) fn borrowed_objects_folder(&self, path: &Path) -> PathBuf {
        let name = Digest::of(path.as_os_str().as_encoded_bytes()).to_string();
        self.record_folder.join("borrowed").join(&name[..16])
    }

    /// Lists the checkout's references as pairs of commit and name.
    pub(crate) async fn references(&self) -> Result<Vec<(String, String)>> {
        let args = ["for-each-ref", "--format=%(objectname) %(refname)"];
        let listed = self.command().run(&args).await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(commit, name)| (commit.into(), name.into())).collect())
    }

    /// Reads the `COMMIT NAME` lines of the references that came from the source or were published to it.
    pub(crate) fn known_references(&self) -> HashSet<String> {
        let known =
            std::fs::read_to_string(self.record_folder.join(KNOWN_REFERENCES)).unwrap_or_default();
        known.lines().map(Into::into).collect()
    }

    /// Lists the branches, tags and stash that the agent created or moved, except `own_branch`.
    pub(crate) async fn new_references(&self, own_branch: &str) -> Result<Vec<(String, String)>> {
        let known = self.known_references();
        let mut references = self.references().await?;
        references.retain(|(commit, name)| {
            ["refs/heads/", "refs/tags/", "refs/stash"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
                && name.strip_prefix("refs/heads/") != Some(own_branch)
                && !known.contains(&format!("{commit} {name}"))
        });
        Ok(references)
    }
    pub(crate) fn add_known_references(&self, lines: impl Iterator<Item = String>) -> Result<()> {
        let mut known = self.known_references();
        known.extend(lines);
        let text = String::from_iter(known.iter().flat_map(|line| [line, "\n"]));
        folders::replace(&self.record_folder.join(KNOWN_REFERENCES), text.as_bytes())
            .map_err(failed_to("write a worktree's record"))
    }

    /// Removes git's lock files. No agent command is running, so a killed git must have left them.
    pub(crate) fn clear_stale_locks(&self) -> Result<()> {
        let git_folder = self.git_folder();
        let references = folders::walk(&git_folder.join("refs")).into_iter().flatten();
        let mut files = folders::entries(&git_folder);
        files.extend(references.map(|entry| entry.into_path()));
        for file in files {
            if file.extension().is_some_and(|extension| extension == "lock") {
                folders::remove(&file).map_err(failed_to("clear git's locks"))?;
            }
        }
        Ok(())
    }

    pub(crate) async fn save(&self) -> Result<()> {
        let record = self.record.clone();
        let record_folder = self.record_folder.clone();
        self.git
            .run_blocking("write a worktree's record", move || record.write(&record_folder))
            .await
    }

    /// Returns the checkout to the pool. All its work must be saved elsewhere.
    pub(crate) async fn release(mut self) -> Result<()> {
        if self.record.assignment.take().is_some() {
            self.save().await?;
        }
        let git = self.git.clone();
        drop(self);
        trim_idle(&git).await;
        Ok(())
    }

    /// Removes all the checkout's files. They are moved away first, so a crash cannot leave some in use.
    pub(crate) async fn empty(&mut self) -> Result<()> {
        self.record.setup = None;
        self.record.ignored.clear();
        self.is_reused = false;
        self.save().await?;
        let folder = self.folder.clone();
        let trash = self.record_folder.join("waste");
        let emptying = move || {
            folders::rename(&folder, &trash)?;
            std::fs::create_dir(&folder)?;
            folders::remove(&trash)
        };
        self.git.run_blocking("clear a worktree's folder", emptying).await
    }

    /// Removes the checkout. What a crash leaves behind lacks a record or a folder, and the next claim clears it.
    pub(crate) async fn discard(self) -> Result<()> {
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
        self.git.run_blocking("remove a worktree", removing).await
    }
}
