//! A session's background jobs, with the results that wait to be delivered to the model.

use serde::{Deserialize, Serialize};

use super::State;
use crate::{CallId, Event, JobId, Output, Record, Timestamp};

/// A call that goes on in the background.
#[derive(Serialize, Deserialize, Clone, Debug)]
pub struct Job {
    /// The job's id.
    pub id: JobId,
    /// The call that became the job.
    pub call: CallId,
    /// A one-line description.
    pub label: String,
    /// Whether the run waits for the job.
    pub wake: bool,
    /// When the call became a job.
    pub started: Timestamp,
    /// Whether the job has ended, and whether its result was delivered.
    pub status: JobStatus,
    /// How the job ended, as [`Job::short_status`] gives it.
    #[serde(default)]
    ending: Option<String>,
    /// Whether a call gave its caller the job's result just before the job's end was recorded.
    #[serde(default)]
    is_delivered_early: bool,
}

/// The status of a [`Job`].
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum JobStatus {
    /// The job is running.
    Running,
    /// The job has ended, and the model has not been given this result.
    Ended(Box<Output>),
    /// The model has been given the two ends of this result, and may ask for all of it.
    Excerpted(Box<Output>),
    /// The model has been given the result. Only its summary is kept.
    Delivered(String),
}

impl Job {
    /// The short status of a job that has not ended.
    pub const RUNNING: &str = "running";
    /// The short status, and the summary, of a job that was told to stop.
    pub const STOPPED: &str = "stopped";

    /// The status for a program to compare: `running`, `stopped`, a command's `exit N`, or else
    /// `succeeded`, `failed` or `unknown`.
    pub fn short_status(&self) -> &str {
        match &self.ending {
            Some(ending) => ending,
            None if self.status == JobStatus::Running => Self::RUNNING,
            None => "unknown",
        }
    }

    /// The Script that started the job, while that runs. The job's result is kept for it until then.
    pub fn owner(&self, state: &State) -> Option<CallId> {
        self.call.parent().filter(|script| state.scripts.contains_key(script))
    }

    fn end(&mut self, output: &Output) {
        self.ending = Some(match output {
            Output { unknown: true, .. } => "unknown".into(),
            Output { is_error: true, .. } => "failed".into(),
            _ if let Some(code) = output.exit_code() => format!("exit {code}"),
            _ if output.summary == Self::STOPPED => Self::STOPPED.into(),
            _ => "succeeded".into(),
        });
        self.status = if self.is_delivered_early {
            JobStatus::Delivered(output.summary.clone())
        } else {
            JobStatus::Ended(output.clone().into())
        };
    }

    /// Formats the job's final `output` for the model.
    pub fn format_result(&self, output: &str) -> String {
        format!("Job {} ({}) ended:\n{output}", self.id, self.label)
    }

    /// Describes the job's status to the model in one line.
    pub fn describe(&self, now: Timestamp) -> String {
        let status = match &self.status {
            JobStatus::Running => format!("running for {}s", now.since(self.started).as_secs()),
            JobStatus::Ended(output) => format!("ended, not yet read: {}", output.summary),
            JobStatus::Excerpted(output) => format!("ended: {}", output.summary),
            JobStatus::Delivered(summary) => format!("ended: {summary}"),
        };
        format!("{} ({}) {status}", self.id, self.label)
    }
}

/// The jobs of a session.
#[derive(Serialize, Deserialize, Clone, Debug, Default)]
pub struct Jobs {
    list: Vec<Job>,
    /// The highest job number so far, including those of rewound turns.
    pub(super) last: u32,
}

impl Jobs {
    /// Returns all jobs, oldest first.
    pub fn all(&self) -> &[Job] {
        &self.list
    }

    /// Returns the job called `id`.
    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.list.iter().rfind(|job| job.id == id)
    }

    /// Returns the jobs that have not ended.
    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.list.iter().filter(|job| job.status == JobStatus::Running)
    }

    /// Returns the running job that `call` became.
    pub fn running_for_call(&self, call: CallId) -> Option<&Job> {
        self.running().find(|job| job.call == call)
    }

    /// Returns the jobs whose results the model has not been given.
    pub fn undelivered(&self) -> impl Iterator<Item = (&Job, &Output)> {
        self.list.iter().filter_map(|job| match &job.status {
            JobStatus::Ended(output) => Some((job, &**output)),
            JobStatus::Running | JobStatus::Excerpted(_) | JobStatus::Delivered(_) => None,
        })
    }

    /// Returns the id for the next job.
    pub fn next_id(&self) -> JobId {
        JobId(self.last.saturating_add(1))
    }

    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            &Event::JobStarted { job: id, call, ref label, wake } => {
                self.last = id.0;
                self.list.push(Job {
                    id,
                    call,
                    label: label.clone(),
                    wake,
                    started: record.at,
                    status: JobStatus::Running,
                    ending: None,
                    is_delivered_early: false,
                });
            }
            Event::JobEnded { job, output } => {
                if let Some(job) = self.list.iter_mut().rfind(|known| known.id == *job) {
                    job.end(output);
                }
            }
            Event::ToolResult { delivers: Some(job), .. } => self.deliver(&[*job], &[]),
            Event::Note(note) => self.deliver(&note.delivers, &note.cuts),
            _ => {}
        }
    }

    fn deliver(&mut self, ids: &[JobId], cuts: &[JobId]) {
        for job in self.list.iter_mut().filter(|job| ids.contains(&job.id)) {
            match &job.status {
                JobStatus::Running => job.is_delivered_early = true,
                JobStatus::Ended(output) if cuts.contains(&job.id) => {
                    job.status = JobStatus::Excerpted(output.clone());
                }
                JobStatus::Ended(output) | JobStatus::Excerpted(output) => {
                    job.status = JobStatus::Delivered(output.summary.clone());
                }
                JobStatus::Delivered(_) => {}
            }
        }
    }
}
