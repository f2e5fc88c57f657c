//! Describing a tool call in one line.

use std::borrow::Cow;

use serde_json::Value;

use crate::text;

/// The input fields that can describe a call, the most informative first.
const SUBJECT_FIELDS: [&str; 12] = [
    "command",
    "pattern",
    "patterns",
    "file_path",
    "directory_path",
    "url",
    "action",
    "script",
    "prompt",
    "query",
    "question",
    "name",
];
const SUBJECT_CHARS: usize = 100;

/// Describes a call in one line: the tool's name and the main part of its input.
pub fn call_label(tool: &str, input: &Value) -> String {
    match call_subject(input) {
        Some(subject) => format!("{tool} {subject}"),
        None => tool.into(),
    }
}

/// The main part of a call's input in one line, such as a command or a path.
pub fn call_subject(input: &Value) -> Option<String> {
    let value = SUBJECT_FIELDS.iter().find_map(|field| input.get(field))?;
    let subject = match value {
        Value::Array(items) => items.iter().map(plain_text).collect::<Vec<_>>().join(" ").into(),
        other => plain_text(other),
    };
    Some(text::first_line(subject.trim_start_matches("// background"), SUBJECT_CHARS))
}

/// A string without its quotes, or any other value as JSON.
fn plain_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}
