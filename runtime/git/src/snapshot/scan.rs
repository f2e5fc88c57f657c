//! Lists a project's files, with the metadata that shows whether each has changed.

use std::collections::HashSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_process::resources::{WorkKind, search_threads};

use super::store::SnapshotStore;
use super::uncommitted_ignores::ignored_by_uncommitted_patterns;
use super::{LINK_MODE, SnapshotCoverage};
use crate::command::runner::GitCommand;
use crate::error::{GitError, Result, failed_to};
use crate::folders::changed_at;

/// A project with more files gets no snapshots.
const MAX_FILES: usize = 500_000;
/// Fewer files are not worth a thread.
const MIN_FILES_PER_THREAD: usize = 2000;
/// A file that changed within one clock tick may change again without a new timestamp. The fine tick
/// applies to file systems with sub-second timestamps.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// One file or link.
pub(super) struct ScannedFile {
    /// The path relative to the root.
    pub(super) path: PathBuf,
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) modified: i64,
    /// A hash of the file's size, times, inode and mode.
    pub(super) stamp: u64,
    /// Whether the file changed so recently that its next change may leave the stamp the same.
    pub(super) is_recent: bool,
}

/// Lists the files below `root` that git tracks or does not ignore.
pub(super) async fn scan(
    store: &SnapshotStore,
    root: &Path,
    coverage: SnapshotCoverage,
) -> Result<Vec<ScannedFile>> {
    let mut files = Vec::new();
    let mut repositories = vec![PathBuf::new()];
    while let Some(repository) = repositories.pop() {
        let top = root.join(&repository);
        let mut here = store.git.command_in(&top).in_subfolder("".as_ref());
        let tracked =
            if top.join(".git").exists() { tracked_paths(&here).await.ok() } else { None };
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
        // Listing the untracked files takes about as long as reading the tracked files' metadata.
        let (tracked, untracked) = tokio::try_join!(
            stat_paths(store, root, &repository, tracked.unwrap_or_default(), files.len()),
            untracked
        )?;
        let count = files.len() + tracked.0.len();
        let untracked = stat_paths(store, root, &repository, untracked, count).await?;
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

/// Reads the metadata of `paths` in the `repository` below `root`. `count` files were found before.
async fn stat_paths(
    store: &SnapshotStore,
    root: &Path,
    repository: &Path,
    mut paths: Vec<PathBuf>,
    count: usize,
) -> Result<(Vec<ScannedFile>, Vec<PathBuf>)> {
    if paths.is_empty() {
        return Ok(Default::default());
    }
    if count + paths.len() > MAX_FILES {
        let why = format!("the project has over {MAX_FILES} files that are not ignored");
        return Err(GitError::TooLarge(why));
    }

    if repository != Path::new("") {
        for path in &mut paths {
            *path = repository.join(&path);
        }
    }
    if let Ok(own_folder) = store.git.home().strip_prefix(root) {
        paths.retain(|path| !path.starts_with(own_folder));
    }

    let root = root.to_owned();
    let permit = store.git.resources.acquire(WorkKind::Search).await;
    let inspecting = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        stat_in_parallel(&root, paths)
    });
    inspecting.await.map_err(|error| failed_to("look through the project")(error.into()))
}

/// Returns the files among `paths`, and the folders that are nested repositories.
fn stat_in_parallel(root: &Path, paths: Vec<PathBuf>) -> (Vec<ScannedFile>, Vec<PathBuf>) {
    let began = SystemTime::now();
    let stat_chunk = |paths: &[PathBuf]| {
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

    let mut chunks = paths.chunks(paths.len().div_ceil(search_threads()).max(MIN_FILES_PER_THREAD));
    let own_chunk = chunks.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(chunks.map(|chunk| {
            (chunk, std::thread::Builder::new().spawn_scoped(scope, move || stat_chunk(chunk)))
        }));
        let (mut files, mut repositories) = stat_chunk(own_chunk);
        for (chunk, thread) in threads {
            // If the thread could not be started, its chunk is scanned here.
            let joined = thread.ok().and_then(|thread| thread.join().ok());
            let (found, inner) = joined.unwrap_or_else(|| stat_chunk(chunk));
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
