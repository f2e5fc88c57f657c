//! Listing a project's files, with enough of each to tell whether it has changed.

use std::collections::HashSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_process::resources::{WorkKind, search_threads};

use super::unprotected::ignored_by_uncommitted_patterns;
use super::{Coverage, LINK_MODE, SnapshotStore};
use crate::GitError;
use crate::error::{Result, cannot};

/// A project with more gets no snapshots.
const MOST_FILES: usize = 500_000;
/// Fewer files are not worth a thread.
const FILES_FOR_A_THREAD: usize = 2000;
/// A file that changed this lately may change again and keep its times. The first holds where those
/// have fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// One file or link.
pub(super) struct ScannedFile {
    /// From the root.
    pub(super) path: PathBuf,
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) modified: i64,
    /// A hash of its size, times and identity.
    pub(super) stamp: u64,
    /// Whether the stamp may miss its next change.
    pub(super) is_recent: bool,
}

/// All files below `root` that git tracks or does not ignore.
pub(super) async fn scan(
    store: &SnapshotStore,
    root: &Path,
    coverage: Coverage,
) -> Result<Vec<ScannedFile>> {
    let troupe_home = store.git.home();
    let own_folder = troupe_home.strip_prefix(root).ok();
    let mut files = Vec::new();
    let mut repositories = vec![PathBuf::new()];
    while let Some(repository) = repositories.pop() {
        let top = root.join(&repository);
        let mut paths = list(store, &top, coverage).await?;
        if files.len() + paths.len() > MOST_FILES {
            return Err(GitError::TooLarge(format!(
                "the project has over {MOST_FILES} files that are not ignored"
            )));
        }
        if repository != Path::new("") {
            paths.iter_mut().for_each(|path| *path = repository.join(&path));
        }
        if let Some(own_folder) = own_folder {
            paths.retain(|path| !path.starts_with(own_folder));
        }
        let root = root.to_owned();
        let _permit = store.git.resources.acquire(WorkKind::Search).await;
        let looked = tokio::task::spawn_blocking(move || look_at_all(&root, paths)).await;
        let (found, inner) =
            looked.map_err(|error| cannot("look through the project")(error.into()))?;
        files.extend(found);
        repositories.extend(inner);
    }
    // Git still lists the files of a folder that has become a link.
    let links: HashSet<PathBuf> =
        files.iter().filter(|file| file.mode == LINK_MODE).map(|file| file.path.clone()).collect();
    if links.iter().any(|link| root.join(link).is_dir()) {
        files.retain(|file| !file.path.ancestors().skip(1).any(|folder| links.contains(folder)));
    }
    Ok(files)
}

async fn list(store: &SnapshotStore, top: &Path, coverage: Coverage) -> Result<Vec<PathBuf>> {
    let args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let here = store.git.at(top).inside("".as_ref());
    if top.join(".git").exists()
        && let Ok(mut paths) = here.paths(&args).await
    {
        // A file in conflict is listed once for each side.
        paths.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
        if coverage == Coverage::BeforeDiscarding {
            paths.extend(ignored_by_uncommitted_patterns(&here).await?);
        }
        return Ok(paths);
    }
    here.env("GIT_DIR", &store.folder).env("GIT_WORK_TREE", top).paths(&args).await
}

/// Gives the files among `paths`, and the folders that are repositories of their own.
fn look_at_all(root: &Path, paths: Vec<PathBuf>) -> (Vec<ScannedFile>, Vec<PathBuf>) {
    let began = SystemTime::now();
    let look = |paths: &[PathBuf]| {
        Vec::from_iter(paths.iter().map(|path| root.join(path).symlink_metadata().ok()))
    };
    let mut shares = paths.chunks(paths.len().div_ceil(search_threads()).max(FILES_FOR_A_THREAD));
    let own_share = shares.next().unwrap_or_default();
    let all = std::thread::scope(|scope| {
        let threads = Vec::from_iter(shares.map(|share| {
            (share, std::thread::Builder::new().spawn_scoped(scope, move || look(share)))
        }));
        let mut all = look(own_share);
        for (share, thread) in threads {
            // The system may have no thread to give.
            all.extend(
                thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| look(share)),
            );
        }
        all
    });
    let mut files = Vec::with_capacity(paths.len());
    let mut repositories = Vec::new();
    for (path, metadata) in paths.into_iter().zip(all) {
        match metadata {
            Some(metadata) if metadata.is_file() || metadata.is_symlink() => {
                files.push(ScannedFile::new(path, &metadata, began))
            }
            Some(metadata) if metadata.is_dir() && root.join(&path).join(".git").exists() => {
                repositories.push(path)
            }
            _ => {}
        }
    }
    (files, repositories)
}

impl ScannedFile {
    pub(super) fn new(path: PathBuf, metadata: &Metadata, now: SystemTime) -> Self {
        let mut hasher = DefaultHasher::new();
        [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()]
            .hash(&mut hasher);
        [metadata.len(), metadata.ino(), metadata.mode().into()].hash(&mut hasher);
        let tick = if metadata.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        Self {
            path,
            mode: if metadata.is_symlink() { LINK_MODE } else { metadata.mode() & 0o7777 },
            size: metadata.len(),
            modified: metadata.mtime(),
            stamp: hasher.finish(),
            is_recent: changed_at(metadata) + tick > now,
        }
    }
}

/// When the file or its name last changed, which no program can set back.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH
        + Duration::new(seconds, metadata.ctime_nsec().try_into().unwrap_or_default())
}
