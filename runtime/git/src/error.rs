//! The crate's error types.

use std::io;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A branch that conflicts with the branches merged before it.
#[derive(Clone, Debug, Serialize, thiserror::Error, Deserialize, JsonSchema)]
#[error("{branch} conflicts in {}", files.join(", "))]
#[non_exhaustive]
pub struct Conflict {
    /// The branch.
    pub branch: String,
    /// The files that both sides changed.
    pub files: Vec<String>,
}

/// Why a worktree, snapshot or merge operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GitError {
    /// The folder is not in a repository with a commit.
    #[error("a worktree needs a git repository with a commit, and {} is not in one ({said})", folder.display())]
    NoRepository {
        /// The folder.
        folder: PathBuf,
        /// Git's error message.
        said: String,
    },
    /// A git command exited with an error.
    #[error("`git {command}` failed: {said}")]
    Failed {
        /// The subcommand.
        command: String,
        /// Git's error message.
        said: String,
    },
    /// Git could not be run, or a file could not be written.
    #[error("cannot {doing}: {source}")]
    Io {
        /// The action that failed.
        doing: &'static str,
        /// The cause.
        source: io::Error,
    },
    /// The branches that a worktree was to start from conflict.
    #[error("it cannot start from the branches that it needs: {0}")]
    Conflict(Conflict),
    /// The worktree's setup command failed. The text says how.
    #[error("the worktree's setup command {0}")]
    Setup(String),
    /// The worktree's setup was cancelled.
    #[error("interrupted while the worktree was being set up")]
    Interrupted,
    /// The project is too large for snapshots. The text says why.
    #[error("{0}")]
    TooLarge(String),
}

pub(crate) type Result<T, E = GitError> = std::result::Result<T, E>;

/// Returns a function for `map_err` that names the failed action in an I/O error.
pub(crate) fn failed_to(doing: &'static str) -> impl Fn(io::Error) -> GitError {
    move |source| GitError::Io { doing, source }
}

/// Whether git's error `message` reports a lack of disk space, descriptors or processes, so that a
/// retry may succeed.
pub fn is_resource_shortage(message: &str) -> bool {
    for code in [libc::ENOSPC, libc::EDQUOT, libc::EMFILE, libc::ENFILE, libc::EAGAIN] {
        let description = io::Error::from_raw_os_error(code).to_string();
        // Rust appends the error number to the system's text.
        let system_text = description.split(" (os error").next().unwrap_or(&description);
        if message.contains(system_text) {
            return true;
        }
    }

    // Git gives no cause when it cannot write a ref or its index.
    let git_texts = ["Out of diskspace", "couldn't write", "unable to write"];
    git_texts.iter().any(|text| message.contains(text))
}
