//! The bound on sub-agents at work under one top session.
//!
//! A sub-agent takes a free slot, or else borrows its parent's. So a parent that waits always has
//! one child at work, and full slots cannot deadlock. Those who share a slot take turns to send.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use troupe_tools::resources::{Permit, Resources, WorkKind};

pub(crate) struct AgentSlot {
    _held: Option<OwnedSemaphorePermit>,
    /// The descriptors of its journal and its requests, which are never borrowed.
    _permit: Permit,
    /// For one child at a time.
    loan: Arc<Semaphore>,
    turn: Arc<Mutex<()>>,
}

impl AgentSlot {
    pub(crate) async fn take(
        slots: &Arc<Semaphore>,
        parent: Option<&Self>,
        depth: u8,
        resources: &Resources,
    ) -> Self {
        let borrow = async {
            let Some(parent) = parent else { return std::future::pending().await };
            (parent.loan.clone().acquire_owned().await, parent.turn.clone())
        };
        let (held, turn) = tokio::select! {
            biased;
            slot = slots.clone().acquire_owned() => (slot, Arc::default()),
            loan = borrow => loan,
        };
        let permit = resources.acquire(WorkKind::session(depth)).await;
        Self { _held: held.ok(), _permit: permit, loan: Semaphore::new(1).into(), turn }
    }

    pub(super) async fn turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }
}
