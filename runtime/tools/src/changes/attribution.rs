//! Telling a session's changes from those that the user and other agents make in the same folder.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use troupe_core::ProjectSnapshot;
use troupe_git::GitError;
use troupe_git::folders::has_real_folder;
use troupe_git::snapshot::{SnapshotSource, changed_at};

use crate::{Rights, lock};

/// How far a file's time may lag behind the clock, where it has fractions of a second and where not.
const FINE_LAG: Duration = Duration::from_millis(10);
const COARSE_LAG: Duration = Duration::from_secs(2);
const MOST_RECENT_WRITES: usize = 20_000;

/// Whose file tools last wrote each file, and when.
#[derive(Default)]
pub(crate) struct RecentWrites(Mutex<HashMap<PathBuf, RecentWrite>>);

#[derive(Clone)]
struct RecentWrite {
    /// The folders of the session and of those above it.
    sessions: Arc<[PathBuf]>,
    at: SystemTime,
}

impl RecentWrites {
    pub(crate) fn add<'a>(&self, paths: impl Iterator<Item = &'a Path>, writer: &Rights) {
        let write =
            RecentWrite { sessions: writer.places.session_folders().into(), at: SystemTime::now() };
        let mut all = lock(&self.0);
        if all.len() >= MOST_RECENT_WRITES {
            let mut times = Vec::from_iter(all.values().map(|write| write.at));
            let middle = *times.select_nth_unstable(MOST_RECENT_WRITES / 2).1;
            all.retain(|_, write| write.at > middle);
        }
        all.extend(paths.map(|path| (path.to_owned(), write.clone())));
    }
}

/// The files that a session changed between two snapshots.
#[derive(Default)]
pub(super) struct OwnChanges {
    pub(super) changed: Vec<PathBuf>,
    /// Those of them that look new, and are older files that git ignored.
    pub(super) formerly_ignored: Vec<PathBuf>,
}

/// What a session did between two snapshots.
pub(super) struct SessionActivity<'a> {
    /// When its commands, hooks and sub-agents ran, in order.
    pub(super) periods: &'a [Range<SystemTime>],
    /// When the earlier snapshot began.
    pub(super) since: SystemTime,
    /// The writes of the process that it ran in, and its folder.
    pub(super) writes: Option<(&'a RecentWrites, &'a Path)>,
}

impl SessionActivity<'_> {
    /// Those of the files that differ between `before` and the tree `after` which the session changed.
    pub(super) async fn own_changes(
        &self,
        source: &SnapshotSource,
        before: &ProjectSnapshot,
        after: &str,
    ) -> Result<OwnChanges, GitError> {
        if self.periods.is_empty()
            || before.root != source.root
            || before.store != source.store.name
        {
            return Ok(OwnChanges::default());
        }
        let changes = source.store.changes(&before.tree, after).await?;
        let (own, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(path, change)| {
            self.is_own(&source.root.join(path), change.after.is_none())
        });
        // The files in a folder that was moved keep their times.
        let removed = own.iter().filter(|(_, change)| change.after.is_none());
        let removed: HashSet<_> = removed
            .filter_map(|(path, change)| Some((path.file_name(), &change.before.as_ref()?.id)))
            .collect();
        let moved = others.iter().filter(|(path, change)| {
            change.before.is_none()
                && change
                    .after
                    .as_ref()
                    .is_some_and(|file| removed.contains(&(path.file_name(), &file.id)))
        });
        let as_text = |path: &PathBuf| PathBuf::from(&*path.to_string_lossy());
        let changed = own.iter().chain(moved).map(|(path, _)| as_text(path)).collect();

        // An old file under a new name was ignored, unless it can be one that has gone from its old name.
        let contents: HashSet<_> =
            changes.values().filter_map(|change| Some(&change.after.as_ref()?.id)).collect();
        let earlier: HashSet<_> =
            changes.values().filter_map(|change| Some(&change.before.as_ref()?.id)).collect();
        let may_be_edited_move = removed.iter().any(|(_, id)| !contents.contains(id));
        let formerly_ignored = own.iter().filter(|(path, change)| {
            change.before.is_none()
                && !may_be_edited_move
                && change.after.as_ref().is_some_and(|file| !earlier.contains(&file.id))
                && self.is_older(&source.root.join(path))
        });
        Ok(OwnChanges {
            changed,
            formerly_ignored: formerly_ignored.map(|(path, _)| as_text(path)).collect(),
        })
    }

    /// Whether the file at `path` was made before any of this, under whatever name.
    fn is_older(&self, path: &Path) -> bool {
        let made = path.symlink_metadata().and_then(|found| found.created());
        made.is_ok_and(|made| made + lag(made) < self.since)
    }

    fn is_own(&self, path: &Path, is_unlisted: bool) -> bool {
        let Some(first) = self.periods.first() else { return false };
        // What lies behind a link is another file.
        let look_at = |path: &Path| path.symlink_metadata().ok().filter(|_| has_real_folder(path));
        let found = look_at(path).filter(|found| !found.is_dir());
        if let Some((writes, session)) = self.writes
            && let Some(write) = lock(&writes.0).get(path)
            && write.at >= first.start
            && found.as_ref().is_none_or(|found| changed_at(found) <= write.at)
        {
            return write.sessions.iter().any(|folder| folder == session);
        }
        match found {
            // It is still there, and only ignored now.
            Some(_) if is_unlisted => false,
            Some(found) => {
                let time = changed_at(&found);
                self.periods
                    .iter()
                    .any(|period| period.start <= time + lag(time) && time <= period.end)
            }
            None => {
                let folder = path.ancestors().find_map(look_at);
                folder
                    .map(|folder| changed_at(&folder))
                    .is_some_and(|time| first.start <= time + lag(time))
            }
        }
    }
}

fn lag(time: SystemTime) -> Duration {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    if since_epoch.subsec_nanos() == 0 { COARSE_LAG } else { FINE_LAG }
}
