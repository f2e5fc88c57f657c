//! Classifies providers' errors by what can be done about them.

mod classify;
mod phrases;
mod retry_delay;

use std::time::Duration;

use classify::ErrorBody;
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;
use troupe_core::{Failure, FailureKind, ProviderFault, text};

const MAX_MESSAGE_CHARS: usize = 600;

/// What went wrong with an attempt, in the provider's words.
#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    /// The delay that the server asks for, or the time until an exhausted quota is reset.
    pub(crate) wait: Option<Duration>,
    /// The status of the response, unless the error came inside a stream or from no response.
    pub(crate) status: Option<u16>,
}

/// The class of an error, which decides the advice to the user and the kind of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// A retry may succeed.
    Transient,
    Throttled,
    Unreachable,
    /// The server works, but what the model produced cannot be used.
    Unusable,
    BadKey,
    /// A source of credentials has given none, and needs the user.
    NoCredentials,
    /// A source of credentials has failed, but may work again.
    CredentialsUnavailable,
    /// The key belongs to no one workspace, and the request names none that exists.
    NoWorkspace,
    Quota,
    /// A policy forbids the request.
    Blocked,
    NotFound,
    /// The model needs the account's consent to having its data retained.
    NeedsDataRetention,
    /// The server does not implement the expected API.
    WrongServer,
    /// The provider denies the request, although the request is not known to be invalid.
    Denied,
    /// The request does not fit the model's context window.
    Overflow,
    /// The server rejects reasoning from an earlier response.
    StaleReasoning,
    /// The server does not take the request's [optional feature](crate::api::optional).
    OptionalFeature,
    /// The request itself is at fault.
    Rejected,
}

impl ApiError {
    pub(crate) fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        let message = text::head(message.as_ref(), MAX_MESSAGE_CHARS).into();
        Self { kind, message, wait: None, status: None }
    }

    /// The error for a stream that was cut off or malformed.
    pub(crate) fn broken_stream(reason: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Transient, format!("the response broke off: {reason}"))
    }

    /// Classifies an error event inside a stream.
    pub(crate) fn from_stream_event(event: &Value) -> Self {
        let error = ErrorBody::new(event);
        let kind = error.kind(None);
        let wait = retry_delay::find(kind, &error, &HeaderMap::new(), Timestamp::now());
        Self { wait, ..Self::new(kind, &error.message) }
    }

    /// Classifies an error response by its status, headers and body.
    pub(crate) fn from_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json =
            serde_json::from_str(body).unwrap_or_else(|_| text::first_line(body, 200).into());
        let error = ErrorBody::new(&json);
        let should_retry = headers.get("x-should-retry").map(|value| value.as_bytes());
        let kind = match (should_retry, error.kind(Some(status))) {
            (Some(b"true"), ErrorKind::Rejected | ErrorKind::Denied) => ErrorKind::Transient,
            (Some(b"false"), ErrorKind::Transient | ErrorKind::Throttled) => ErrorKind::Denied,
            (_, kind) => kind,
        };
        let message = match (status, text::head(&error.message, MAX_MESSAGE_CHARS / 2)) {
            (200, "") => "it sent no stream but nothing".into(),
            (200, message) => format!("it sent no stream but {message}"),
            (_, "") => "no details".into(),
            (_, message) => message.to_owned(),
        };
        let wait = retry_delay::find(kind, &error, headers, Timestamp::now());
        Self { wait, status: Some(status), ..Self::new(kind, format!("{message} (HTTP {status})")) }
    }
}

impl From<ApiError> for Failure {
    fn from(ApiError { kind, message, wait, .. }: ApiError) -> Self {
        let failure_kind = match kind {
            ErrorKind::Transient => FailureKind::Passing,
            ErrorKind::Throttled => FailureKind::Throttled,
            ErrorKind::Unreachable | ErrorKind::CredentialsUnavailable => FailureKind::Unreachable,
            ErrorKind::Unusable => FailureKind::Unusable,
            ErrorKind::Overflow => FailureKind::Overflow,
            ErrorKind::StaleReasoning => FailureKind::StaleReasoning,
            ErrorKind::BadKey | ErrorKind::NoCredentials | ErrorKind::NoWorkspace => {
                FailureKind::Unauthorized
            }
            ErrorKind::Quota => FailureKind::Quota,
            ErrorKind::Blocked => FailureKind::Blocked,
            ErrorKind::OptionalFeature | ErrorKind::Rejected => FailureKind::Permanent,
            ErrorKind::WrongServer => {
                return Failure::from_provider_fault(ProviderFault::WrongServer, message);
            }
            ErrorKind::NotFound | ErrorKind::NeedsDataRetention | ErrorKind::Denied => {
                return Failure::from_provider_fault(ProviderFault::Denied, message);
            }
        };
        Failure::new(failure_kind, message).with_retry_after(wait)
    }
}

#[cfg(test)]
mod tests;
