//! Runs a command that the user wrote, such as a task's `verify` or `setup`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use troupe_process::resources::{WorkKind, retry};

use super::confinement::{self, AllowedCommand, SandboxReport};
use super::{CommandSpec, OutputCapture, OutputSinks, Process, environment};
use crate::host_env::HostEnv;
use crate::permissions::SessionPermissions;
use crate::secrets::Rescan;

/// How much of the output is kept in memory, and may be shown to a model.
const OUTPUT_CHARS: usize = 8000;

/// The settings for running a command that the user wrote.
pub struct UserCommand<'a> {
    /// The machine to run the command on.
    pub host_env: &'a HostEnv,
    /// The permissions of the session whose work the command prepares or verifies. The command is
    /// confined as that session would be at `medium`.
    pub permissions: &'a SessionPermissions,
    /// Variables to add to the machine's environment.
    pub variables: &'a [(String, String)],
    /// The command's timeout.
    pub timeout: Duration,
    /// The name of the setting that gives the timeout, for error messages.
    pub timeout_setting: &'a str,
    /// The file for the command's full output.
    pub log: PathBuf,
}

/// The failure of a command that the user wrote, such as a task's `verify` or `setup`.
#[derive(Debug, thiserror::Error)]
#[error("{reason}{}{output}", if output.is_empty() { "" } else { ":\n" })]
pub struct CheckFailed {
    reason: String,
    output: String,
    has_started: bool,
}

impl CheckFailed {
    /// Whether the command started at all.
    pub fn has_started(&self) -> bool {
        self.has_started
    }
}

impl UserCommand<'_> {
    /// Runs `command` in `folder`. Every process that the command started is killed when the
    /// command ends, or when the future is dropped.
    pub async fn run(&self, command: &str, folder: &Path) -> Result<(), CheckFailed> {
        self.update_masks().await;
        let _slot = self.host_env.command_slots.acquire().await;
        let _permit = self.host_env.resources.acquire(WorkKind::Command).await;

        let capture = OutputCapture::new(OUTPUT_CHARS, self.log.clone());
        let report = Arc::new(SandboxReport::default());
        let spawned = retry(|| self.spawn(command, folder, &capture, &report)).await;
        let has_started = spawned.is_ok();
        let result = match spawned {
            Ok(process) => self.wait_for_success(process).await,
            Err(error) => Err(format!("could not be started ({error})")),
        };
        let output = capture.take().trim_end().into();

        // The command is not a tool call, so its connections go to its log and not to the journal.
        for connection in report.connections() {
            capture.push(format!("[{connection}]\n").as_bytes());
            capture.log("");
        }

        let Err(mut reason) = result else { return Ok(()) };
        if let Some(explanation) = report.explanation() {
            reason = format!("{reason} ({explanation})");
        }
        Err(CheckFailed { reason, output, has_started })
    }

    async fn update_masks(&self) {
        let scan = self.host_env.secret_finder.scan_of(self.permissions.paths.project());
        let updater = self.host_env.mask_updater();
        Box::pin(updater.update(
            &scan,
            &self.permissions.policy.folder,
            Vec::new(),
            Rescan::Always,
        ))
        .await;
    }

    fn spawn(
        &self,
        command: &str,
        folder: &Path,
        capture: &OutputCapture,
        report: &Arc<SandboxReport>,
    ) -> io::Result<Process> {
        let verdict =
            self.permissions.check_task_command(command, folder).map_err(io::Error::other)?;
        let allowed = AllowedCommand { text: command, verdict: &verdict, report, call: None };
        let spec = CommandSpec {
            script: command,
            folder,
            limits: confinement::limits_for(self.host_env, self.permissions, &allowed)?,
            environment: environment::at_level(
                self.host_env,
                self.permissions,
                verdict.confinement_level,
            ),
            variables: self.variables,
            stdin: None,
        };
        Process::spawn(self.host_env, spec, OutputSinks::Merged(capture.clone()))
    }

    async fn wait_for_success(&self, process: Process) -> Result<(), String> {
        match process.wait_with_timeout(self.timeout).await {
            Some(Ok(0)) => Ok(()),
            Some(Ok(code)) => Err(format!("exited with {code}")),
            Some(Err(error)) => Err(format!("was lost ({error})")),
            None => Err(format!(
                "took over {} ({})",
                humantime::format_duration(self.timeout),
                self.timeout_setting
            )),
        }
    }
}
