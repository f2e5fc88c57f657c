//! Sessions on disk: an append-only file of JSON Lines each, with large values beside it.

mod checkpoint;
mod delta;
mod disk;
mod files;
mod history;
mod reader;
mod store;
mod summary;
mod sync;
mod writer;

use std::io;
use std::path::{Path, PathBuf};

pub use disk::Disk;
pub use files::SessionFiles;
pub use history::{History, Past};
pub use reader::Reader;
use serde::{Deserialize, Serialize};
pub use store::Store;
pub use summary::Summary;
pub use sync::{SyncQueue, UnsyncedPaths};
pub use writer::{Journal, lock_patiently};

use crate::SessionId;

/// The first line of a journal.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Header {
    fn current() -> Self {
        Self { format: "troupe-journal".into(), version: 1 }
    }
}

/// Why a session could not be found, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// The file system failed.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// Where.
        path: PathBuf,
        /// How.
        source: io::Error,
    },
    /// No session's id starts with this.
    #[error("there is no session `{0}`; `troupe sessions list` shows those there are")]
    NotFound(String),
    /// Several sessions' ids start with this.
    #[error("several sessions start with `{0}`; give more of the id")]
    Ambiguous(String),
    /// This folder has had no session.
    #[error("no session has run in {}", .0.display())]
    NoneInFolder(PathBuf),
    /// Another process writes to the session.
    #[error("session {0} is in use by another process; wait for it to end, or interrupt it")]
    InUse(SessionId),
    /// The journal's format is later than this release.
    #[error("{} has format version {version}, which needs a newer Troupe", path.display())]
    TooNew {
        /// The journal.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
}

/// Names `path` in an I/O error.
fn at(path: &Path) -> impl FnOnce(io::Error) -> JournalError + '_ {
    move |source| JournalError::Io { path: path.to_owned(), source }
}

#[cfg(test)]
mod tests;
