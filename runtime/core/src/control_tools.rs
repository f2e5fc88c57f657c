//! What a session must know of the tools that start or end other work: `Script`, `Jobs` and `Task`.

use std::path::Path;
use std::time::Duration;

use crate::{JobId, text};

/// The name of the tool that runs a program.
pub const SCRIPT: &str = "Script";
/// The name of the tool that manages background work.
pub const JOBS: &str = "Jobs";
/// The built-in type of sub-agent that only reads.
pub const EXPLORER: &str = "explorer";

/// What a call of `Jobs` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobsRequest {
    /// The status of every job.
    List,
    /// What a job has printed since it was last read.
    Output(JobId),
    /// Wait for the end of this job, or of any job, for at most this long.
    Wait(Option<JobId>, Duration),
    /// End a job.
    Stop(JobId),
}

/// The last line of whatever the model is told of a Script.
pub fn script_status_line(outcome: &str, calls: usize, log: &Path) -> String {
    format!("-- Script {outcome}, {}, log: {}", text::count(calls, "call"), log.display())
}
