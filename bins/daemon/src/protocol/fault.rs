//! Why a request was not carried out.

use std::fmt::Display;
use std::path::PathBuf;

use troupe_actors::fleet::FleetError;
use troupe_actors::journal::JournalError;
use troupe_actors::provider::ProviderError;
use troupe_actors::{Error, GitError};

super::results! {
    /// A JSON-RPC error.
    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct Fault {
        /// JSON-RPC's own code where it has one, or else -32000.
        pub code: i32,
        /// The cause and, where there is one, the fix, for people to read.
        pub message: String,
        /// The kind of fault, for programs to match on.
        #[serde(default)]
        pub data: FaultKind,
    }

    /// The kind of a fault. Later releases may add kinds.
    #[derive(Default, PartialEq, Eq)]
    #[serde(tag = "kind", rename_all = "snake_case")]
    pub enum FaultKind {
        /// The message is not JSON.
        NotJson,
        /// The message is not a request, or it came before `hello`.
        InvalidRequest,
        /// There is no such method.
        UnknownMethod,
        /// The params do not fit the method.
        InvalidParams,
        /// The daemon does not speak this version of the protocol.
        Version,
        /// The message is over the size limit.
        TooLarge,
        /// The client is over the rate limit, or has too many requests or subscriptions open.
        /// Nothing was done.
        TooMany,
        /// This client does not have permission.
        Forbidden,
        /// The request, the config or the policy is the problem, so a retry will not help.
        Refused,
        /// No model was named, and no API key is set.
        NoModel {
            /// The environment variables that would select a model.
            variables: String,
        },
        /// The model's provider has no API key.
        NoKey {
            /// The provider's name.
            provider: String,
            /// The environment variable that the provider's key is read from.
            variable: String,
        },
        /// There is no such session, fleet, subscription, approval, question or job.
        NotFound,
        /// The session or fleet is stored, and must be opened or resumed first.
        NotOpen,
        /// Another process has the session or fleet open.
        InUse,
        /// A run is under way.
        Busy,
        /// No run is under way.
        NotRunning,
        /// A rewind would lose changes that the session did not make.
        Conflicts {
            /// The files that have such changes.
            paths: Vec<PathBuf>,
        },
        /// The session, the daemon or the connection ended first.
        Gone,
        /// The system failed, as with a full disk.
        #[default]
        #[serde(other)]
        Failed,
    }
}

impl FaultKind {
    /// Makes a fault of this kind with `message`.
    pub fn with_message(self, message: impl Display) -> Fault {
        let code = match self {
            Self::NotJson => -32700,
            Self::InvalidRequest | Self::TooLarge => -32600,
            Self::UnknownMethod => -32601,
            Self::InvalidParams => -32602,
            _ => -32000,
        };
        Fault { code, message: message.to_string(), data: self }
    }

    fn classify(error: &Error) -> Self {
        use FleetError as Fleet;
        use JournalError as Journal;
        match error {
            Error::Provider(ProviderError::NoModel { variables }) => {
                Self::NoModel { variables: variables.clone() }
            }
            Error::Provider(ProviderError::NoKey { provider, variable }) => {
                Self::NoKey { provider: provider.clone(), variable: variable.clone() }
            }
            Error::Journal(Journal::NotFound(_) | Journal::NoneInFolder(_))
            | Error::Fleet(Fleet::NotFound(_))
            | Error::NoSuchApproval(_)
            | Error::NoSuchQuestion(_)
            | Error::NoSuchJob(_) => Self::NotFound,
            Error::Journal(Journal::InUse(_)) | Error::Fleet(Fleet::InUse(_)) => Self::InUse,
            Error::Busy => Self::Busy,
            Error::NotRunning => Self::NotRunning,
            Error::Conflicts(paths) => Self::Conflicts { paths: paths.clone() },
            Error::Gone => Self::Gone,
            Error::Git(GitError::NoRepository { .. }) => Self::Refused,
            Error::Journal(Journal::Io { .. })
            | Error::Fleet(Fleet::Io { .. })
            | Error::Git(_)
            | Error::Restore(_)
            | Error::McpLogin { .. } => Self::Failed,
            _ => Self::Refused,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        FaultKind::classify(&error).with_message(error)
    }
}

impl From<JournalError> for Fault {
    fn from(error: JournalError) -> Self {
        Error::from(error).into()
    }
}

impl From<FleetError> for Fault {
    fn from(error: FleetError) -> Self {
        Error::from(error).into()
    }
}
