//! Short names for a call, for the user and for permission rules.

use serde_json::Value;
use troupe_context::agent_type::WORKER;
use troupe_core::text;
use troupe_permissions::variant_name;

/// The input fields that say the most about a call, best first.
const LABEL_FIELDS: [&str; 12] = [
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

/// Describes a call in one line: the tool's name, and the most informative field of its input.
pub fn call_label(tool: &str, input: &Value) -> String {
    let Some(value) = LABEL_FIELDS.iter().find_map(|key| input.get(key)) else {
        return tool.into();
    };
    let detail = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{tool} {}", text::first_line(detail.trim_start_matches("// background"), 100))
}

/// The name that rules such as `Task(explorer)` match, if the call starts a sub-agent or loads a
/// skill.
pub(super) fn rule_variant(tool: &str, input: &Value) -> Option<String> {
    let given = |key: &str| input[key].as_str().filter(|text| !text.trim().is_empty());
    let name = match tool {
        "Task" if given("resume").is_none() => given("subagent_type").unwrap_or(WORKER),
        "Skill" => given("name").or(given("skill"))?,
        _ => return None,
    };
    Some(variant_name(tool, name))
}
