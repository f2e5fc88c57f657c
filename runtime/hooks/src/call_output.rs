//! Translates a call's result into a hook's vocabulary, and a hook's `updatedToolOutput` back.

use serde_json::{Value, json};
use troupe_context::tool_patterns::MCP_PREFIX;
use troupe_core::policy::SettingsFormat;

use crate::call_input::CallView;
use crate::tool_names::APPLY_PATCH;

/// The `value` of a call of `tool`, in the shape that the hook of `view` expects.
pub(crate) fn response(view: &CallView, tool: &str, value: &Value) -> Value {
    if view.tool.vocabulary == SettingsFormat::Troupe {
        return value.clone();
    }

    let path = &view.input["file_path"];
    match (tool, value) {
        ("Execute", Value::Object(fields)) => {
            let mut fields = fields.clone();
            fields.insert("interrupted".into(), false.into());
            fields.into()
        }
        ("Create" | "Edit" | APPLY_PATCH, _) => {
            let mut response = json!({"filePath": path, "success": true, "message": value});
            let given =
                [("content", "content"), ("oldString", "old_string"), ("newString", "new_string")];
            for (key, field) in given {
                if let Some(text) = view.input.get(field) {
                    response[key] = text.clone();
                }
            }
            response
        }
        ("Read", Value::String(text)) => {
            let file = json!({"filePath": path, "content": text, "numLines": text.lines().count()});
            json!({"type": "text", "file": file})
        }
        ("Glob", Value::Array(files)) => json!({"filenames": files, "numFiles": files.len()}),
        ("Grep", Value::Object(_)) => grep_response(value),
        ("FetchUrl", _) => json!({"result": value, "url": view.input["url"]}),
        ("Task", Value::Object(_)) => json!({
            "status": "completed",
            "agentId": value["session_id"],
            "content": text_blocks(&value["result"]),
        }),
        (_, Value::String(_)) if tool.starts_with(MCP_PREFIX) => text_blocks(value),
        _ => value.clone(),
    }
}

/// The value that replaces `value`, for a hook that returned `updated`. Keeps the shape that a
/// Script expects as far as possible.
pub(crate) fn replacement(view: &CallView, tool: &str, value: &Value, updated: Value) -> Value {
    let part = match tool {
        _ if view.tool.vocabulary == SettingsFormat::Troupe => None,
        "Create" | "Edit" | APPLY_PATCH => updated.get("message"),
        "Read" => updated.pointer("/file/content"),
        "Glob" => updated.get("filenames"),
        "Grep" | "Task" => updated.get("content"),
        "FetchUrl" => updated.get("result"),
        _ => None,
    };

    let part = part.unwrap_or(&updated);
    let text = text_of_blocks(part).or_else(|| text_of_blocks(&part["content"]));
    let part = text.map_or(part.clone(), Value::from);

    match tool {
        "Execute" => {
            let has_streams = part.get("stdout").or(part.get("stderr")).is_some();
            let stream = |name: &str| part[name].as_str().unwrap_or_default().to_owned();
            let stdout = if has_streams { stream("stdout") } else { plain_text(&part) };
            json!({"exit_code": value["exit_code"], "stdout": stdout, "stderr": stream("stderr")})
        }
        "Task" if value.is_object() && part.get("session_id").is_none() => {
            let mut answer = value.clone();
            answer["result"] = part;
            answer
        }
        _ => part,
    }
}

/// Renders for the model a `value` with which a hook replaced the result of `tool`.
pub fn render_replaced(tool: &str, value: &Value) -> String {
    if tool != "Execute" {
        return plain_text(value);
    }

    let streams =
        ["stdout", "stderr"].map(|name| value[name].as_str().unwrap_or_default().trim_end());
    let status = format!("[exit {}]", value["exit_code"]);
    let parts = streams.into_iter().filter(|text| !text.is_empty()).chain([status.as_str()]);
    Vec::from_iter(parts).join("\n")
}

fn text_blocks(value: &Value) -> Value {
    json!([{"type": "text", "text": plain_text(value)}])
}

fn text_of_blocks(value: &Value) -> Option<String> {
    let blocks = value.as_array().filter(|blocks| !blocks.is_empty())?;
    let texts =
        blocks.iter().map(|block| block["text"].as_str().filter(|_| block["type"] == "text"));
    Some(texts.collect::<Option<Vec<_>>>()?.join("\n"))
}

fn grep_response(value: &Value) -> Value {
    let mut files = Vec::new();
    let mut lines = Vec::new();
    for found in value["matches"].as_array().into_iter().flatten() {
        files.push(&found["path"]);
        lines.push(["path", "line", "text"].map(|key| plain_text(&found[key])).join(":"));
    }
    files.dedup();

    let content = lines.join("\n");
    json!({"mode": "content", "content": content, "filenames": files, "numFiles": files.len()})
}

/// A string as it is, and any other value as JSON.
fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
