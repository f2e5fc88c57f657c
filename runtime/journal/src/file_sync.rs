//! Syncing many files with few calls to the operating system.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::io::Errno;

/// With fewer paths than this, a sync of the whole file system is not worth its risk of being slow.
const MANY_PATHS: usize = 16;
const DESCRIPTOR_PAUSE: Duration = Duration::from_millis(20);
const DESCRIPTOR_TIMEOUT: Duration = Duration::from_mins(30);

/// Syncs each path, or their whole file system at once if that has been quicker. Syncing the file
/// system is slow while a build has much unsynced output there too.
#[derive(Debug, Default)]
pub(super) struct FileSyncer {
    time_for_one_path: Option<Duration>,
    time_for_file_system: Duration,
}

impl FileSyncer {
    /// Syncs files and folders, and returns the failures.
    pub(super) fn sync(&mut self, paths: &BTreeSet<&Path>) -> Vec<(PathBuf, io::Error)> {
        if paths.is_empty() || (paths.len() >= MANY_PATHS && self.try_all_at_once(paths)) {
            return Vec::new();
        }
        let started = Instant::now();
        let mut failures = Vec::new();
        for path in paths {
            if let Err(error) = sync_path(path) {
                failures.push((path.to_path_buf(), error));
            }
        }
        self.time_for_one_path = Some(started.elapsed() / paths.len() as u32);
        failures
    }

    fn try_all_at_once(&mut self, paths: &BTreeSet<&Path>) -> bool {
        let time_one_by_one = self.time_for_one_path.map(|time| time * paths.len() as u32);
        if time_one_by_one.is_some_and(|time| time < self.time_for_file_system) {
            // The old measurement counts for less each time, so that it is tried again.
            self.time_for_file_system = self.time_for_file_system.mul_f64(0.9);
            return false;
        }
        let started = Instant::now();
        let is_synced = sync_file_systems(paths).is_ok();
        self.time_for_file_system = started.elapsed();
        is_synced
    }
}

pub(super) fn sync_path(path: &Path) -> io::Result<()> {
    let file = match open_when_possible(path) {
        // The path has been removed, or is a folder above Troupe's home that the user cannot list.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(());
        }
        opened => opened?,
    };
    match file.sync_all() {
        // Some file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// A failed sync ends its session, so a lack of descriptors is waited out.
fn open_when_possible(path: &Path) -> io::Result<File> {
    let started = Instant::now();
    loop {
        match File::open(path) {
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE))
                    && started.elapsed() < DESCRIPTOR_TIMEOUT =>
            {
                std::thread::sleep(DESCRIPTOR_PAUSE);
            }
            opened => return opened,
        }
    }
}

#[cfg(target_os = "linux")]
fn sync_file_systems(paths: &BTreeSet<&Path>) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    let mut devices = BTreeSet::new();
    for path in paths {
        if devices.insert(path.metadata()?.dev()) {
            rustix::fs::syncfs(File::open(path)?)?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn sync_file_systems(_: &BTreeSet<&Path>) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
