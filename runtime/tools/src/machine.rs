//! What the sessions of one runtime share: an environment, and the limits on running commands.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Mutex, Semaphore};
use troupe_core::Secrets;

use crate::editing::PathLocks;
use crate::reaper::Reaper;

/// Runs of git at once.
const GIT_SLOTS: usize = 8;
/// Some systems refuse an unlimited number of open files, and macOS may refuse more than the last.
const OPEN_FILE_LIMITS: [u64; 4] = [1 << 20, 60 << 10, 24 << 10, 10 << 10];

type Web = dyn Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync;

/// The machine, as tools see it.
pub struct Machine {
    /// Troupe's own folder.
    pub(crate) home: PathBuf,
    /// The environment of commands.
    pub env: HashMap<OsString, OsString>,
    /// What must reach no command, model or journal.
    pub secrets: Secrets,
    /// Begins an HTTP client that trusts what the system does.
    pub web: Box<Web>,
    pub(crate) shell: PathBuf,
    pub(crate) command_slots: Semaphore,
    pub(crate) git_slots: Semaphore,
    /// Held while a worktree is entered in a repository or taken out.
    pub(crate) worktrees: Mutex<()>,
    pub(crate) locks: PathLocks,
    pub(crate) reaper: Arc<Reaper>,
    /// What commands get in place of this process's own limit.
    pub(crate) file_limit: Option<FileLimit>,
}

/// A limit on open files, as it was before it was raised.
#[derive(Clone, Copy, Debug)]
pub struct FileLimit(pub(crate) Rlimit);

impl FileLimit {
    /// Raises this process's limit as far as it may go, and gives the one that it began with.
    pub fn raise() -> Self {
        static FIRST: std::sync::OnceLock<Rlimit> = std::sync::OnceLock::new();
        let before = *FIRST.get_or_init(|| getrlimit(Resource::Nofile));
        let wanted = OPEN_FILE_LIMITS.map(|limit| limit.min(before.maximum.unwrap_or(u64::MAX)));
        let mut higher =
            wanted.into_iter().filter(|&limit| before.current.is_some_and(|it| it < limit));
        higher.any(|limit| {
            setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..before }).is_ok()
        });
        Self(before)
    }

    /// How many files this process may have open.
    pub fn current() -> usize {
        getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(OPEN_FILE_LIMITS[0]) as usize
    }
}

/// Overwrites the value of `name` where the system shows it to other processes, as in
/// `/proc/PID/environ`. Removing the variable would leave those bytes as they are.
#[allow(unsafe_code, reason = "only the C library knows where the environment is")]
pub fn wipe_variable(name: &OsStr) {
    let Ok(name) = CString::new(name.as_encoded_bytes()) else { return };
    // SAFETY: a variable's value is writable and ends with a NUL. No pointer changes, so a thread that
    // looks up another variable is not disturbed.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            value.write_bytes(0, libc::strlen(value));
        }
    }
}

impl Machine {
    /// Commands get `env` and no more, and at most `command_slots` run in the foreground at once.
    pub fn new(
        home: PathBuf,
        env: HashMap<OsString, OsString>,
        secrets: Secrets,
        web: Box<Web>,
        command_slots: usize,
        file_limit: Option<FileLimit>,
    ) -> Self {
        let mut machine = Self {
            home,
            env,
            secrets,
            web,
            shell: "/bin/sh".into(),
            command_slots: Semaphore::new(command_slots),
            git_slots: Semaphore::new(GIT_SLOTS),
            worktrees: Mutex::default(),
            locks: PathLocks::default(),
            reaper: Arc::default(),
            file_limit,
        };
        machine.shell = machine.find_program("bash").unwrap_or(machine.shell);
        machine
    }

    /// Troupe's own folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        let path = self.var("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref());
        // A relative entry would let a repository supply the program.
        let folders = std::env::split_paths(path).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(|program| program.is_file())
    }

    pub(crate) fn var(&self, name: &str) -> Option<&Path> {
        self.env.get(OsStr::new(name)).map(Path::new)
    }
}
