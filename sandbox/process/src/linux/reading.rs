//! What a command may read.
//!
//! Landlock only grants. So a command is granted all that lies beside the way down to each hidden path.
//! That is hundreds of rules, which are kept for as long as the folders on those ways do not change.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::is_shortage;
use super::landlock::{self, PreparedRuleset};
use crate::{FilePolicy, HiddenPaths, lock};

/// A second change within one tick of the file system's clock leaves the same time.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The ruleset that the last command of a sandbox read under.
#[derive(Default)]
pub(super) struct ReadRules(Mutex<Option<CachedRuleset>>);

struct CachedRuleset {
    paths: HiddenPaths,
    /// The folders that were listed, each with the time of its last change.
    folders: Vec<(PathBuf, SystemTime)>,
    ruleset: Arc<PreparedRuleset>,
}

impl ReadRules {
    /// `root` leads to the file system as the command will see it.
    pub(super) fn ruleset(
        &self,
        root: &Path,
        paths: &HiddenPaths,
    ) -> io::Result<Arc<PreparedRuleset>> {
        let mut cached = lock(&self.0);
        if let Some(known) = cached.as_ref().filter(|known| known.fits(paths)) {
            return Ok(known.ruleset.clone());
        }
        let settled = SystemTime::now() - CLOCK_TICK;
        let built = CachedRuleset::build(root, paths)?;
        let ruleset = built.ruleset.clone();
        *cached =
            Some(built).filter(|built| built.folders.iter().all(|(_, changed)| *changed < settled));
        Ok(ruleset)
    }
}

impl CachedRuleset {
    fn fits(&self, paths: &HiddenPaths) -> bool {
        self.paths == *paths
            && self.folders.iter().all(|(folder, changed)| change_time(folder) == Some(*changed))
    }

    fn build(root: &Path, wanted: &HiddenPaths) -> io::Result<Self> {
        let mut paths = wanted.clone();
        // Root could read any file from its disk, and what is typed at any console.
        if rustix::process::geteuid().is_root() {
            let is_private = |entry: &std::fs::DirEntry| {
                let name = entry.file_name();
                let name = name.to_string_lossy();
                let is_console = name.starts_with("vcs")
                    || name.strip_prefix("tty").is_some_and(|number| number.parse::<u8>().is_ok());
                is_console || entry.file_type().is_ok_and(|kind| kind.is_block_device())
            };
            paths
                .hidden
                .extend(entries("/dev".as_ref())?.filter(is_private).map(|entry| entry.path()));
        }
        let parents: BTreeSet<&Path> =
            paths.hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let mut readable = paths.visible.clone();
        readable.push("/".into());
        let mut folders = Vec::new();
        for &folder in parents.iter().filter(|folder| !paths.hides(folder)) {
            let Some(changed) = change_time(folder) else { continue };
            folders.push((folder.to_owned(), changed));
            readable.extend(entries(folder)?.map(|entry| entry.path()));
        }
        // A visible path may be made later, inside a hidden folder.
        let around_visible =
            paths.visible.iter().filter(|path| !path.exists()).filter_map(|path| path.parent());
        folders.extend(
            around_visible.filter_map(|folder| Some((folder.to_owned(), change_time(folder)?))),
        );
        readable.retain(|path| !parents.contains(path.as_path()) && !paths.hides(path));
        Ok(Self {
            paths: wanted.clone(),
            folders,
            ruleset: landlock::for_reads(root, &readable)?.into(),
        })
    }
}

/// Whether the command can make files beside a hidden one. No grant covers those, so the broker must
/// open them for reading too.
pub(super) fn lacks_new_files(files: &FilePolicy) -> bool {
    files.hidden.hidden.iter().any(|path| files.is_writable(path))
}

fn change_time(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// A folder that cannot be listed has none, so nothing in it is granted.
fn entries(folder: &Path) -> io::Result<impl Iterator<Item = std::fs::DirEntry>> {
    match std::fs::read_dir(folder) {
        Err(error) if is_shortage(&error) => Err(error),
        listed => Ok(listed.into_iter().flatten().flatten()),
    }
}
