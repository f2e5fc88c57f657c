//! The daemon's files.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Where the daemon of one home folder keeps its files.
#[derive(Clone, Debug)]
pub struct DaemonPaths(PathBuf);

impl DaemonPaths {
    /// The daemon's paths under `home`.
    pub fn new(home: &Path) -> Self {
        Self(home.join("daemon"))
    }

    /// The folder that holds all of the daemon's files.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Creates the folder, so that no other user may enter it.
    pub fn create(&self) -> io::Result<()> {
        troupe_journal::disk::make_private_folder(&self.0)?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))
    }

    /// The Unix socket. Fails if its path is longer than the system allows.
    pub fn socket(&self) -> io::Result<PathBuf> {
        let path = self.0.join("socket");
        if SocketAddr::from_pathname(&path).is_err() {
            return Err(io::Error::other(
                "its path is too long for a Unix socket; set TROUPE_HOME to a shorter one",
            ));
        }
        Ok(path)
    }

    /// The log of a daemon that runs in the background.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// Whether a daemon holds the lock file, as it does even while it starts or stops.
    pub fn is_locked(&self) -> bool {
        fs::File::open(self.lock()).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// How many sessions and fleets the next daemon would resume.
    pub fn count_running_records(&self) -> usize {
        fs::read_dir(self.running_records()).map_or(0, Iterator::count)
    }

    pub(crate) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// The file that holds the last daemon's port number.
    pub(crate) fn port(&self) -> PathBuf {
        self.0.join("port")
    }

    /// The folder of recovery records for running work.
    pub(crate) fn running_records(&self) -> PathBuf {
        self.0.join("running")
    }

    /// The folder of recovery records for evicted sessions.
    pub(crate) fn evicted_records(&self) -> PathBuf {
        self.0.join("resting")
    }

    /// The folder that old records are moved to while they are being deleted.
    pub(crate) fn trash(&self) -> PathBuf {
        self.0.join("litter")
    }
}
