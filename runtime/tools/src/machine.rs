//! What the sessions of one runtime share: an environment, and the limits on running commands.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore};
use troupe_core::Secrets;
use troupe_process::Reaper;

use crate::editing::PathLocks;
use crate::resources::{FileLimit, Resources};
use crate::secrets::{SecretFinder, SecretVariables};

/// Runs of git at once.
const GIT_SLOTS: usize = 8;

type Web = dyn Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync;

/// The machine, as tools see it.
pub struct Machine {
    /// Troupe's own folder.
    pub(crate) home: PathBuf,
    /// The environment without the providers' keys. A command gets what its rights allow of it.
    pub env: HashMap<OsString, OsString>,
    /// What must reach no command, model or journal.
    pub secrets: Secrets,
    /// Begins an HTTP client that trusts what the system does.
    pub web: Box<Web>,
    /// The queue for descriptors and threads.
    pub resources: Resources,
    pub(crate) secret_variables: SecretVariables,
    pub(crate) secret_finder: SecretFinder,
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
            resources: Resources::default(),
            secret_variables: SecretVariables::default(),
            secret_finder: SecretFinder::default(),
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

    /// Has its work queue with that of other machines in this process.
    pub fn sharing(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }

    /// Keeps the variables with the providers' `keys` for the commands that the user lets have one.
    pub fn with_keys(mut self, keys: HashMap<OsString, OsString>) -> Self {
        self.secret_variables.keys = keys;
        self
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
