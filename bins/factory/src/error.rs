//! Why the factory could not do what it was asked.

use std::io;
use std::path::{Path, PathBuf};

use troupe_actors::Outcome;
use troupe_actors::journal::JournalError;

/// Why the factory could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The runtime could not.
    #[error(transparent)]
    Runtime(#[from] troupe_actors::Error),
    /// What was asked for is wrong.
    #[error("{0}")]
    Refused(String),
    /// A model or a provider did not do its part.
    #[error("{0}")]
    Failed(String),
    /// It was interrupted, or its budget is spent.
    #[error("{message}")]
    Stopped {
        /// How.
        outcome: Outcome,
        /// The same, with the way to go on.
        message: String,
    },
    /// A file cannot be read or written.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source: source.into() }
    }

    /// What is wrong in a file that a person wrote.
    pub(crate) fn in_file(path: &Path, problem: impl std::fmt::Display) -> Self {
        Self::Refused(format!("{}: {problem}", path.display()))
    }
}

impl From<JournalError> for Error {
    fn from(error: JournalError) -> Self {
        Self::Runtime(error.into())
    }
}
