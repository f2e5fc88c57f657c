//! Why a command could not do its work, and the exit code for that.

use std::io;

use troupe_actors::Error;
use troupe_actors::fleet::cluster::{ClusterError, NatsError};
use troupe_actors::journal::JournalError;
use troupe_daemon::protocol::{Cause, Fault};

pub(crate) const FAILED: u8 = 1;
pub(crate) const BAD_USAGE: u8 = 2;
pub(crate) const STOPPED: u8 = 3;
pub(crate) const INTERRUPTED: u8 = 130;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    #[error("{}", .0.trim().trim_start_matches("error: "))]
    Usage(String),
    #[error(transparent)]
    Runtime(#[from] Fault),
    #[error("{0}: {1}")]
    Io(&'static str, io::Error),
    #[error(transparent)]
    Factory(troupe_factory::Error),
    #[error(transparent)]
    Cluster(ClusterError),
    #[error("interrupted")]
    Interrupted,
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<JournalError> for CliError {
    fn from(error: JournalError) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<troupe_factory::Error> for CliError {
    fn from(error: troupe_factory::Error) -> Self {
        match error {
            troupe_factory::Error::Runtime(error) => error.into(),
            troupe_factory::Error::Refused(message) => Self::Usage(message),
            error => Self::Factory(error),
        }
    }
}

impl From<ClusterError> for CliError {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Runtime(error) => error.into(),
            ClusterError::Nats(ref cause) if !matches!(**cause, NatsError::Setting(_)) => {
                Self::Cluster(error)
            }
            error => Self::Usage(error.to_string()),
        }
    }
}

impl CliError {
    pub(crate) fn io(doing: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io(doing, error)
    }

    pub(crate) fn exit_code(&self) -> u8 {
        use Cause::{Conflicts, Failed, Forbidden, Gone, InUse, Version};
        match self {
            Self::Io(..) | Self::Factory(_) | Self::Cluster(_) => FAILED,
            Self::Runtime(fault) => match fault.data {
                Failed | Gone | Conflicts { .. } | InUse | Forbidden | Version => FAILED,
                _ => BAD_USAGE,
            },
            Self::Interrupted => INTERRUPTED,
            Self::Usage(_) => BAD_USAGE,
        }
    }
}
