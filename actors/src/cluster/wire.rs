//! Everything that is sent to the server. The server stores it, so these types change only by
//! addition, and no field or variant may be renamed.
//!
//! A fleet's log has the subject `NAME.fleet` for the fleet itself, and `NAME.N` for the task with
//! index N. Each append names the last sequence number on its subject, and fails if another entry
//! came first.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::reservation::OutputNeed;
use troupe_core::{Digest, Outcome, Restrictions, SessionId, Spend, StopReason};
use troupe_fleet::{FleetPlan, FleetTask, TaskReport};
use troupe_nats::{LogMessage, Nats, NatsError};

pub(super) const FORMAT_VERSION: u32 = 1;

pub(super) fn fleet_subject(fleet: &str) -> String {
    format!("{fleet}.fleet")
}

pub(super) fn task_subject(fleet: &str, task: usize) -> String {
    format!("{fleet}.{task}")
}

/// The task that an entry is about, or `None` for an entry on the fleet's own subject.
pub(super) fn task_index(logged: &LogMessage<LogEntry>) -> Option<usize> {
    logged.subject.rsplit('.').next()?.parse().ok()
}

/// The object that holds a session's commits.
pub(super) fn bundle_object(session: &SessionId) -> String {
    format!("bundles/{session}")
}

/// The object that holds a session's folder.
pub(super) fn session_object(session: &SessionId) -> String {
    format!("sessions/{session}")
}

/// An entry in a fleet's log. A run's id is the sequence number of its `Submitted` or `Resumed`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum LogEntry {
    /// The first run has begun. The `nonce` tells two submitters of one plan apart.
    Submitted { version: u32, nonce: u64, plan: FleetPlan },
    /// A later run has begun.
    Resumed { concurrency: Option<NonZeroUsize>, budget: Budget, failed: bool },
    /// The run's tasks are to be interrupted.
    Stopping { outcome: Outcome },
    /// The run has ended.
    Concluded { stopped: Option<Outcome> },
    /// The task may be claimed.
    Queued { run: u64 },
    /// The task may not be claimed, and any claim on it is void.
    Withdrawn,
    /// A worker holds the task.
    Held(Box<TaskUpdate>),
    /// An entry that a later release added. It changes nothing.
    #[serde(other)]
    Unknown,
}

/// One worker's claim on a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) run: u64,
    /// The sequence number of the task's `Queued` entry.
    pub(super) queued: u64,
    /// The sequence number of the task's message in the queue.
    pub(super) message: u64,
    /// Which delivery of that message the worker got.
    pub(super) delivery: u64,
    /// How many workers have been lost while they ran the task.
    pub(super) losses: u32,
    pub(super) worker: String,
    pub(super) session: SessionId,
}

/// A worker's progress entry for a leased task. The first entry claims the task.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TaskUpdate {
    pub(super) claim: Claim,
    /// Everything that the claim's session has spent.
    pub(super) total: Spend,
    #[serde(flatten)]
    pub(super) delta: TaskDelta,
}

/// What has happened to a task since its last update.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TaskDelta {
    /// The amount to charge to the fleet's budget.
    pub(super) charge: Option<Spend>,
    /// The tickets whose reservations are released.
    pub(super) settled: Vec<u64>,
    pub(super) warnings: Vec<String>,
    /// The cause of the latest retry of a request.
    pub(super) retry: Option<String>,
    /// The worker is stopping, and has released the task.
    pub(super) is_given_back: bool,
    /// The task's one result in this run.
    pub(super) report: Option<TaskReport>,
}

/// A queue message that asks one worker to coordinate a run of a fleet.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CoordinatorJob {
    pub(super) fleet: String,
    pub(super) run: u64,
}

/// A queue message that asks one worker to run a task.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TaskJob {
    pub(super) version: u32,
    pub(super) fleet: String,
    pub(super) run: u64,
    /// The sequence number of the task's `Queued` entry.
    pub(super) queued: u64,
    /// The task's index in the plan.
    pub(super) index: usize,
    pub(super) task: FleetTask,
    /// The fleet's budget.
    pub(super) budget: Budget,
    /// The submitter's deny and ask rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rules: Option<Arc<Restrictions>>,
    /// The name of the object that holds the [`TaskInputs`], if the task needs other tasks.
    pub(super) inputs: Option<String>,
}

/// What a task gets from the tasks that it needs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct TaskInputs {
    pub(super) reports: Vec<Arc<TaskReport>>,
    /// The branches that the task's worktree starts from, each with the session whose bundle has it.
    pub(super) sources: Vec<(String, SessionId)>,
}

/// Asks the coordinator to reserve part of the fleet's budget for one model request.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ReserveRequest {
    pub(super) task: usize,
    pub(super) session: SessionId,
    /// Identifies the reservation within the session.
    pub(super) ticket: u64,
    /// The cost apart from the output. `None` renews a reservation that is still in use.
    pub(super) estimate: Option<Spend>,
    /// The output that the model request needs.
    #[serde(default)]
    pub(super) output: OutputNeed,
}

/// The coordinator's reply to a [`ReserveRequest`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ReserveReply {
    /// `None` means that there is no room yet, and the worker should ask again.
    pub(super) is_granted: Option<bool>,
    /// The most output that a granted request may ask for.
    pub(super) output_tokens: Option<u64>,
    /// The limit that cannot pay for a refused request.
    pub(super) shortfall: Option<StopReason>,
    /// What the whole fleet has spent.
    pub(super) spent: Spend,
}

/// A message to every worker.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Broadcast {
    /// The tasks of this run, and of the runs before it, are to be interrupted.
    Stop { fleet: String, run: u64 },
    /// A provider has asked for this long without requests.
    Pause { provider: String, time: Duration },
    /// The duration of leases has changed.
    Lease { term: Duration },
}

impl Broadcast {
    /// Publishes the message. It replaces any earlier message with the same key.
    pub(super) async fn publish(&self, nats: &Nats) -> Result<(), NatsError> {
        let key = match self {
            Self::Stop { fleet, .. } => format!("stop.{fleet}"),
            // The key has the length, so that a short pause does not replace a longer pause.
            Self::Pause { provider, time } => {
                let digest = Digest::of(provider).to_string();
                format!("pause.{digest:.16}.{}", time.as_secs())
            }
            Self::Lease { .. } => "lease".into(),
        };
        nats.post_notice(&key, self).await
    }
}
