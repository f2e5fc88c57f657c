//! The name that permission rules know a call by.

use serde_json::Value;
use troupe_context::agent_type::WORKER;
use troupe_permissions::variant_name;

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
