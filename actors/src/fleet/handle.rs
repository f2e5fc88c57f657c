//! Following a fleet from outside the tree.

use std::sync::Arc;
use std::time::Duration;

use ractor::ActorRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use troupe_core::Outcome;
use troupe_fleet::{FleetProgress, TaskReport};

use super::FleetMsg;
use crate::base::actor::{call_actor, send_to};
use crate::{Error, Node};

/// How a run of a fleet ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FleetResult {
    /// Done if every task is. Otherwise stopped if a resume has more to do, or else failed.
    pub outcome: Outcome,
    /// Every task, in the plan's order.
    pub tasks: Vec<Arc<TaskReport>>,
    /// The same in numbers.
    pub progress: FleetProgress,
    /// How long this run or resume took.
    #[serde(rename = "duration_ms", with = "crate::base::millis")]
    #[schemars(with = "u64")]
    pub duration: Duration,
}

/// News from a fleet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum FleetUpdate {
    /// A task had ended before this resume.
    Earlier(Arc<TaskReport>),
    /// A task has ended, or been cut short.
    Ended(Arc<TaskReport>),
    /// The numbers have changed. A slow follower gets only the latest.
    Progress(FleetProgress),
    /// A request has failed, and is to be sent again. A slow follower gets only the latest.
    Retrying(Retry),
    /// Something for the user, such as a server that is left out. It comes once, however many tasks say it.
    Warning(String),
}

/// A request that is to be sent again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Retry {
    /// How many there have been in this run of the fleet.
    pub count: usize,
    /// Its task's id.
    pub task: String,
    /// Why, and after how long.
    pub cause: String,
}

/// All that a fleet has to tell. Followers read it at their own pace, so none is ever behind.
#[derive(Default)]
pub(super) struct Board {
    /// With the warnings in between.
    pub(super) ended: Vec<FleetUpdate>,
    pub(super) progress: FleetProgress,
    pub(super) retry: Option<Retry>,
    pub(super) result: Option<FleetResult>,
}

/// The updates of one fleet, from its start. Every task ends in them once.
#[derive(Clone)]
pub struct FleetUpdates {
    board: watch::Receiver<Board>,
    read: usize,
    retries: usize,
    progress: Option<FleetProgress>,
}

impl FleetUpdates {
    pub(super) fn new(board: watch::Receiver<Board>) -> Self {
        Self { board, read: 0, retries: 0, progress: None }
    }

    /// The next update, or `None` once the fleet has stopped. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Option<FleetUpdate> {
        let has_news = |board: &Board| {
            board.ended.len() > self.read
                || self.progress != Some(board.progress)
                || board.retry.as_ref().is_some_and(|retry| retry.count > self.retries)
        };
        let board = self.board.wait_for(has_news).await.ok()?;
        if let Some(ended) = board.ended.get(self.read) {
            self.read += 1;
            return Some(ended.clone());
        }
        let is_new = |retry: &&Retry| retry.count > self.retries && self.progress.is_some();
        if let Some(retry) = board.retry.as_ref().filter(is_new) {
            self.retries = retry.count;
            return Some(FleetUpdate::Retrying(retry.clone()));
        }
        self.progress = Some(board.progress);
        Some(FleetUpdate::Progress(board.progress))
    }

    /// Waits until the fleet has stopped, and another process could resume it.
    pub async fn result(mut self) -> Result<FleetResult, Error> {
        while self.board.changed().await.is_ok() {}
        self.board.borrow().result.clone().ok_or(Error::Gone)
    }
}

/// A fleet that has been started. It runs whether or not this is kept.
#[derive(Clone)]
pub struct FleetHandle {
    pub(super) id: String,
    pub(super) actor: ActorRef<FleetMsg>,
    pub(super) updates: FleetUpdates,
    pub(super) warnings: Vec<String>,
}

impl FleetHandle {
    /// The name to resume it by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The fleet's actor, to message or to link. It stops when the fleet has ended.
    pub fn actor(&self) -> &ActorRef<FleetMsg> {
        &self.actor
    }

    /// What the user should know of its start.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Follows it from its start, even if it has ended.
    pub fn subscribe(&self) -> FleetUpdates {
        self.updates.clone()
    }

    /// Waits for its end.
    pub async fn wait(&self) -> Result<FleetResult, Error> {
        self.subscribe().result().await
    }

    /// Interrupts its tasks and starts no more. A resume goes on with them.
    pub fn cancel(&self) {
        send_to(&self.actor, FleetMsg::Cancel);
    }

    /// Describes the sessions of its running tasks.
    pub async fn inspect(&self) -> Vec<Node> {
        call_actor(&self.actor, FleetMsg::Inspect).await.unwrap_or_default()
    }
}
