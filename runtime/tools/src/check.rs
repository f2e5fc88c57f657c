//! A command that the user wrote and the runtime runs, such as a task's `verify` or `setup`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::process::{Process, Sinks};
use crate::{Capture, Machine};

/// How much of its output is kept in memory, and may be shown to a model.
const OUTPUT_CHARS: usize = 8000;

/// How to run such a command.
pub struct Check<'a> {
    /// The machine to run it on.
    pub machine: &'a Machine,
    /// What it gets beside that machine's environment.
    pub variables: &'a [(String, String)],
    /// The longest that it may take.
    pub time: Duration,
    /// The place for all its output.
    pub log: PathBuf,
}

/// A command that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{how}{}{output}", if output.is_empty() { "" } else { ":\n" })]
pub struct CheckFailed {
    how: String,
    output: String,
}

impl Check<'_> {
    /// Runs `command` in `folder`. Whatever it started ends with it, or when this is dropped.
    pub async fn run(&self, command: &str, folder: &Path) -> Result<(), CheckFailed> {
        let _slot = self.machine.command_slots.acquire().await;
        let capture = Capture::new(OUTPUT_CHARS, self.log.clone());
        let sinks = Sinks::Merged(capture.clone());
        let how = match Process::spawn(self.machine, command, folder, self.variables, sinks) {
            Err(error) => format!("could not be started ({error})"),
            Ok(mut process) => match tokio::time::timeout(self.time, process.wait()).await {
                Ok(Ok(0)) => return Ok(()),
                Ok(Ok(code)) => format!("exited with {code}"),
                Ok(Err(error)) => format!("was lost ({error})"),
                Err(_) => {
                    process.stop().await;
                    format!(
                        "took over {} (limits.check_time)",
                        humantime::format_duration(self.time)
                    )
                }
            },
        };
        Err(CheckFailed { how, output: capture.take().trim_end().into() })
    }
}
