//! Why NATS could not be used.

use std::fmt::Display;

/// Why NATS could not be used. No message has a password in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NatsError {
    /// A URL, or a file of credentials, is wrong.
    #[error("{0}")]
    Setting(String),
    /// No connection could be made.
    #[error("cannot connect to NATS at {url}: {cause}. {advice}")]
    Unreachable {
        /// The server.
        url: String,
        /// What went wrong.
        cause: String,
        /// What to try.
        advice: &'static str,
    },
    /// The server, or the account, has no JetStream.
    #[error(
        "NATS at {0} has no JetStream; start it with `nats-server -js`, or enable it for this account"
    )]
    NoJetStream(String),
    /// The server would not do something.
    #[error("NATS could not {doing}: {cause}")]
    Failed {
        /// What it was asked.
        doing: &'static str,
        /// What it said.
        cause: String,
    },
}

pub(crate) type Result<T, E = NatsError> = std::result::Result<T, E>;

pub(crate) fn cannot<E: Display>(doing: &'static str) -> impl Fn(E) -> NatsError {
    move |cause| NatsError::Failed { doing, cause: cause.to_string() }
}
