//! The limit on how many sub-agents work at once under one top session.
//!
//! A sub-agent takes a free slot, or else borrows its parent's. So a parent that waits always has
//! one child at work, and full slots cannot deadlock. Agents that share a slot take turns to send.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use troupe_process::resources::{Permit, Resources, WorkKind};

/// One sub-agent's slot, which is freed or given back when this is dropped.
pub(crate) struct AgentSlot {
    /// From the tree's slots, or from the parent's `loan`.
    _slot_permit: Option<OwnedSemaphorePermit>,
    /// The descriptors for the sub-agent's journal and requests, which are never borrowed.
    _resource_permit: Permit,
    /// Lends the slot to one child at a time.
    loan: Arc<Semaphore>,
    /// Held during a request, and shared with the agents that the slot is borrowed from or lent to.
    turn: Arc<Mutex<()>>,
}

impl AgentSlot {
    /// Waits for one of the tree's `slots` or for the `parent`'s, whichever is free first.
    pub(crate) async fn take(
        slots: &Arc<Semaphore>,
        parent: Option<&Self>,
        depth: u8,
        resources: &Resources,
    ) -> Self {
        let borrow_from_parent = async {
            let Some(parent) = parent else { return std::future::pending().await };
            (parent.loan.clone().acquire_owned().await, parent.turn.clone())
        };
        let (slot_permit, turn) = tokio::select! {
            biased;
            permit = slots.clone().acquire_owned() => (permit, Arc::default()),
            borrowed = borrow_from_parent => borrowed,
        };
        Self {
            _slot_permit: slot_permit.ok(),
            _resource_permit: resources.acquire(WorkKind::session(depth)).await,
            loan: Semaphore::new(1).into(),
            turn,
        }
    }

    pub(super) async fn wait_for_turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }
}
