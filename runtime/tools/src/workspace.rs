//! Where tools work: one run's project.

use std::collections::HashMap;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use troupe_core::journal::SessionFiles;
use troupe_core::{Autonomy, Digest};

use crate::process::Leftovers;

use crate::{Machine, ToolError, lock};

/// One run's project and rights.
pub struct Workspace {
    pub(crate) machine: Arc<Machine>,
    /// The project's folder, with links resolved.
    pub(crate) root: PathBuf,
    pub(crate) auto: Autonomy,
    pub(crate) files: SessionFiles,
    pub(crate) output_chars: usize,
    /// Variables that its commands get beside the machine's.
    pub variables: Vec<(String, String)>,
    /// Whether a call that needs more autonomy is put to the user.
    pub asks: bool,
    pub(crate) leftovers: Leftovers,
    /// What the agent last knew each file to hold.
    seen: Mutex<HashMap<PathBuf, Digest>>,
}

impl Workspace {
    /// `root` must have its links resolved.
    pub fn new(
        machine: Arc<Machine>,
        root: PathBuf,
        auto: Autonomy,
        files: SessionFiles,
        output_chars: usize,
    ) -> Self {
        let (variables, asks, leftovers, seen) = Default::default();
        Self { machine, root, auto, files, output_chars, variables, asks, leftovers, seen }
    }

    /// Notes what the agent now knows files to hold, so that later changes can be told.
    pub fn remember(&self, versions: impl IntoIterator<Item = (PathBuf, Digest)>) {
        lock(&self.seen).extend(versions);
    }

    /// Ends the processes that finished commands left running.
    pub fn end_leftovers(&self) {
        self.leftovers.end();
    }

    /// Whether `content` is other than what the agent last knew `path` to hold.
    pub(crate) fn changed_since_seen(&self, path: &Path, content: &[u8]) -> bool {
        let known = lock(&self.seen).get(path).copied();
        known.is_some_and(|known| known != Digest::of(content))
    }

    /// A path as the model wrote it, made absolute.
    pub(crate) fn absolute(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.machine.var("HOME")) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        }
    }

    /// The file that `path` leads to through any links, whether or not it exists yet.
    pub(crate) fn resolve(&self, path: &str) -> Result<PathBuf, ToolError> {
        real_path(&self.absolute(path)).map_err(ToolError::at(path))
    }

    /// `path` as the model should write it.
    pub(crate) fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }
}

pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let missing = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Err(missing) };
    match path.read_link() {
        Ok(target) => real_path(&parent.join(target)),
        Err(_) => Ok(real_path(parent)?.join(name)),
    }
}
