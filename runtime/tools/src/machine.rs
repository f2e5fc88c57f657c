//! What the sessions of one runtime share: an environment, and the limits on running commands.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Semaphore;
use troupe_core::Secrets;
use troupe_git::Git;
use troupe_process::Reaper;

use crate::changes::RecentWrites;
use crate::editing::PathLocks;
use crate::resources::{FileLimit, Resources};
use crate::secrets::{SecretFinder, SecretVariables};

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
    /// Runs git for the host's own work.
    pub git: Git,
    pub(crate) secret_variables: SecretVariables,
    pub(crate) secret_finder: SecretFinder,
    pub(crate) shell: PathBuf,
    pub(crate) command_slots: Semaphore,
    pub(crate) recent_writes: RecentWrites,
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
        let git = find_program(&env, "git").unwrap_or("/usr/bin/git".into());
        let resources = Resources::default();
        Self {
            git: Git::new(git, env.clone(), home.clone()).sharing(resources.clone()),
            shell: find_program(&env, "bash").unwrap_or("/bin/sh".into()),
            home,
            env,
            secrets,
            web,
            resources,
            secret_variables: SecretVariables::default(),
            secret_finder: SecretFinder::default(),
            command_slots: Semaphore::new(command_slots),
            recent_writes: RecentWrites::default(),
            locks: PathLocks::default(),
            reaper: Arc::default(),
            file_limit,
        }
    }

    /// Has its work queue with that of other machines in this process.
    pub fn sharing(self, resources: Resources) -> Self {
        Self { git: self.git.sharing(resources.clone()), resources, ..self }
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
        find_program(&self.env, name)
    }

    pub(crate) fn var(&self, name: &str) -> Option<&Path> {
        self.env.get(OsStr::new(name)).map(Path::new)
    }
}

fn find_program(env: &HashMap<OsString, OsString>, name: &str) -> Option<PathBuf> {
    let path =
        env.get(OsStr::new("PATH")).map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |path| &**path);
    // A relative entry would let a repository supply the program.
    let folders = std::env::split_paths(path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}
