//! What the runtimes of one process can share, whatever their environments.

use std::sync::{Arc, Mutex, OnceLock};

use troupe_sandbox::{Engine, Kind};
use troupe_tools::FileLimit;
use troupe_tools::resources::Resources;

use crate::base::actor::lock;
use crate::limits::RateLimiterRegistry;

/// An engine, its memory limit, and how many workers it has.
type Make = (Kind, usize, usize);

/// One gate for each account at a provider, one pool of Script workers for each setting of them, and
/// one queue for descriptors and threads.
/// Its clones are the same; see [`RuntimeOptions::commons`](crate::RuntimeOptions::commons).
#[derive(Clone, Default)]
pub struct Commons {
    pub(crate) rate_limiters: Arc<RateLimiterRegistry>,
    pub(crate) resources: Resources,
    engines: Arc<Mutex<Vec<Pool>>>,
    file_limit: Arc<OnceLock<FileLimit>>,
}

struct Pool(Make, Arc<dyn Engine>);

impl Commons {
    /// Gives the limit as it was before the first of them raised it.
    pub(crate) fn raise_file_limit(&self) -> FileLimit {
        *self.file_limit.get_or_init(FileLimit::raise)
    }

    pub(crate) fn engine(
        &self,
        make: Make,
        start: impl FnOnce() -> Arc<dyn Engine>,
    ) -> Arc<dyn Engine> {
        let mut engines = lock(&self.engines);
        let known = engines.iter().find(|it| it.0 == make).map(|it| it.1.clone());
        known.unwrap_or_else(|| engines.push_mut(Pool(make, start())).1.clone())
    }
}
