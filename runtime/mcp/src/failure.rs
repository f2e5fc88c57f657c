//! What can go wrong with a server, in words for the user and the model.

use std::error::Error;
use std::time::Duration;

use humantime::format_duration;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{AuthError, DynamicTransportError};
use troupe_core::text;

use crate::config::{Spec, Transport};

/// Of a server's own words.
const MOST_CHARS: usize = 2000;

/// Why a server did not start, or did not answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// Its program could not be started, or nothing answers at its URL.
    #[error("{0}")]
    Unreachable(String),
    /// It wants a token, or one that allows more.
    #[error("it needs a login; run `troupe mcp login {server}`")]
    Login {
        /// Its name in config.
        server: String,
        /// What the token lacks.
        scope: Option<String>,
    },
    /// It turned the request away unread, and a new session may do better.
    #[error("{0}")]
    Rejected(String),
    /// It answered with an error.
    #[error("it answered with error {code}: {message}")]
    Answered {
        /// JSON-RPC's code.
        code: i32,
        /// Its own words.
        message: String,
    },
    /// Its process or its connection ended.
    #[error("{0}")]
    Ended(String),
    /// It took too long.
    #[error("it did not answer within {} (limits.{limit}){last_words}", format_duration(*time))]
    Late {
        /// How long it had.
        time: Duration,
        /// The key that sets that.
        limit: &'static str,
        /// The end of its stderr.
        last_words: String,
    },
    /// Anything else, which may have come after it had acted.
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub(crate) fn of_start(error: ClientInitializeError, spec: &Spec) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => Self::of_transport(&error, spec),
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::JsonRpcError(it) => {
                Self::Answered { code: it.code.0, message: brief(&it.message) }
            }
            other => Self::Other(brief(&other.to_string())),
        }
    }

    pub(crate) fn of_request(error: ServiceError, spec: &Spec) -> Self {
        match error {
            ServiceError::TransportSend(error) => Self::of_transport(&error, spec),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::McpError(it) => {
                Self::Answered { code: it.code.0, message: brief(&it.message) }
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::Other(format!("its answer was over {} MiB", max_line_length >> 20))
            }
            ServiceError::UnexpectedResponse => Self::Other("its answer could not be read".into()),
            other => Self::Other(brief(&other.to_string())),
        }
    }

    pub(crate) fn unreachable(error: &(dyn Error + 'static)) -> Self {
        Self::Unreachable(format!("it cannot be reached: {}", cause(error)))
    }

    fn closed() -> Self {
        Self::Ended("it closed the connection".into())
    }

    fn of_transport(error: &DynamicTransportError, spec: &Spec) -> Self {
        use StreamableHttpError as Http;
        let (Some(error), Transport::Http(remote)) =
            (error.error.downcast_ref::<Http<reqwest::Error>>(), &spec.transport)
        else {
            return Self::closed();
        };
        let login = |scope| match remote.has_own_token() {
            true => Self::Unreachable("it does not accept the Authorization header".into()),
            false => Self::Login { server: spec.name.clone(), scope },
        };
        match error {
            Http::AuthRequired(_) | Http::Auth(AuthError::AuthorizationRequired) => login(None),
            Http::UnexpectedServerResponse(it) if it.starts_with("HTTP 401") => login(None),
            Http::InsufficientScope(it) => login(it.required_scope.clone()),
            Http::Auth(it) => Self::Unreachable(brief(&it.to_string())),
            Http::Client(it) if it.is_connect() => Self::unreachable(it),
            Http::Client(it) => Self::Other(format!("its connection failed: {}", cause(it))),
            Http::HttpStatus(it) if it.status == 429 => {
                Self::Unreachable("it has had too many requests (HTTP 429)".into())
            }
            Http::UnexpectedServerResponse(it) if it.starts_with("HTTP 4") => {
                Self::Rejected(format!("it answered {}", text::first_line(it, 300)))
            }
            Http::SessionExpired | Http::ReinitializationFailed(_) => {
                Self::Rejected("its session has expired".into())
            }
            Http::TransportChannelClosed => Self::closed(),
            other => Self::Other(brief(&other.to_string())),
        }
    }
}

/// The innermost error. The outer ones have the URL, which may hold a key.
pub(crate) fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&it| it.source()).last().unwrap_or(error).to_string()
}

fn brief(words: &str) -> String {
    text::clip(words, MOST_CHARS)
}
