//! Why NATS could not be used.

use std::fmt::Display;

/// Why NATS could not be used. No message contains a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NatsError {
    /// A URL, or a file of credentials, is wrong.
    #[error("{0}")]
    Setting(String),
    /// No connection could be made.
    #[error("cannot connect to NATS at {url}: {cause}. {advice}")]
    Unreachable {
        /// The server's URL.
        url: String,
        /// What went wrong.
        cause: String,
        /// Advice for the user.
        advice: &'static str,
    },
    /// The server, or the account, has no JetStream.
    #[error(
        "NATS at {0} has no JetStream; start it with `nats-server -js`, or enable it for this account"
    )]
    NoJetStream(String),
    /// The server refused or failed an operation.
    #[error("NATS could not {operation}: {cause}")]
    Failed {
        /// The operation, as a verb phrase.
        operation: &'static str,
        /// The server's error.
        cause: String,
    },
}

pub(crate) type Result<T, E = NatsError> = std::result::Result<T, E>;

/// Returns a function that wraps an error as a failure of `operation`.
pub(crate) fn cannot<E: Display>(operation: &'static str) -> impl Fn(E) -> NatsError {
    move |cause| NatsError::Failed { operation, cause: cause.to_string() }
}
