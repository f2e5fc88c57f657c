//! What goes to the server. It is stored there, so these types change only by addition.
//!
//! A fleet's log has the subject `NAME.fleet` for the whole, and `NAME.N` for the task at place N.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::reservation::OutputNeed;
use troupe_core::{Outcome, Restrictions, SessionId, StopReason, Tally};
use troupe_fleet::{FleetPlan, FleetTask, TaskReport};

pub(super) const VERSION: u32 = 1;

pub(super) fn fleet_subject(fleet: &str) -> String {
    format!("{fleet}.fleet")
}

pub(super) fn task_subject(fleet: &str, task: usize) -> String {
    format!("{fleet}.{task}")
}

pub(super) fn bundle_name(session: &SessionId) -> String {
    format!("bundles/{session}")
}

/// A run is known by the place of its `Submitted` or `Resumed`.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Entry {
    /// The `nonce` tells two submitters of one plan apart.
    Submitted {
        version: u32,
        nonce: u64,
        plan: FleetPlan,
    },
    Resumed {
        concurrency: Option<NonZeroUsize>,
        budget: Budget,
        failed: bool,
    },
    /// Its tasks are to be interrupted.
    Stopping {
        outcome: Outcome,
    },
    Concluded {
        stopped: Option<Outcome>,
    },
    /// A task may be claimed.
    Queued {
        run: u64,
    },
    /// It may no longer be, and whoever held it does not.
    Withdrawn,
    Held(Box<Held>),
    /// An entry that a later release added. It changes nothing.
    #[serde(other)]
    Unknown,
}

/// One worker's claim on a task.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) run: u64,
    /// The place of the task's `Queued`.
    pub(super) queued: u64,
    /// The queue's message, and which of its deliveries.
    pub(super) message: u64,
    pub(super) delivery: u64,
    /// How many workers have been lost with it before.
    pub(super) losses: u32,
    pub(super) worker: String,
    pub(super) session: SessionId,
}

/// A worker's word on a task that it holds. The first is its claim.
#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    pub(super) claim: Claim,
    /// All that its session has spent.
    pub(super) total: Tally,
    #[serde(flatten)]
    pub(super) news: Tidings,
}

/// What has happened since the last word.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tidings {
    /// What the fleet's budget is to be charged, and the grants that this makes good.
    pub(super) charge: Option<Tally>,
    pub(super) settled: Vec<u64>,
    pub(super) warnings: Vec<String>,
    pub(super) retry: Option<String>,
    /// The worker is stopping, and has given the task back.
    pub(super) is_given_back: bool,
    /// The task's one result in this run.
    pub(super) report: Option<TaskReport>,
}

/// A run of a fleet, as work for one worker.
#[derive(Serialize, Deserialize)]
pub(super) struct Charge {
    pub(super) fleet: String,
    pub(super) run: u64,
}

/// A task, as work for one worker.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) version: u32,
    pub(super) fleet: String,
    pub(super) run: u64,
    pub(super) queued: u64,
    pub(super) index: usize,
    pub(super) task: FleetTask,
    /// The fleet's.
    pub(super) budget: Budget,
    /// The submitter's deny and ask rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rules: Option<std::sync::Arc<Restrictions>>,
    /// The object with its [`Inputs`], if it needs other tasks.
    pub(super) inputs: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Inputs {
    pub(super) reports: Vec<std::sync::Arc<TaskReport>>,
    /// The branches that its worktree starts from, and the sessions whose bundles have them.
    pub(super) sources: Vec<(String, SessionId)>,
}

/// A request that would like to draw on a fleet's budget.
#[derive(Serialize, Deserialize)]
pub(super) struct Petition {
    pub(super) task: usize,
    pub(super) session: SessionId,
    pub(super) ticket: u64,
    /// Unset to say that the request has its room, and is still under way.
    pub(super) estimate: Option<Tally>,
    /// The output that it needs beside that.
    #[serde(default)]
    pub(super) output: OutputNeed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ruling {
    /// Unset if there is no room yet.
    pub(super) is_granted: Option<bool>,
    /// The most output that it may ask for, if it is granted.
    pub(super) output_tokens: Option<u64>,
    /// The limit that cannot pay for it, if it is not.
    pub(super) shortfall: Option<StopReason>,
    pub(super) spent: Tally,
}

/// For every worker.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Bulletin {
    /// The tasks of this run, and of those before it, are to be interrupted.
    Stop { fleet: String, run: u64 },
    /// A provider has asked for this long without requests.
    Pause { provider: String, time: Duration },
    /// Leases now last so long.
    Lease { term: Duration },
}

impl Bulletin {
    pub(super) async fn post(
        &self,
        nats: &troupe_nats::Nats,
    ) -> Result<(), troupe_nats::NatsError> {
        let key = match self {
            Self::Stop { fleet, .. } => format!("stop.{fleet}"),
            // Of two at once, the shorter must not take the longer's place.
            Self::Pause { provider, time } => {
                format!(
                    "pause.{:.16}.{}",
                    troupe_core::Digest::of(provider).to_string(),
                    time.as_secs()
                )
            }
            Self::Lease { .. } => "lease".into(),
        };
        nats.post(&key, self).await
    }
}
