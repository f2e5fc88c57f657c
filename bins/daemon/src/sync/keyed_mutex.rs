//! A fair async mutex for each key. A key takes no memory while no task holds or awaits its lock.

use std::hash::Hash;
use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) struct KeyedMutex<K> {
    slots: DashMap<K, Slot>,
}

#[derive(Default)]
struct Slot {
    mutex: Arc<Mutex<()>>,
    /// How many tasks hold or await the mutex.
    users: usize,
}

pub(crate) struct KeyedMutexGuard<'a, K: Hash + Eq> {
    slots: &'a DashMap<K, Slot>,
    key: K,
    /// `None` while the lock is being awaited.
    held: Option<OwnedMutexGuard<()>>,
}

impl<K: Hash + Eq + Clone> KeyedMutex<K> {
    pub(crate) fn new() -> Self {
        Self { slots: DashMap::new() }
    }

    /// Callers get the lock in the order in which their futures were first polled.
    pub(crate) async fn lock(&self, key: &K) -> KeyedMutexGuard<'_, K> {
        let mutex = {
            let mut slot = self.slots.entry(key.clone()).or_default();
            slot.users += 1;
            slot.mutex.clone()
        };

        // The guard exists before the wait, so that a cancelled wait also frees the slot.
        let mut guard = KeyedMutexGuard { slots: &self.slots, key: key.clone(), held: None };
        guard.held = Some(mutex.lock_owned().await);
        guard
    }
}

impl<K: Hash + Eq> Drop for KeyedMutexGuard<'_, K> {
    fn drop(&mut self) {
        self.slots.remove_if_mut(&self.key, |_, slot| {
            slot.users -= 1;
            slot.users == 0
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn waiters_are_served_in_order_and_leave_no_slot_behind() {
        let mutex = KeyedMutex::new();
        let holder = mutex.lock(&"a").await;
        let mut first = mutex.lock(&"a").boxed();
        let mut second = mutex.lock(&"a").boxed();
        assert!((&mut first).now_or_never().is_none());
        assert!((&mut second).now_or_never().is_none());
        assert!(mutex.lock(&"b").now_or_never().is_some());

        drop(holder);
        assert!((&mut second).now_or_never().is_none());
        drop(first.await);
        drop(second);
        assert!(mutex.slots.is_empty());
    }
}
