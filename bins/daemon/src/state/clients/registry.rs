//! The clients that have sent `hello` and are still connected.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;

use super::client::ClientState;

#[derive(Default)]
pub(crate) struct ClientRegistry {
    connected: DashMap<u64, Arc<ClientState>>,
    next_id: AtomicU64,
}

impl ClientRegistry {
    /// Returns an id that no other client of this host has had or will have.
    pub(crate) fn allocate_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn insert(&self, client: Arc<ClientState>) {
        self.connected.insert(client.id(), client);
    }

    /// Returns whether the client was connected.
    pub(crate) fn remove(&self, id: u64) -> bool {
        self.connected.remove(&id).is_some()
    }

    pub(crate) fn get(&self, id: u64) -> Option<Arc<ClientState>> {
        self.connected.get(&id).map(|client| client.clone())
    }

    pub(crate) fn count(&self) -> usize {
        self.connected.len()
    }
}
