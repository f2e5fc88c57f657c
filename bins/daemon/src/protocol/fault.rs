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
        /// For people: the cause and, where there is one, the fix.
        pub message: String,
        /// For programs.
        #[serde(default)]
        pub data: Cause,
    }

    /// The kind of a fault. Later releases may add kinds.
    #[derive(Default, PartialEq, Eq)]
    #[serde(tag = "kind", rename_all = "snake_case")]
    #[schemars(rename = "FaultCause")]
    pub enum Cause {
        /// The message is not JSON.
        NotJson,
        /// It is not a request, or it came before `hello`.
        InvalidRequest,
        /// There is no such method.
        UnknownMethod,
        /// The params do not fit the method.
        InvalidParams,
        /// The daemon does not speak this version of the protocol.
        Version,
        /// The message is over the limit.
        TooLarge,
        /// The client asks too fast, or has too much under way. Nothing was done.
        TooMany,
        /// This client may not do that.
        Forbidden,
        /// The request, the config or the policy is at fault, and asking again will not help.
        Refused,
        /// No model was named, and no key is set.
        NoModel {
            /// The variables that would give one.
            variables: String,
        },
        /// The model's provider has no key.
        NoKey {
            /// Its name.
            provider: String,
            /// The variable that it takes the key from.
            variable: String,
        },
        /// There is no such session, fleet, subscription, approval, question or job.
        NotFound,
        /// The session or fleet is stored, and must be opened or resumed first.
        NotOpen,
        /// Another process has it.
        InUse,
        /// A run is under way.
        Busy,
        /// No run is.
        NotRunning,
        /// A rewind would lose changes that the session did not make.
        Conflicts {
            /// The files.
            paths: Vec<PathBuf>,
        },
        /// The session, the daemon or the connection ended first.
        Gone,
        /// The machine let it down, as with a full disk.
        #[default]
        #[serde(other)]
        Failed,
    }
}

impl Cause {
    /// A fault of this kind.
    pub fn because(self, message: impl Display) -> Fault {
        let code = match self {
            Self::NotJson => -32700,
            Self::InvalidRequest | Self::TooLarge => -32600,
            Self::UnknownMethod => -32601,
            Self::InvalidParams => -32602,
            _ => -32000,
        };
        Fault { code, message: message.to_string(), data: self }
    }

    fn of(error: &Error) -> Self {
        use {FleetError as Fleet, JournalError as Journal};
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
        Cause::of(&error).because(error)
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
