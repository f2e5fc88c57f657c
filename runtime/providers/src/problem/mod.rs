//! Telling providers' many errors apart by what can be done about them.

mod classify;
mod explain;
mod phrases;
mod wait;

use std::time::Duration;

use classify::ErrorBody;
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;
use troupe_core::{Failure, FailureKind, ProviderFault, text};

const MESSAGE_CHARS: usize = 600;

/// What went wrong with an attempt, in the provider's words.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) cause: Cause,
    pub(crate) message: String,
    /// How long the server asks us to wait, or how long it is until a spent quota is reset.
    pub(crate) wait: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Passing,
    Throttled,
    Unreachable,
    /// The server works, but what the model produced cannot be used.
    Unusable,
    BadKey,
    /// No AWS credentials were found.
    NoCredentials,
    /// The key belongs to no one workspace, and the request names none that exists.
    NoWorkspace,
    Quota,
    /// A policy forbids the request.
    Blocked,
    NotFound,
    /// The model needs the account's consent to having its data retained.
    NeedsDataRetention,
    /// What answered is not the API that we expected.
    WrongServer,
    /// This provider cannot be used for the request, though nothing is known to be wrong with that.
    Denied,
    Overflow,
    StaleReasoning,
    /// The server does not take the request's [optional feature](crate::optional).
    OptionalFeature,
    /// The request itself is at fault.
    Rejected,
}

impl Problem {
    pub(crate) fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self { cause, message: text::head(message.as_ref(), MESSAGE_CHARS).into(), wait: None }
    }

    /// A stream that did not arrive whole.
    pub(crate) fn broken(how: impl std::fmt::Display) -> Self {
        Self::new(Cause::Passing, format!("the response broke off: {how}"))
    }

    /// An error that arrived inside a stream.
    pub(crate) fn in_stream(event: &Value) -> Self {
        let error = ErrorBody::new(event);
        let cause = error.cause(None);
        let wait = wait::named(cause, &error, &HeaderMap::new(), Timestamp::now());
        Self { wait, ..Self::new(cause, &error.message) }
    }

    /// An error status, with whatever came with it.
    pub(crate) fn from_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json =
            serde_json::from_str(body).unwrap_or_else(|_| text::first_line(body, 200).into());
        let error = ErrorBody::new(&json);
        let advice = headers.get("x-should-retry").map(|value| value.as_bytes());
        let cause = match (advice, error.cause(Some(status))) {
            (Some(b"true"), Cause::Rejected | Cause::Denied) => Cause::Passing,
            (Some(b"false"), Cause::Passing | Cause::Throttled) => Cause::Denied,
            (_, cause) => cause,
        };
        let said = match (status, text::head(&error.message, MESSAGE_CHARS / 2)) {
            (200, "") => "it sent no stream but nothing".into(),
            (200, said) => format!("it sent no stream but {said}"),
            (_, "") => "no details".into(),
            (_, said) => said.to_owned(),
        };
        let wait = wait::named(cause, &error, headers, Timestamp::now());
        Self { wait, ..Self::new(cause, format!("{said} (HTTP {status})")) }
    }
}

impl From<Problem> for Failure {
    fn from(Problem { cause, message, wait }: Problem) -> Self {
        let kind = match cause {
            Cause::Passing => FailureKind::Passing,
            Cause::Throttled => FailureKind::Throttled,
            Cause::Unreachable => FailureKind::Unreachable,
            Cause::Unusable => FailureKind::Unusable,
            Cause::Overflow => FailureKind::Overflow,
            Cause::StaleReasoning => FailureKind::StaleReasoning,
            Cause::BadKey | Cause::NoCredentials | Cause::NoWorkspace => FailureKind::Unauthorized,
            Cause::Quota => FailureKind::Quota,
            Cause::Blocked => FailureKind::Blocked,
            Cause::OptionalFeature | Cause::Rejected => FailureKind::Permanent,
            Cause::WrongServer => return Failure::of_provider(ProviderFault::WrongServer, message),
            Cause::NotFound | Cause::NeedsDataRetention | Cause::Denied => {
                return Failure::of_provider(ProviderFault::Denied, message);
            }
        };
        Failure::new(kind, message).retrying_after(wait)
    }
}

#[cfg(test)]
mod tests;
