//! The latest snapshot of each folder, which the sessions of one runtime share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

/// A completed snapshot.
#[derive(Clone)]
pub struct FinishedScan {
    /// When the scan began.
    pub began: Instant,
    /// When the scan ended.
    pub ended: Instant,
    /// The snapshot's id in its store.
    pub tree: String,
}

/// A folder's latest scan. The mutex is held while a new scan runs.
pub(crate) type LatestScan = tokio::sync::Mutex<Option<FinishedScan>>;

/// The latest scan of each folder in which a session is open.
#[derive(Default)]
pub(crate) struct LatestScans(Mutex<HashMap<PathBuf, Weak<LatestScan>>>);

impl LatestScans {
    pub(crate) fn for_root(&self, root: &Path) -> Arc<LatestScan> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, scan| scan.strong_count() > 0);
        let scan = all.get(root).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(root.into(), Arc::downgrade(&scan));
        scan
    }
}
