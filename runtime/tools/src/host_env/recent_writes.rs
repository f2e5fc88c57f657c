//! Records which session's file tools last wrote each file. Sessions that share a folder use this
//! to tell their changes apart.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::lock;

const MAX_ENTRIES: usize = 20_000;

/// The last write to each file by any session's file tools.
#[derive(Default)]
pub(crate) struct RecentWrites(Mutex<HashMap<PathBuf, RecentWrite>>);

#[derive(Clone)]
pub(crate) struct RecentWrite {
    /// The session folders of the writer and of its ancestors.
    pub(crate) sessions: Arc<[PathBuf]>,
    pub(crate) at: SystemTime,
}

impl RecentWrites {
    /// Records a write to `paths`. If the table is full, its older half is dropped first.
    pub(crate) fn add<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
        session_folders: &[PathBuf],
    ) {
        let write = RecentWrite { sessions: session_folders.into(), at: SystemTime::now() };
        let mut writes = lock(&self.0);
        if writes.len() >= MAX_ENTRIES {
            let mut times = Vec::from_iter(writes.values().map(|write| write.at));
            let (_, &mut median, _) = times.select_nth_unstable(MAX_ENTRIES / 2);
            writes.retain(|_, write| write.at > median);
        }
        writes.extend(paths.map(|path| (path.to_owned(), write.clone())));
    }

    /// Whether `session` has written `path`, or a file below it, at or after `since`.
    pub(crate) fn has_write_within(&self, path: &Path, session: &Path, since: SystemTime) -> bool {
        lock(&self.0).iter().any(|(written, write)| {
            write.at >= since
                && written.starts_with(path)
                && write.sessions.iter().any(|folder| folder == session)
        })
    }

    pub(crate) fn last_write(&self, path: &Path) -> Option<RecentWrite> {
        lock(&self.0).get(path).cloned()
    }
}
