//! Shares out the descriptors and threads that the system allows this process.
//!
//! Work that holds either takes a [`Permit`] first, and queues if there is no capacity. Work waits
//! only for a later [`WorkKind`] than its own, and one permit of each kind is always granted. So
//! the last kind that waits can always proceed, and holders that wait for more cannot deadlock.
//! Earlier kinds stop at a smaller share of the limits, which leaves capacity for the work that
//! they wait for.
//!
//! Other programs draw on some of the same limits, so a permit is no guarantee. [`retry`] covers
//! that case.

mod limits;
mod retry;
mod work;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

pub use limits::{FileLimit, ThreadLimit};
pub use retry::{Backoff, is_shortage, retry, retry_blocking};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use work::ResourceAmount;
pub use work::{WorkKind, search_threads};

use crate::lock;

/// Descriptors that are never given out: the process's own, and those that are open only for a
/// moment.
const FIXED_FILES: usize = 20;
/// An eighth of the limit is also kept spare, up to this number.
const MAX_SPARE_FILES: usize = 128;

/// The queue for descriptors and threads. Clones share it.
#[derive(Clone, Default)]
pub struct Resources(Arc<SharedQueues>);

#[derive(Default)]
struct SharedQueues {
    /// Read on first use, by which time the limit on open files has been raised.
    capacity: OnceLock<Capacity>,
    state: Mutex<QueueState>,
}

struct Capacity {
    total: ResourceAmount,
    /// How many descriptors must actually be free, whatever holds the rest.
    spare_files: usize,
    /// How many pieces of work may be on blocking threads.
    blocking_work: usize,
}

#[derive(Default)]
struct QueueState {
    used: ResourceAmount,
    queues: BTreeMap<WorkKind, Queue>,
}

#[derive(Default)]
struct Queue {
    holders: usize,
    waiting: VecDeque<oneshot::Sender<Permit>>,
}

/// Capacity reserved for one piece of work. Dropping the permit admits the next waiter.
#[must_use]
pub struct Permit {
    resources: Resources,
    work: WorkKind,
}

impl Resources {
    /// How many of a fleet's tasks fit in the limit on open files.
    pub fn max_sessions() -> usize {
        let task = WorkKind::session(0);
        (task.ceiling(Capacity::of_this_process().total).files / task.cost().files).max(1)
    }

    /// Waits for a permit. Work of one kind is admitted in order of arrival.
    pub async fn acquire(&self, work: WorkKind) -> Permit {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = lock(&self.0.state);
            if let Some(permit) = self.admit_if_no_queue(&mut state, work) {
                return permit;
            }
            state.queues.entry(work).or_default().waiting.push_back(sender);
        }
        receiver.await.expect("a sender leaves its queue unused only once its receiver is gone")
    }

    /// Waits for a permit, or returns `None` if `cancel` fires first.
    pub async fn acquire_unless_cancelled(
        &self,
        work: WorkKind,
        cancel: &CancellationToken,
    ) -> Option<Permit> {
        tokio::select! {
            biased;
            permit = self.acquire(work) => Some(permit),
            () = cancel.cancelled() => None,
        }
    }

    /// Takes a permit only if one is available now.
    pub fn try_acquire(&self, work: WorkKind) -> Option<Permit> {
        self.admit_if_no_queue(&mut lock(&self.0.state), work)
    }

    fn admit_if_no_queue(&self, state: &mut QueueState, work: WorkKind) -> Option<Permit> {
        if state.queues.entry(work).or_default().next_waiter().is_some() {
            return None;
        }
        self.admit(state, work, 0)
    }

    /// `promised_files` descriptors have been granted to other waiters, which have not opened them
    /// yet.
    fn admit(
        &self,
        state: &mut QueueState,
        work: WorkKind,
        promised_files: usize,
    ) -> Option<Permit> {
        let capacity = self.0.capacity.get_or_init(Capacity::of_this_process);
        let is_first = state.queues.entry(work).or_default().holders == 0;
        if !is_first && !capacity.can_admit(state, work, promised_files) {
            return None;
        }
        state.queues.entry(work).or_default().holders += 1;
        state.used += work.cost();
        Some(Permit { resources: self.clone(), work })
    }

    fn release(&self, work: WorkKind) {
        let mut state = lock(&self.0.state);
        state.queues.entry(work).or_default().holders -= 1;
        state.used -= work.cost();

        let mut admitted = Vec::new();
        let mut promised_files = 0;
        // The later kinds go first, since the earlier ones are waiting for them.
        for work in Vec::from_iter(state.queues.keys().rev().copied()) {
            while state.queues.entry(work).or_default().next_waiter().is_some()
                && let Some(permit) = self.admit(&mut state, work, promised_files)
            {
                promised_files += work.cost().files;
                admitted.push((state.queues.entry(work).or_default().waiting.pop_front(), permit));
            }
        }
        // A permit that is no longer wanted is dropped here, which takes the lock again.
        drop(state);
        for (waiter, permit) in admitted {
            if let Some(waiter) = waiter {
                let _ = waiter.send(permit);
            }
        }
    }
}

impl Capacity {
    fn of_this_process() -> Self {
        let file_limit = FileLimit::current();
        let spare_files = (file_limit / 8).min(MAX_SPARE_FILES);
        let threads = ThreadLimit::for_current_process();
        let total = ResourceAmount {
            files: file_limit.saturating_sub(FIXED_FILES + spare_files),
            threads: threads.for_work(),
        };
        // A file change waits on its thread for the journal, which must have threads left.
        Self { total, spare_files, blocking_work: threads.blocking_threads() / 2 }
    }

    fn can_admit(&self, state: &QueueState, work: WorkKind, promised_files: usize) -> bool {
        let cost = work.cost();
        let ceiling = work.ceiling(self.total);
        if work.is_blocking() && state.blocking_work() >= self.blocking_work {
            return false;
        }
        if cost.threads > 0 && state.used.threads + cost.threads > ceiling.threads {
            return false;
        }
        if cost.files == 0 {
            return true;
        }
        // Idle connections, MCP servers and the embedding program hold descriptors without a
        // permit.
        state.used.files + cost.files <= ceiling.files
            && FileLimit::has_free(self.spare_files + promised_files + cost.files)
    }
}

impl QueueState {
    fn blocking_work(&self) -> usize {
        let blocking = self.queues.iter().filter(|(work, _)| work.is_blocking());
        blocking.map(|(_, queue)| queue.holders).sum()
    }
}

impl Queue {
    /// The first waiter that has not been cancelled.
    fn next_waiter(&mut self) -> Option<&oneshot::Sender<Permit>> {
        while self.waiting.pop_front_if(|waiter| waiter.is_closed()).is_some() {}
        self.waiting.front()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.resources.release(self.work);
    }
}

#[cfg(test)]
mod tests;
