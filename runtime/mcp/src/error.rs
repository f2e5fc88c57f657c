//! Errors of MCP servers, with messages for the user and the model.

use std::error::Error;
use std::time::Duration;

use humantime::format_duration;
use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{AuthError, DynamicTransportError};
use troupe_core::text;
use troupe_tools::ToolError;

use crate::config::{ServerSpec, Transport};

/// The most text that is quoted from a server's error.
const MAX_QUOTED_CHARS: usize = 2000;

/// In version 2025-11-25, the error for a request that needs the user to visit a page first.
pub(crate) const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);

/// Why a server did not start, or did not answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// The server's program could not be started, or nothing answers at its URL.
    #[error("{0}")]
    Unreachable(String),
    /// The server requires a token, or a token with more scopes.
    #[error("it needs a login; run `troupe mcp login {server}`")]
    LoginRequired {
        /// The server's name in the config.
        server: String,
        /// The scope that the token lacks.
        scope: Option<String>,
    },
    /// The server rejected the request without processing it. A new session may succeed.
    #[error("{0}")]
    Rejected(String),
    /// The server answered with a JSON-RPC error.
    #[error("it answered with error {code}: {message}")]
    JsonRpc {
        /// The JSON-RPC error code.
        code: i32,
        /// The server's error message.
        message: String,
    },
    /// The server's process exited, or its connection closed.
    #[error("{0}")]
    Closed(String),
    /// The server did not answer in time.
    #[error("it did not answer within {} (limits.{limit}){stderr_tail}", format_duration(*time))]
    Timeout {
        /// The time that was allowed.
        time: Duration,
        /// The config key that sets the timeout.
        limit: &'static str,
        /// The end of the server's stderr, as a suffix for the message.
        stderr_tail: String,
    },
    /// Any other error. The server may already have acted on the request.
    #[error("{0}")]
    Other(String),
}

impl McpError {
    pub(crate) fn from_handshake(error: ClientInitializeError, spec: &ServerSpec) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => {
                Self::from_transport(&error, spec)
            }
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::JsonRpcError(error) => {
                Self::JsonRpc { code: error.code.0, message: truncate(&error.message) }
            }
            other => Self::Other(truncate(&other.to_string())),
        }
    }

    pub(crate) fn from_request(error: ServiceError, spec: &ServerSpec) -> Self {
        match error {
            ServiceError::TransportSend(error) => Self::from_transport(&error, spec),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::McpError(error) => {
                Self::JsonRpc { code: error.code.0, message: truncate(&error.message) }
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::Other(format!("its answer was over {} MiB", max_line_length >> 20))
            }
            ServiceError::UnexpectedResponse => Self::unreadable(),
            other => Self::Other(truncate(&other.to_string())),
        }
    }

    pub(crate) fn from_connect_error(error: &(dyn Error + 'static)) -> Self {
        Self::Unreachable(format!("it cannot be reached: {}", root_cause(error)))
    }

    /// The error of a call to `server`, which also says whether the call may have had effects.
    pub(crate) fn to_tool_error(&self, server: &str) -> ToolError {
        const NOT_EXECUTED: [ErrorCode; 4] = [
            ErrorCode::INVALID_REQUEST,
            ErrorCode::METHOD_NOT_FOUND,
            ErrorCode::INVALID_PARAMS,
            URL_ELICITATION_REQUIRED,
        ];

        let message = format!("The MCP server {server} failed: {self}");
        match self {
            Self::Unreachable(_) | Self::LoginRequired { .. } | Self::Rejected(_) => {
                ToolError::Failed(message)
            }
            Self::JsonRpc { code, .. } if NOT_EXECUTED.contains(&ErrorCode(*code)) => {
                ToolError::Failed(message)
            }
            Self::JsonRpc { .. } => ToolError::Partial(message),
            Self::Closed(_) | Self::Timeout { .. } | Self::Other(_) => ToolError::Unknown(message),
        }
    }

    /// A label for logs. The message is not logged, since a server's text may contain secrets.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::LoginRequired { .. } => "login_required",
            Self::Rejected(_) => "rejected",
            Self::JsonRpc { .. } => "json_rpc",
            Self::Closed(_) => "closed",
            Self::Timeout { .. } => "timeout",
            Self::Other(_) => "other",
        }
    }

    pub(crate) fn unreadable() -> Self {
        Self::Other("its answer could not be read".into())
    }

    fn closed() -> Self {
        Self::Closed("it closed the connection".into())
    }

    fn from_transport(error: &DynamicTransportError, spec: &ServerSpec) -> Self {
        use StreamableHttpError as Http;
        let (Some(error), Transport::Http(remote)) =
            (error.error.downcast_ref::<Http<reqwest::Error>>(), &spec.transport)
        else {
            return Self::closed();
        };
        let login = |scope| {
            if remote.has_authorization_header() {
                Self::Unreachable("it does not accept the Authorization header".into())
            } else {
                Self::LoginRequired { server: spec.name.clone(), scope }
            }
        };
        match error {
            Http::AuthRequired(_) | Http::Auth(AuthError::AuthorizationRequired) => login(None),
            Http::UnexpectedServerResponse(response) if response.starts_with("HTTP 401") => {
                login(None)
            }
            Http::InsufficientScope(challenge) => login(challenge.required_scope.clone()),
            Http::Auth(error) => Self::Unreachable(truncate(&error.to_string())),
            Http::Client(error) if error.is_connect() => Self::from_connect_error(error),
            Http::Client(error) => {
                Self::Other(format!("its connection failed: {}", root_cause(error)))
            }
            Http::HttpStatus(response) if response.status == 429 => {
                Self::Unreachable("it has had too many requests (HTTP 429)".into())
            }
            Http::UnexpectedServerResponse(response) if response.starts_with("HTTP 4") => {
                Self::Rejected(format!("it answered {}", text::first_line(response, 300)))
            }
            Http::SessionExpired | Http::ReinitializationFailed(_) => {
                Self::Rejected("its session has expired".into())
            }
            Http::TransportChannelClosed => Self::closed(),
            other => Self::Other(truncate(&other.to_string())),
        }
    }
}

/// The innermost error's message. The outer errors contain the URL, which may hold a key.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn truncate(message: &str) -> String {
    text::clip(message, MAX_QUOTED_CHARS)
}
