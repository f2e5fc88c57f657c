//! Snapshots of a project's files, in a repository of Troupe's own.
//!
//! The project's repository is only asked which files it ignores. Files are stored byte for byte, with
//! none of git's filters, and those of submodules and nested repositories like any others. A snapshot is a
//! tree with a folder for each [`StoredKind`], since git itself keeps only one bit of a file's mode.

mod import;
mod patch;
mod scan;
mod store;
mod unprotected;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

pub use patch::{FileContent, PatchedFile, render_patch};
pub use scan::changed_at;
pub use store::{SnapshotChange, SnapshotStore, StoredFile};
use troupe_core::{Digest, ProjectSnapshot};

use crate::error::{Result, cannot};
use crate::lock::FileLock;
use crate::{Git, GitError};

/// A larger file is not copied.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// The mode that stands for a symbolic link.
pub const LINK_MODE: u32 = 0o120_000;

/// How a snapshot holds a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredKind {
    /// Its content, with these permissions or [`LINK_MODE`].
    Copied(u32),
    /// Only its size and times, since it was past a limit or could not be read.
    Uncopied,
}

impl StoredKind {
    fn folder(self) -> String {
        match self {
            Self::Copied(mode) => format!("{mode:o}"),
            Self::Uncopied => "uncopied".into(),
        }
    }

    fn of_folder(name: &[u8]) -> Option<Self> {
        match str::from_utf8(name).ok()? {
            "uncopied" => Some(Self::Uncopied),
            mode => u32::from_str_radix(mode, 8).ok().map(Self::Copied),
        }
    }
}

/// Which files a snapshot has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SnapshotCoverage {
    /// Those that git tracks or does not ignore.
    Usual,
    /// Also those that git would no longer ignore if uncommitted work were discarded.
    BeforeDiscarding,
}

/// A snapshot that has been taken.
#[derive(Clone)]
pub struct FinishedScan {
    /// When it began.
    pub began: Instant,
    /// When it ended.
    pub ended: Instant,
    /// Its id in its store.
    pub tree: String,
}

type LatestScan = tokio::sync::Mutex<Option<FinishedScan>>;

/// The latest scan of each folder that sessions are at work in.
#[derive(Default)]
pub(crate) struct LatestScans(Mutex<HashMap<PathBuf, Weak<LatestScan>>>);

impl LatestScans {
    fn of(&self, root: &Path) -> Arc<LatestScan> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, scan| scan.strong_count() > 0);
        let scan = all.get(root).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(root.into(), Arc::downgrade(&scan));
        scan
    }
}

/// The files of one project, which snapshots are taken of.
pub struct SnapshotSource {
    /// The top of its checkout, or outside git the project's own folder.
    pub root: PathBuf,
    /// Where they are kept.
    pub store: SnapshotStore,
    latest: Arc<LatestScan>,
}

impl SnapshotSource {
    /// That of `project`. The worktrees of a `main_checkout` share its store, and so most of their files.
    pub async fn of(git: &Git, project: &Path, main_checkout: Option<&Path>) -> Result<Self> {
        let home = git.user_home().and_then(|home| home.canonicalize().ok());
        let holds_home = |folder: &Path| {
            folder.parent().is_none() || home.as_ref().is_some_and(|home| home.starts_with(folder))
        };
        if holds_home(project) {
            return Err(GitError::TooLarge("the project holds your whole home folder".into()));
        }
        // A command such as `git clean` may reach all of a checkout, wherever in it the project is.
        let mut root = project
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .filter(|top| !holds_home(top))
            .unwrap_or(project);
        if root != project && git.at(project).succeeds(&["check-ignore", "--quiet", "."]).await {
            root = project;
        }
        let store = SnapshotStore::named(git, &short_digest(main_checkout.unwrap_or(root)))?;
        Ok(Self { root: root.into(), store, latest: git.scans().of(root) })
    }

    /// The one that `snapshot` was taken of.
    pub fn like(git: &Git, snapshot: &ProjectSnapshot) -> Result<Self> {
        let store = SnapshotStore::named(git, &snapshot.store)?;
        Ok(Self { root: snapshot.root.clone(), store, latest: git.scans().of(&snapshot.root) })
    }

    /// The one that is being taken, or else the last.
    pub async fn latest(&self) -> Option<FinishedScan> {
        self.latest.lock().await.clone()
    }

    /// Takes a snapshot. Of the files that the last one lacks, it copies `most_bytes`,
    /// the newest first. Sessions that ask at the same time share one.
    pub async fn take(&self, most_bytes: u64, coverage: SnapshotCoverage) -> Result<FinishedScan> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(scan) =
            latest.as_ref().filter(|scan| scan.began > asked && coverage == SnapshotCoverage::Usual)
        {
            return Ok(scan.clone());
        }
        self.store.create()?;
        let name = short_digest(&self.root);
        let lock =
            FileLock::take(&self.store.scans_folder().join(&name).with_extension("lock")).await?;
        let began = Instant::now();
        let files = scan::scan(&self.store, &self.root, coverage).await?;
        let importer = import::SnapshotImporter {
            store: &self.store,
            root: &self.root,
            name: &name,
            lock: &lock,
            most_bytes,
        };
        let files = Arc::new(files);
        let tree = match importer.import(&files).await {
            // The store may have lost what the last scan left there.
            Err(GitError::Failed { .. }) if importer.cache_file().exists() => {
                std::fs::remove_file(importer.cache_file())
                    .map_err(cannot("clear a snapshot's list of files"))?;
                importer.import(&files).await
            }
            imported => imported,
        }?;
        Ok(latest.insert(FinishedScan { began, ended: Instant::now(), tree }).clone())
    }
}

fn short_digest(path: &Path) -> String {
    Digest::of(path.as_os_str().as_encoded_bytes()).to_string()[..16].into()
}
