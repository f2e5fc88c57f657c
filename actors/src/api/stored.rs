//! Reading and removing stored sessions. Only removing takes the session's lock.

use std::path::PathBuf;

use troupe_core::state::ContextUse;
use troupe_core::{Event, Spend};
use troupe_journal::{History, HistoryIter, Journal, Reader, SessionFiles};

use crate::base::Error;
use crate::session::{Cursor, Updates};

/// The project that a session last worked in, or that its worktree was made of.
pub fn project(files: &SessionFiles) -> Result<PathBuf, Error> {
    let state = History::load(files, u64::MAX)?.fold.state;
    Ok(state
        .worktree
        .map_or(state.cwd, |worktree| worktree.main_checkout().join(&worktree.project)))
}

/// The prompts that a session can be rewound to, with their sequence numbers.
pub fn prompts(files: &SessionFiles) -> Result<Vec<(u64, String)>, Error> {
    let mut prompts = Vec::new();
    for entry in HistoryIter::open(files)? {
        let (record, is_current) = entry?;
        if is_current && let Event::Prompt { text, .. } = record.event {
            prompts.push((record.seq, text));
        }
    }
    Ok(prompts)
}

/// The `seq` of a session's last record, or 0.
pub fn last_seq(files: &SessionFiles) -> Result<u64, Error> {
    Ok(Reader::last_seq(files, files.journal_info()?.end)?)
}

/// The records that a session has now, from `cursor` on, whether or not it is open.
pub fn follow(files: &SessionFiles, cursor: Cursor) -> Result<Updates, Error> {
    Ok(Updates::stored(files, cursor)?)
}

/// Deletes a session that is not running.
pub fn remove(files: &SessionFiles) -> Result<(), Error> {
    let (journal, _) = Journal::open(files.clone())?;
    Ok(journal.delete()?)
}

/// A stored session's spend and context use.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StoredStatus {
    /// All that the session has spent, even in a run that has not ended.
    pub total: Spend,
    /// What fills the session's context.
    pub context: ContextUse,
}

/// Folds the session's journal to find its spend and context use.
pub fn stored_status(files: &SessionFiles) -> Result<StoredStatus, Error> {
    let state = History::load(files, u64::MAX)?.fold.state;
    Ok(StoredStatus { total: state.total, context: state.context.breakdown() })
}
