//! Builds and caches the Landlock ruleset for what a command may read.
//!
//! Landlock can only grant. So to hide a path, a command is granted every sibling of that path and
//! of its ancestors. That takes hundreds of rules, which are cached until one of those folders
//! changes.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::kernel::landlock::{self, PreparedRuleset};
use crate::lock;
use crate::policy::{FilePolicy, HiddenPaths};
use crate::resources::is_shortage;

/// A second change within one tick of the file system's clock leaves the same modification time.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Caches the read ruleset of a sandbox's last command.
#[derive(Default)]
pub(super) struct ReadRulesCache(Mutex<Option<CachedRuleset>>);

struct CachedRuleset {
    paths: HiddenPaths,
    /// The folders that were listed, each with its modification time.
    folders: Vec<(PathBuf, SystemTime)>,
    ruleset: Arc<PreparedRuleset>,
}

impl ReadRulesCache {
    /// `root` leads to the file system as the command will see it.
    pub(super) fn ruleset(
        &self,
        root: &Path,
        paths: &HiddenPaths,
    ) -> io::Result<Arc<PreparedRuleset>> {
        let mut cached = lock(&self.0);
        if let Some(entry) = &*cached
            && entry.is_valid_for(paths)
        {
            return Ok(entry.ruleset.clone());
        }

        let stable_before = SystemTime::now() - CLOCK_TICK;
        let built = CachedRuleset::build(root, paths)?;
        let ruleset = built.ruleset.clone();
        let is_stable = built.folders.iter().all(|(_, changed)| *changed < stable_before);
        *cached = is_stable.then_some(built);
        Ok(ruleset)
    }
}

impl CachedRuleset {
    fn is_valid_for(&self, paths: &HiddenPaths) -> bool {
        self.paths == *paths
            && self
                .folders
                .iter()
                .all(|(folder, changed)| modification_time(folder) == Some(*changed))
    }

    fn build(root: &Path, wanted: &HiddenPaths) -> io::Result<Self> {
        let mut paths = wanted.clone();
        // Root could read any file from the raw disk, and anything typed at a console.
        if rustix::process::geteuid().is_root() {
            let devices = entries("/dev".as_ref())?.filter(is_disk_or_console);
            paths.hidden.extend(devices.map(|entry| entry.path()));
        }

        let parents: BTreeSet<&Path> =
            paths.hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let mut readable = paths.visible.clone();
        readable.push("/".into());
        let mut folders = Vec::new();
        for &folder in parents.iter().filter(|folder| !paths.hides(folder)) {
            let Some(changed) = modification_time(folder) else { continue };
            folders.push((folder.to_owned(), changed));
            readable.extend(entries(folder)?.map(|entry| entry.path()));
        }

        // A visible path inside a hidden folder may be created later, so its parent is watched too.
        let around_visible =
            paths.visible.iter().filter(|path| !path.exists()).filter_map(|path| path.parent());
        folders.extend(
            around_visible
                .filter_map(|folder| Some((folder.to_owned(), modification_time(folder)?))),
        );

        readable.retain(|path| !parents.contains(path.as_path()) && !paths.hides(path));
        Ok(Self {
            paths: wanted.clone(),
            folders,
            ruleset: landlock::for_reads(root, &readable)?.into(),
        })
    }
}

fn is_disk_or_console(entry: &std::fs::DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    let is_console = name.starts_with("vcs")
        || name.strip_prefix("tty").is_some_and(|number| number.parse::<u8>().is_ok());
    is_console || entry.file_type().is_ok_and(|kind| kind.is_block_device())
}

/// Whether the command can create files beside a hidden path. No grant covers such new files, so
/// the broker must also open them for reading.
pub(super) fn can_create_beside_hidden(files: &FilePolicy) -> bool {
    files.hidden.hidden.iter().any(|path| files.is_writable(path))
}

fn modification_time(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// Lists `folder`. A folder that cannot be listed counts as empty, so nothing in it is granted.
fn entries(folder: &Path) -> io::Result<impl Iterator<Item = std::fs::DirEntry>> {
    match std::fs::read_dir(folder) {
        Err(error) if is_shortage(&error) => Err(error),
        listed => Ok(listed.into_iter().flatten().flatten()),
    }
}
