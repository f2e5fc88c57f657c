//! A command that the user wrote and the runtime runs, such as a task's `verify` or `setup`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::process::{Launch, Process, Sinks};
use crate::resources::{WorkKind, retry};
use crate::sandboxing::{AllowedCommand, SandboxReport};
use crate::{Capture, Machine, Rights};

/// How much of its output is kept in memory, and may be shown to a model.
const OUTPUT_CHARS: usize = 8000;

/// How to run such a command.
pub struct Check<'a> {
    /// The machine to run it on.
    pub machine: &'a Machine,
    /// Those of the session whose work it prepares or checks. It is confined as that is at `medium`.
    pub rights: &'a Rights,
    /// What it gets beside that machine's environment.
    pub variables: &'a [(String, String)],
    /// The longest that it may take.
    pub time: Duration,
    /// The setting that says so.
    pub limit: &'a str,
    /// The place for all its output.
    pub log: PathBuf,
}

/// A command that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{how}{}{output}", if output.is_empty() { "" } else { ":\n" })]
pub struct CheckFailed {
    how: String,
    output: String,
    began: bool,
}

impl CheckFailed {
    /// Whether the command ran at all.
    pub fn began(&self) -> bool {
        self.began
    }
}

impl Check<'_> {
    /// Runs `command` in `folder`. Whatever it started ends with it, or when this is dropped.
    pub async fn run(&self, command: &str, folder: &Path) -> Result<(), CheckFailed> {
        self.rights.update_masks(self.machine).await;
        let _slot = self.machine.command_slots.acquire().await;
        let _permit = self.machine.resources.acquire(WorkKind::Command).await;
        let capture = Capture::new(OUTPUT_CHARS, self.log.clone());
        let report = Arc::new(SandboxReport::default());
        let spawned = retry(|| {
            let verdict = self.rights.vet_check(command, folder).map_err(std::io::Error::other)?;
            let allowed =
                AllowedCommand { text: command, verdict: &verdict, report: &report, call: None };
            let limits = self.rights.limits_for(self.machine, &allowed)?;
            let environment = self.rights.environment(self.machine, verdict.level);
            let launch = Launch {
                script: command,
                folder,
                environment,
                variables: self.variables,
                limits,
                input: None,
            };
            Process::spawn(self.machine, launch, Sinks::Merged(capture.clone()))
        })
        .await;
        let began = spawned.is_ok();
        let failure = match spawned {
            Err(error) => Some(format!("could not be started ({error})")),
            Ok(process) => match process.finish(self.time).await {
                Some(Ok(0)) => None,
                Some(Ok(code)) => Some(format!("exited with {code}")),
                Some(Err(error)) => Some(format!("was lost ({error})")),
                None => Some(format!(
                    "took over {} ({})",
                    humantime::format_duration(self.time),
                    self.limit
                )),
            },
        };
        let output = capture.take().trim_end().into();
        // It is no call, so its log takes the journal's place.
        for connection in report.connections() {
            capture.push(format!("[{connection}]\n").as_bytes());
            capture.log("");
        }
        let Some(mut how) = failure else { return Ok(()) };
        if let Some(explanation) = report.explanation() {
            how = format!("{how} ({explanation})");
        }
        Err(CheckFailed { how, began, output })
    }
}
