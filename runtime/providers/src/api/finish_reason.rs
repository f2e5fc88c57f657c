//! Interprets the reason that a server gives for ending a response. Gateways pass one API's reasons
//! on through another, so all three APIs share these lists.

use troupe_core::FinishReason;

use crate::api_error::{ApiError, ErrorKind};

const FINISHED: &[&str] = &[
    "stop",
    "stop_sequence",
    "end",
    "end_turn",
    "eos",
    "eos_token",
    "complete",
    "completed",
    "tool_calls",
    "tool_call",
    "tool_use",
    "function_call",
];
const TRUNCATED: &[&str] = &[
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
    "continuation",
];
const REFUSED: &[&str] = &[
    "refusal",
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "sensitive",
    "error_toxic",
    // Gemini's own.
    "safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
    "escalation",
    "model_armor",
    "pup_limited_disabled",
];
const SERVER_FAILED: &[&str] = &["error", "network_error", "insufficient_system_resource"];
const UNUSABLE: &[&str] = &[
    "malformed_function_call",
    "malformed_response",
    "unexpected_tool_call",
    "too_many_tool_calls",
    "missing_thought_signature",
    "schema_enforcement_failed",
];

/// Parses a finish reason. An unknown reason could mean anything, so it makes the response
/// unusable.
pub(super) fn parse(reason: &str) -> Result<FinishReason, ApiError> {
    parse_known(reason).unwrap_or_else(|| Err(unexpected_end(ErrorKind::Unusable, reason)))
}

/// Parses a finish reason together with the `native` reason of the server behind a gateway.
/// Gateways report some truncated and failed responses as finished.
pub(super) fn parse_with_native(reason: &str, native: &str) -> Result<FinishReason, ApiError> {
    match parse_known(native) {
        None | Some(Ok(FinishReason::Finished)) => parse(reason),
        Some(ending) => ending,
    }
}

pub(super) fn unexpected_end(kind: ErrorKind, reason: &str) -> ApiError {
    ApiError::new(kind, format!("the response ended in {reason}"))
}

fn parse_known(reason: &str) -> Option<Result<FinishReason, ApiError>> {
    let lower = reason.to_lowercase();
    // Gemini adds its own reason to OpenAI's, as in `content_filter: RECITATION`.
    let is_in = |reasons: &[&str]| lower.split(':').any(|part| reasons.contains(&part.trim()));
    if is_in(REFUSED) {
        Some(Ok(FinishReason::Refused))
    } else if is_in(UNUSABLE) {
        Some(Err(unexpected_end(ErrorKind::Unusable, reason)))
    } else if is_in(SERVER_FAILED) {
        Some(Err(unexpected_end(ErrorKind::Transient, reason)))
    } else if is_in(TRUNCATED) {
        Some(Ok(FinishReason::Cut))
    } else {
        FINISHED.contains(&lower.as_str()).then_some(Ok(FinishReason::Finished))
    }
}
