//! Listing a project's files, with enough of each to tell whether it has changed.

use std::collections::HashSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_process::resources::{WorkKind, search_threads};

use super::unprotected::ignored_by_uncommitted_patterns;
use super::{LINK_MODE, SnapshotCoverage, SnapshotStore};
use crate::GitError;
use crate::command::GitCommand;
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
    coverage: SnapshotCoverage,
) -> Result<Vec<ScannedFile>> {
    let mut files = Vec::new();
    let mut repositories = vec![PathBuf::new()];
    while let Some(repository) = repositories.pop() {
        let top = root.join(&repository);
        let mut here = store.git.at(&top).inside("".as_ref());
        let tracked = match top.join(".git").exists() {
            true => tracked_paths(&here).await.ok(),
            false => None,
        };
        let is_repository = tracked.is_some();
        if !is_repository {
            here = here.env("GIT_DIR", &store.folder).env("GIT_WORK_TREE", &top);
        }
        let untracked = async {
            let mut paths =
                here.paths(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
            if is_repository && coverage == SnapshotCoverage::BeforeDiscarding {
                paths.extend(ignored_by_uncommitted_patterns(&here).await?);
            }
            Ok(paths)
        };
        // Finding the untracked files takes about as long as looking at the tracked ones.
        let (tracked, untracked) = tokio::try_join!(
            look_at(store, root, &repository, tracked.unwrap_or_default(), files.len()),
            untracked
        )?;
        let count = files.len() + tracked.0.len();
        let untracked = look_at(store, root, &repository, untracked, count).await?;
        for (found, inner) in [tracked, untracked] {
            files.extend(found);
            repositories.extend(inner);
        }
    }
    // Git still lists the files of a folder that has become a link.
    let links: HashSet<PathBuf> =
        files.iter().filter(|file| file.mode == LINK_MODE).map(|file| file.path.clone()).collect();
    if links.iter().any(|link| root.join(link).is_dir()) {
        files.retain(|file| !file.path.ancestors().skip(1).any(|folder| links.contains(folder)));
    }
    Ok(files)
}

async fn tracked_paths(repository: &GitCommand) -> Result<Vec<PathBuf>> {
    let mut paths = repository.paths(&["ls-files", "-z", "--cached"]).await?;
    // A file in conflict is listed once for each side.
    paths.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
    Ok(paths)
}

/// Looks at the `paths` of the `repository` below `root`, when `count` files have been found already.
async fn look_at(
    store: &SnapshotStore,
    root: &Path,
    repository: &Path,
    mut paths: Vec<PathBuf>,
    count: usize,
) -> Result<(Vec<ScannedFile>, Vec<PathBuf>)> {
    if paths.is_empty() {
        return Ok(Default::default());
    } else if count + paths.len() > MOST_FILES {
        let why = format!("the project has over {MOST_FILES} files that are not ignored");
        return Err(GitError::TooLarge(why));
    }
    if repository != Path::new("") {
        paths.iter_mut().for_each(|path| *path = repository.join(&path));
    }
    if let Ok(own_folder) = store.git.home().strip_prefix(root) {
        paths.retain(|path| !path.starts_with(own_folder));
    }
    let root = root.to_owned();
    let permit = store.git.resources.acquire(WorkKind::Search).await;
    let looking = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        look_at_all(&root, paths)
    });
    looking.await.map_err(|error| cannot("look through the project")(error.into()))
}

/// Gives the files among `paths`, and the folders that are repositories of their own.
fn look_at_all(root: &Path, paths: Vec<PathBuf>) -> (Vec<ScannedFile>, Vec<PathBuf>) {
    let began = SystemTime::now();
    let look = |paths: &[PathBuf]| {
        let mut files = Vec::with_capacity(paths.len());
        let mut repositories = Vec::new();
        for path in paths {
            let whole_path = root.join(path);
            let Ok(metadata) = whole_path.symlink_metadata() else { continue };
            if metadata.is_file() || metadata.is_symlink() {
                files.push(ScannedFile::new(path.clone(), &metadata, began));
            } else if metadata.is_dir() && whole_path.join(".git").exists() {
                repositories.push(path.clone());
            }
        }
        (files, repositories)
    };
    let mut shares = paths.chunks(paths.len().div_ceil(search_threads()).max(FILES_FOR_A_THREAD));
    let own_share = shares.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(shares.map(|share| {
            (share, std::thread::Builder::new().spawn_scoped(scope, move || look(share)))
        }));
        let (mut files, mut repositories) = look(own_share);
        for (share, thread) in threads {
            // The system may have no thread to give.
            let joined = thread.ok().and_then(|thread| thread.join().ok());
            let (found, inner) = joined.unwrap_or_else(|| look(share));
            files.extend(found);
            repositories.extend(inner);
        }
        (files, repositories)
    })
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
