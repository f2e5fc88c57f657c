//! Describing a tool call in one line.

use serde_json::Value;

use crate::text;

const VALUE_CHARS: usize = 100;

/// The input fields that say most about a call, best first.
const DESCRIPTIVE_FIELDS: [&str; 12] = [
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

/// The tool's name, and the start of the input field that says most about the call.
pub fn call_label(tool: &str, input: &Value) -> String {
    let Some(value) = DESCRIPTIVE_FIELDS.iter().find_map(|field| input.get(field)) else {
        return tool.into();
    };
    let words = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{tool} {}", text::first_line(words.trim_start_matches("// background"), VALUE_CHARS))
}
