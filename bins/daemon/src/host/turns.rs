//! A fair lock for each key, which takes no memory while nobody wants it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;

use crate::lock;

/// Each key's queue, and how many are in it.
pub(super) struct Turns<K>(Mutex<HashMap<K, (Queue, usize)>>);

type Queue = Arc<tokio::sync::Mutex<()>>;

pub(super) struct Turn<'a, K: Hash + Eq> {
    turns: &'a Turns<K>,
    key: K,
    held: Option<OwnedMutexGuard<()>>,
}

impl<K> Default for Turns<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone> Turns<K> {
    /// Turns are given in the order that this is first polled in.
    pub(super) async fn take(&self, key: &K) -> Turn<'_, K> {
        let queue = {
            let mut queues = lock(&self.0);
            let (queue, length) = queues.entry(key.clone()).or_default();
            *length += 1;
            queue.clone()
        };
        let mut turn = Turn { turns: self, key: key.clone(), held: None };
        turn.held = Some(queue.lock_owned().await);
        turn
    }
}

impl<K: Hash + Eq> Drop for Turn<'_, K> {
    fn drop(&mut self) {
        let mut queues = lock(&self.turns.0);
        match queues.get_mut(&self.key) {
            Some((_, length @ 2..)) => *length -= 1,
            _ => drop(queues.remove(&self.key)),
        }
    }
}
