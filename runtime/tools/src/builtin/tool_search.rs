use std::sync::Arc;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::{Event, PermissionDecision, TOOL_SEARCH, ToolSpec, text};

use crate::error::ToolError;
use crate::mcp::server::{self, McpListing, McpToolList, Server};
use crate::schema::typescript::{field_notes, member, type_of};
use crate::search::ranking;
use crate::toolbox::{Access, Context, Tool, ToolOutput, Toolbox};

/// How many tools a search by keywords declares.
const MAX_KEYWORD_RESULTS: usize = 8;
/// How many tools a search by name declares, and how many further tools any search lists.
const MAX_NAMES: usize = 40;
const QUERY_CHARS: usize = 1000;
const INSTRUCTION_CHARS: usize = 2000;

pub(super) struct ToolSearch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    query: String,
}

impl Tool for ToolSearch {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = TOOL_SEARCH;
    const DESCRIPTION: &'static str = include_str!("tool_search.md");
    const ACCESS: Access = Access::Reads;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<String>, ToolError> {
        let query = text::head(&input.query, QUERY_CHARS).trim();
        let names = split_names(query);
        let building = SearchIndex::build(&names, &context);
        let index =
            context.cancel.run_until_cancelled(building).await.ok_or(ToolError::Cancelled)?;
        let (matches, max_declared) = index.search(query, &names);

        let mut answer = String::new();
        let mut declared = Vec::new();
        for &candidate in matches.iter().take(max_declared) {
            let declaration = candidate.declaration(&context);
            let fits = answer.len() + declaration.len() <= context.workspace.output_chars / 2;
            if !fits && !declared.is_empty() {
                break;
            }
            answer += &declaration;
            declared.push(candidate);
        }

        if declared.is_empty() {
            let all = Vec::from_iter(&index.candidates);
            answer += &list_names("Nothing fits. There are", &all, &context);
        } else {
            answer += &list_names("These fit too", &matches[declared.len()..], &context);
        }
        answer += &index.remarks(&declared).join("\n");

        if !context.returns_to_script() && !declared.is_empty() {
            let tools = declared.iter().map(|candidate| candidate.spec.clone()).collect();
            context.record(Event::ToolsFound { tools }).await.or(Err(ToolError::Cancelled))?;
        }
        Ok(ToolOutput::new(answer.trim_end().into(), text::count(declared.len(), "tool")))
    }
}

/// Reads `query` as a list of tool names.
fn split_names(query: &str) -> Vec<&str> {
    // Models that know other harnesses write `select:A,B`.
    let words = query.trim_start_matches("select:").split([',', ' ']);
    words.filter(|word| !word.is_empty()).map(|word| word.trim_start_matches("tools.")).collect()
}

/// A line with `heading` and the names of `candidates`, or nothing if there are none.
fn list_names(heading: &str, candidates: &[&Candidate], context: &Context) -> String {
    if candidates.is_empty() {
        return String::new();
    }

    let names = candidates.iter().take(MAX_NAMES).map(|candidate| candidate.call_name(context));
    let mut list = Vec::from_iter(names).join(", ");
    if candidates.len() > MAX_NAMES {
        list += &format!(" and {} more", candidates.len() - MAX_NAMES);
    }
    format!("{heading}: {list}.\n")
}

/// All the tools that one search looks through.
#[derive(Default)]
struct SearchIndex {
    candidates: Vec<Candidate>,
    /// The available MCP servers, by name.
    servers: Vec<(String, Arc<McpToolList>)>,
    /// A message for each server that is not available.
    unavailable: Vec<String>,
}

impl SearchIndex {
    /// Gathers the tools. If `names` point to particular tools or servers, the other servers are
    /// not waited for.
    async fn build(names: &[&str], context: &Context) -> Self {
        let mut index = Self::default();
        for (spec, value_type) in context.toolbox.on_demand_specs() {
            index.candidates.push(Candidate { spec, mcp_name: None, value_type });
        }

        let servers = Vec::from_iter(context.toolbox.mcp_servers(&context.workspace));
        let is_named =
            |server: &dyn Server| names.iter().any(|name| names_server(name, server.name()));
        let is_targeted = servers.iter().any(|server| is_named(*server)) || index.has_all(names);
        let listings = servers.iter().map(|&server| async move {
            if is_targeted && !is_named(server) {
                server.listing()
            } else {
                Some(server.wait_for_listing().await)
            }
        });
        for (server, listing) in servers.iter().zip(join_all(listings).await) {
            index.add_server(server.name(), listing, &context.toolbox);
        }

        let checker = context.workspace.permissions.checker();
        index.candidates.retain(|candidate| {
            checker.decide(&candidate.spec.name, &[]).decision != PermissionDecision::Deny
        });
        index
    }

    fn add_server(&mut self, server: &str, listing: Option<McpListing>, toolbox: &Toolbox) {
        let tool_list = match listing.unwrap_or_else(|| Err("it is still starting.".into())) {
            Ok(tool_list) => tool_list,
            Err(why) => {
                self.unavailable.push(format!("The server {server} is left out: {why}"));
                return;
            }
        };

        for tool in tool_list.tools.iter().filter(|tool| toolbox.offers_mcp_tool(tool)) {
            self.candidates.push(Candidate {
                spec: tool.spec(),
                mcp_name: Some((server.into(), tool.name.clone())),
                value_type: tool.output.as_ref().map_or("string|object".into(), type_of),
            });
        }
        self.servers.push((server.into(), tool_list));
    }

    /// Whether there are `names`, and each is the name of a tool in the index.
    fn has_all(&self, names: &[&str]) -> bool {
        let is_known =
            |name: &&str| self.candidates.iter().any(|candidate| candidate.has_name(name));
        !names.is_empty() && names.iter().all(is_known)
    }

    /// Returns the matching tools, best first, and how many of them may be declared.
    fn search(&self, query: &str, names: &[&str]) -> (Vec<&Candidate>, usize) {
        if self.has_all(names) {
            let is_named =
                |candidate: &&Candidate| names.iter().any(|name| candidate.has_name(name));
            return (self.candidates.iter().filter(is_named).collect(), MAX_NAMES);
        }

        let ranked = ranking::rank(query, self.candidates.iter().map(Candidate::search_text));
        (ranked.into_iter().map(|index| &self.candidates[index]).collect(), MAX_KEYWORD_RESULTS)
    }

    /// Names the unavailable servers, and quotes the instructions of the `declared` tools' servers.
    fn remarks(&self, declared: &[&Candidate]) -> Vec<String> {
        let mut remarks = self.unavailable.clone();
        for (server, tool_list) in &self.servers {
            let is_used = declared.iter().any(|candidate| candidate.server() == Some(server));
            if is_used && let Some(instructions) = &tool_list.instructions {
                let instructions = text::head(instructions.trim(), INSTRUCTION_CHARS);
                remarks.push(format!("The server {server} says: {instructions}"));
            }
        }
        remarks
    }
}

/// Whether `name` is the name of `server`, or of one of its tools.
fn names_server(name: &str, server: &str) -> bool {
    let Some(rest) = name.trim_start_matches(server::PREFIX).strip_prefix(server) else {
        return false;
    };
    rest.is_empty() || rest.starts_with('.') || rest.starts_with("__")
}

/// A tool that a search can find.
struct Candidate {
    spec: ToolSpec,
    /// For an MCP tool, its server and the server's name for the tool.
    mcp_name: Option<(String, String)>,
    /// The TypeScript type of the value that a Script gets.
    value_type: String,
}

impl Candidate {
    fn server(&self) -> Option<&str> {
        self.mcp_name.as_ref().map(|(server, _)| server.as_str())
    }

    fn has_name(&self, name: &str) -> bool {
        if self.spec.name.eq_ignore_ascii_case(name) {
            return true;
        }
        let Some((server, tool)) = &self.mcp_name else { return false };
        name == tool || name.split_once('.') == Some((server, tool))
    }

    /// The name and the description that keywords are matched against.
    fn search_text(&self) -> (String, String) {
        let name = match &self.mcp_name {
            Some((server, tool)) => format!("{server} {tool}"),
            None => self.spec.name.clone(),
        };
        let mut description = self.spec.description.clone();
        for (field, _) in self.spec.schema["properties"].as_object().into_iter().flatten() {
            description.extend([" ", field]);
        }
        (name, description)
    }

    /// The name that the model or a Script writes to call the tool.
    fn call_name(&self, context: &Context) -> String {
        if !context.returns_to_script() {
            return self.spec.name.clone();
        }
        match &self.mcp_name {
            Some((server, tool)) => format!("tools{}{}", member(server), member(tool)),
            None => format!("tools.{}", self.spec.name),
        }
    }

    /// Declares the tool in TypeScript.
    fn declaration(&self, context: &Context) -> String {
        let ToolSpec { description, schema, .. } = &self.spec;
        let signature = format!("{}(a:{})", self.call_name(context), type_of(schema));
        let mut comments = String::new();
        for line in description.lines().map(str::to_owned).chain(field_notes(schema)) {
            if !line.trim().is_empty() {
                comments += &format!("// {line}\n");
            }
        }

        if context.returns_to_script() {
            format!("{comments}{signature}:Promise<{}>\n", self.value_type)
        } else if context.toolbox.declares_found_tools {
            // The provider's API carries the description.
            format!("{signature}\n")
        } else {
            format!("{comments}{signature}\n")
        }
    }
}
