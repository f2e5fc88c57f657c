//! The small objects of a trajectory.

use serde_json::{Value, json};
use troupe_actors::journal::SessionFiles;
use troupe_actors::provider::{Block, Image, ToolSpec};
use troupe_actors::{ModelResponse, SessionId, Spend};

/// Removes the fields of an object that are null or an empty list.
pub(super) fn without_empty_fields(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null() && !field.as_array().is_some_and(Vec::is_empty));
    }
    value
}

/// ATIF's prompt tokens are all the input, and its cached tokens the part read from the cache.
pub(super) fn metrics(spent: Spend) -> Value {
    without_empty_fields(json!({
        "prompt_tokens": spent.usage.prompt_tokens(),
        "completion_tokens": spent.usage.output_tokens,
        "cached_tokens": spent.usage.cache_read_input_tokens,
        "cost_usd": spent.cost_usd,
        "extra": {"cache_creation_input_tokens": spent.usage.cache_creation_input_tokens},
    }))
}

/// A message's text and images. The format has no inline images, so each is named by the path of its blob.
pub(super) fn content(text: &str, images: &[Image], files: &SessionFiles) -> Value {
    if images.is_empty() {
        return text.into();
    }

    let mut parts = vec![json!({"type": "text", "text": text})];
    for image in images {
        let path = files.blob_path(image.blob);
        let path = std::path::absolute(&path).unwrap_or(path);
        let source = json!({"media_type": image.media_type, "path": path.to_string_lossy()});
        parts.push(json!({"type": "image", "source": source}));
    }
    parts.into()
}

pub(super) fn trajectory_ref(agent: &SessionId) -> Value {
    json!({"trajectory_id": agent, "session_id": agent})
}

pub(super) fn tool_definition(tool: &ToolSpec) -> Value {
    let function =
        json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
    json!({"type": "function", "function": function})
}

/// The readable part of the reasoning, which the journal keeps in each API's own form.
pub(super) fn reasoning(reply: &ModelResponse) -> Option<String> {
    let mut values = Vec::new();
    for block in &reply.blocks {
        let Block::Reasoning { native } = block else { continue };
        for key in ["thinking", "reasoning_content", "reasoning"] {
            values.extend(native.get(key));
        }
        for key in ["summary", "content", "reasoning_details"] {
            let Some(Value::Array(parts)) = native.get(key) else { continue };
            for part in parts {
                values.extend(part.get("text"));
                values.extend(part.get("summary"));
            }
        }
    }

    let mut texts: Vec<&str> = values.into_iter().filter_map(Value::as_str).collect();
    texts.retain(|text| !text.trim().is_empty());
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reasoning_in(native: Value) -> Option<String> {
        let native = native.as_object().unwrap().clone();
        reasoning(&ModelResponse::new([Block::Reasoning { native }, Block::text("said")]))
    }

    #[test]
    fn reasoning_is_read_in_the_form_of_each_api_and_never_its_signature() {
        let summary = json!([{"type": "summary_text", "text": "a"}, {"text": "b"}]);
        let details = json!([{"summary": "a"}, {"data": "x"}, {"text": "b", "signature": "x"}]);
        for native in [
            json!({"type": "thinking", "thinking": "a\n\nb", "signature": "x"}),
            json!({"type": "reasoning", "summary": summary, "encrypted_content": "x"}),
            json!({"type": "reasoning", "summary": [], "content": summary}),
            json!({"reasoning_content": "a\n\nb"}),
            json!({"reasoning": "a\n\nb"}),
            json!({"reasoning_details": details}),
        ] {
            assert_eq!(reasoning_in(native).as_deref(), Some("a\n\nb"));
        }
        assert_eq!(reasoning_in(json!({"type": "redacted_thinking", "data": "x"})), None);
        assert_eq!(
            reasoning_in(json!({"type": "thinking", "thinking": "", "signature": "x"})),
            None
        );
    }
}
