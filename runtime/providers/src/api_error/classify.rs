//! Derives an error's kind from its status and body.

use serde_json::Value;

use super::{ErrorKind, phrases};

/// Fields in which servers quote the prompt or the model's output. Their text must not affect the
/// classification.
const QUOTING_FIELDS: [&str; 3] = ["failed_generation", "flagged_input", "input"];

/// An error in any vendor's shape.
pub(super) struct ErrorBody<'a> {
    /// The innermost value that holds all of the error.
    pub(super) fields: &'a Value,
    pub(super) message: String,
    /// The text that phrases are matched against: compact JSON in lower case, with no escapes.
    pub(super) text: String,
    is_object: bool,
}

impl<'a> ErrorBody<'a> {
    pub(super) fn new(body: &'a Value) -> Self {
        // Gemini wraps its errors in a list.
        let body = body.get(0).unwrap_or(body);
        let fields = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let candidates = [fields, &fields["message"], &fields["Message"], &fields["detail"]];
        let stated = candidates.into_iter().find_map(Value::as_str);
        let mut message = stated.map_or_else(|| fields.to_string(), str::to_owned);
        if let Some(upstream) = fields["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }

        let mut unquoted = fields.clone();
        remove_quotations(&mut unquoted);
        // OpenRouter and xAI have a code beside the error.
        let text = format!("{unquoted} {} {}", body["error_type"], body["code"]);
        let text = text.replace("\\n", " ").replace('\\', "").to_lowercase();
        Self { fields, message, text, is_object: body.is_object() }
    }

    pub(super) fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.text.contains(phrase))
    }

    /// Classifies the error. `status` is the response's, or `None` for an error inside a stream.
    pub(super) fn kind(&self, status: Option<u16>) -> ErrorKind {
        let status = match status {
            None | Some(200) => self.embedded_status().or(status),
            Some(_) => status,
        };
        let is_rate_limit = match status {
            None | Some(200) => self.mentions(phrases::RATE_LIMIT),
            Some(status) => status == 429,
        };
        // Vendors disagree on statuses, so unambiguous phrases are checked first.
        match status {
            _ if self.mentions(phrases::UNUSABLE_OUTPUT) => ErrorKind::Unusable,
            _ if self.mentions(phrases::POLICY_BLOCK) || self.code().ends_with("_policy") => {
                ErrorKind::Blocked
            }
            _ if self.mentions(phrases::FREE_QUOTA) => ErrorKind::Quota,
            _ if self.mentions(phrases::RATE_LIMIT_IN_OTHER_WORDS) => ErrorKind::Throttled,
            Some(402) => ErrorKind::Quota,
            _ if self.mentions(phrases::QUOTA) => ErrorKind::Quota,
            _ if self.mentions(phrases::CLOSED_ACCOUNT) => ErrorKind::BadKey,
            _ if is_rate_limit => self.classify_rate_limit(),
            // Google answers 499 when it has cancelled a request itself.
            Some(408 | 409 | 499) => ErrorKind::Transient,
            _ if self.mentions(phrases::TRANSIENT) => ErrorKind::Transient,
            Some(413) => ErrorKind::Overflow,
            _ if self.mentions(phrases::OVERFLOW) => ErrorKind::Overflow,
            _ if self.mentions(phrases::NO_WORKSPACE) => ErrorKind::NoWorkspace,
            _ if self.mentions(phrases::MODEL_NOT_ALLOWED) => ErrorKind::Denied,
            Some(401) => ErrorKind::BadKey,
            _ if self.mentions(phrases::BAD_KEY) => ErrorKind::BadKey,
            Some(400 | 403) | None if self.mentions(phrases::DATA_RETENTION) => {
                ErrorKind::NeedsDataRetention
            }
            _ if self.mentions(phrases::OPTIONAL_FEATURE) => ErrorKind::OptionalFeature,
            Some(400 | 404) | None if self.mentions(phrases::STALE_REASONING) => {
                ErrorKind::StaleReasoning
            }
            Some(404) if !self.is_object => ErrorKind::WrongServer,
            Some(404) => ErrorKind::NotFound,
            _ if self.mentions(phrases::NO_SUCH_MODEL) => ErrorKind::NotFound,
            Some(200..=399 | 405 | 501) => ErrorKind::WrongServer,
            Some(403) => ErrorKind::Denied,
            _ if self.mentions(phrases::DENIED) => ErrorKind::Denied,
            Some(400..=499) => ErrorKind::Rejected,
            _ if self.mentions(phrases::INVALID_REQUEST) => ErrorKind::Rejected,
            _ if phrases::INVALID_CODE_PREFIXES
                .iter()
                .any(|prefix| self.code().starts_with(prefix)) =>
            {
                ErrorKind::Rejected
            }
            _ => ErrorKind::Transient,
        }
    }

    fn classify_rate_limit(&self) -> ErrorKind {
        if self.mentions(phrases::LARGER_THAN_RATE_LIMIT) {
            // Waiting cannot make the request fit, but a shorter history can.
            ErrorKind::Overflow
        } else if self.mentions(phrases::LASTING_RATE_LIMIT) {
            ErrorKind::Quota
        } else {
            ErrorKind::Throttled
        }
    }

    fn code(&self) -> &str {
        self.fields["code"].as_str().unwrap_or_default()
    }

    /// Gateways that have already answered 200 give the real status as the error's code.
    fn embedded_status(&self) -> Option<u16> {
        let code = self.fields["code"].as_u64().or_else(|| self.code().parse().ok())?;
        u16::try_from(code).ok().filter(|code| (400..600).contains(code))
    }
}

fn remove_quotations(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !QUOTING_FIELDS.contains(&name.as_str()));
            fields.values_mut().for_each(remove_quotations);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_quotations),
        _ => {}
    }
}
