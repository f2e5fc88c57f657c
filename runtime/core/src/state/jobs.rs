//! The table of background work, which is also the inbox of its results.

use serde::{Deserialize, Serialize};

use crate::{CallId, Event, JobId, Output, Record, Timestamp};

/// A call that went on in the background.
#[derive(Serialize, Deserialize, Clone, Debug)]
pub struct Job {
    /// Its name.
    pub id: JobId,
    /// The call that it began as.
    pub call: CallId,
    /// What it is, in a line.
    pub label: String,
    /// Whether the run waits for it.
    pub wake: bool,
    /// When it went to the background.
    pub started: Timestamp,
    /// How far along it is.
    pub status: JobStatus,
}

/// How far along a [`Job`] is.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum JobStatus {
    /// Not over.
    Running,
    /// Over, with a result that the model has not been given.
    Ended(Box<Output>),
    /// Over and delivered. Only the summary is kept.
    Delivered(String),
}

impl Job {
    /// The job's final `output`, as the model is given it.
    pub fn report(&self, output: &str) -> String {
        format!("Job {} ({}) ended:\n{output}", self.id, self.label)
    }

    /// A line for the model on how the job stands.
    pub fn describe(&self, now: Timestamp) -> String {
        let status = match &self.status {
            JobStatus::Running => format!("running for {}s", now.since(self.started).as_secs()),
            JobStatus::Ended(output) => format!("ended, not yet read: {}", output.summary),
            JobStatus::Delivered(summary) => format!("ended: {summary}"),
        };
        format!("{} ({}) {status}", self.id, self.label)
    }
}

/// The jobs of a session.
#[derive(Serialize, Deserialize, Clone, Debug, Default)]
pub struct Jobs {
    list: Vec<Job>,
    /// The highest number so far, in rewound turns too.
    pub(super) last: u32,
}

impl Jobs {
    /// All of them, oldest first.
    pub fn all(&self) -> &[Job] {
        &self.list
    }

    /// The one called `id`.
    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.list.iter().rfind(|job| job.id == id)
    }

    /// Those that are not over.
    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.list.iter().filter(|job| job.status == JobStatus::Running)
    }

    /// The running job that `call` became.
    pub fn of_call(&self, call: CallId) -> Option<&Job> {
        self.running().find(|job| job.call == call)
    }

    /// Those whose results wait for the model.
    pub fn undelivered(&self) -> impl Iterator<Item = (&Job, &Output)> {
        self.list.iter().filter_map(|job| match &job.status {
            JobStatus::Ended(output) => Some((job, &**output)),
            JobStatus::Running | JobStatus::Delivered(_) => None,
        })
    }

    /// The id for the next job.
    pub fn next_id(&self) -> JobId {
        JobId(self.last.saturating_add(1))
    }

    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            &Event::JobStarted { job: id, call, ref label, wake } => {
                let (label, started, status) = (label.clone(), record.at, JobStatus::Running);
                self.last = id.0;
                self.list.push(Job { id, call, label, wake, started, status });
            }
            Event::JobEnded { job, output } => {
                if let Some(job) = self.list.iter_mut().rfind(|known| known.id == *job) {
                    job.status = JobStatus::Ended(output.clone().into());
                }
            }
            Event::ToolResult { delivers: Some(job), .. } => self.deliver(&[*job]),
            Event::Note(note) => self.deliver(&note.delivers),
            _ => {}
        }
    }

    fn deliver(&mut self, ids: &[JobId]) {
        for job in self.list.iter_mut().filter(|job| ids.contains(&job.id)) {
            if let JobStatus::Ended(output) = &job.status {
                job.status = JobStatus::Delivered(output.summary.clone());
            }
        }
    }
}
