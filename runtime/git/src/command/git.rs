//! The git program, its environment and the resources that its commands share.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use troupe_journal::disk;
use troupe_process::resources::{Resources, WorkKind, retry};

use super::latest_scans::LatestScans;
use super::runner::GitCommand;
use crate::error::{Result, failed_to};

const MAX_CONCURRENT_COMMANDS: usize = 8;

/// The entry point for running git. A runtime has one, and clones share state.
#[derive(Clone)]
pub struct Git {
    shared: Arc<GitShared>,
    pub(crate) resources: Resources,
}

struct GitShared {
    program: PathBuf,
    env: HashMap<OsString, OsString>,
    /// Troupe's home folder.
    home: PathBuf,
    /// Limits how many git processes run at once.
    slots: Semaphore,
    scans: LatestScans,
}

impl Git {
    /// Runs `program` with the environment `env`. Worktrees and snapshots are kept in `home`.
    pub fn new(program: PathBuf, env: HashMap<OsString, OsString>, home: PathBuf) -> Self {
        let slots = Semaphore::new(MAX_CONCURRENT_COMMANDS);
        let shared = GitShared { program, env, home, slots, scans: Default::default() };
        Self { shared: shared.into(), resources: Resources::default() }
    }

    /// Makes git's work share the limits on descriptors and threads in `resources`.
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }

    /// Runs a read-only command in `folder`, and returns its output whatever its exit status.
    pub async fn run_read_only(
        &self,
        folder: &Path,
        args: &[&str],
        input: Option<&[u8]>,
        max_bytes: u64,
        time: Duration,
    ) -> Result<std::process::Output> {
        let input = self.input_file(input).await?;
        let command = self.command_in(folder).env("GIT_NO_LAZY_FETCH", "1");
        command.output(args, input, max_bytes, time).await
    }

    /// Returns a read-only command that runs in `folder`.
    pub(crate) fn command_in(&self, folder: &Path) -> GitCommand {
        GitCommand::new(self.clone(), folder.into())
    }

    pub(super) fn program(&self) -> &Path {
        &self.shared.program
    }

    /// Waits until another git process may start.
    pub(super) async fn acquire_slot(&self) -> Option<SemaphorePermit<'_>> {
        self.shared.slots.acquire().await.ok()
    }

    pub(crate) fn env(&self) -> &HashMap<OsString, OsString> {
        &self.shared.env
    }

    pub(crate) fn user_home(&self) -> Option<&Path> {
        self.env().get(OsStr::new("HOME")).map(Path::new)
    }

    pub(crate) fn scans(&self) -> &LatestScans {
        &self.shared.scans
    }

    /// The canonical path of Troupe's home folder.
    pub(crate) fn home(&self) -> PathBuf {
        self.shared.home.canonicalize().unwrap_or_else(|_| self.shared.home.clone())
    }

    /// Creates the folder `name` in Troupe's home, and returns its canonical path.
    pub(crate) fn private_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.shared.home.join(name);
        let made = disk::make_private_folder(&folder).and_then(|()| folder.canonicalize());
        made.map_err(failed_to("make a folder in Troupe's home"))
    }

    /// Creates an unnamed file in Troupe's home. Other users can read a command line, and an agent's
    /// commands can read the system's temporary folder, so neither is safe for git's input.
    pub(crate) async fn temporary_file(&self) -> Result<File> {
        let home = self.private_folder("")?;
        retry(|| tempfile::tempfile_in(&home)).await.map_err(failed_to("make a temporary file"))
    }

    pub(super) async fn input_file(&self, input: Option<&[u8]>) -> Result<Option<File>> {
        let Some(input) = input else { return Ok(None) };
        let mut file = self.temporary_file().await?;
        let written = file.write_all(input).and_then(|()| file.rewind());
        written.map_err(failed_to("write a temporary file"))?;
        Ok(Some(file))
    }

    /// Runs blocking file I/O on the blocking pool, once a permit is free. `doing` describes it in errors.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        doing: &'static str,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.resources.acquire(WorkKind::FileTool).await;
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| Err(error.into())).map_err(failed_to(doing))
    }
}
