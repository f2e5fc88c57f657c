//! The sessions on disk, whether or not they are open.

use std::path::{Path, PathBuf};

use troupe_actors::journal::{JournalError, Reader, SessionFiles, Store, Summary};
use troupe_actors::{Event, Record, Resume, SessionId};

use crate::protocol::Fault;
use crate::sync::{block_in_place, run_blocking};

/// How many of the latest sessions are searched for those of one folder.
const MAX_SEARCHED: usize = 2000;

pub(crate) struct StoredSessions {
    store: Store,
}

impl StoredSessions {
    pub(super) fn new(home: &Path) -> Self {
        Self { store: Store::new(home) }
    }

    /// The files of the session with exactly this id. A prefix of an id is not enough.
    pub(crate) fn files(&self, id: &SessionId) -> Result<SessionFiles, Fault> {
        match block_in_place(|| self.store.find(id.as_str())) {
            Ok(files) if files.id() == id => Ok(files),
            Err(error @ JournalError::Io { .. }) => Err(error.into()),
            _ => Err(JournalError::NotFound(id.to_string()).into()),
        }
    }

    /// The files of the session that `resume` names for a client in `folder`.
    pub(super) fn find_resumed(
        &self,
        resume: &Resume,
        folder: &Path,
    ) -> Result<Option<SessionFiles>, JournalError> {
        block_in_place(|| {
            if let Resume::Id(prefix) | Resume::Fork(prefix) = resume {
                return self.store.find(prefix).map(Some);
            }
            // If the folder is missing, the opening reports that.
            let Ok(folder) = folder.canonicalize() else { return Ok(None) };
            self.store.latest_in(&folder).map(Some)
        })
    }

    /// Lists the latest sessions first. `folder` keeps only the sessions that began there.
    pub(crate) async fn list(
        &self,
        folder: Option<PathBuf>,
        includes_delegated: bool,
        limit: usize,
    ) -> Result<Vec<Summary>, Fault> {
        let store = self.store.clone();
        run_blocking(move || {
            let folder = folder.map(|folder| folder.canonicalize().unwrap_or(folder));
            let max_searched = if folder.is_some() { MAX_SEARCHED } else { usize::MAX };
            let is_wanted = |summary: &Summary| {
                (includes_delegated || summary.origin.is_none())
                    && (folder.is_none() || summary.cwd == folder)
            };

            let sessions = store.all()?;
            let searched = sessions
                .iter()
                .filter(|files| includes_delegated || !is_delegated(files))
                .take(max_searched);
            let summaries = searched.flat_map(Summary::read).filter(is_wanted);
            Ok::<_, JournalError>(summaries.take(limit).collect())
        })
        .await
    }
}

/// Whether the session is a sub-agent or a fleet's task. This blocks, but for far less time than
/// reading a summary, which matters because a fleet leaves thousands of sessions.
pub(super) fn is_delegated(files: &SessionFiles) -> bool {
    let Ok(mut records) = Reader::open(files) else { return false };
    matches!(records.next(), Some(Ok(Record { event: Event::Assigned(_), .. })))
}
