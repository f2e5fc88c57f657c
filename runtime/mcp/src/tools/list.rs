//! Converts a server's list of tools. The list is read as plain JSON, so that one malformed tool
//! does not make the others unusable.

use std::collections::HashSet;

use rmcp::model::ServerCapabilities;
use serde_json::Value;
use troupe_core::text;
use troupe_tools::server::{McpToolList, ServerTool, ServerToolKind};

use super::schema;
use crate::config::ServerSpec;
use crate::names;

/// Converts the tools that `spec` allows. Unusable tools are listed as dropped, with the reason.
pub(crate) fn convert(
    spec: &ServerSpec,
    tools: &[Value],
    capabilities: &ServerCapabilities,
    instructions: Option<String>,
) -> McpToolList {
    let mut list = McpToolList { instructions, ..McpToolList::default() };
    let mut used_names = HashSet::new();
    let server = names::server_prefix(&spec.name);

    for tool in tools {
        let name = tool["name"].as_str().unwrap_or_default();
        if !spec.allows(name) {
            continue;
        }
        let reason = match convert_tool(&server, name, tool) {
            Ok(tool) if used_names.insert(tool.full_name.clone()) => {
                list.tools.push(tool);
                continue;
            }
            Ok(_) => "an earlier tool has its name".into(),
            Err(reason) => reason,
        };
        list.dropped.push(format!("`{}`: {reason}", text::first_line(name, 100)));
    }

    for mut tool in added_kinds(capabilities).into_iter().filter_map(ServerToolKind::added_tool) {
        // The server's own tools keep their names.
        while tools.iter().any(|own| own["name"] == tool.name) {
            tool.name.insert_str(0, "mcp_");
        }
        if spec.allows(&tool.name) {
            tool.full_name = names::full_tool_name(&server, &tool.name);
            list.tools.push(tool);
        }
    }
    list
}

/// The kinds of tool that reach the resources and prompts that a server declares.
fn added_kinds(capabilities: &ServerCapabilities) -> Vec<ServerToolKind> {
    let mut kinds = Vec::new();
    if capabilities.resources.is_some() {
        kinds.extend([ServerToolKind::ListResources, ServerToolKind::ReadResource]);
    }
    if capabilities.prompts.is_some() {
        kinds.extend([ServerToolKind::ListPrompts, ServerToolKind::GetPrompt]);
    }
    kinds
}

fn convert_tool(server: &str, name: &str, tool: &Value) -> Result<ServerTool, String> {
    if name.is_empty() {
        return Err("it has no name".into());
    }
    let (input, notes) = schema::adapt(&tool["inputSchema"]).map_err(|error| error.to_string())?;

    let description = tool["description"].as_str().or(tool["title"].as_str());
    let lines = description.into_iter().chain(notes.iter().map(String::as_str));
    Ok(ServerTool {
        name: name.into(),
        full_name: names::full_tool_name(server, name),
        description: Vec::from_iter(lines).join("\n"),
        input,
        output: tool.get("outputSchema").filter(|schema| schema.is_object()).cloned(),
        read_only: tool["annotations"]["readOnlyHint"] == true,
        kind: ServerToolKind::CallTool,
    })
}
