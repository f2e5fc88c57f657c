//! The codes and phrases in vendors' errors. Each is searched for in the error's lower-case JSON,
//! so a phrase in quotation marks matches a whole value.

/// The server could not parse what the model wrote. These messages may quote the model.
pub(super) const UNUSABLE_OUTPUT: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "malformed_function_call",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
    "model produced invalid",
];

pub(super) const POLICY_BLOCK: &[&str] = &[
    // OpenAI and Azure. To send the data to another provider would defeat a residency rule too.
    "policy_violation",
    "bio_policy",
    "cyber_policy",
    "data_residency_mismatch",
    "violating our usage policy",
    "for safety reasons",
    "result of our safety system",
    "responsibleaipolicyviolation",
    "\"content_filter\"",
    // Anthropic
    "content filtering policy",
    // OpenRouter
    "requires moderation",
    "\"error_type\":\"refusal\"",
    // Gemini
    "prohibited_content",
    // xAI
    "violates usage guidelines",
    // DeepSeek
    "content exists risk",
    // Qwen
    "data_inspection_failed",
    "datainspectionfailed",
    // Z.ai
    "\"code\":\"1300\"",
    "\"code\":\"1301\"",
];

/// Qwen's spent free quota, which is otherwise worded as its rate limit is.
pub(super) const FREE_QUOTA: &[&str] = &["free allocated quota", "freetieronly"];

/// Limits that pass within minutes, though their status or code is that of something else.
pub(super) const RATE_LIMIT_IN_OTHER_WORDS: &[&str] = &[
    // Qwen's per-minute token limit, which has the code `insufficient_quota`.
    "error-code#token-limit",
    "allocated quota exceeded",
    // OpenRouter's 402 for too many requests under way.
    "in_flight_budget",
];

/// The bare word "quota" is not listed, since Gemini and others also use it for per-minute limits.
pub(super) const QUOTA: &[&str] = &[
    // OpenAI and Anthropic
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "spend_limit",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "api usage limits",
    "billing_error",
    "billing_not_active",
    "billing_hard_limit",
    "billing_unavailable",
    // OpenRouter and LiteLLM
    "payment_required",
    "key limit exceeded",
    "budget limit exceeded",
    "budget_exceeded",
    // Gemini
    "spending cap",
    "credits are depleted",
    // Vertex AI
    "billing_disabled",
    // xAI
    "used all available credits",
    // Kimi, DeepSeek, Qwen and Z.ai
    "exceeded_current_quota",
    "insufficient balance",
    "arrearage",
    "usage limit reached",
    "monthly limit exhausted",
    "monthly quota",
    "\"code\":\"1113\"",
    "\"code\":\"1304\"",
    "\"code\":\"1309\"",
];

/// These come as a 400, a 403 or a 429, and no request with the key will succeed.
pub(super) const CLOSED_ACCOUNT: &[&str] = &[
    "organization_on_hold",
    "organization has been disabled",
    "key_creator_not_member",
    "account_deactivated",
    "access_terminated",
    "consumer_suspended",
    "\"code\":\"1112\"",
    "\"code\":\"1121\"",
];

/// The equivalents of a 429 inside a stream.
pub(super) const RATE_LIMIT: &[&str] = &[
    "rate_limit",
    "rate limit",
    "slow_down",
    "throttling",
    "too_many_requests",
    "resource_exhausted",
];

/// Within a rate limit's error: the request alone is over the limit.
pub(super) const LARGER_THAN_RATE_LIMIT: &[&str] = &["request too large for"];

/// Within a rate limit's error: the limit is a day's, or the plan does not include the model.
pub(super) const LASTING_RATE_LIMIT: &[&str] =
    &["per day", "per-day", "per_day", "perday", "tpd rate limit", "limit: 0,"];

/// Errors that their vendors say to retry, whatever the status.
pub(super) const TRANSIENT: &[&str] =
    &["overloaded_error", "cmek_context_unavailable", "cmek_key_unreachable", "storage_not_ready"];

pub(super) const OVERFLOW: &[&str] = &[
    // OpenAI, and the many that copy it, such as OpenRouter, DeepSeek, Mistral and vLLM
    "context_length_exceeded",
    "context length exceeded",
    "maximum context length",
    "exceeds the context window",
    "input tokens exceed the configured limit",
    // Anthropic and Bedrock
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "request_too_large",
    "request_body_too_large",
    // Gemini
    "exceeds the maximum number of tokens",
    // xAI
    "maximum prompt length",
    // Groq and Cerebras
    "reduce the length of the messages",
    // Together, SGLang and vLLM
    "s context length (",
    "`inputs` tokens + `max_new_tokens`",
    "longer than the maximum model length",
    // OpenRouter and LiteLLM
    "maximum allowed input length",
    "payload_too_large",
    "context window exceeded",
    "contextwindowexceeded",
    // llama.cpp and LM Studio
    "exceed_context_size",
    "exceeds the available context size",
    "context size has been exceeded",
    "greater than the context length",
    "context length of only",
    "cannot truncate prompt with n_keep",
    // Ollama, which may cut the user's message away and then miss it
    "prompt too long",
    "exceeds the context length",
    "no user query found",
    // Qwen, Kimi, Z.ai and MiniMax
    "range of input length should be",
    "exceeded model token limit",
    "prompt exceeds max length",
    "context_window_exceeded",
    "context window exceeds limit",
    // GitHub Copilot
    "prompt token count of",
];

pub(super) const NO_WORKSPACE: &[&str] = &["anthropic-workspace-id"];

/// LiteLLM gives a 401 for a good key that may not use the model.
pub(super) const MODEL_NOT_ALLOWED: &[&str] = &["model_access_denied"];

pub(super) const BAD_KEY: &[&str] = &[
    "authentication_error",
    "\"error_type\":\"authentication\"",
    "invalid_api_key",
    "incorrect api key",
    // Gemini
    "api_key_invalid",
    "api key not valid",
    "pass a valid api key",
    "api key expired",
    "api key was reported as leaked",
    // Vertex AI
    "\"unauthenticated\"",
    // Bedrock
    "make sure your api key is valid",
    "invalid api key format",
    "bearer token has expired",
    "security token included in the request",
    "signature we calculated",
];

pub(super) const DATA_RETENTION: &[&str] = &["data retention"];

pub(super) const OPTIONAL_FEATURE: &[&str] = &[
    "reasoning.summary",
    "reasoning summar",
    "\"reasoning\",\"summary\"",
    "unknown field \"summary\"",
    "eager_input_streaming",
    "fine-grained-tool-streaming",
    "invalid beta flag",
];

pub(super) const STALE_REASONING: &[&str] = &[
    "bound to a different conversation",
    "signature",
    "encrypted_content",
    "encrypted content",
    "`thinking` or `redacted_thinking`",
    "of type 'reasoning'",
    "'reasoning' item",
    "item with id 'rs_",
];

pub(super) const NO_SUCH_MODEL: &[&str] = &[
    "model_not_found",
    "not_found_error",
    "resource_not_found",
    "\"error_type\":\"not_found\"",
    "not a valid model",
    "model not exist",
    "unknown model",
    "invalid model",
    "model identifier is invalid",
];

/// The equivalents of a 403 inside a stream, and errors of accounts and servers that are not set up
/// for the model.
pub(super) const DENIED: &[&str] = &[
    "permission_error",
    "permission_denied",
    "must be verified",
    "user location is not supported",
    "--jinja",
    // Vertex AI, for a model that the region, the project or the organisation does not have.
    "\"failed_precondition\"",
];

/// The equivalents of a 400 inside a stream, or behind a gateway's 500.
pub(super) const INVALID_REQUEST: &[&str] = &[
    "invalid_request",
    "invalid_prompt",
    "invalid_argument",
    "invalid_image",
    "image_too_",
    "unsupported_image",
    "string_too_long",
    "\"unprocessable\"",
];

/// Prefixes of the codes with which a Responses stream reports an invalid request.
pub(super) const INVALID_CODE_PREFIXES: &[&str] =
    &["invalid_", "unsupported_", "image_", "empty_image", "failed_to_download_image"];
