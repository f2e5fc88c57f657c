//! Telling providers' many errors apart by what can be done about them.

use serde_json::Value;
use troupe_core::{Failure, FailureKind, text};

const MESSAGE_CHARS: usize = 600;

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "spend_limit",
    "usage_limit_exceeded",
    "billing_error",
    "exceeded_current_quota",
    "insufficient balance",
    "monthly quota",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "exceeds the available context size",
    "exceeds the context window",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum context length",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "request_too_large",
];
const STALE_REASONING: &[&str] = &[
    "bound to a different conversation",
    "signature",
    "encrypted_content",
    "encrypted content",
    "`thinking` or `redacted_thinking`",
    "of type 'reasoning'",
    "'reasoning' item",
    "item with id 'rs_",
];
const THROTTLED: &[&str] = &["rate_limit", "slow_down"];
const BAD_KEY: &[&str] = &[
    "authentication_error",
    "invalid_api_key",
    "api key not valid",
    "make sure your api key is valid",
    "invalid api key format",
    "bearer token has expired",
    "security token included in the request",
    "signature we calculated",
];
const NO_SUCH_MODEL: &[&str] = &[
    "model_not_found",
    "not a valid model",
    "model not exist",
    "unknown model",
    "invalid model",
    "model identifier is invalid",
];
const HOPELESS: &[&str] = &["invalid_request", "invalid_prompt", "permission_error", "--jinja"];

/// What went wrong with an attempt, in the provider's words.
#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) cause: Cause,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Passing,
    Throttled,
    Unreachable,
    BadKey,
    Quota,
    NotFound,
    /// What answered is not the API that we expected.
    WrongServer,
    Overflow,
    StaleReasoning,
    Rejected,
}

impl Problem {
    pub(crate) fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self { cause, message: text::head(message.as_ref(), MESSAGE_CHARS).into() }
    }

    /// A stream that did not arrive whole.
    pub(crate) fn broken(how: impl std::fmt::Display) -> Self {
        Self::new(Cause::Passing, format!("the response broke off: {how}"))
    }

    /// An error that arrived inside a stream.
    pub(crate) fn in_stream(event: &Value) -> Self {
        Self::classify(None, event)
    }

    /// An error status, with whatever body came with it.
    pub(crate) fn from_status(status: u16, body: &str) -> Self {
        let json =
            serde_json::from_str(body).unwrap_or_else(|_| text::first_line(body, 200).into());
        let problem = Self::classify(Some(status), &json);
        let said =
            Some(text::head(&problem.message, MESSAGE_CHARS / 2)).filter(|it| !it.is_empty());
        let said = if status == 200 {
            format!("it sent no stream but {}", said.unwrap_or("nothing"))
        } else {
            said.unwrap_or("no details").into()
        };
        Self::new(problem.cause, format!("{said} (HTTP {status})"))
    }

    fn classify(status: Option<u16>, body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body); // Gemini wraps its errors in a list.
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let said = [error, &error["message"], &error["Message"], &error["detail"]];
        let said = said.into_iter().find_map(Value::as_str);
        let mut message = said.map_or_else(|| error.to_string(), str::to_owned);
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        let all = error.to_string().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| all.contains(phrase));
        let code = error["code"].as_u64().filter(|code| (400..600).contains(code));
        let cause = match status.map(u64::from).or(code) {
            Some(402) => Cause::Quota,
            _ if says(QUOTA) => Cause::Quota,
            Some(429) => Cause::Throttled,
            None if says(THROTTLED) => Cause::Throttled,
            Some(408 | 409) => Cause::Passing,
            Some(413) => Cause::Overflow,
            _ if says(OVERFLOW) => Cause::Overflow,
            Some(401) => Cause::BadKey,
            _ if says(BAD_KEY) => Cause::BadKey,
            Some(400 | 404) | None if says(STALE_REASONING) => Cause::StaleReasoning,
            Some(404) if !body.is_object() => Cause::WrongServer,
            Some(404) => Cause::NotFound,
            _ if says(NO_SUCH_MODEL) => Cause::NotFound,
            Some(200..=399 | 405) => Cause::WrongServer,
            Some(400..=499) => Cause::Rejected,
            _ if says(HOPELESS) => Cause::Rejected,
            _ => Cause::Passing,
        };
        Self::new(cause, message)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let kind = match problem.cause {
            Cause::Passing => FailureKind::Passing,
            Cause::Throttled => FailureKind::Throttled,
            Cause::Unreachable => FailureKind::Unreachable,
            Cause::Overflow => FailureKind::Overflow,
            Cause::StaleReasoning => FailureKind::StaleReasoning,
            Cause::BadKey | Cause::Quota | Cause::NotFound => FailureKind::Permanent,
            Cause::WrongServer | Cause::Rejected => FailureKind::Permanent,
        };
        Failure::new(kind, problem.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_errors_get_the_right_remedy() {
        use Cause::*;
        for (status, body, cause) in [
            (529, r#"{"error":{"type":"overloaded_error","message":"x"}}"#, Passing),
            (429, r#"{"error":{"code":"rate_limit_exceeded","message":"x"}}"#, Throttled),
            (502, "<html>Bad gateway</html>", Passing),
            (429, r#"{"error":{"type":"insufficient_quota","message":"x"}}"#, Quota),
            (429, r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, Quota),
            (400, r#"{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}"#, Overflow),
            (400, r#"{"error":{"code":400,"type":"exceed_context_size_error"}}"#, Overflow),
            (400, r#"{"error":{"code":"1261","message":"Prompt too long"}}"#, Overflow),
            (400, r#"[{"error":{"code":400,"message":"API key not valid."}}]"#, BadKey),
            (401, r#"{"detail":"Unauthorized"}"#, BadKey),
            (400, r#"{"error":{"message":"Invalid `signature` in `thinking`"}}"#, StaleReasoning),
            (400, r#"{"error":{"code":"invalid_encrypted_content"}}"#, StaleReasoning),
            (404, r#"{"error":"model 'x' not found"}"#, NotFound),
            (400, r#"{"error":{"message":"x is not a valid model ID"}}"#, NotFound),
            (500, r#"{"error":{"message":"tools param requires --jinja flag"}}"#, Rejected),
            (422, r#"{"message":"extra fields"}"#, Rejected),
            (301, "", WrongServer),
            (404, "<h1>Not Found</h1>", WrongServer),
        ] {
            assert_eq!(Problem::from_status(status, body).cause, cause, "{body}");
        }
    }
}
