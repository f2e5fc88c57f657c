//! A server's list of tools, as the toolbox wants it. It is read as plain JSON, so that one tool that
//! is described wrongly costs only itself.

use std::collections::HashSet;

use serde_json::Value;
use troupe_core::text;
use troupe_tools::server::{Offer, ServerTool};

use crate::config::Spec;
use crate::{names, schema};

pub(crate) fn of(spec: &Spec, tools: &[Value], instructions: Option<String>) -> Offer {
    let (mut offer, mut taken) = (Offer { instructions, ..Offer::default() }, HashSet::new());
    let server = names::server(&spec.name);
    for tool in tools {
        let name = tool["name"].as_str().unwrap_or_default();
        let full_name = names::tool(&server, name);
        let why = match schema::adapt(&tool["inputSchema"]) {
            _ if !spec.allows(name) => continue,
            _ if name.is_empty() => "it has no name".into(),
            Err(unfit) => unfit.to_string(),
            Ok(_) if !taken.insert(full_name.clone()) => "an earlier tool has its name".into(),
            Ok((input, notes)) => {
                let said = tool["description"].as_str().or(tool["title"].as_str());
                let lines = said.into_iter().chain(notes.iter().map(String::as_str));
                offer.tools.push(ServerTool {
                    name: name.into(),
                    full_name,
                    description: Vec::from_iter(lines).join("\n"),
                    input,
                    output: tool.get("outputSchema").filter(|it| it.is_object()).cloned(),
                    read_only: tool["annotations"]["readOnlyHint"] == true,
                });
                continue;
            }
        };
        offer.dropped.push(format!("`{}`: {why}", text::first_line(name, 100)));
    }
    offer
}
