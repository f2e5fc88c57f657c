//! Starts the processes of a session's hooks, on behalf of `troupe-hooks`.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use troupe_core::{Autonomy, CallId, HookSet};
use troupe_hooks::{HookExit, HookHost, HookLaunchError, HookSession, ScopedHook};
use troupe_permissions::{
    PROJECT_VARIABLES, PermissionChecker, TRUSTED_ROOT_VARIABLE, trusted_command,
};
use troupe_process::resources::{WorkKind, retry};

use super::Workspace;
use crate::commands::confinement::{self, AllowedCommand, CommandLimits, SandboxReport};
use crate::commands::{CommandSpec, OutputCapture, OutputSinks, Process, environment};
use crate::journal_sync::sync_journal;
use crate::secrets::Rescan;

/// How much of each output stream is read. A reply may hold a call's whole input or result.
const STREAM_CHARS: usize = 16_000_000;
const CONFINEMENT_HINT: &str =
    "a project's hook is confined; list what it writes elsewhere in `confinement.writable`";

impl HookHost for Workspace {
    fn hook_sets(&self) -> &[HookSet] {
        &self.permissions.policy.hooks
    }

    fn session(&self) -> HookSession<'_> {
        HookSession {
            files: &self.files,
            project: &self.root,
            user_home: self.host_env.var("HOME"),
            autonomy: self.permissions.autonomy(),
            agent_type: self.agent_type.as_deref(),
            secrets: &self.host_env.secrets,
        }
    }

    fn permission_checker(&self) -> PermissionChecker<'_> {
        self.permissions.checker()
    }

    fn absolute_path(&self, path: &str) -> PathBuf {
        self.absolute(path)
    }

    fn run_command<'a>(
        &'a self,
        hook: ScopedHook<'a>,
        input: &'a Value,
        call: Option<CallId>,
    ) -> BoxFuture<'a, Result<HookExit, HookLaunchError>> {
        Box::pin(async move { Ok(HookCommand::new(self, hook)?.run(input, call).await?) })
    }
}

/// One hook's command, ready to run in a workspace.
struct HookCommand<'a> {
    workspace: &'a Workspace,
    command: String,
    folder: &'a Path,
    variables: Vec<(String, String)>,
    timeout: Duration,
    /// A project's hooks are confined, and the user's are not.
    is_confined: bool,
}

impl<'a> HookCommand<'a> {
    fn new(workspace: &'a Workspace, scoped: ScopedHook<'_>) -> Result<Self, HookLaunchError> {
        let ScopedHook { hook, project } = scoped;
        let root = match project {
            Some(pinned) => root_in_workspace(workspace, &pinned.root),
            None => workspace.permissions.settings_root(),
        };

        let mut variables = workspace.variables.clone();
        variables.extend(PROJECT_VARIABLES.map(|name| (name.into(), root.display().to_string())));
        // Hooks written for Claude Code append to this file, which Troupe does not read.
        variables.push(("CLAUDE_ENV_FILE".into(), "/dev/null".into()));

        let (command, folder) = match project {
            Some(pinned) => {
                variables.push((TRUSTED_ROOT_VARIABLE.into(), pinned.root.display().to_string()));
                let command =
                    trusted_command(hook, pinned, root).map_err(HookLaunchError::UntrustedFile)?;
                (command, root)
            }
            None => (hook.command.clone(), workspace.root.as_path()),
        };
        let is_confined = project.is_some();
        Ok(Self { workspace, command, folder, variables, timeout: hook.timeout, is_confined })
    }

    async fn run(&self, input: &Value, call: Option<CallId>) -> io::Result<HookExit> {
        let workspace = self.workspace;
        let _change_period = workspace.before_change(false).await;
        sync_journal(&workspace.files).await.map_err(io::Error::other)?;
        workspace.update_masks(Vec::new(), Rescan::IfDue).await;
        let _slot = workspace.host_env.command_slots.acquire().await;
        let _permit = workspace.host_env.resources.acquire(WorkKind::Command).await;

        let stdout = self.capture("hook.stdout", call);
        let stderr = self.capture("hook.stderr", call);
        let sinks = OutputSinks::Separate { stdout: stdout.clone(), stderr: stderr.clone() };
        let report = Arc::new(SandboxReport::default());
        let process = retry(|| self.spawn(input, &report, sinks.clone())).await?;
        let Some(code) = process.wait_with_timeout(self.timeout).await.transpose()? else {
            let timeout = humantime::format_duration(self.timeout);
            return Err(io::Error::other(format!("it took over {timeout}")));
        };

        let mut stderr = stderr.take();
        let explanation = report.explanation().or_else(|| self.explain_denial(&stderr));
        if let Some(explanation) = &explanation {
            stderr += &format!("\n[{explanation}]");
        }
        Ok(HookExit {
            code,
            stdout: stdout.take(),
            stderr,
            hit_sandbox_limit: explanation.is_some(),
        })
    }

    fn capture(&self, log_name: &str, call: Option<CallId>) -> OutputCapture {
        let files = &self.workspace.files;
        let log = match call {
            Some(call) => files.log_path(call, log_name),
            None => files.journal_path().with_file_name(log_name),
        };
        OutputCapture::new(STREAM_CHARS, log)
    }

    /// Gives a hint if `stderr` suggests that the sandbox denied the hook a write.
    fn explain_denial(&self, stderr: &str) -> Option<String> {
        let permissions = &self.workspace.permissions;
        let was_confined = self.is_confined
            && permissions.is_confined()
            && permissions.autonomy() < Autonomy::High;
        (was_confined && stderr.contains("ermission denied")).then(|| CONFINEMENT_HINT.into())
    }

    fn spawn(
        &self,
        input: &Value,
        report: &Arc<SandboxReport>,
        sinks: OutputSinks,
    ) -> io::Result<Process> {
        let Workspace { host_env, permissions, root, .. } = self.workspace;
        let (environment, limits) = if self.is_confined {
            let verdict = permissions.allow_user_command(&self.command, root);
            let allowed =
                AllowedCommand { text: &self.command, verdict: &verdict, report, call: None };
            let limits = confinement::limits_for(host_env, permissions, &allowed)?;
            (environment::at_level(host_env, permissions, permissions.autonomy()), limits)
        } else {
            (environment::unfiltered(host_env, permissions), CommandLimits::default())
        };

        let spec = CommandSpec {
            script: &self.command,
            folder: self.folder,
            variables: &self.variables,
            environment,
            limits,
            stdin: Some(self.input_file(input)?),
        };
        Process::spawn(host_env, spec, sinks)
    }

    /// The input is a file because a pipe would fill up if the hook never read it.
    fn input_file(&self, input: &Value) -> io::Result<File> {
        let mut file =
            tempfile::tempfile_in(self.workspace.files.journal_path().with_file_name(""))?;
        file.write_all(format!("{input}\n").as_bytes())?;
        file.rewind()?;
        Ok(file)
    }
}

/// The folder that corresponds to a project's `root` where the session works, as in a worktree.
fn root_in_workspace<'a>(workspace: &'a Workspace, root: &Path) -> &'a Path {
    let below = workspace.permissions.policy.folder.strip_prefix(root);
    let depth = below.map_or(0, |path| path.iter().count());
    workspace.root.ancestors().nth(depth).unwrap_or(&workspace.root)
}
