//! The errors of stored sessions.

use std::io;
use std::path::{Path, PathBuf};

use troupe_core::SessionId;

/// Why a session could not be found, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// The file system failed.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// A [`JournalStore`](super::JournalStore) failed for a reason of its own.
    #[error("the journal store failed: {0}")]
    Store(Box<dyn std::error::Error + Send + Sync>),
    /// No session's id starts with this text.
    #[error("there is no session `{0}`; `troupe sessions list` shows those there are")]
    NotFound(String),
    /// Several sessions' ids start with this text.
    #[error("several sessions start with `{0}`; give more of the id")]
    Ambiguous(String),
    /// No session has run in this folder.
    #[error("no session has run in {}", .0.display())]
    NoneInFolder(PathBuf),
    /// Another writer holds the session's lock.
    #[error("session {0} is in use by another process; wait for it to end, or interrupt it")]
    InUse(SessionId),
    /// The journal's format is newer than this release.
    #[error("{} has format version {version}, which needs a newer Troupe", path.display())]
    TooNew {
        /// The journal's file.
        path: PathBuf,
        /// The version in its header.
        version: u32,
    },
}

/// Returns a function that adds `path` to an I/O error.
pub(super) fn io_error(path: &Path) -> impl FnOnce(io::Error) -> JournalError + '_ {
    move |source| JournalError::Io { path: path.to_owned(), source }
}
