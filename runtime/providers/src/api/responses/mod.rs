//! OpenAI Responses, stateless: requests.

mod decode;

use serde_json::{Map, Value, json};
use troupe_core::model::ModelFamily;
use troupe_core::{ArgumentFormat, Block, Effort, Image, ToolSpec, UserTurn};

use super::{Decoder, Dialect, is_plain_id, object};
use crate::api::body::{EncodeContext, EncodedItems, ToolResult};

pub(super) struct Responses;

impl Dialect for Responses {
    fn url(&self, base: &str) -> String {
        format!("{base}/responses")
    }

    fn fields(&self, context: &EncodeContext<'_>) -> Map<String, Value> {
        let setup = context.setup;
        object(json!({
            "model": setup.model.model(),
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": context.output_tokens(),
            "reasoning": setup.effort.map(|effort| reasoning(context, effort)),
            "prompt_cache_key": context.cache_key,
            "tools": tools(context, &setup.tools),
            "instructions": setup.system,
        }))
    }

    fn list_field(&self) -> &'static str {
        "input"
    }

    fn encode_user(
        &self,
        context: &EncodeContext<'_>,
        results: &[ToolResult<'_>],
        turn: &UserTurn,
        out: &mut EncodedItems,
    ) {
        for ToolResult { id, form, output } in results {
            let kind = match form {
                ArgumentFormat::Json => "function_call_output",
                ArgumentFormat::Text => "custom_tool_call_output",
            };
            let output = match output.images.as_slice() {
                [] => output.text.as_str().into(),
                images => content_parts(context, std::slice::from_ref(&output.text), images),
            };
            out.push(&json!({"type": kind, "call_id": id, "output": output}));
        }
        if !turn.texts.is_empty() {
            let content = content_parts(context, &turn.texts, &turn.images);
            out.push(&json!({"type": "message", "role": "user", "content": content}));
        }
    }

    fn encode_assistant(&self, _: &EncodeContext<'_>, blocks: Vec<Block>, out: &mut EncodedItems) {
        for block in blocks {
            let (item, native) = match block {
                Block::Reasoning { native } => (json!({}), native),
                Block::Text { text, native } => {
                    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                    (json!({"type": "message", "role": "assistant", "content": content}), native)
                }
                Block::Call(call) => {
                    let (kind, field) = match call.form {
                        ArgumentFormat::Json => ("function_call", "arguments"),
                        ArgumentFormat::Text => ("custom_tool_call", "input"),
                    };
                    let item = json!({
                        "type": kind, "call_id": call.id, "name": call.name, field: call.arguments,
                    });
                    (item, call.native)
                }
            };
            out.push(&object(item).into_iter().chain(native).collect());
        }
    }

    fn declare_tools(
        &self,
        context: &EncodeContext<'_>,
        specs: &[ToolSpec],
        out: &mut EncodedItems,
    ) {
        let tools = tools(context, specs);
        out.push(&json!({"type": "additional_tools", "role": "developer", "tools": tools}));
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        is_plain_id(id, 64)
    }

    fn has_raw_tools(&self) -> bool {
        true
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::ResponsesDecoder>::default()
    }
}

fn reasoning(context: &EncodeContext<'_>, effort: Effort) -> Value {
    let has_summary = context.profile.family == ModelFamily::Gpt && effort != Effort::None;
    if !has_summary || !context.setup.streams_eagerly {
        return json!({"effort": effort});
    }
    // Without a summary, GPT shows nothing while it reasons. `optional` expects it first.
    json!({"summary": "auto", "effort": effort})
}

fn tools(context: &EncodeContext<'_>, specs: &[ToolSpec]) -> Value {
    let tool = |ToolSpec { name, description, schema, text_field, .. }: &ToolSpec| {
        if text_field.is_some() && context.raw_tools {
            let description =
                format!("{description}\nA first line `// background` runs it as a job.");
            return json!({"type": "custom", "name": name, "description": description});
        }
        json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": schema,
            "strict": false,
        })
    };
    specs.iter().map(tool).collect()
}

fn content_parts(context: &EncodeContext<'_>, texts: &[String], images: &[Image]) -> Value {
    let text_part = |text: &str| json!({"type": "input_text", "text": text});
    let image_part = |url| json!({"type": "input_image", "image_url": url, "detail": "auto"});
    let images =
        images.iter().map(|image| context.data_url(image).map_or_else(text_part, image_part));
    texts.iter().map(|text| text_part(text)).chain(images).collect()
}
