//! What all sessions of one runtime share: the environment, and the limits on commands and writes.

mod path_locks;
mod recent_writes;

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use path_locks::{PathLockGuard, PathLocks};
pub(crate) use recent_writes::RecentWrites;
use tokio::process::Command;
use tokio::sync::Semaphore;
use troupe_context::HomeFolders;
use troupe_core::{Secrets, text};
use troupe_git::Git;
use troupe_process::Reaper;
use troupe_process::deadline::timeout;
use troupe_process::resources::{FileLimit, Resources};

use crate::secrets::{MaskUpdater, SecretFinder, SecretVariables};

const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(20);

type HttpClientFactory = dyn Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync;

/// The host's environment and shared resources, as tools see them.
pub struct HostEnv {
    /// Troupe's own folder.
    pub(crate) home: PathBuf,
    /// The environment without the providers' keys. A command gets the part that it is permitted.
    pub env: HashMap<OsString, OsString>,
    /// The values that must not reach a command, a model or the journal.
    pub secrets: Secrets,
    /// Creates an HTTP client builder that trusts the system's certificates.
    pub http_client_builder: Box<HttpClientFactory>,
    /// The queue in which work waits for file descriptors and threads.
    pub resources: Resources,
    /// Runs git for the host's own work.
    pub git: Git,
    pub(crate) secret_variables: SecretVariables,
    pub(crate) secret_finder: SecretFinder,
    pub(crate) shell: PathBuf,
    /// Limits how many foreground commands run at once.
    pub(crate) command_slots: Semaphore,
    pub(crate) recent_writes: RecentWrites,
    pub(crate) locks: PathLocks,
    pub(crate) reaper: Arc<Reaper>,
    /// The limit on open files that commands get in place of this process's own.
    pub(crate) file_limit: Option<FileLimit>,
}

impl HostEnv {
    /// Commands get only the variables in `env`. At most `command_slots` foreground commands run at
    /// once.
    pub fn new(
        home: PathBuf,
        env: HashMap<OsString, OsString>,
        secrets: Secrets,
        web: Box<HttpClientFactory>,
        command_slots: usize,
        file_limit: Option<FileLimit>,
    ) -> Self {
        let git = find_program(&env, "git").unwrap_or("/usr/bin/git".into());
        let resources = Resources::default();
        Self {
            git: Git::new(git, env.clone(), home.clone()).with_resources(resources.clone()),
            shell: find_program(&env, "bash").unwrap_or("/bin/sh".into()),
            home,
            env,
            secrets,
            http_client_builder: web,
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

    /// Uses `resources`, which other runtimes in this process may share.
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { git: self.git.with_resources(resources.clone()), resources, ..self }
    }

    /// Stores the providers' API keys, for the commands that the user allows to have one.
    pub fn with_provider_keys(mut self, keys: HashMap<OsString, OsString>) -> Self {
        self.secret_variables.provider_keys = keys;
        self
    }

    /// Troupe's own folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        find_program(&self.env, name)
    }

    /// The value of the environment variable `name`.
    pub(crate) fn var(&self, name: &str) -> Option<&Path> {
        self.env.get(OsStr::new(name)).map(Path::new)
    }

    /// The names of the variables in the environment that look like secrets.
    pub(crate) fn secret_names(&self) -> &[OsString] {
        self.secret_variables.names(&self.env)
    }

    pub(crate) fn mask_updater(&self) -> MaskUpdater<'_> {
        MaskUpdater {
            finder: &self.secret_finder,
            secrets: &self.secrets,
            env: &self.env,
            variables: &self.secret_variables,
            git: &self.git,
            resources: &self.resources,
        }
    }

    /// Checks that the shell runs. Returns its path, and its version if it is bash.
    pub async fn check_shell(&self) -> io::Result<(&Path, Option<String>)> {
        let version = self.first_output_line(&self.shell, &["-c", "echo $BASH_VERSION"]).await?;
        Ok((&self.shell, Some(version).filter(|version| !version.is_empty())))
    }

    /// Checks that git runs, and returns its version line.
    pub async fn check_git(&self) -> io::Result<String> {
        let git = self.find_program("git").unwrap_or("/usr/bin/git".into());
        self.first_output_line(&git, &["--version"]).await
    }

    /// Checks that Troupe's folder, or else its nearest existing parent, is writable.
    pub fn check_home_is_writable(&self) -> io::Result<()> {
        let nearest = self.home.ancestors().find(|folder| folder.exists());
        tempfile::tempfile_in(nearest.unwrap_or(&self.home)).map(drop)
    }

    async fn first_output_line(&self, program: &Path, args: &[&str]) -> io::Result<String> {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(HEALTH_CHECK_TIMEOUT, command.output()).await??;

        let first_line = |bytes| text::first_line(&text::decode(bytes), 200);
        if !output.status.success() {
            return Err(io::Error::other(format!(
                "{}: {}",
                output.status,
                first_line(&output.stderr)
            )));
        }
        Ok(first_line(&output.stdout))
    }
}

impl HomeFolders for HostEnv {
    fn troupe_home(&self) -> &Path {
        &self.home
    }

    fn user_home(&self) -> Option<&Path> {
        self.var("HOME")
    }
}

/// Overwrites the value of `name` where the system shows it to other processes, as in
/// `/proc/PID/environ`. Removing the variable would leave those bytes as they are.
#[allow(unsafe_code, reason = "only the C library knows where the environment is")]
pub fn wipe_variable(name: &OsStr) {
    let Ok(name) = CString::new(name.as_encoded_bytes()) else { return };
    // SAFETY: a variable's value is writable and ends with a NUL. No pointer changes, so a thread
    // that looks up another variable is not disturbed.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            value.write_bytes(0, libc::strlen(value));
        }
    }
}

fn find_program(env: &HashMap<OsString, OsString>, name: &str) -> Option<PathBuf> {
    let path =
        env.get(OsStr::new("PATH")).map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |path| &**path);
    troupe_process::find_program(path, name)
}
