//! Builds request bodies that only grow at the end.
//!
//! Each message is encoded once and its bytes are kept. The list of messages is the body's last
//! field, so a request is the one before with more on the end; only the cache markers move.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use troupe_core::model::{Profile, RENEWAL_OUTPUT_TOKENS, Thinking};
use troupe_core::rules::ModelOutput;
use troupe_core::{
    Block, CacheCheck, CallForm, Image, Message, Output, Reply, Setup, ToolCall, Transcript,
};
use troupe_journal::SessionFiles;

use crate::api::{
    Dialect, {self},
};
use crate::monitor::Monitor;
use crate::remote::Remote;

const CACHE_MARKER: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;
/// What the APIs call their output limit.
pub(crate) const OUTPUT_LIMIT_FIELDS: [&str; 3] =
    ["max_tokens", "max_output_tokens", "max_completion_tokens"];
/// What a request may repeat of a call that was cut off.
const CUT_TEXT: &str = "// cut off";

/// The encoded part of a conversation.
#[derive(Default)]
pub(crate) struct Body {
    epoch: Option<u32>,
    encoded: usize,
    /// The body up to the opening of its list.
    head: Vec<u8>,
    items: Items,
    monitor: Monitor,
    used_ids: HashSet<String>,
    /// The calls of the last response as they were sent, for their results to refer to.
    open: Vec<(String, CallForm)>,
}

impl Body {
    /// The request for `transcript`, and how it compares with the last, unless it is for a summary.
    pub(crate) fn encode(
        &mut self,
        remote: &Remote,
        files: &SessionFiles,
        transcript: &Transcript,
    ) -> (Vec<u8>, Option<CacheCheck>) {
        let Some(target) = Target::of(remote, files, transcript) else { return Default::default() };
        let (dialect, setup) = (api::dialect(remote.api), target.setup);
        if self.epoch != Some(transcript.epoch()) {
            *self = Self { epoch: Some(transcript.epoch()), ..Self::default() };
            let fields = fields(dialect, &target);
            self.head = head(dialect, fields.clone());
            dialect.opening(&target, &mut self.items);
            self.monitor = Monitor::new(&setup.model, fields, &self.items.bytes);
        }
        for (index, message) in transcript.messages().iter().enumerate().skip(self.encoded) {
            match message {
                Message::User(turn) => {
                    let open = std::mem::take(&mut self.open).into_iter().zip(&turn.results);
                    let answer = |((id, form), output)| Answer { id, form, output };
                    let answers: Vec<_> = open.map(answer).collect();
                    self.items.make_way_for_user(dialect, &target);
                    dialect.user(&target, &answers, turn, &mut self.items);
                    let late = transcript.tools_after(index);
                    if !late.is_empty() && setup.declares_late() {
                        dialect.declare(&target, late, &mut self.items);
                        self.items.needs_reply = dialect.declaration_needs_reply();
                    }
                }
                Message::Assistant { reply, origin } => {
                    let own = origin.as_ref() == Some(&setup.model);
                    let blocks = self.replayable(dialect, &target, reply, own);
                    if !blocks.is_empty() {
                        dialect.assistant(&target, blocks, &mut self.items);
                    }
                }
            }
        }
        self.encoded = transcript.messages().len();
        let target = Target { output_cap: transcript.output_limit(), ..target };
        let capped_head = target.output_cap.map(|_| head(dialect, fields(dialect, &target)));
        let head = capped_head.as_ref().unwrap_or(&self.head);
        let Some(aside) = transcript.aside() else {
            let check = self.monitor.check(&self.items.bytes, transcript.last_answered());
            return (self.items.finish(head), Some(check));
        };

        let mut items = if aside.stands_alone { Items::default() } else { self.items.clone() };
        if aside.stands_alone {
            dialect.opening(&target, &mut items);
        }
        // Nothing will follow this turn, so it is not worth caching.
        let marks = items.marks;
        items.make_way_for_user(dialect, &target);
        dialect.user(&target, &[], &aside.turn, &mut items);
        items.marks = marks;
        (items.finish(head), None)
    }

    /// The last request, with as little output as may be asked for.
    pub(crate) fn again(
        &self,
        remote: &Remote,
        files: &SessionFiles,
        transcript: &Transcript,
    ) -> Option<Vec<u8>> {
        let target = Target::of(remote, files, transcript)
            .filter(|_| self.epoch == Some(transcript.epoch()))?;
        // A budget for thinking cannot be capped without losing the entry, and might all be spent.
        let may_think_long =
            target.profile.thinking == Thinking::Budget && target.setup.effort.is_some();
        let (dialect, target) = (
            api::dialect(remote.api),
            Target { output_cap: Some(RENEWAL_OUTPUT_TOKENS), ..target },
        );
        (!may_think_long).then(|| self.items.finish(&head(dialect, fields(dialect, &target))))
    }

    /// The blocks of `reply` in a form that every API accepts.
    fn replayable(
        &mut self,
        dialect: &dyn Dialect,
        target: &Target<'_>,
        reply: &Reply,
        own: bool,
    ) -> Vec<Block> {
        let keep = |native: &Map<_, _>| if own { native.clone() } else { Map::new() };
        let mut blocks = Vec::new();
        for block in &reply.blocks {
            blocks.push(match block {
                Block::Text { text, .. } if text.trim().is_empty() => continue,
                Block::Text { text, native } => {
                    Block::Text { text: text.clone(), native: keep(native) }
                }
                Block::Reasoning { .. } if !own => continue,
                Block::Reasoning { .. } => block.clone(),
                Block::Call(call) => {
                    let id = self.unique_id(dialect, &call.id);
                    let raw = target.raw_tools && dialect.has_raw_tools();
                    let (form, arguments) = valid_arguments(target.setup, call, raw);
                    self.open.push((id.clone(), form));
                    let (name, native) = (legal_name(&call.name), keep(&call.native));
                    Block::Call(ToolCall { id, name, arguments, form, cut: false, native })
                }
            });
        }
        // Reasoning that led to nothing is rejected.
        while blocks.pop_if(|block| matches!(block, Block::Reasoning { .. })).is_some() {}
        blocks
    }

    /// The provider's own id where this API allows it and it is new, else one of ours.
    fn unique_id(&mut self, dialect: &dyn Dialect, id: &str) -> String {
        let own = (!id.is_empty() && dialect.allows_id(id)).then(|| id.to_owned());
        let made = (self.used_ids.len()..).map(|number| format!("call{number:05}"));
        own.into_iter().chain(made).find(|id| self.used_ids.insert(id.clone())).unwrap_or_default()
    }
}

/// History holds only well-formed calls; the call's result says what was wrong with the real one.
fn valid_arguments(setup: &Setup, call: &ToolCall, raw: bool) -> (CallForm, String) {
    let field = setup.tool(&call.name).and_then(|tool| tool.text_field.as_deref());
    match (call.form, call.input(field.or(Some("input")))) {
        (CallForm::Text, _) if raw && call.cut => (CallForm::Text, CUT_TEXT.into()),
        (CallForm::Text, _) if raw => (CallForm::Text, call.arguments.clone()),
        (CallForm::Text, Ok(input)) if !call.cut => {
            (CallForm::Json, Value::from(input).to_string())
        }
        (CallForm::Json, Ok(input)) if !call.cut && !input.is_empty() => {
            (CallForm::Json, call.arguments.clone())
        }
        _ => (CallForm::Json, "{}".into()),
    }
}

/// A model may invent a name that its own API then refuses to read back.
fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".into() } else { name.chars().take(64).map(legal).collect() }
}

/// What a request is being encoded for.
pub(crate) struct Target<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) profile: &'a Profile,
    pub(crate) raw_tools: bool,
    pub(crate) files: &'a SessionFiles,
    pub(crate) cache_key: &'a str,
    /// An output limit for this request alone.
    pub(crate) output_cap: Option<u64>,
}

impl<'a> Target<'a> {
    fn of(remote: &'a Remote, files: &'a SessionFiles, transcript: &'a Transcript) -> Option<Self> {
        Some(Self {
            setup: transcript.setup()?,
            profile: &remote.profile,
            raw_tools: remote.raw_tools,
            files,
            cache_key: transcript.cache_key().unwrap_or(files.id().as_str()),
            output_cap: None,
        })
    }

    pub(crate) fn output_tokens(&self) -> Option<u64> {
        self.profile.output_tokens.into_iter().chain(self.output_cap).min()
    }

    /// The image as base64, or the words to send instead.
    pub(crate) fn base64(&self, image: &Image) -> Result<String, &'static str> {
        if !self.profile.vision {
            return Err("(An image was left out: this model's profile does not have `vision`.)");
        }
        let bytes = self.files.read_blob(image.blob);
        bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).or(Err("(An image was lost.)"))
    }

    /// The image as a `data:` URL, or the words to send instead.
    pub(crate) fn data_url(&self, image: &Image) -> Result<String, &'static str> {
        Ok(format!("data:{};base64,{}", image.media_type, self.base64(image)?))
    }
}

/// A tool's result, with the id and form that its call was sent in.
pub(crate) struct Answer<'a> {
    pub(crate) id: String,
    pub(crate) form: CallForm,
    pub(crate) output: &'a Output,
}

fn fields(dialect: &dyn Dialect, target: &Target<'_>) -> Map<String, Value> {
    let mut fields = dialect.fields(target);
    let cap = output_limit(&fields).filter(|_| target.output_cap.is_some());
    fields.extend(target.profile.body.clone());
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

/// How much a response may have when no budget limits it.
pub(crate) fn model_output(dialect: &dyn Dialect, setup: &Setup, profile: &Profile) -> ModelOutput {
    let output = dialect.output(setup, profile);
    match output_limit(&profile.body) {
        Some(limit) => {
            ModelOutput { most: Some(limit.saturating_sub(output.thinking_tokens)), ..output }
        }
        None => output,
    }
}

fn head(dialect: &dyn Dialect, mut fields: Map<String, Value>) -> Vec<u8> {
    fields.insert(dialect.list_field().into(), Value::Array(Vec::new()));
    let mut bytes = Value::Object(fields).to_string().into_bytes();
    bytes.truncate(bytes.len() - "]}".len());
    bytes
}

/// The items of a body's list.
#[derive(Clone, Default)]
pub(crate) struct Items {
    bytes: Vec<u8>,
    /// Where the last request's cache marker went, and where this one's goes. Marking both finds
    /// the last entry however many blocks came since.
    marks: [Option<usize>; 2],
    /// Whether only a response may follow the last item.
    needs_reply: bool,
}

impl Items {
    pub(crate) fn push(&mut self, item: &Value) {
        if !self.bytes.is_empty() {
            self.bytes.push(b',');
        }
        self.bytes.extend(item.to_string().as_bytes());
        self.needs_reply = false;
    }

    /// Stands in for a response that the API insists on, and that failed or held nothing.
    fn make_way_for_user(&mut self, dialect: &dyn Dialect, target: &Target<'_>) {
        if self.needs_reply {
            dialect.assistant(target, vec![Block::text("(no reply)")], self);
        }
    }

    /// Marks the last block of the last item for caching. That item's last field must be its list
    /// of blocks.
    pub(crate) fn mark(&mut self) {
        debug_assert!(self.bytes.ends_with(b"}]}"));
        self.marks = [self.marks[1], Some(self.bytes.len() - "}]}".len())];
    }

    fn finish(&self, head: &[u8]) -> Vec<u8> {
        let mut body =
            Vec::with_capacity(head.len() + self.bytes.len() + 2 * CACHE_MARKER.len() + 2);
        body.extend_from_slice(head);
        let mut copied = 0;
        for &mark in self.marks.iter().flatten() {
            body.extend_from_slice(&self.bytes[copied..mark]);
            body.extend_from_slice(CACHE_MARKER);
            copied = mark;
        }
        body.extend_from_slice(&self.bytes[copied..]);
        body.extend_from_slice(b"]}");
        body
    }
}
