//! Where tools work: one run's project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use troupe_core::Digest;
use troupe_core::journal::SessionFiles;
use troupe_permissions::real_path;

use crate::changes::ChangeTracker;
use crate::folder_notes::Visits;
use crate::leftovers::Leftovers;
use crate::secrets::ProjectScan;
use crate::server::Server;
use crate::skills::Skills;
use crate::{Machine, Rights, ToolError, lock};

/// One run's project and rights.
pub struct Workspace {
    pub(crate) machine: Arc<Machine>,
    /// The project's folder, with links resolved.
    pub(crate) root: PathBuf,
    /// What its calls are held to.
    pub rights: Arc<Rights>,
    pub(crate) files: SessionFiles,
    pub(crate) output_chars: usize,
    /// Variables that its commands get beside the machine's.
    pub variables: Vec<(String, String)>,
    /// Whether a call that needs more autonomy is put to the user.
    pub asks: bool,
    /// Whether someone answers its questions.
    pub has_user: bool,
    /// Its type, if it is a sub-agent's.
    pub agent_type: Option<String>,
    /// The MCP servers whose tools it may call.
    pub servers: Arc<[Arc<dyn Server>]>,
    /// The skills that it may load.
    pub skills: Arc<Skills>,
    /// What the model is told of its worktree.
    pub worktree_note: Option<String>,
    /// Its snapshots of the project.
    pub changes: ChangeTracker,
    pub(crate) visits: Mutex<Visits>,
    /// Held while a run is under way.
    pub(crate) secret_scan: Mutex<Option<Arc<ProjectScan>>>,
    pub(crate) leftovers: Leftovers,
    /// How many notes hooks have had for the next request.
    pub(crate) hook_notes: AtomicU32,
    /// What the agent last knew each file to hold.
    seen: Mutex<HashMap<PathBuf, Digest>>,
}

impl Workspace {
    /// A call's result may put `output_chars` in the context.
    pub fn new(
        machine: Arc<Machine>,
        rights: Arc<Rights>,
        files: SessionFiles,
        output_chars: usize,
    ) -> Self {
        let (variables, asks, servers, skills, visits, leftovers, hook_notes, seen) =
            Default::default();
        let root = rights.places.project().to_owned();
        Self {
            machine,
            root,
            rights,
            files,
            output_chars,
            variables,
            asks,
            has_user: false,
            agent_type: None,
            servers,
            skills,
            worktree_note: None,
            changes: ChangeTracker::default(),
            visits,
            secret_scan: Mutex::default(),
            leftovers,
            hook_notes,
            seen,
        }
    }

    /// Notes that the model has been sent all that hooks and sub-folders had to say.
    pub fn request_sent(&self) {
        self.hook_notes.store(0, Ordering::Relaxed);
        lock(&self.visits).notes = 0;
    }

    /// Has sub-folders' instructions looked at again, since they may have changed or been forgotten.
    pub fn forget_folders(&self) {
        lock(&self.visits).told.clear();
    }

    /// Frees what only a run under way needs.
    pub fn run_ended(&self) {
        *lock(&self.visits) = Visits::default();
        *lock(&self.secret_scan) = None;
        self.changes.end_run();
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
        self.last_seen(path).is_some_and(|known| known != Digest::of(content))
    }

    pub(crate) fn last_seen(&self, path: &Path) -> Option<Digest> {
        lock(&self.seen).get(path).copied()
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
