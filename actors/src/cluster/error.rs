//! The errors of operations on a cluster.

use std::sync::Arc;

use troupe_fleet::FleetError;
use troupe_git::GitError;
use troupe_journal::JournalError;
use troupe_nats::NatsError;

use crate::Error;

/// Why an operation on a cluster failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// The server could not be used.
    #[error(transparent)]
    Nats(Arc<NatsError>),
    /// The fault is on this machine, or in the plan.
    #[error(transparent)]
    Runtime(#[from] Error),
    /// The request is not allowed, or not possible.
    #[error("{0}")]
    Refused(String),
    /// The server already has a fleet of that name.
    #[error("the server already has a fleet `{0}`; resume that, or choose another --id")]
    Exists(String),
    /// The server has no fleet of that name.
    #[error("the server has no fleet `{0}`; `troupe fleet list --nats URL` shows those there are")]
    NoFleet(String),
    /// The server has no session with that id.
    #[error(
        "the server has no session `{0}`; give the whole id. One that is running is first sent after 15 seconds"
    )]
    NoSession(String),
    /// The beginning of the fleet's log has been removed.
    #[error("the server no longer has the plan of the fleet `{0}`")]
    PlanMissing(String),
    /// The fleet's format is newer than this release.
    #[error("the fleet `{0}` needs a newer Troupe")]
    TooNew(String),
}

pub(super) type Result<T, E = ClusterError> = std::result::Result<T, E>;

impl From<NatsError> for ClusterError {
    fn from(error: NatsError) -> Self {
        Self::Nats(error.into())
    }
}

impl From<FleetError> for ClusterError {
    fn from(error: FleetError) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<JournalError> for ClusterError {
    fn from(error: JournalError) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<GitError> for ClusterError {
    fn from(error: GitError) -> Self {
        Self::Runtime(error.into())
    }
}
