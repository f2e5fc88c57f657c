//! Starting a hook's process, and waiting for it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use troupe_core::{Autonomy, CallId};
use troupe_permissions::{PROJECT_VARIABLES, TRUSTED_ROOT_VARIABLE, trusted_command};

use super::OwnedHook;
use crate::process::{Launch, Process, Sinks};
use crate::resources::{WorkKind, retry};
use crate::sandboxing::{CommandLimits, SandboxReport};
use crate::{Capture, Workspace, sync_journal};

/// What is read of each of a hook's streams. A reply may hold a whole input or result.
const STREAM_CHARS: usize = 16_000_000;

/// How one hook is run.
pub(super) struct HookLaunch<'a> {
    command: String,
    folder: &'a Path,
    variables: Vec<(String, String)>,
    timeout: Duration,
    is_confined: bool,
}

pub(super) struct HookExit {
    pub(super) code: i32,
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// Whether the sandbox seems to have kept it from something.
    pub(super) was_hindered: bool,
}

impl Workspace {
    /// The error is a file of the project's that is not as it was when the user trusted it.
    pub(super) fn prepare_hook(&self, owned: OwnedHook<'_>) -> Result<HookLaunch<'_>, String> {
        let OwnedHook { hook, project } = owned;
        let root = project.map_or(self.rights.root(), |pinned| self.counterpart_of(&pinned.root));
        let mut variables = self.variables.clone();
        variables.extend(PROJECT_VARIABLES.map(|name| (name.into(), root.display().to_string())));
        // Hooks append to this file, which Troupe does not read.
        variables.push(("CLAUDE_ENV_FILE".into(), "/dev/null".into()));
        let (command, folder) = match project {
            Some(pinned) => {
                variables.push((TRUSTED_ROOT_VARIABLE.into(), pinned.root.display().to_string()));
                (trusted_command(hook, pinned, root)?, root)
            }
            None => (hook.command.clone(), self.root.as_path()),
        };
        let is_confined = project.is_some();
        Ok(HookLaunch { command, folder, variables, timeout: hook.timeout, is_confined })
    }

    /// The folder that stands for a project's `root` where this session works.
    fn counterpart_of(&self, root: &Path) -> &Path {
        let below = self.rights.guard.folder.strip_prefix(root);
        let depth = below.map_or(0, |path| path.iter().count());
        self.root.ancestors().nth(depth).unwrap_or(&self.root)
    }

    pub(super) async fn run_hook(
        &self,
        launch: &HookLaunch<'_>,
        fields: &Value,
        call: Option<CallId>,
    ) -> io::Result<HookExit> {
        let _changing = self.before_change(false).await;
        sync_journal(&self.files).await.map_err(io::Error::other)?;
        self.update_masks(Vec::new(), false).await;
        let _slot = self.machine.command_slots.acquire().await;
        let _permit = self.machine.resources.acquire(WorkKind::Command).await;
        let [stdout, stderr] = ["hook.stdout", "hook.stderr"].map(|name| {
            let log = call.map_or_else(
                || self.files.journal().with_file_name(name),
                |call| self.files.log(call, name),
            );
            Capture::new(STREAM_CHARS, log)
        });
        let sinks = Sinks::Apart { stdout: stdout.clone(), stderr: stderr.clone() };
        let report = Arc::new(SandboxReport::default());
        let process = retry(|| self.spawn_hook(launch, fields, &report, sinks.clone())).await?;
        let late = || {
            io::Error::other(format!("it took over {}", humantime::format_duration(launch.timeout)))
        };
        let code = process.finish(launch.timeout).await.ok_or_else(late)??;
        let mut stderr = stderr.take();
        let mut explanation = report.explanation();
        if launch.is_confined
            && self.rights.is_confined()
            && self.rights.auto() < Autonomy::High
            && stderr.contains("ermission denied")
        {
            explanation.get_or_insert_with(|| "a project's hook is confined; list what it writes elsewhere in `confinement.writable`".into());
        }
        let was_hindered = explanation.is_some();
        stderr.extend(explanation.map(|text| format!("\n[{text}]")));
        Ok(HookExit { code, stdout: stdout.take(), stderr, was_hindered })
    }

    fn spawn_hook(
        &self,
        hook: &HookLaunch<'_>,
        fields: &Value,
        report: &Arc<SandboxReport>,
        sinks: Sinks,
    ) -> io::Result<Process> {
        let (environment, limits) = match hook.is_confined {
            true => (
                self.rights.environment(&self.machine, self.rights.auto()),
                self.limits_for_hook(&hook.command, report)?,
            ),
            false => (self.rights.full_environment(&self.machine), CommandLimits::default()),
        };
        let launch = Launch {
            script: &hook.command,
            folder: hook.folder,
            variables: &hook.variables,
            environment,
            limits,
            input: Some(self.hook_input(fields)?),
        };
        Process::spawn(&self.machine, launch, sinks)
    }

    /// A file, unlike a pipe, does not mind a hook that never reads it.
    fn hook_input(&self, fields: &Value) -> io::Result<File> {
        let mut input = tempfile::tempfile_in(self.files.journal().with_file_name(""))?;
        input.write_all(format!("{fields}\n").as_bytes())?;
        input.rewind()?;
        Ok(input)
    }
}
