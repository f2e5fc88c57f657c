//! What hooks need from the session that they run in.

use std::io;
use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use serde_json::Value;
use troupe_core::policy::Hook;
use troupe_core::{Autonomy, CallId, HookSet, PinnedFiles, Secrets};
use troupe_journal::SessionFiles;
use troupe_permissions::PermissionChecker;

/// The session that hooks run in.
pub trait HookHost: Sync {
    /// The session's hooks, in the order in which they run.
    fn hook_sets(&self) -> &[HookSet];

    /// Describes the session as it is at this moment.
    fn session(&self) -> HookSession<'_>;

    /// The session's permission checker, which evaluates a hook's `if` condition.
    fn permission_checker(&self) -> PermissionChecker<'_>;

    /// Makes absolute a path that the model wrote.
    fn absolute_path(&self, path: &str) -> PathBuf;

    /// Runs a hook's command with `input` on stdin, and waits for the command to exit.
    fn run_command<'a>(
        &'a self,
        hook: ScopedHook<'a>,
        input: &'a Value,
        call: Option<CallId>,
    ) -> BoxFuture<'a, Result<HookExit, HookLaunchError>>;
}

/// The facts about a session that go into a hook's input.
pub struct HookSession<'a> {
    /// The session's id and journal.
    pub files: &'a SessionFiles,
    /// The project's folder.
    pub project: &'a Path,
    /// The user's home folder, if `HOME` is set.
    pub user_home: Option<&'a Path>,
    /// The session's autonomy level.
    pub autonomy: Autonomy,
    /// The agent type, if the session is a sub-agent.
    pub agent_type: Option<&'a str>,
    /// The secrets to mask in what hooks are sent and in what they reply.
    pub secrets: &'a Secrets,
}

/// A hook, and whether it belongs to the user or to a project.
#[derive(Clone, Copy)]
pub struct ScopedHook<'a> {
    /// The hook's settings.
    pub hook: &'a Hook,
    /// For a project's hook, the project's files as they were when the user trusted them.
    pub project: Option<&'a PinnedFiles>,
}

/// The exit code and output of a hook's command.
pub struct HookExit {
    /// The exit code.
    pub code: i32,
    /// The standard output.
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
    /// Whether the sandbox seems to have denied the command something.
    pub hit_sandbox_limit: bool,
}

/// Why a hook's command gave no exit code.
#[derive(Debug, thiserror::Error)]
pub enum HookLaunchError {
    /// The named project file has changed since the user trusted it.
    #[error(
        "The hook was not run, since {0} is missing, or not as it was when the user trusted it."
    )]
    UntrustedFile(String),
    /// The command could not be started, or timed out.
    #[error(transparent)]
    Io(#[from] io::Error),
}
