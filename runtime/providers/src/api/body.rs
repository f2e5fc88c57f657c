//! Builds request bodies that only grow at the end.
//!
//! Each message is encoded once and its bytes are kept. The list of messages is the body's last
//! field, so a request is the one before with more on the end; only the cache markers move.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use troupe_core::model::{Profile, RENEWAL_OUTPUT_TOKENS, ThinkingMode};
use troupe_core::rules::OutputCapacity;
use troupe_core::{
    ArgumentFormat, Block, CacheCheck, Image, Message, ModelResponse, Output, RequestPrefix,
    ToolCall, Transcript, UserTurn,
};
use troupe_journal::SessionFiles;

use super::Dialect;
use super::cache_monitor::CacheMonitor;

const CACHE_MARKER: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;
/// The APIs' names for the output limit.
pub(crate) const OUTPUT_LIMIT_FIELDS: [&str; 3] =
    ["max_tokens", "max_output_tokens", "max_completion_tokens"];
/// Replaces the input of a truncated raw-text call when the call is replayed.
const TRUNCATED_CALL_TEXT: &str = "// cut off";

/// Encodes a conversation incrementally.
#[derive(Default)]
pub(crate) struct BodyEncoder {
    epoch: Option<u32>,
    encoded_messages: usize,
    /// The body up to the opening bracket of its list of messages.
    head: Vec<u8>,
    items: EncodedItems,
    monitor: CacheMonitor,
    used_ids: HashSet<String>,
    /// The ids and forms of the last response's calls as they were sent, which their results must
    /// match.
    pending_calls: Vec<(String, ArgumentFormat)>,
}

impl BodyEncoder {
    /// Encodes the request for `transcript`. Unless it asks for a summary, it is also compared with the
    /// previous request for cache breaks.
    pub(crate) fn encode(
        &mut self,
        dialect: &dyn Dialect,
        context: EncodeContext<'_>,
        transcript: &Transcript,
    ) -> (Vec<u8>, Option<CacheCheck>) {
        if self.epoch != Some(transcript.epoch()) {
            self.reset(dialect, &context, transcript.epoch());
        }
        self.encode_new_messages(dialect, &context, transcript);

        let context = EncodeContext { output_cap: transcript.output_limit(), ..context };
        let capped_head =
            context.output_cap.map(|_| encode_head(dialect, body_fields(dialect, &context)));
        let head = capped_head.as_ref().unwrap_or(&self.head);
        let Some(summary) = transcript.summary_request() else {
            let check = self.monitor.check(&self.items.bytes, transcript.last_answered());
            return (self.items.finish(head), Some(check));
        };

        let mut items = EncodedItems::default();
        if summary.replaces_messages {
            dialect.encode_preamble(&context, &mut items);
        } else {
            items = self.items.clone();
        }
        // Nothing will follow this turn, so it is not worth caching.
        let cache_marks = items.cache_marks;
        items.insert_placeholder_reply(dialect, &context);
        dialect.encode_user(&context, &[], &summary.turn, &mut items);
        items.cache_marks = cache_marks;
        (items.finish(head), None)
    }

    /// Encodes the last request again with minimal output, to renew its cache entry.
    pub(crate) fn encode_renewal(
        &self,
        dialect: &dyn Dialect,
        context: EncodeContext<'_>,
        transcript: &Transcript,
    ) -> Option<Vec<u8>> {
        if self.epoch != Some(transcript.epoch()) {
            return None;
        }
        // A thinking budget cannot be capped without losing the entry, and might all be spent.
        if context.profile.thinking == ThinkingMode::Budget && context.setup.effort.is_some() {
            return None;
        }
        let context = EncodeContext { output_cap: Some(RENEWAL_OUTPUT_TOKENS), ..context };
        Some(self.items.finish(&encode_head(dialect, body_fields(dialect, &context))))
    }

    /// Starts again from an empty list, because the transcript was rewritten.
    fn reset(&mut self, dialect: &dyn Dialect, context: &EncodeContext<'_>, epoch: u32) {
        *self = Self { epoch: Some(epoch), ..Self::default() };
        let fields = body_fields(dialect, context);
        self.head = encode_head(dialect, fields.clone());
        dialect.encode_preamble(context, &mut self.items);
        self.monitor = CacheMonitor::new(&context.setup.model, fields, &self.items.bytes);
    }

    fn encode_new_messages(
        &mut self,
        dialect: &dyn Dialect,
        context: &EncodeContext<'_>,
        transcript: &Transcript,
    ) {
        for (index, message) in transcript.messages().iter().enumerate().skip(self.encoded_messages)
        {
            match message {
                Message::User(turn) => {
                    self.encode_user_turn(dialect, context, turn);
                    let late_tools = transcript.tools_after(index);
                    if !late_tools.is_empty() && context.setup.declares_found_tools() {
                        dialect.declare_tools(context, late_tools, &mut self.items);
                        self.items.needs_reply = dialect.declaration_needs_reply();
                    }
                }
                Message::Assistant { reply, origin } => {
                    let is_same_model = origin.as_ref() == Some(&context.setup.model);
                    let blocks = self.replayable_blocks(dialect, context, reply, is_same_model);
                    if !blocks.is_empty() {
                        dialect.encode_assistant(context, blocks, &mut self.items);
                    }
                }
            }
        }
        self.encoded_messages = transcript.messages().len();
    }

    fn encode_user_turn(
        &mut self,
        dialect: &dyn Dialect,
        context: &EncodeContext<'_>,
        turn: &UserTurn,
    ) {
        let mut results = Vec::new();
        for ((id, form), output) in self.pending_calls.drain(..).zip(&turn.results) {
            results.push(ToolResult { id, form, output });
        }
        self.items.insert_placeholder_reply(dialect, context);
        dialect.encode_user(context, &results, turn, &mut self.items);
    }

    /// The blocks of `reply` in a form that every API accepts.
    fn replayable_blocks(
        &mut self,
        dialect: &dyn Dialect,
        context: &EncodeContext<'_>,
        reply: &ModelResponse,
        is_same_model: bool,
    ) -> Vec<Block> {
        let keep = |native: &Map<_, _>| if is_same_model { native.clone() } else { Map::new() };
        let mut blocks = Vec::new();
        for block in &reply.blocks {
            blocks.push(match block {
                Block::Text { text, .. } if text.trim().is_empty() => continue,
                Block::Text { text, native } => {
                    Block::Text { text: text.clone(), native: keep(native) }
                }
                Block::Reasoning { .. } if !is_same_model => continue,
                Block::Reasoning { .. } => block.clone(),
                Block::Call(call) => {
                    let id = self.unique_id(dialect, &call.id);
                    let raw = context.raw_tools && dialect.has_raw_tools();
                    let (form, arguments) = valid_arguments(context.setup, call, raw);
                    self.pending_calls.push((id.clone(), form));
                    let name = sanitize_tool_name(&call.name);
                    let native = keep(&call.native);
                    Block::Call(ToolCall { id, name, arguments, form, cut: false, native })
                }
            });
        }
        // APIs reject reasoning that no text or call follows.
        while blocks.pop_if(|block| matches!(block, Block::Reasoning { .. })).is_some() {}
        blocks
    }

    /// Returns the provider's `id` if this API accepts it and it is unused, or else a generated id.
    fn unique_id(&mut self, dialect: &dyn Dialect, id: &str) -> String {
        if !id.is_empty() && dialect.accepts_call_id(id) && self.used_ids.insert(id.to_owned()) {
            return id.to_owned();
        }
        let mut number = self.used_ids.len();
        loop {
            let generated = format!("call{number:05}");
            if self.used_ids.insert(generated.clone()) {
                return generated;
            }
            number += 1;
        }
    }
}

/// Returns well-formed arguments for replaying `call`. If the real arguments were malformed, the
/// call's result says so.
fn valid_arguments(setup: &RequestPrefix, call: &ToolCall, raw: bool) -> (ArgumentFormat, String) {
    let field = setup.tool(&call.name).and_then(|tool| tool.text_field.as_deref());
    match (call.form, call.parse_input(field.or(Some("input")))) {
        (ArgumentFormat::Text, _) if raw && call.cut => {
            (ArgumentFormat::Text, TRUNCATED_CALL_TEXT.into())
        }
        (ArgumentFormat::Text, _) if raw => (ArgumentFormat::Text, call.arguments.clone()),
        (ArgumentFormat::Text, Ok(input)) if !call.cut => {
            (ArgumentFormat::Json, Value::from(input).to_string())
        }
        (ArgumentFormat::Json, Ok(input)) if !call.cut && !input.is_empty() => {
            (ArgumentFormat::Json, call.arguments.clone())
        }
        _ => (ArgumentFormat::Json, "{}".into()),
    }
}

/// A model may invent a name that its own API then refuses to read back.
fn sanitize_tool_name(name: &str) -> String {
    let sanitize = |character: char| {
        if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' }
    };
    if name.is_empty() { "unnamed".into() } else { name.chars().take(64).map(sanitize).collect() }
}

/// The model and the session that a request is encoded for.
pub(crate) struct EncodeContext<'a> {
    pub(crate) setup: &'a RequestPrefix,
    pub(crate) profile: &'a Profile,
    pub(crate) raw_tools: bool,
    pub(crate) files: &'a SessionFiles,
    pub(crate) cache_key: &'a str,
    /// An output limit for this request alone.
    pub(crate) output_cap: Option<u64>,
}

impl<'a> EncodeContext<'a> {
    /// Returns `None` if the transcript has no setup yet.
    pub(crate) fn new(
        profile: &'a Profile,
        raw_tools: bool,
        files: &'a SessionFiles,
        transcript: &'a Transcript,
    ) -> Option<Self> {
        let cache_key = transcript.cache_key().unwrap_or(files.id().as_str());
        Some(Self {
            setup: transcript.setup()?,
            profile,
            raw_tools,
            files,
            cache_key,
            output_cap: None,
        })
    }

    pub(crate) fn output_tokens(&self) -> Option<u64> {
        self.profile.output_tokens.into_iter().chain(self.output_cap).min()
    }

    /// The image as base64, or the placeholder text to send instead.
    pub(crate) fn base64(&self, image: &Image) -> Result<String, &'static str> {
        if !self.profile.vision {
            return Err("(An image was left out: this model's profile does not have `vision`.)");
        }
        let bytes = self.files.read_blob(image.blob);
        bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).or(Err("(An image was lost.)"))
    }

    /// The image as a `data:` URL, or the placeholder text to send instead.
    pub(crate) fn data_url(&self, image: &Image) -> Result<String, &'static str> {
        Ok(format!("data:{};base64,{}", image.media_type, self.base64(image)?))
    }
}

/// A tool's result, with the id and form that its call was sent in.
pub(crate) struct ToolResult<'a> {
    pub(crate) id: String,
    pub(crate) form: ArgumentFormat,
    pub(crate) output: &'a Output,
}

fn body_fields(dialect: &dyn Dialect, context: &EncodeContext<'_>) -> Map<String, Value> {
    let mut fields = dialect.fields(context);
    let cap = output_limit(&fields).filter(|_| context.output_cap.is_some());
    fields.extend(context.profile.body.clone());
    // A limit in the user's `body` must not lift the one that a budget has set.
    for name in OUTPUT_LIMIT_FIELDS {
        if let Some((cap, limit)) = cap.zip(fields.get(name).and_then(Value::as_u64)) {
            fields[name] = cap.min(limit).into();
        }
    }
    fields.retain(|key, value| !value.is_null() && key != dialect.list_field());
    fields
}

fn output_limit(fields: &Map<String, Value>) -> Option<u64> {
    OUTPUT_LIMIT_FIELDS.iter().find_map(|name| fields.get(*name)?.as_u64())
}

/// The output limits of a response when no budget restricts it.
pub(crate) fn model_output(
    dialect: &dyn Dialect,
    setup: &RequestPrefix,
    profile: &Profile,
) -> OutputCapacity {
    let output = dialect.output(setup, profile);
    match output_limit(&profile.body) {
        Some(limit) => OutputCapacity {
            max_tokens: Some(limit.saturating_sub(output.thinking_tokens)),
            ..output
        },
        None => output,
    }
}

/// Encodes the body up to the opening bracket of its list of messages.
fn encode_head(dialect: &dyn Dialect, mut fields: Map<String, Value>) -> Vec<u8> {
    fields.insert(dialect.list_field().into(), Value::Array(Vec::new()));
    let mut bytes = Value::Object(fields).to_string().into_bytes();
    bytes.truncate(bytes.len() - "]}".len());
    bytes
}

/// The items of a body's list.
#[derive(Clone, Default)]
pub(crate) struct EncodedItems {
    bytes: Vec<u8>,
    /// The offsets of the previous request's cache marker and of this request's. Marking both finds
    /// the previous cache entry however many blocks were added since.
    cache_marks: [Option<usize>; 2],
    /// Whether only a response may follow the last item.
    needs_reply: bool,
}

impl EncodedItems {
    pub(crate) fn push(&mut self, item: &Value) {
        if !self.bytes.is_empty() {
            self.bytes.push(b',');
        }
        self.bytes.extend(item.to_string().as_bytes());
        self.needs_reply = false;
    }

    /// Adds a placeholder where the API requires a response, but the real one failed or was empty.
    fn insert_placeholder_reply(&mut self, dialect: &dyn Dialect, context: &EncodeContext<'_>) {
        if self.needs_reply {
            dialect.encode_assistant(context, vec![Block::text("(no reply)")], self);
        }
    }

    /// Marks the last block of the last item for caching. That item's last field must be its list
    /// of blocks.
    pub(crate) fn mark_for_caching(&mut self) {
        debug_assert!(self.bytes.ends_with(b"}]}"));
        self.cache_marks = [self.cache_marks[1], Some(self.bytes.len() - "}]}".len())];
    }

    /// Builds the whole body from `head` and the items, with the cache markers inserted.
    fn finish(&self, head: &[u8]) -> Vec<u8> {
        let mut body =
            Vec::with_capacity(head.len() + self.bytes.len() + 2 * CACHE_MARKER.len() + 2);
        body.extend_from_slice(head);
        let mut copied = 0;
        for &mark in self.cache_marks.iter().flatten() {
            body.extend_from_slice(&self.bytes[copied..mark]);
            body.extend_from_slice(CACHE_MARKER);
            copied = mark;
        }
        body.extend_from_slice(&self.bytes[copied..]);
        body.extend_from_slice(b"]}");
        body
    }
}
