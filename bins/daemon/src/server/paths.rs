//! The daemon's files.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Where the daemon of one home keeps its files.
#[derive(Clone, Debug)]
pub struct Paths(PathBuf);

impl Paths {
    /// Those under `home`.
    pub fn of(home: &Path) -> Self {
        Self(home.join("daemon"))
    }

    /// The folder of them all.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Makes that, so that nobody else may enter it.
    pub fn create(&self) -> io::Result<()> {
        troupe_actors::disk::make_private_folder(&self.0)?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))
    }

    /// The Unix socket, unless its path is longer than the system allows.
    pub fn socket(&self) -> io::Result<PathBuf> {
        let path = self.0.join("socket");
        let advice = "its path is too long for a Unix socket; set TROUPE_HOME to a shorter one";
        SocketAddr::from_pathname(&path).map(|_| path.clone()).or(Err(io::Error::other(advice)))
    }

    /// What a daemon in the background has to say.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// Whether a daemon's process is there, even one that is starting or stopping.
    pub fn is_held(&self) -> bool {
        fs::File::open(self.lock()).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// How many sessions and fleets the next daemon would go on with.
    pub fn left_running(&self) -> usize {
        fs::read_dir(self.0.join("running")).map_or(0, Iterator::count)
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub(super) fn port(&self) -> PathBuf {
        self.0.join("port")
    }
}
