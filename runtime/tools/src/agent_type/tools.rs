//! The `tools` and `disallowedTools` of an agent definition. Whatever is unclear narrows the list.

use troupe_core::config::our_name;

use crate::front_matter::{Field, split_outside_brackets};
use crate::{Access, Toolbox, server};

/// Claude Code's names for tools that rules and hooks have no need to translate.
const OTHER_NAMES: [(&str, &str); 2] = [("Agent", "Task"), ("AskUserQuestion", "AskUser")];
const ALL_SERVER_TOOLS: &str = "mcp__*";

/// The tools that `field` lists, or `None` if it lists all. Those that Troupe lacks are dropped.
pub(super) fn allowed(field: &Field, toolbox: &Toolbox) -> Result<Option<Vec<String>>, String> {
    let entries = entries(field);
    if entries.iter().any(|entry| entry == "*") {
        return Ok(None);
    }
    // An entry such as `Bash(git diff)` is found nowhere, since it gives less than the whole tool.
    let tools = Vec::from_iter(entries.iter().filter_map(|entry| find(entry, toolbox)));
    if tools.is_empty() {
        entries.iter().try_for_each(|entry| refuse_misspelling(entry, toolbox))?;
    }
    Ok(Some(tools))
}

/// `tools`, or else all, without those that `field` lists.
pub(super) fn without_disallowed(
    tools: Option<Vec<String>>,
    field: &Field,
    toolbox: &Toolbox,
) -> Result<Option<Vec<String>>, String> {
    let entries = entries(field);
    if entries.is_empty() {
        return Ok(tools);
    }
    let all = || toolbox.names().chain([ALL_SERVER_TOOLS]).map(str::to_owned).collect();
    let mut tools = tools.unwrap_or_else(all);
    for entry in &entries {
        let name = entry.split('(').next().unwrap_or_default();
        match find(name, toolbox) {
            _ if name == "*" => tools.clear(),
            Some(name) if name.starts_with(server::PREFIX) => {
                tools.push(format!("{}{name}", server::EXCLUDING));
            }
            Some(name) => {
                // A patch can do all that the other tools that write can.
                let writes = toolbox.access(&name) == Some(Access::WritesFiles);
                tools.retain(|tool| *tool != name && !(writes && tool == "ApplyPatch"));
            }
            None => refuse_misspelling(name, toolbox)?,
        }
    }
    Ok(Some(tools))
}

/// Those of `wanted` that a parent with the tools `own` has too. `None` stands for all.
pub(super) fn within(wanted: Option<&[String]>, own: Option<&[String]>) -> Option<Vec<String>> {
    let (Some(wanted), Some(own)) = (wanted, own) else { return wanted.or(own).map(Vec::from) };
    let has = |list: &[String], tool: &String| {
        list.contains(tool)
            || tool.starts_with(server::EXCLUDING)
            || tool.starts_with(server::PREFIX)
                && list.iter().any(|other| other == ALL_SERVER_TOOLS)
    };
    let mut tools = Vec::new();
    for tool in wanted.iter().chain(own) {
        if has(wanted, tool) && has(own, tool) && !tools.contains(tool) {
            tools.push(tool.clone());
        }
    }
    Some(tools)
}

fn entries(field: &Field) -> Vec<String> {
    let items = field.items();
    let words = items.iter().flat_map(|item| split_outside_brackets(item, char::is_whitespace));
    let words = words.map(|word| word.trim_matches(['"', '\'']));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn find(entry: &str, toolbox: &Toolbox) -> Option<String> {
    let renamed = OTHER_NAMES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(entry));
    let name = renamed.map_or_else(|| our_name(entry), |(_, ours)| ours);
    if name.starts_with(server::PREFIX) {
        return Some(name.into());
    }
    toolbox.names().find(|tool| tool.eq_ignore_ascii_case(name)).map(str::to_owned)
}

fn refuse_misspelling(entry: &str, toolbox: &Toolbox) -> Result<(), String> {
    let mut names = toolbox.names().chain(["Bash", "Write", "WebFetch"]);
    match names.find(|name| strsim::osa_distance(&name.to_lowercase(), &entry.to_lowercase()) == 1)
    {
        Some(name) => Err(format!("there is no tool `{entry}`; did you mean {name}?")),
        None => Ok(()),
    }
}
