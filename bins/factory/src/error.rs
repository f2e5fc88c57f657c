//! Why the factory could not do what it was asked.

use std::io;
use std::path::{Path, PathBuf};

use troupe_actors::Outcome;
use troupe_actors::journal::JournalError;

/// Why the factory could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The runtime failed.
    #[error(transparent)]
    Runtime(#[from] troupe_actors::Error),
    /// The request, or a file that it names, is invalid.
    #[error("{0}")]
    Refused(String),
    /// A model, a provider or a task's command failed.
    #[error("{0}")]
    Failed(String),
    /// The run was interrupted, or its budget is spent.
    #[error("{message}")]
    Stopped {
        /// Why the run stopped.
        outcome: Outcome,
        /// The reason in words, with the command that resumes the run.
        message: String,
    },
    /// A file cannot be read or written.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Returns a function for `map_err` that adds `path` to an I/O error.
    pub(crate) fn io_at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source: source.into() }
    }

    /// Reports a mistake in a file that a person wrote.
    pub(crate) fn in_file(path: &Path, problem: impl std::fmt::Display) -> Self {
        Self::Refused(format!("{}: {problem}", path.display()))
    }
}

impl From<JournalError> for Error {
    fn from(error: JournalError) -> Self {
        Self::Runtime(error.into())
    }
}
