//! Why a command could not do its work, and the exit code for that.

use std::io;

use troupe_actors::fleet::FleetError;
use troupe_actors::journal::JournalError;
use troupe_actors::{Error, GitError};

pub(crate) const FAILED: u8 = 1;
pub(crate) const BAD_USAGE: u8 = 2;
pub(crate) const STOPPED: u8 = 3;
pub(crate) const INTERRUPTED: u8 = 130;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    #[error("{}", .0.trim().trim_start_matches("error: "))]
    Usage(String),
    #[error(transparent)]
    Runtime(#[from] Error),
    #[error("{0}: {1}")]
    Io(&'static str, io::Error),
    #[error("interrupted")]
    Interrupted,
}

impl From<JournalError> for CliError {
    fn from(error: JournalError) -> Self {
        Self::Runtime(error.into())
    }
}

impl CliError {
    pub(crate) fn io(doing: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io(doing, error)
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Io(..) | Self::Runtime(Error::Gone | Error::Conflicts(_) | Error::Restore(_)) => {
                FAILED
            }
            Self::Runtime(Error::Journal(JournalError::Io { .. } | JournalError::InUse(_))) => {
                FAILED
            }
            Self::Runtime(Error::Fleet(FleetError::Io { .. } | FleetError::InUse(_))) => FAILED,
            Self::Runtime(Error::Git(error)) if !matches!(error, GitError::NoRepository { .. }) => {
                FAILED
            }
            Self::Runtime(Error::McpLogin { .. }) => FAILED,
            Self::Interrupted => INTERRUPTED,
            Self::Usage(_) | Self::Runtime(_) => BAD_USAGE,
        }
    }
}
