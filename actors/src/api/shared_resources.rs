//! What the runtimes of one process can share, whatever their environments.

use std::fmt;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use troupe_process::resources::{FileLimit, Resources};
use troupe_sandbox::{Engine, EngineKind, WorkerEngine};

use crate::limits::RateLimiterRegistry;

/// Rate limiters, pools of Script workers, and the queue for descriptors and threads, shared between
/// runtimes through [`RuntimeOptions::shared_resources`](crate::RuntimeOptions::shared_resources). Clones share state.
#[derive(Clone, Default)]
pub struct SharedResources {
    pub(super) rate_limiters: Arc<RateLimiterRegistry>,
    pub(super) resources: Resources,
    worker_pools: Arc<DashMap<EngineKey, Arc<dyn Engine>>>,
    original_file_limit: Arc<OnceLock<FileLimit>>,
}

/// Runtimes share a pool of workers only if they agree on all of this.
#[derive(PartialEq, Eq, Hash)]
struct EngineKey {
    kind: std::mem::Discriminant<EngineKind>,
    memory_limit: usize,
    workers: usize,
}

impl SharedResources {
    /// Returns the limit as it was before the first runtime raised it.
    pub(super) fn raise_file_limit(&self) -> FileLimit {
        *self.original_file_limit.get_or_init(FileLimit::raise)
    }

    pub(super) fn worker_pool(
        &self,
        kind: EngineKind,
        memory_limit: usize,
        workers: usize,
    ) -> Arc<dyn Engine> {
        let key = EngineKey { kind: std::mem::discriminant(&kind), memory_limit, workers };
        let start = || Arc::new(WorkerEngine::new(kind, memory_limit, workers)) as Arc<dyn Engine>;
        self.worker_pools.entry(key).or_insert_with(start).clone()
    }
}

impl fmt::Debug for SharedResources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commons").finish_non_exhaustive()
    }
}
