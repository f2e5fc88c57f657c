//! Errors as their vendors word them.

use serde_json::json;

use super::ErrorKind::*;
use super::*;

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn with_message(message: &str) -> Value {
    json!({"message": message})
}

#[track_caller]
fn assert_kind(status: u16, error: &Value, kind: ErrorKind) {
    let body = json!({"error": error}).to_string();
    assert_eq!(ApiError::from_status(status, &HeaderMap::new(), &body).kind, kind, "{body}");
}

/// Asserts that the error has `kind` as a response, inside a stream, and as OpenRouter relays it.
#[track_caller]
fn assert_kind_anywhere(status: u16, error: &Value, kind: ErrorKind) {
    assert_kind(status, error, kind);
    assert_eq!(
        ApiError::from_stream_event(&json!({"error": error})).kind,
        kind,
        "in a stream: {error}"
    );
    let raw = json!({"error": error}).to_string();
    let relayed =
        json!({"code": status, "message": "Provider returned error", "metadata": {"raw": raw}});
    assert_eq!(
        ApiError::from_stream_event(&json!({"error": relayed})).kind,
        kind,
        "relayed: {error}"
    );
}

#[test]
fn bodies_of_any_shape_are_understood() {
    for (status, body, kind) in [
        (502, "<html>Bad gateway</html>", Transient),
        (400, r#"[{"error":{"code":400,"message":"API key not valid."}}]"#, BadKey),
        (401, r#"{"detail":"Unauthorized"}"#, BadKey),
        (400, r#"{"code":"invalid-argument","error":"Incorrect API key provided: xa***"}"#, BadKey),
        (400, r#"{"error":{"message":"Invalid `signature` in `thinking`"}}"#, StaleReasoning),
        (400, r#"{"error":{"code":"invalid_encrypted_content"}}"#, StaleReasoning),
        (404, r#"{"error":"model 'x' not found"}"#, NotFound),
        (400, r#"{"error":{"message":"x is not a valid model ID"}}"#, NotFound),
        (500, r#"{"error":{"message":"tools param requires --jinja flag"}}"#, Denied),
        (422, r#"{"message":"extra fields"}"#, Rejected),
        (200, r#"{"error":{"code":502,"message":"Upstream error"}}"#, Transient),
        (200, r#"{"error":"Unexpected endpoint or method."}"#, WrongServer),
        (301, "", WrongServer),
        (404, "<h1>Not Found</h1>", WrongServer),
    ] {
        assert_eq!(ApiError::from_status(status, &HeaderMap::new(), body).kind, kind, "{body}");
    }
}

#[test]
fn policy_blocks_are_known_whatever_their_status() {
    let codes = "misalignment_policy_violation bio_policy cyber_policy content_policy_violation \
                 image_content_policy_violation data_residency_mismatch content_filter \
                 data_inspection_failed 1301";
    for code in codes.split_whitespace() {
        for status in [400, 403, 429, 500] {
            assert_kind_anywhere(status, &json!({"code": code, "message": "No"}), Blocked);
        }
    }
    for message in [
        "Invalid prompt: your prompt was flagged as potentially violating our usage policy.",
        "Invalid prompt: we've limited access to this content for safety reasons.",
        "Output blocked by content filtering policy",
        "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO",
        "Content Exists Risk",
    ] {
        assert_kind_anywhere(400, &with_message(message), Blocked);
    }
    assert_kind(500, &json!({"code": "some_new_policy"}), Blocked);
}

#[test]
fn each_of_the_responses_apis_codes_is_retried_only_if_that_can_help() {
    let kind =
        |code| ApiError::from_stream_event(&json!({"error": {"code": code, "message": "x"}})).kind;
    let rejected = "invalid_prompt invalid_image invalid_image_format invalid_base64_image \
                    invalid_image_url image_too_large image_too_small image_parse_error \
                    invalid_image_mode image_file_too_large unsupported_image_media_type \
                    empty_image_file failed_to_download_image image_file_not_found invalid_request";
    let spent = "insufficient_quota usage_limit_exceeded project_spend_limit_exceeded \
                 organization_usage_limit_exceeded billing_not_active credit_balance_exhausted";
    let passing = "server_error server_overloaded vector_store_timeout flex_unavailable unheard_of";
    for (codes, expected) in [
        (rejected, Rejected),
        (spent, Quota),
        (passing, Transient),
        ("rate_limit_exceeded slow_down", Throttled),
        ("authentication_error invalid_api_key", BadKey),
    ] {
        for code in codes.split_whitespace() {
            assert_eq!(kind(code), expected, "{code}");
        }
    }
}

fn google_quota(id: &str, delay: &str) -> Value {
    json!({
        "code": 429,
        "status": "RESOURCE_EXHAUSTED",
        "message": "You exceeded your current quota, please check your plan and billing details.",
        "details": [{"violations": [{"quotaId": id}]}, {"retryDelay": delay}],
    })
}

#[test]
fn a_per_minute_limit_is_not_an_exhausted_quota() {
    let qwen = "You exceeded your current quota, please check your plan and billing details. For \
                details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit";
    for (status, error) in [
        (429, google_quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "47s")),
        (429, json!({"code": "insufficient_quota", "message": qwen})),
        (402, json!({"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}})),
        (
            429,
            json!({"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}),
        ),
        (
            429,
            with_message("Too many tokens, please wait before trying again. (throttlingException)"),
        ),
        (429, json!({"type": "too_many_requests_error", "code": "token_quota_exceeded"})),
    ] {
        assert_kind_anywhere(status, &error, Throttled);
    }
}

#[test]
fn a_spent_quota_is_known_whatever_its_status() {
    for (status, error) in [
        (400, with_message("Your credit balance is too low to access the Anthropic API.")),
        (400, with_message("You have reached your specified workspace API usage limits.")),
        (429, json!({"details": {"error_code": "enforced_spend_limit_reached"}})),
        (429, google_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "47s")),
        (429, with_message("Your prepayment credits are depleted.")),
        (
            403,
            with_message("Your team has either used all available credits or reached its limit."),
        ),
        (403, with_message("Key limit exceeded (total limit).")),
        (429, with_message("Rate limit exceeded: free-models-per-day. Add 10 credits")),
        (429, with_message("Too many tokens per day, please wait. (throttlingException)")),
        (429, json!({"code": "insufficient_quota", "message": "Free allocated quota exceeded."})),
        (429, json!({"code": "1113", "message": "Your account is in arrears"})),
        (402, with_message("Insufficient Balance")),
    ] {
        assert_kind_anywhere(status, &error, Quota);
    }
}

#[test]
fn only_a_403_about_the_key_or_the_account_is_a_bad_key() {
    for (error, kind) in [
        (json!({"type": "permission_error", "message": "Your key may not use this model"}), Denied),
        (json!({"code": "unsupported_country_region_territory"}), Denied),
        (
            with_message("User: arn:aws:iam::1:user/a is not authorized to perform: InvokeModel"),
            Denied,
        ),
        (json!({"code": "model_not_found", "message": "Project has no access to it"}), NotFound),
        (with_message("The security token included in the request is expired"), BadKey),
        (with_message("Your API key was reported as leaked. Please use another API key."), BadKey),
        (
            json!({"type": "permission_error", "details": {"error_code": "organization_on_hold"}}),
            BadKey,
        ),
    ] {
        assert_kind(403, &error, kind);
    }
    assert_kind(401, &json!({"type": "key_model_access_denied"}), Denied);
}

#[test]
fn each_servers_overflow_is_known() {
    for message in [
        "prompt is too long: 213462 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000",
        "Your input exceeds the context window of this model.",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
        "The input (300000 tokens) is longer than the model's context length (262144 tokens).",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "However, the model is loaded with context length of only 7866 tokens, which is not enough.",
        "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)",
        "Context size has been exceeded.",
        "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 129024]",
        "Input length 9 exceeds the maximum allowed input length of 8 tokens.",
        "Prompt contains 9 tokens, too large for model with 8 maximum context length",
        "invalid params, context window exceeds limit",
        "Your request exceeded model token limit: 262144",
        "Prompt exceeds max length",
        "prompt token count of 9 exceeds the limit of 8",
        "no user query found in messages",
    ] {
        for status in [400, 422, 500] {
            assert_kind_anywhere(status, &with_message(message), Overflow);
        }
    }
    let message =
        "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 342389.";
    for status in [413, 429] {
        let error = json!({"code": "rate_limit_exceeded", "message": message});
        assert_kind_anywhere(status, &error, Overflow);
    }
    assert_kind(400, &with_message("Range of max_tokens should be [1, 8192]"), Rejected);
}

#[test]
fn output_that_the_server_could_not_parse_is_no_outage() {
    assert_kind_anywhere(
        400,
        &json!({"type": "invalid_request_error", "code": "tool_use_failed"}),
        Unusable,
    );
    assert_kind_anywhere(
        500,
        &with_message("error parsing tool call: raw='{ bio_policy'"),
        Unusable,
    );
    assert_kind_anywhere(
        500,
        &with_message("Failed to parse input at pos 13: spend_limit"),
        Unusable,
    );
}

#[test]
fn quoted_prompt_text_does_not_affect_classification() {
    let body = json!({"detail": [{"msg": "Field required", "input": "fix insufficient_quota"}]});
    assert_eq!(ApiError::from_status(422, &HeaderMap::new(), &body.to_string()).kind, Rejected);
    let chunk = json!({"error": {"code": 502}, "choices": [{"delta": {"content": "bio_policy"}}]});
    assert_eq!(ApiError::from_stream_event(&chunk).kind, Transient);
}

#[test]
fn the_retry_header_does_not_override_a_policy_block() {
    let advice = headers(&[("x-should-retry", "true")]);
    let problem = ApiError::from_status(400, &advice, r#"{"error":{"code":"bio_policy"}}"#);
    assert_eq!(problem.kind, Blocked);
}

/// The delay that `error` specifies, in seconds, one hour before 2027 begins in UTC.
fn retry_delay_seconds(error: Value, sent_headers: &[(&'static str, &str)]) -> Option<f64> {
    let body = json!({"error": error});
    let error = ErrorBody::new(&body);
    let now = "2026-12-31T23:00:00Z".parse().unwrap();
    let wait = retry_delay::find(error.kind(Some(429)), &error, &headers(sent_headers), now);
    wait.map(|wait| wait.as_millis() as f64 / 1000.0)
}

#[test]
fn a_quotas_reset_is_found_wherever_its_vendor_names_it() {
    let daily = "Rate limit exceeded: free-models-per-day";
    for error in [
        with_message(
            "You have reached your specified API usage limits. You will regain access on 2027-01-01 at 00:00 UTC.",
        ),
        with_message(
            "Usage limit reached for 5 hour. Your limit will reset at 2027-01-01 08:00:00",
        ),
        with_message(
            "Rate limit reached on tokens per day (TPD): Limit 9. Please try again in 59m60.0s. Need more?",
        ),
        json!({"type": "usage_limit_reached", "resets_at": 1_798_761_600}),
        json!({"type": "usage_limit_reached", "resets_in_seconds": 3600}),
        json!({"message": "Budget limit exceeded", "metadata": {"resets_at": "2027-01-01T00:00:00.000Z"}}),
        json!({"message": daily, "metadata": {"headers": {"X-RateLimit-Reset": "1798761600000"}}}),
        google_quota("GenerateRequestsPerDayPerProjectPerModel", "3600s"),
    ] {
        assert_eq!(retry_delay_seconds(error.clone(), &[]), Some(3600.0), "{error}");
    }
    for sent_headers in [
        &[("retry-after", "3600")][..],
        &[("retry-after", "Fri, 01 Jan 2027 00:00:00 GMT")],
        &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1798761600000")],
    ] {
        assert_eq!(
            retry_delay_seconds(with_message(daily), sent_headers),
            Some(3600.0),
            "{sent_headers:?}"
        );
    }
}

#[test]
fn a_quota_has_no_reset_unless_a_true_one_is_named() {
    let per_minute_headers = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1798761600")];
    for error in [
        json!({"type": "insufficient_quota"}),
        json!({"type": "usage_limit_reached", "resets_at": 1_700_000_000}),
        json!({"type": "usage_limit_reached", "resets_at": i64::MAX}),
        with_message(
            "You have reached your API usage limits. You will regain access on 2027-13-01 at 00:00 UTC.",
        ),
        google_quota("GenerateRequestsPerDayPerProjectPerModel", "47s"),
    ] {
        assert_eq!(retry_delay_seconds(error.clone(), &per_minute_headers), None, "{error}");
    }
}

#[test]
fn a_rate_limits_wait_comes_from_its_header_or_else_its_body() {
    let azure =
        || with_message("Token rate limit exceeded. Please retry after 6 seconds. Please go here");
    assert_eq!(retry_delay_seconds(azure(), &[]), Some(6.0));
    assert_eq!(retry_delay_seconds(azure(), &[("retry-after-ms", "1500")]), Some(1.5));
    assert_eq!(retry_delay_seconds(with_message("Please try again in 250ms."), &[]), Some(0.25));
    assert_eq!(
        retry_delay_seconds(with_message("Please retry in 34.074824224s."), &[]),
        Some(34.074)
    );
    assert_eq!(
        retry_delay_seconds(google_quota("GenerateRequestsPerMinute", "47s"), &[]),
        Some(47.0)
    );
}

#[test]
fn vertex_ais_errors_are_told_apart() {
    let billing = json!([{"reason": "BILLING_DISABLED"}]);
    for (code, status, message, details, kind) in [
        (401, "UNAUTHENTICATED", "Request had invalid authentication credentials", None, BadKey),
        (
            403,
            "PERMISSION_DENIED",
            "Permission 'aiplatform.endpoints.predict' denied",
            None,
            Denied,
        ),
        (403, "PERMISSION_DENIED", "This API method requires billing", Some(&billing), Quota),
        (400, "FAILED_PRECONDITION", "Publisher Model is not servable in region x", None, Denied),
        (400, "INVALID_ARGUMENT", "Request contains an invalid argument", None, Rejected),
        (404, "NOT_FOUND", "Publisher Model `x` was not found", None, NotFound),
        (
            429,
            "RESOURCE_EXHAUSTED",
            "Quota exceeded for aiplatform.googleapis.com/x",
            None,
            Throttled,
        ),
        (499, "CANCELLED", "The operation was cancelled", None, Transient),
        (503, "UNAVAILABLE", "The service is currently unavailable", None, Transient),
    ] {
        let error = json!({"code": code, "message": message, "status": status, "details": details});
        assert_kind_anywhere(code, &error, kind);
        let listed = json!([{"error": error}]).to_string();
        assert_eq!(ApiError::from_status(code, &HeaderMap::new(), &listed).kind, kind, "{listed}");
    }
}
