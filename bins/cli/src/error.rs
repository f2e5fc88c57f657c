//! Why a command could not do its work, and the exit code for that.

use std::io;

use troupe_actors::Error;
use troupe_actors::fleet::cluster::{ClusterError, NatsError};
use troupe_actors::journal::JournalError;
use troupe_daemon::protocol::{Fault, FaultKind};

pub(crate) const EXIT_FAILED: u8 = 1;
pub(crate) const EXIT_BAD_USAGE: u8 = 2;
pub(crate) const EXIT_STOPPED: u8 = 3;
pub(crate) const EXIT_INTERRUPTED: u8 = 130;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    /// A mistake in the command line or the config.
    #[error("{}", .0.trim().trim_start_matches("error: "))]
    Usage(String),
    #[error(transparent)]
    Runtime(#[from] Fault),
    /// What could not be done, and why.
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
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    /// Returns a function for `map_err`. `context` reads like "cannot read the file".
    pub(crate) fn io(context: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io(context, error)
    }

    pub(crate) fn exit_code(&self) -> u8 {
        use FaultKind::{Conflicts, Failed, Forbidden, Gone, InUse, Version};
        match self {
            Self::Io(..) | Self::Factory(_) | Self::Cluster(_) => EXIT_FAILED,
            Self::Runtime(fault) => match fault.data {
                Failed | Gone | Conflicts { .. } | InUse | Forbidden | Version => EXIT_FAILED,
                _ => EXIT_BAD_USAGE,
            },
            Self::Interrupted => EXIT_INTERRUPTED,
            Self::Usage(_) => EXIT_BAD_USAGE,
        }
    }
}
