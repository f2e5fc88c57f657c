//! The events of a fleet's journal. They are a stored format, so they change only by addition.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::{SessionId, Spend};

use crate::{FleetRestrictions, TaskReport};

/// An event in a fleet's journal. A task is identified by its index in the plan.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FleetEvent {
    /// The fleet was resumed, with these limits.
    Resumed {
        /// How many tasks run at once.
        concurrency: Option<NonZeroUsize>,
        /// The budget of all tasks, including what they have already spent.
        budget: Budget,
        /// Whether the failed tasks are retried.
        failed: bool,
    },
    /// The restrictions on the tasks were replaced.
    Restricted {
        /// The restrictions of each folder that still has work.
        restrictions: FleetRestrictions,
    },
    /// A task is about to start or resume.
    Started {
        /// The task.
        task: usize,
        /// The task's session.
        session: SessionId,
    },
    /// A task's session has spent more.
    Spent {
        /// The task.
        task: usize,
        /// The session's total, so that the event is idempotent.
        total: Spend,
    },
    /// A task's `verify` command has run.
    Verified {
        /// The task.
        task: usize,
        /// The attempt that was verified, from 1.
        attempt: u32,
        /// How the command failed, if it did.
        problem: Option<String>,
    },
    /// A task has ended or was interrupted.
    Ended {
        /// The task.
        task: usize,
        /// The task's result.
        report: Box<TaskReport>,
    },
    /// An event from a later release, which is ignored.
    #[serde(other)]
    Unknown,
}
