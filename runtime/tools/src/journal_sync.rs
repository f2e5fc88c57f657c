//! Syncing a session's journal from async code.

use tokio::sync::oneshot;
use troupe_journal::{JournalError, SessionFiles};

use crate::error::ToolError;

/// Waits until everything that the session has written would survive a power cut.
///
/// Concurrent callers share the work: one thread syncs, and at most one more waits to sync.
pub async fn sync_journal(files: &SessionFiles) -> Result<(), JournalError> {
    let (sender, receiver) = oneshot::channel();
    if let Some(queue) = files.request_sync(|result| drop(sender.send(result))) {
        tokio::task::spawn_blocking(move || queue.run_round());
    }

    match receiver.await {
        Ok(result) => result,
        Err(closed) => Err(JournalError::Io {
            path: files.journal_path(),
            source: std::io::Error::other(closed),
        }),
    }
}

/// The error for a call that was not run because the journal could not be synced.
pub(crate) fn not_run(error: JournalError) -> ToolError {
    ToolError::Failed(format!("Not run: {error}"))
}
