//! The `tools` and `disallowedTools` fields of an agent definition. An unclear entry never grants a
//! tool.

use troupe_core::policy::troupe_tool_name;

use crate::ToolCatalog;
use crate::markdown::front_matter::{Field, split_outside_brackets};
use crate::tool_patterns::{ALL_MCP_TOOLS, MCP_EXCLUSION_PREFIX, MCP_PREFIX};

/// The tools that `field` allows, or `None` for all. Tools that Troupe lacks are dropped.
pub(super) fn allowed(
    field: &Field,
    catalog: &dyn ToolCatalog,
) -> Result<Option<Vec<String>>, String> {
    let entries = entries(field);
    if entries.iter().any(|entry| entry == "*") {
        return Ok(None);
    }

    // An entry such as `Bash(git diff)` matches no tool, because it grants only part of one.
    let tools = Vec::from_iter(entries.iter().filter_map(|entry| find_tool(entry, catalog)));
    if tools.is_empty() {
        entries.iter().try_for_each(|entry| refuse_misspelling(entry, catalog))?;
    }
    Ok(Some(tools))
}

/// Removes the tools that `field` lists from `tools`, where `None` stands for all.
pub(super) fn without_disallowed(
    tools: Option<Vec<String>>,
    field: &Field,
    catalog: &dyn ToolCatalog,
) -> Result<Option<Vec<String>>, String> {
    let entries = entries(field);
    if entries.is_empty() {
        return Ok(tools);
    }

    let all =
        || catalog.tool_names().into_iter().chain([ALL_MCP_TOOLS]).map(str::to_owned).collect();
    let mut tools = tools.unwrap_or_else(all);
    for entry in &entries {
        let name = entry.split('(').next().unwrap_or_default();
        match find_tool(name, catalog) {
            _ if name == "*" => tools.clear(),
            Some(name) if name.starts_with(MCP_PREFIX) => {
                tools.push(format!("{MCP_EXCLUSION_PREFIX}{name}"));
            }
            Some(name) => {
                // ApplyPatch can do whatever the other file tools can, so it is removed with them.
                let writes = catalog.writes_files(&name);
                tools.retain(|tool| *tool != name && !(writes && tool == "ApplyPatch"));
            }
            None => refuse_misspelling(name, catalog)?,
        }
    }
    Ok(Some(tools))
}

/// The tools that both lists allow. `None` stands for all tools.
pub(super) fn intersect(
    first: Option<&[String]>,
    second: Option<&[String]>,
) -> Option<Vec<String>> {
    let (Some(first), Some(second)) = (first, second) else {
        return first.or(second).map(Vec::from);
    };

    let mut tools = Vec::new();
    for tool in first.iter().chain(second) {
        if permits(first, tool) && permits(second, tool) && !tools.contains(tool) {
            tools.push(tool.clone());
        }
    }
    Some(tools)
}

/// Whether `entry` grants nothing beyond `list`. An exclusion never grants anything.
fn permits(list: &[String], entry: &String) -> bool {
    let allows_all_mcp = list.iter().any(|other| other == ALL_MCP_TOOLS);
    list.contains(entry)
        || entry.starts_with(MCP_EXCLUSION_PREFIX)
        || (allows_all_mcp && entry.starts_with(MCP_PREFIX))
}

fn entries(field: &Field) -> Vec<String> {
    let items = field.items();
    let words = items.iter().flat_map(|item| split_outside_brackets(item, char::is_whitespace));
    let words = words.map(|word| word.trim_matches(['"', '\'']));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Troupe's name for the tool that `entry` names, if there is such a tool.
fn find_tool(entry: &str, catalog: &dyn ToolCatalog) -> Option<String> {
    let name = troupe_tool_name(entry);
    if name.starts_with(MCP_PREFIX) {
        return Some(name.into());
    }
    catalog.tool_names().into_iter().find(|tool| tool.eq_ignore_ascii_case(name)).map(str::to_owned)
}

/// Fails if `entry` is one typo away from a tool's name.
fn refuse_misspelling(entry: &str, catalog: &dyn ToolCatalog) -> Result<(), String> {
    for name in catalog.tool_names().into_iter().chain(["Bash", "Write", "WebFetch"]) {
        if strsim::osa_distance(&name.to_lowercase(), &entry.to_lowercase()) == 1 {
            return Err(format!("there is no tool `{entry}`; did you mean {name}?"));
        }
    }
    Ok(())
}
