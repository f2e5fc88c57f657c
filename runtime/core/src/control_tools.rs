//! What a session must know of the tools that start or end other work: `Script`, `Jobs` and `Task`.

use std::path::Path;
use std::time::Duration;

use crate::state::Job;
use crate::{JobId, text};

/// The name of the tool that runs a program.
pub const SCRIPT: &str = "Script";
/// The name of the tool that manages background work.
pub const JOBS: &str = "Jobs";
/// The built-in type of sub-agent that only reads.
pub const EXPLORER: &str = "explorer";
/// The first line of the result of a command that was cancelled while it ran.
pub const KILLED_COMMAND_MESSAGE: &str =
    "Interrupted, outcome unknown: the command was killed partway.";

/// What a call of `Jobs` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobsRequest {
    /// The status of every job.
    List,
    /// What a job has printed since it was last read.
    Output(JobId),
    /// Wait until a job's unread output contains this text, for at most this long. Any output
    /// contains the empty text.
    WaitForOutput(JobId, String, Duration),
    /// Wait for the end of this job, or of any job, for at most this long.
    Wait(Option<JobId>, Duration),
    /// End a job.
    Stop(JobId),
    /// Type into a job's terminal. This has side effects, so it runs as a tool's call does.
    Write(JobId),
}

/// What a job on a terminal shows after its start, or after some input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TerminalReport {
    /// `running`, `stopped`, or an exit code such as `exit 0`.
    pub status: String,
    /// The text that is new on the screen.
    pub output: String,
    /// What else the model should know, such as that the program is still busy.
    pub notes: Vec<String>,
}

impl TerminalReport {
    /// Whether this is the job's final result.
    pub fn has_ended(&self) -> bool {
        self.status != Job::RUNNING
    }

    /// The line that follows the output in a direct call's result.
    pub fn status_line(&self, job: JobId) -> String {
        let notes = String::from_iter(self.notes.iter().map(|note| format!("; {note}")));
        format!("[job {job}: {}{notes}]", self.status)
    }
}

/// The error for input to a job that has ended with `status`.
pub fn ended_job_message(job: JobId, status: &str) -> String {
    format!("Nothing was typed: job {job} has ended ({status}).")
}

/// The last line of whatever the model is told of a Script.
pub fn script_status_line(outcome: &str, calls: usize, log: &Path) -> String {
    format!("-- Script {outcome}, {}, log: {}", text::count(calls, "call"), log.display())
}
