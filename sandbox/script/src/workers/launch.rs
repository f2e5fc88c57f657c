//! Starts this executable again, as a worker.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

/// A process that is started under this name is a worker.
pub(super) const WORKER_NAME: &str = "troupe-script-worker";

/// A worker's exit code if it runs out of threads or descriptors while starting: `EX_TEMPFAIL`.
pub(super) const SHORTAGE_EXIT_CODE: i32 = 75;

/// On Linux this is the running executable, even after that has been replaced or deleted.
const SELF_EXE: &str = "/proc/self/exe";

pub(crate) struct Launcher {
    executable: PathBuf,
    identity: Option<FileIdentity>,
    pub(crate) arguments: Vec<&'static str>,
}

/// A file's device, inode and modification time.
type FileIdentity = (u64, u64, i64);

impl Launcher {
    pub(super) fn new() -> Self {
        let executable = if Path::new(SELF_EXE).exists() {
            SELF_EXE.into()
        } else {
            env::current_exe().unwrap_or_default()
        };
        Self { identity: file_identity(&executable), executable, arguments: Vec::new() }
    }

    /// Whether the executable's path still leads to the program that is running.
    pub(super) fn is_executable_unchanged(&self) -> bool {
        self.executable == Path::new(SELF_EXE)
            || file_identity(&self.executable).is_some_and(|now| Some(now) == self.identity)
    }

    /// Starts a worker, whose standard input is the other end of the returned socket.
    pub(super) fn launch(&self) -> io::Result<(Child, UnixStream)> {
        if !self.is_executable_unchanged() {
            return Err(io::Error::other("the executable has been replaced"));
        }

        let (host_end, worker_end) = UnixStream::pair()?;
        host_end.set_nonblocking(true)?;

        let mut command = Command::new(&self.executable);
        command.arg0(WORKER_NAME).args(&self.arguments).env_clear().current_dir("/");
        // In its own process group, the worker does not receive the terminal's Ctrl-C.
        command.process_group(0);
        command.stdin(OwnedFd::from(worker_end)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok((command.spawn()?, host_end))
    }
}

/// Whether `error` means too few descriptors, threads or processes, so that a retry may succeed.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN))
}

fn file_identity(path: &Path) -> Option<FileIdentity> {
    path.metadata().ok().map(|file| (file.dev(), file.ino(), file.mtime()))
}
