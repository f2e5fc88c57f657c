//! Snapshots of a project's files, in a repository of Troupe's own.
//!
//! The project's repository is only asked which files it ignores. Files are stored byte for byte, without
//! git's filters. Files in submodules and nested repositories are stored like any others. A snapshot is a
//! tree with a folder for each [`StoredKind`], since git itself keeps only one bit of a file's mode.

mod import;
mod patch;
mod scan;
mod store;
mod uncommitted_ignores;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub use patch::{FileContent, PatchedFile, render_patch};
pub use store::{SnapshotChange, SnapshotStore, StoredFile};
use troupe_core::{Digest, ProjectSnapshot};

use crate::command::git::Git;
pub use crate::command::latest_scans::FinishedScan;
use crate::command::latest_scans::LatestScan;
use crate::error::{GitError, Result, failed_to};
use crate::lock::FileLock;

/// A larger file is not copied.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// The mode that stands for a symbolic link.
pub const LINK_MODE: u32 = 0o120_000;

/// How a snapshot holds a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredKind {
    /// The content is stored, with these permissions or [`LINK_MODE`].
    Copied(u32),
    /// Only a hash of the metadata is stored, since the file was over a limit or unreadable.
    Uncopied,
}

impl StoredKind {
    fn folder(self) -> String {
        match self {
            Self::Copied(mode) => format!("{mode:o}"),
            Self::Uncopied => "uncopied".into(),
        }
    }

    fn from_folder_name(name: &[u8]) -> Option<Self> {
        match str::from_utf8(name).ok()? {
            "uncopied" => Some(Self::Uncopied),
            mode => u32::from_str_radix(mode, 8).ok().map(Self::Copied),
        }
    }
}

/// Which files a snapshot has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SnapshotCoverage {
    /// The files that git tracks or does not ignore.
    NotIgnored,
    /// Also the files that git would stop ignoring if uncommitted work were discarded.
    BeforeDiscarding,
}

/// Takes snapshots of one project's files.
pub struct SnapshotSource {
    /// The top of the project's checkout, or the project folder if it is not in git.
    pub root: PathBuf,
    /// The store that holds the snapshots.
    pub store: SnapshotStore,
    latest: Arc<LatestScan>,
}

impl SnapshotSource {
    /// Returns the source for `project`. Worktrees share the store of their `main_checkout`, since most of
    /// their files are the same.
    pub async fn for_project(
        git: &Git,
        project: &Path,
        main_checkout: Option<&Path>,
    ) -> Result<Self> {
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
        if root != project
            && git.command_in(project).succeeds(&["check-ignore", "--quiet", "."]).await
        {
            root = project;
        }

        let store = SnapshotStore::open(git, &short_digest(main_checkout.unwrap_or(root)))?;
        Ok(Self { root: root.into(), store, latest: git.scans().for_root(root) })
    }

    /// Returns the source that `snapshot` was taken from.
    pub fn for_snapshot(git: &Git, snapshot: &ProjectSnapshot) -> Result<Self> {
        let store = SnapshotStore::open(git, &snapshot.store)?;
        Ok(Self {
            root: snapshot.root.clone(),
            store,
            latest: git.scans().for_root(&snapshot.root),
        })
    }

    /// Returns the latest snapshot, after waiting for any that is being taken.
    pub async fn latest(&self) -> Option<FinishedScan> {
        self.latest.lock().await.clone()
    }

    /// Takes a snapshot. Copies up to `max_bytes` of changed files, newest first. Concurrent callers share
    /// one snapshot.
    pub async fn take_snapshot(
        &self,
        max_bytes: u64,
        coverage: SnapshotCoverage,
    ) -> Result<FinishedScan> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(scan) = latest
            .as_ref()
            .filter(|scan| scan.began > asked && coverage == SnapshotCoverage::NotIgnored)
        {
            return Ok(scan.clone());
        }

        self.store.create()?;
        let name = short_digest(&self.root);
        let lock = FileLock::acquire(&self.store.scans_folder().join(&name).with_extension("lock"))
            .await?;

        let began = Instant::now();
        let files = scan::scan(&self.store, &self.root, coverage).await?;
        let importer = import::SnapshotImporter {
            store: &self.store,
            root: &self.root,
            name: &name,
            lock: &lock,
            max_bytes,
        };

        let files = Arc::new(files);
        let tree = match importer.import(&files).await {
            // The store may have lost the cached snapshot's objects, so retry without the cache.
            Err(GitError::Failed { .. }) if importer.cache_file().exists() => {
                std::fs::remove_file(importer.cache_file())
                    .map_err(failed_to("clear a snapshot's list of files"))?;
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
