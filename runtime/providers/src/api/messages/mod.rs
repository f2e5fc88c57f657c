//! Anthropic Messages: requests.

mod decode;

use serde_json::{Map, Value, json};
use troupe_core::model::{Profile, ThinkingMode};
use troupe_core::rules::OutputCapacity;
use troupe_core::{Block, Effort, Image, RequestPrefix, ToolSpec, UserTurn};

use super::{Decoder, Dialect, is_plain_id, object};
use crate::api::body::{EncodeContext, EncodedItems, ToolResult};

/// The version that compatible servers know too.
const VERSION: &str = "2023-06-01";
/// The API requires an output limit, and every model allows this one.
const DEFAULT_OUTPUT_TOKENS: u64 = 8192;
const MIN_THINKING_BUDGET: u64 = 1024;

pub(super) struct Messages;

impl Dialect for Messages {
    fn url(&self, base: &str) -> String {
        format!("{}/v1/messages", base.trim_end_matches("/v1"))
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.to_owned()));
        key.into_iter().chain([("anthropic-version", VERSION.into())]).collect()
    }

    fn output(&self, setup: &RequestPrefix, profile: &Profile) -> OutputCapacity {
        let max_tokens = profile.output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        let thinking_tokens = match setup.effort {
            Some(effort) if effort != Effort::None && profile.thinking == ThinkingMode::Budget => {
                thinking_budget(effort, max_tokens)
            }
            _ => 0,
        };
        OutputCapacity {
            thinking_tokens,
            max_tokens: Some(max_tokens.saturating_sub(thinking_tokens)),
        }
    }

    fn fields(
        &self,
        EncodeContext { setup, profile, output_cap, .. }: &EncodeContext<'_>,
    ) -> Map<String, Value> {
        let max_tokens = profile.output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        let effort = setup.effort.filter(|&effort| effort != Effort::None);
        let budget = self.output(setup, profile).thinking_tokens;
        let thinking = effort.map(|_| match profile.thinking {
            ThinkingMode::Adaptive => json!({"type": "adaptive"}),
            ThinkingMode::Summarized => json!({"type": "adaptive", "display": "summarized"}),
            ThinkingMode::Budget => json!({"type": "enabled", "budget_tokens": budget}),
        });
        // The thinking settings are part of the cache key and cannot shrink, so the thinking budget
        // is added to a cap.
        let max_tokens = output_cap.map_or(max_tokens, |cap| max_tokens.min(cap + budget));
        let effort = effort.filter(|_| profile.thinking != ThinkingMode::Budget);

        let mut tools = Vec::from_iter(setup.tools.iter().map(|spec| tool(setup, spec)));
        if setup.declares_found_tools() {
            // Unless a deferred tool is present from the start, the first late tool invalidates the
            // whole cache.
            let unused = json!({
                "name": "unused", "description": "Never call this.",
                "input_schema": {"type": "object", "properties": {}}, "defer_loading": true,
            });
            tools.push(with_eager_input(setup, unused));
        }

        object(json!({
            "model": setup.model.model(),
            "max_tokens": max_tokens,
            "stream": true,
            "thinking": thinking,
            "output_config": effort.map(|effort| json!({"effort": effort})),
            "tools": tools,
            // This marker's entry is shared by every session with the same setup.
            "system": [
                {"type": "text", "text": setup.system, "cache_control": {"type": "ephemeral"}},
            ],
        }))
    }

    fn encode_user(
        &self,
        context: &EncodeContext<'_>,
        results: &[ToolResult<'_>],
        turn: &UserTurn,
        out: &mut EncodedItems,
    ) {
        let image = |image| image_block(context, image);
        let mut content = Vec::new();
        let mut error_images = Vec::new();
        for ToolResult { id, output, .. } in results {
            let mut result = json!({"type": "tool_result", "tool_use_id": id});
            let mut blocks = vec![text_block(&output.text)];
            if output.is_error {
                result["is_error"] = true.into();
            }
            // An error's content must be text alone.
            let images = if output.is_error { &mut error_images } else { &mut blocks };
            images.extend(output.images.iter().map(image));
            result["content"] = blocks.into();
            content.push(result);
        }

        content.extend(error_images);
        content.extend(turn.texts.iter().map(|text| text_block(text)));
        content.extend(turn.images.iter().map(image));
        out.push(&json!({"role": "user", "content": content}));
        out.mark_for_caching();
    }

    fn encode_assistant(&self, _: &EncodeContext<'_>, blocks: Vec<Block>, out: &mut EncodedItems) {
        let content = blocks.into_iter().map(|block| match block {
            Block::Text { text, .. } => text_block(&text),
            Block::Reasoning { native } => native.into(),
            Block::Call(call) => {
                let input = call.parse_input(None).unwrap_or_default();
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
            }
        });
        out.push(&json!({"role": "assistant", "content": content.collect::<Value>()}));
    }

    fn declare_tools(
        &self,
        context: &EncodeContext<'_>,
        tools: &[ToolSpec],
        out: &mut EncodedItems,
    ) {
        let addition = |spec| {
            let added = json!({"type": "tool_definition", "definition": tool(context.setup, spec)});
            json!({"type": "tool_addition", "tool": added})
        };
        out.push(
            &json!({"role": "system", "content": tools.iter().map(addition).collect::<Value>()}),
        );
    }

    fn late_tools_beta(&self) -> Option<&'static str> {
        Some("inline-tools-2026-09-15")
    }

    fn declaration_needs_reply(&self) -> bool {
        true
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        is_plain_id(id, 64)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::MessagesDecoder>::default()
    }
}

fn tool(setup: &RequestPrefix, ToolSpec { name, description, schema, .. }: &ToolSpec) -> Value {
    let tool = json!({"name": name, "description": description, "input_schema": schema});
    with_eager_input(setup, tool)
}

/// Without this field the server is silent while the model writes a long input. `optional` expects
/// it to come first.
fn with_eager_input(setup: &RequestPrefix, tool: Value) -> Value {
    let field = setup.streams_eagerly.then(|| ("eager_input_streaming".to_owned(), true.into()));
    field.into_iter().chain(object(tool)).collect()
}

fn thinking_budget(effort: Effort, max_tokens: u64) -> u64 {
    let divisor = match effort {
        Effort::Minimal | Effort::Low => 16,
        Effort::Medium => 4,
        _ => 2,
    };
    (max_tokens / divisor).max(MIN_THINKING_BUDGET)
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image_block(context: &EncodeContext<'_>, image: &Image) -> Value {
    context.base64(image).map_or_else(text_block, |data| {
        let source = json!({"type": "base64", "media_type": image.media_type, "data": data});
        json!({"type": "image", "source": source})
    })
}
