//! The state that all tool calls of one session share.

mod hook_process;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use troupe_context::instructions::InstructionTracker;
use troupe_context::skills::Skills;
use troupe_core::{Autonomy, Digest, HookPoint, HookResults};
use troupe_journal::SessionFiles;
use troupe_permissions::real_path;

use crate::changes::{ChangePeriod, ChangeTracker, TrackedProject};
use crate::commands::{CheckFailed, OrphanProcesses, Terminals, UserCommand};
use crate::context_notes::git_status::LastGitStatus;
use crate::error::ToolError;
use crate::host_env::HostEnv;
use crate::lock;
use crate::mcp::server::Server;
use crate::permissions::SessionPermissions;
use crate::secrets::{ProjectScan, Rescan, is_dotenv_file};

/// One session's project, permissions, and the state that its tool calls share.
pub struct Workspace {
    pub(crate) host_env: Arc<HostEnv>,
    /// The project's folder, with links resolved.
    pub(crate) root: PathBuf,
    /// The permissions that the session's calls are checked against.
    pub permissions: Arc<SessionPermissions>,
    pub(crate) files: SessionFiles,
    /// The most characters that one call's result may add to the context.
    pub(crate) output_chars: usize,
    /// Variables that the session's commands get besides the machine's.
    pub variables: Vec<(String, String)>,
    /// Whether the user is asked to approve a call that needs more autonomy.
    pub asks_for_approval: bool,
    /// Whether a user is there to answer the agent's questions.
    pub has_user: bool,
    /// The top of the session's tree of agents, which is where its user is asked.
    pub top_session: troupe_core::SessionId,
    /// The agent type, if the session is a sub-agent.
    pub agent_type: Option<String>,
    /// The MCP servers whose tools the session may call.
    pub servers: Arc<[Arc<dyn Server>]>,
    /// The skills that the session may load.
    pub skills: Arc<Skills>,
    /// The description of the session's worktree for the model.
    pub worktree_note: Option<String>,
    /// Takes the session's snapshots of the project.
    pub changes: ChangeTracker,
    pub(crate) instructions: InstructionTracker,
    pub(crate) last_git_status: Mutex<Option<LastGitStatus>>,
    /// Keeps the project's scan for secrets alive during a run.
    secret_scan: Mutex<Option<Arc<ProjectScan>>>,
    pub(crate) orphans: OrphanProcesses,
    /// The terminals of the running commands.
    pub terminals: Terminals,
    /// How many notes hooks have added since the last request.
    pub(crate) hook_note_count: AtomicU32,
    /// The digest of each file as the agent last read or wrote it.
    seen: Mutex<HashMap<PathBuf, Digest>>,
}

impl Workspace {
    /// `output_chars` is the most that one call's result may add to the context.
    pub fn new(
        host_env: Arc<HostEnv>,
        permissions: Arc<SessionPermissions>,
        files: SessionFiles,
        output_chars: usize,
    ) -> Self {
        Self {
            host_env,
            root: permissions.paths.project().to_owned(),
            permissions,
            top_session: files.id().clone(),
            files,
            output_chars,
            variables: Vec::new(),
            asks_for_approval: false,
            has_user: false,
            agent_type: None,
            servers: Arc::default(),
            skills: Arc::default(),
            worktree_note: None,
            changes: ChangeTracker::default(),
            instructions: InstructionTracker::default(),
            last_git_status: Mutex::default(),
            secret_scan: Mutex::default(),
            orphans: OrphanProcesses::default(),
            terminals: Terminals::default(),
            hook_note_count: AtomicU32::new(0),
            seen: Mutex::default(),
        }
    }

    /// Resets the limits on notes from hooks and sub-folders, because a request has carried them.
    pub fn request_sent(&self) {
        self.hook_note_count.store(0, Ordering::Relaxed);
        self.instructions.request_sent();
    }

    /// Makes sub-folders' instructions load again, because they may have changed or been compacted.
    pub fn forget_folder_instructions(&self) {
        self.instructions.forget_delivered();
    }

    /// Frees the state that only an active run needs.
    pub fn run_ended(&self) {
        self.instructions.reset();
        *lock(&self.secret_scan) = None;
        self.changes.end_run();
    }

    /// Kills the processes that finished commands left running.
    pub fn kill_orphan_processes(&self) {
        self.orphans.kill_all();
    }

    /// Runs the user's `verify` command, whose log is named after the record `seq`.
    pub async fn verify(
        &self,
        command: &str,
        seq: u64,
        timeout: Duration,
    ) -> Result<(), CheckFailed> {
        let user_command = UserCommand {
            host_env: &self.host_env,
            permissions: &self.permissions,
            variables: &self.variables,
            timeout,
            timeout_setting: "limits.check_time",
            log: self.files.folder().join(format!("verify-{seq}.log")),
        };
        let _change_period = self.before_change(false).await;
        user_command.run(command, &self.root).await
    }

    /// Records the file versions that the agent has seen, so that outside changes can be detected.
    pub fn record_seen_files(&self, versions: impl IntoIterator<Item = (PathBuf, Digest)>) {
        lock(&self.seen).extend(versions);
    }

    /// Whether `content` differs from the version of `path` that the agent last saw.
    pub(crate) fn changed_since_seen(&self, path: &Path, content: &[u8]) -> bool {
        self.last_seen(path).is_some_and(|known| known != Digest::of(content))
    }

    pub(crate) fn last_seen(&self, path: &Path) -> Option<Digest> {
        lock(&self.seen).get(path).copied()
    }

    /// Makes absolute a path that the model wrote, expanding a leading `~` or `$TMPDIR`.
    pub(crate) fn absolute(&self, path: &str) -> PathBuf {
        let below = |variable| Path::new(path).strip_prefix(variable);
        if let Ok(rest) = below("$TMPDIR").or(below("${TMPDIR}")) {
            return self.permissions.paths.temporary(self.permissions.autonomy()).join(rest);
        }
        match (Path::new(path).strip_prefix("~"), self.host_env.var("HOME")) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        }
    }

    /// The real path that `path` leads to through any links, whether or not the file exists yet.
    pub(crate) fn resolve(&self, path: &str) -> Result<PathBuf, ToolError> {
        real_path(&self.absolute(path)).map_err(ToolError::at(path))
    }

    /// Formats `path` for the model: relative to the project, if it is inside the project.
    pub(crate) fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Whether any hook at `point` matches `name`, which is a trigger or an agent type.
    pub fn has_hooks(&self, point: HookPoint, name: Option<&str>) -> bool {
        troupe_hooks::has_hooks(self, point, name)
    }

    /// Runs the hooks at `point` that match `name`. Each gets `fields` besides the common fields.
    pub async fn run_hooks(
        &self,
        point: HookPoint,
        name: Option<&str>,
        fields: Value,
    ) -> HookResults {
        troupe_hooks::run_hooks(self, point, name, fields).await
    }

    /// Returns a task that prepares the masks for the first call, if secrets are likely. Asking git
    /// about secrets is slow in a large repository, so the task should run while the model answers.
    pub fn early_secret_scan(self: &Arc<Self>) -> Option<impl Future<Output = ()> + use<>> {
        if self.host_env.secret_names().is_empty() && !self.root.join(".env").exists() {
            return None;
        }
        let workspace = self.clone();
        Some(async move { workspace.update_masks(Vec::new(), Rescan::IfDue).await })
    }

    /// Masks any new secrets. `named` are files whose content the model is about to see.
    pub(crate) async fn update_masks(&self, mut named: Vec<PathBuf>, rescan: Rescan) {
        named.retain(|path| is_dotenv_file(path));
        let scan = lock(&self.secret_scan)
            .get_or_insert_with(|| self.host_env.secret_finder.scan_of(&self.root))
            .clone();
        let updater = self.host_env.mask_updater();
        Box::pin(updater.update(&scan, &self.permissions.policy.folder, named, rescan)).await;
    }

    /// Takes a snapshot if one is due. Changes count as the session's until the result is dropped.
    pub(crate) async fn before_change(&self, discards_work: bool) -> ChangePeriod {
        self.changes.before_change(self.tracked_project(), discards_work).await
    }

    /// Returns the snapshot work to do while the model answers a request, if there is any.
    ///
    /// With `may_copy_ahead`, the project's files are stored early, so that the first command only
    /// waits for a quick scan.
    pub fn snapshot_during_request(
        self: &Arc<Self>,
        may_copy_ahead: bool,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let may_write = self.asks_for_approval || self.permissions.autonomy() > Autonomy::ReadOnly;
        let work =
            self.changes.start_request(self.tracked_project(), may_copy_ahead && may_write)?;
        let workspace = self.clone();
        Some(
            async move { workspace.changes.run_request_work(workspace.tracked_project(), work).await },
        )
    }

    /// Takes the run's last snapshot, which journals what the run has changed.
    pub async fn take_final_snapshot(&self) {
        self.changes.take_final_snapshot(self.tracked_project()).await;
    }

    fn tracked_project(&self) -> TrackedProject<'_> {
        TrackedProject { host_env: &self.host_env, session_paths: &self.permissions.paths }
    }
}
