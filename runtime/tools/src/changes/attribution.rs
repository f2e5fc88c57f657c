//! Tells a session's changes from those that the user and other agents make in the same folder.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_core::ProjectSnapshot;
use troupe_git::GitError;
use troupe_git::folders::{changed_at, has_no_symlink_ancestor};
use troupe_git::snapshot::SnapshotSource;

use crate::host_env::RecentWrites;

/// How far a file's time may lag behind the clock, on file systems with and without sub-second
/// times.
const FINE_LAG: Duration = Duration::from_millis(10);
const COARSE_LAG: Duration = Duration::from_secs(2);

/// The files that a session changed between two snapshots.
#[derive(Default)]
pub(super) struct OwnChanges {
    pub(super) changed: Vec<PathBuf>,
    /// The changed files that look new, but are older files that git used to ignore.
    pub(super) formerly_ignored: Vec<PathBuf>,
}

/// What a session did between two snapshots, or two runs of `git status`.
pub(crate) struct SessionActivity<'a> {
    /// When the session's commands, hooks and sub-agents ran, in order.
    pub(crate) periods: &'a [Range<SystemTime>],
    /// When the earlier of the two began.
    pub(crate) since: SystemTime,
    /// The file tools' writes in this process, and the session's folder. `None` after a crash.
    pub(crate) writes: Option<(&'a RecentWrites, &'a Path)>,
}

impl SessionActivity<'_> {
    /// Finds the session's own changes among the differences between `before` and the tree `after`.
    pub(super) async fn own_changes(
        &self,
        source: &SnapshotSource,
        before: &ProjectSnapshot,
        after: &str,
    ) -> Result<OwnChanges, GitError> {
        let mut result = OwnChanges::default();
        if self.periods.is_empty()
            || before.root != source.root
            || before.store != source.store.name
        {
            return Ok(result);
        }

        let changes = source.store.changes(&before.tree, after).await?;
        let (own, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(path, change)| {
            self.is_own(&source.root.join(path), change.after.is_none())
        });
        let mut removed = HashSet::new();
        for (path, change) in &own {
            result.changed.push(to_utf8(path));
            if let (Some(file), None) = (&change.before, &change.after) {
                removed.insert((path.file_name(), &file.id));
            }
        }

        // The files in a moved folder keep their times, so they are matched by name and content.
        for (path, change) in &others {
            if let (None, Some(file)) = (&change.before, &change.after)
                && removed.contains(&(path.file_name(), &file.id))
            {
                result.changed.push(to_utf8(path));
            }
        }

        // An old file that appears under a new name used to be ignored, unless it may have been
        // moved.
        let new_contents: HashSet<_> =
            changes.values().filter_map(|change| Some(&change.after.as_ref()?.id)).collect();
        let old_contents: HashSet<_> =
            changes.values().filter_map(|change| Some(&change.before.as_ref()?.id)).collect();
        let may_be_edited_move = removed.iter().any(|(_, id)| !new_contents.contains(id));
        for (path, change) in &own {
            if let (None, Some(file)) = (&change.before, &change.after)
                && !may_be_edited_move
                && !old_contents.contains(&file.id)
                && self.is_older(&source.root.join(path))
            {
                result.formerly_ignored.push(to_utf8(path));
            }
        }
        Ok(result)
    }

    /// Whether the file at `path` was created, under any name, before the earlier snapshot.
    fn is_older(&self, path: &Path) -> bool {
        let created = path.symlink_metadata().and_then(|metadata| metadata.created());
        created.is_ok_and(|created| created + lag(created) < self.since)
    }

    /// Whether it is certain that the session did not cause a change in git's status of `path`.
    pub(crate) fn is_outside_change(&self, path: &Path) -> bool {
        if let Some((writes, session)) = self.writes
            && writes.has_write_within(path, session, self.since)
        {
            return false;
        }
        if self.periods.is_empty() {
            return true;
        }
        // A file that is as it was has been staged or committed, which any command may have done.
        let is_as_before = real_metadata(path).is_some_and(|file| changed_at(&file) < self.since);
        !is_as_before && !self.is_own(path, false)
    }

    /// Whether the session changed `path`. `is_unlisted` says that the later snapshot lacks the
    /// file.
    fn is_own(&self, path: &Path, is_unlisted: bool) -> bool {
        let Some(first_period) = self.periods.first() else { return false };
        let file = real_metadata(path).filter(|metadata| !metadata.is_dir());

        // If a file tool made the last change, its session is known exactly.
        if let Some((writes, session)) = self.writes
            && let Some(write) = writes.last_write(path)
            && write.at >= first_period.start
            && file.as_ref().is_none_or(|file| changed_at(file) <= write.at)
        {
            return write.sessions.iter().any(|folder| folder == session);
        }

        // A removed file is dated by the nearest folder that still exists.
        let Some(file) = file else {
            let Some(folder) = path.ancestors().find_map(real_metadata) else { return false };
            let time = changed_at(&folder);
            return first_period.start <= time + lag(time);
        };
        // The file still exists, and has only become ignored.
        if is_unlisted {
            return false;
        }

        let time = changed_at(&file);
        self.periods.iter().any(|period| period.start <= time + lag(time) && time <= period.end)
    }
}

fn lag(time: SystemTime) -> Duration {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    if since_epoch.subsec_nanos() == 0 { COARSE_LAG } else { FINE_LAG }
}

/// The metadata of `path`, unless a folder above it is a link and so leads to another file.
fn real_metadata(path: &Path) -> Option<std::fs::Metadata> {
    path.symlink_metadata().ok().filter(|_| has_no_symlink_ancestor(path))
}

/// The journal is JSON, so it can hold only UTF-8 paths.
fn to_utf8(path: &Path) -> PathBuf {
    PathBuf::from(&*path.to_string_lossy())
}
