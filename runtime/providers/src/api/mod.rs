//! The three wire formats. Each encodes messages one at a time, and decodes events one at a time.

pub(crate) mod body;
mod cache_monitor;
mod chat;
mod finish_reason;
mod messages;
pub(crate) mod optional;
mod responses;
pub(crate) mod stream;
pub(crate) mod web_search;

use serde_json::{Map, Value};
use troupe_core::model::{Api, Profile};
use troupe_core::rules::OutputCapacity;
use troupe_core::{Block, FinishReason, ModelResponse, RequestPrefix, ToolSpec, Usage, UserTurn};

use self::body::{EncodeContext, EncodedItems, ToolResult};
use crate::DeltaSink;
use crate::api_error::ApiError;

pub(crate) fn dialect(api: Api) -> &'static dyn Dialect {
    match api {
        Api::Messages => &messages::Messages,
        Api::Responses => &responses::Responses,
        Api::Chat => &chat::Chat,
    }
}

/// How one API encodes a request.
pub(crate) trait Dialect: Sync {
    /// The request URL under `base`.
    fn url(&self, base: &str) -> String;

    /// The headers that the API requires, including the one for `key`.
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// The body's fields, except for its list of messages. Null fields are left out.
    fn fields(&self, context: &EncodeContext<'_>) -> Map<String, Value>;

    /// The output limits of a response when only the profile restricts it.
    fn output(&self, _: &RequestPrefix, profile: &Profile) -> OutputCapacity {
        OutputCapacity::from_profile(profile)
    }

    /// The name of the field that holds the list of messages.
    fn list_field(&self) -> &'static str {
        "messages"
    }

    /// Appends the items that precede the first message, such as a system message.
    fn encode_preamble(&self, _: &EncodeContext<'_>, _: &mut EncodedItems) {}

    /// Appends a user turn, with the results of the previous response's tool calls.
    fn encode_user(
        &self,
        context: &EncodeContext<'_>,
        results: &[ToolResult<'_>],
        turn: &UserTurn,
        out: &mut EncodedItems,
    );

    /// Appends a response. `blocks` is not empty, and holds nothing that the API would reject.
    fn encode_assistant(
        &self,
        context: &EncodeContext<'_>,
        blocks: Vec<Block>,
        out: &mut EncodedItems,
    );

    /// Appends a declaration of late tools, directly after a user turn.
    fn declare_tools(
        &self,
        context: &EncodeContext<'_>,
        tools: &[ToolSpec],
        out: &mut EncodedItems,
    );

    /// The `anthropic-beta` that a declaration of late tools needs.
    fn late_tools_beta(&self) -> Option<&'static str> {
        None
    }

    /// Whether a declaration of late tools must be followed by a response.
    fn declaration_needs_reply(&self) -> bool {
        false
    }

    fn accepts_call_id(&self, id: &str) -> bool;

    /// Whether tools can take raw text in place of JSON.
    fn has_raw_tools(&self) -> bool {
        false
    }

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Assembles one response from its events. Unknown events and fields are ignored.
pub(crate) trait Decoder: Send {
    fn handle_event(&mut self, event: Value, on_delta: &DeltaSink) -> Result<Flow, ApiError>;

    /// Handles a stream that ended without a final event. `saw_done_marker` tells whether `[DONE]`
    /// ended it.
    fn handle_close(&mut self, _marked: bool) -> Result<(), ApiError> {
        Err(ApiError::broken_stream("the stream closed before its last event"))
    }

    /// Returns the response assembled so far.
    fn finish(self: Box<Self>) -> ModelResponse;
}

/// Whether a response has more events to come.
pub(crate) enum Flow {
    More,
    Done,
}

fn object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// A string field, where missing and null count as empty.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a fragment to the string field `key`.
fn append(fields: &mut Map<String, Value>, key: &str, fragment: &str) {
    if let Some(Value::String(text)) = fields.get_mut(key) {
        text.push_str(fragment);
    } else {
        fields.insert(key.into(), fragment.into());
    }
}

/// Converts the counts of an API whose input total includes cached tokens.
fn usage_from_totals(input: u64, cache_read: u64, cache_write: u64, output: u64) -> Usage {
    Usage {
        input_tokens: input.saturating_sub(cache_read).saturating_sub(cache_write),
        output_tokens: output,
        cache_read_input_tokens: cache_read,
        cache_creation_input_tokens: cache_write,
    }
}

/// The cost in US dollars that a gateway puts in `usage`.
fn reported_cost(usage: &Value) -> Option<f64> {
    let dollars = |value: &Value| value.as_f64().filter(|&cost| cost >= 0.0);
    if usage["is_byok"] != true {
        return dollars(&usage["cost"]);
    }
    // With the user's own key, `cost` is only OpenRouter's fee, and the model's vendor bills the rest.
    let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"])?;
    Some(upstream + dollars(&usage["cost"]).unwrap_or(0.0))
}

/// Marks the last call of a truncated response as truncated, even if a server has repaired its
/// JSON.
fn build_reply(mut blocks: Vec<Block>, stop: FinishReason, usage: Usage) -> ModelResponse {
    if let (FinishReason::Cut, Some(Block::Call(call))) = (stop, blocks.last_mut()) {
        call.cut = true;
    }
    ModelResponse::new(blocks).with_stop(stop).with_usage(usage)
}

fn is_plain_id(id: &str, max_length: usize) -> bool {
    id.len() <= max_length
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}
