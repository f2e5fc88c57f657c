//! Why work with git failed.

use std::io;
use std::path::PathBuf;

use crate::Conflict;

/// Why a worktree or a snapshot could not be made, or branches could not be joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GitError {
    /// The folder is not in a repository with a commit.
    #[error("a worktree needs a git repository with a commit, and {} is not in one ({said})", folder.display())]
    NoRepository {
        /// The folder.
        folder: PathBuf,
        /// What git said.
        said: String,
    },
    /// Git failed.
    #[error("`git {command}` failed: {said}")]
    Failed {
        /// Its sub-command.
        command: String,
        /// What it said.
        said: String,
    },
    /// Git could not be run, or a file could not be written.
    #[error("cannot {doing}: {source}")]
    Io {
        /// What was being done.
        doing: &'static str,
        /// Why not.
        source: io::Error,
    },
    /// The branches that it was to start from do not merge.
    #[error("it cannot start from the branches that it needs: {0}")]
    Conflict(Conflict),
    /// The command that prepares a worktree failed, in this way.
    #[error("the worktree's setup command {0}")]
    Setup(String),
    /// The worktree was no longer wanted.
    #[error("interrupted while the worktree was being set up")]
    Interrupted,
    /// No snapshot is taken of such a project, for this reason.
    #[error("{0}")]
    TooLarge(String),
}

pub(crate) type Result<T, E = GitError> = std::result::Result<T, E>;

pub(crate) fn cannot(doing: &'static str) -> impl Fn(io::Error) -> GitError {
    move |source| GitError::Io { doing, source }
}

/// Whether what git `said` means that the machine ran short, so that the same may work later.
pub fn tells_of_shortage(said: &str) -> bool {
    let codes = [libc::ENOSPC, libc::EDQUOT, libc::EMFILE, libc::ENFILE, libc::EAGAIN];
    let words = codes.map(|code| io::Error::from_raw_os_error(code).to_string());
    // Rust adds the number to the system's own words.
    let mut words = words.iter().filter_map(|words| words.split(" (os error").next());
    // Git gives no cause when it cannot write a ref or its index.
    let of_git = ["Out of diskspace", "couldn't write", "unable to write"];
    words.any(|words| said.contains(words)) || of_git.iter().any(|words| said.contains(words))
}
