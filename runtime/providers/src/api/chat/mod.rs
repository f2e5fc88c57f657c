//! Chat Completions: requests.

mod decode;

use serde_json::{Map, Value, json};
use troupe_core::model::Family;
use troupe_core::{Block, ToolSpec, UserTurn};

use super::{Decoder, Dialect, object};
use crate::body::{Answer, Items, Target};

/// What Gemini takes for the signature of a call that another model made.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Chat;

impl Dialect for Chat {
    fn url(&self, base: &str) -> String {
        format!("{base}/chat/completions")
    }

    fn fields(&self, target: &Target<'_>) -> Map<String, Value> {
        let Target { setup, profile, cache_key, .. } = target;
        let gpt = profile.family == Family::Gpt;
        let limit = if gpt { "max_completion_tokens" } else { "max_tokens" };
        let (effort_field, effort) = match setup.model.provider() {
            "openrouter" => ("reasoning", json!(setup.effort.map(|it| json!({"effort": it})))),
            _ => ("reasoning_effort", json!(setup.effort)),
        };
        object(json!({
            "model": setup.model.model(),
            "stream": true,
            "stream_options": {"include_usage": true},
            limit: target.output_tokens(),
            effort_field: effort,
            "prompt_cache_key": gpt.then_some(cache_key),
            "tools": setup.tools.iter().map(tool).collect::<Value>(),
        }))
    }

    fn opening(&self, target: &Target<'_>, out: &mut Items) {
        let mut content = content(target, &target.setup.system);
        if wants_markers(target) {
            content[0]["cache_control"] = json!({"type": "ephemeral"});
        }
        out.push(&json!({"role": "system", "content": content}));
    }

    fn user(&self, target: &Target<'_>, answers: &[Answer<'_>], turn: &UserTurn, out: &mut Items) {
        for Answer { id, output, .. } in answers {
            let content = content(target, &output.text);
            out.push(&json!({"role": "tool", "tool_call_id": id, "content": content}));
        }
        // A tool message cannot hold an image, so its images follow in the user's.
        let (mut texts, mut images) = (Vec::from_iter(turn.texts.iter().cloned()), Vec::new());
        for image in answers.iter().flat_map(|it| &it.output.images).chain(&turn.images) {
            match target.data_url(image) {
                Ok(url) => images.push(json!({"type": "image_url", "image_url": {"url": url}})),
                Err(instead) => texts.push(instead.into()),
            }
        }
        if !images.is_empty() {
            texts.push("(The images that your tools returned.)".into());
            images.push(json!({"type": "text", "text": texts.join("\n\n")}));
            out.push(&json!({"role": "user", "content": images}));
        } else if !texts.is_empty() {
            out.push(&json!({"role": "user", "content": content(target, &texts.join("\n\n"))}));
        }
        if wants_markers(target) {
            out.mark();
        }
    }

    fn assistant(&self, target: &Target<'_>, blocks: Vec<Block>, out: &mut Items) {
        let family = target.profile.family;
        let mut message = object(json!({"role": "assistant", "content": null}));
        if matches!(family, Family::Deepseek | Family::Kimi) {
            message.insert("reasoning_content".into(), "".into());
        }
        let (mut said, mut calls) = (String::new(), Vec::<Value>::new());
        for block in blocks {
            match block {
                Block::Text { text, .. } => said += &text,
                Block::Reasoning { native } => message.extend(native),
                Block::Call(mut call) => {
                    if family == Family::Gemini && calls.is_empty() {
                        let skip = json!({"google": {"thought_signature": NO_THOUGHT_SIGNATURE}});
                        call.native.entry("extra_content").or_insert(skip);
                    }
                    let function = json!({"name": call.name, "arguments": call.arguments});
                    let item = json!({"id": call.id, "type": "function", "function": function});
                    calls.push(object(item).into_iter().chain(call.native).collect());
                }
            }
        }
        if !said.is_empty() {
            message.insert("content".into(), said.into());
        }
        if !calls.is_empty() {
            message.insert("tool_calls".into(), calls.into());
        }
        out.push(&message.into());
    }

    /// This is Kimi's form. The API itself has none.
    fn declare(&self, _: &Target<'_>, tools: &[ToolSpec], out: &mut Items) {
        out.push(&json!({"role": "system", "tools": tools.iter().map(tool).collect::<Value>()}));
    }

    fn allows_id(&self, id: &str) -> bool {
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

/// Claude caches only where it is told to, also behind a gateway.
fn wants_markers(target: &Target<'_>) -> bool {
    target.profile.family == Family::Claude
}

/// A plain string, which every server takes, unless a marker may need a part to sit on.
fn content(target: &Target<'_>, text: &str) -> Value {
    if wants_markers(target) { json!([{"type": "text", "text": text}]) } else { text.into() }
}
