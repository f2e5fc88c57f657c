//! Chat Completions: requests.

mod decode;

use serde_json::{Map, Value, json};
use troupe_core::model::ModelFamily;
use troupe_core::{Block, ToolSpec, UserTurn};

use super::{Decoder, Dialect, object};
use crate::api::body::{EncodeContext, EncodedItems, ToolResult};

/// The placeholder that Gemini accepts as the signature of a call made by another model.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Chat;

impl Dialect for Chat {
    fn url(&self, base: &str) -> String {
        format!("{base}/chat/completions")
    }

    fn fields(&self, context: &EncodeContext<'_>) -> Map<String, Value> {
        let EncodeContext { setup, profile, cache_key, .. } = context;
        let is_gpt = profile.family == ModelFamily::Gpt;
        let limit_field = if is_gpt { "max_completion_tokens" } else { "max_tokens" };
        let (effort_field, effort) = match setup.model.provider() {
            "openrouter" => {
                ("reasoning", json!(setup.effort.map(|effort| json!({"effort": effort}))))
            }
            _ => ("reasoning_effort", json!(setup.effort)),
        };
        object(json!({
            "model": setup.model.model(),
            "stream": true,
            "stream_options": {"include_usage": true},
            limit_field: context.output_tokens(),
            effort_field: effort,
            "prompt_cache_key": is_gpt.then_some(cache_key),
            "tools": setup.tools.iter().map(tool).collect::<Value>(),
        }))
    }

    fn encode_preamble(&self, context: &EncodeContext<'_>, out: &mut EncodedItems) {
        let mut content = content(context, &context.setup.system);
        if needs_cache_markers(context) {
            content[0]["cache_control"] = json!({"type": "ephemeral"});
        }
        out.push(&json!({"role": "system", "content": content}));
    }

    fn encode_user(
        &self,
        context: &EncodeContext<'_>,
        results: &[ToolResult<'_>],
        turn: &UserTurn,
        out: &mut EncodedItems,
    ) {
        for ToolResult { id, output, .. } in results {
            let content = content(context, &output.text);
            out.push(&json!({"role": "tool", "tool_call_id": id, "content": content}));
        }

        // A tool message cannot hold an image, so its images follow in the user's.
        let mut texts = Vec::from_iter(turn.texts.iter().cloned());
        let mut images = Vec::new();
        for image in results.iter().flat_map(|result| &result.output.images).chain(&turn.images) {
            match context.data_url(image) {
                Ok(url) => images.push(json!({"type": "image_url", "image_url": {"url": url}})),
                Err(placeholder) => texts.push(placeholder.into()),
            }
        }
        if !images.is_empty() {
            texts.push("(The images that your tools returned.)".into());
            images.push(json!({"type": "text", "text": texts.join("\n\n")}));
            out.push(&json!({"role": "user", "content": images}));
        } else if !texts.is_empty() {
            out.push(&json!({"role": "user", "content": content(context, &texts.join("\n\n"))}));
        }
        if needs_cache_markers(context) {
            out.mark_for_caching();
        }
    }

    fn encode_assistant(
        &self,
        context: &EncodeContext<'_>,
        blocks: Vec<Block>,
        out: &mut EncodedItems,
    ) {
        let family = context.profile.family;
        let mut message = object(json!({"role": "assistant", "content": null}));
        if matches!(family, ModelFamily::Deepseek | ModelFamily::Kimi) {
            message.insert("reasoning_content".into(), "".into());
        }

        let mut reply_text = String::new();
        let mut calls = Vec::<Value>::new();
        for block in blocks {
            match block {
                Block::Text { text, .. } => reply_text += &text,
                Block::Reasoning { native } => message.extend(native),
                Block::Call(mut call) => {
                    if family == ModelFamily::Gemini && calls.is_empty() {
                        let skip = json!({"google": {"thought_signature": NO_THOUGHT_SIGNATURE}});
                        call.native.entry("extra_content").or_insert(skip);
                    }
                    let function = json!({"name": call.name, "arguments": call.arguments});
                    let item = json!({"id": call.id, "type": "function", "function": function});
                    calls.push(object(item).into_iter().chain(call.native).collect());
                }
            }
        }

        if !reply_text.is_empty() {
            message.insert("content".into(), reply_text.into());
        }
        if !calls.is_empty() {
            message.insert("tool_calls".into(), calls.into());
        }
        out.push(&message.into());
    }

    /// Uses Kimi's extension, since Chat Completions has no standard way to declare late tools.
    fn declare_tools(&self, _: &EncodeContext<'_>, tools: &[ToolSpec], out: &mut EncodedItems) {
        out.push(&json!({"role": "system", "tools": tools.iter().map(tool).collect::<Value>()}));
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        id.len() <= 40
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}

fn tool(ToolSpec { name, description, schema, .. }: &ToolSpec) -> Value {
    let function = json!({"name": name, "description": description, "parameters": schema});
    json!({"type": "function", "function": function})
}

/// Claude caches only at explicit markers, even behind a gateway.
fn needs_cache_markers(context: &EncodeContext<'_>) -> bool {
    context.profile.family == ModelFamily::Claude
}

/// Encodes `text` as a plain string, which every server accepts, or as a part that can carry a
/// cache marker.
fn content(context: &EncodeContext<'_>, text: &str) -> Value {
    if needs_cache_markers(context) { json!([{"type": "text", "text": text}]) } else { text.into() }
}
