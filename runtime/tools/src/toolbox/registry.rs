//! The set of tools that a session has, and their declarations for the model.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use troupe_context::ToolCatalog;
use troupe_context::prompt::{self, PromptSection};
use troupe_context::tool_patterns::{MCP_EXCLUSION_PREFIX, MCP_PREFIX, READ_ONLY_MCP_TOOLS};
use troupe_core::model::Profile;
use troupe_core::turn::ToolAvailability;
use troupe_core::{
    CALL_TOOL, FilePlan, JOBS, Output, SCRIPT, Secrets, TOOL_SEARCH, ToolMode, ToolSpec, text,
};
use troupe_hooks::InputOrigin;
use troupe_providers::WebSearcher;
use wildmatch::WildMatch;

use super::render_result::{render_error, render_success};
use super::{Access, Context, Tool, ToolOutput, control, dispatch, plain_text};
use crate::error::ToolError;
use crate::mcp::server::{Server, ServerTool};
use crate::schema::{self, typescript};
use crate::workspace::Workspace;

const MAX_NAME_BYTES: usize = 64;

/// A set of tools. The default set has the built-in tools.
#[derive(Clone)]
pub struct Toolbox {
    tools: Arc<Vec<RegisteredTool>>,
    /// The patterns that select MCP tools. `None` offers them all.
    mcp_patterns: Option<Arc<[String]>>,
    /// Whether the tools that a model finds by searching are declared through the provider's API.
    pub declares_found_tools: bool,
    /// Where `WebSearch` sends its queries, which may depend on the model.
    pub web_searcher: Arc<WebSearcher>,
}

/// A tool with its types erased.
#[derive(Clone)]
pub(super) struct RegisteredTool {
    name: Arc<str>,
    description: Arc<str>,
    pub(super) access: Access,
    is_resumable: bool,
    pub(super) checks_own_permissions: bool,
    is_on_demand: bool,
    input_schema: fn() -> Value,
    value_schema: fn() -> Value,
    pub(super) run: Arc<RunFn>,
}

type RunFn = dyn Fn(Value, Context) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync;

/// A tool that no provider would accept.
#[derive(Debug, thiserror::Error)]
#[error("the tool `{name}` cannot be offered: {problem}")]
pub struct InvalidTool {
    name: String,
    problem: &'static str,
}

/// A profile has a description for a tool that does not exist.
#[derive(Debug, thiserror::Error)]
#[error("`tool_descriptions.{name}` in the model's profile names no tool{hint}")]
pub struct UnknownTool {
    name: String,
    hint: String,
}

impl RegisteredTool {
    fn new<I, V, F>(
        name: &str,
        description: &str,
        access: Access,
        render: fn(V) -> String,
        run: impl Fn(I, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        V: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = Result<ToolOutput<V>, ToolError>> + Send + 'static,
    {
        let may_change = access >= Access::WritesFiles;
        let run = move |input, context: Context| {
            let running = schema::parse(input).map(|input| run(input, context.clone()));
            async move { render_success(running?.await?, may_change, render, context).await }
                .boxed()
        };
        Self {
            name: name.into(),
            description: description.trim().into(),
            access,
            is_resumable: access == Access::Reads,
            checks_own_permissions: false,
            is_on_demand: false,
            input_schema: schema::of_input::<I>,
            value_schema: schema::of_output::<V>,
            run: Arc::new(run),
        }
    }

    fn from_tool<T: Tool>(tool: T) -> Self {
        let tool = Arc::new(tool);
        let run = move |input, context| {
            let tool = tool.clone();
            async move { tool.run(input, context).await }
        };
        Self {
            checks_own_permissions: T::CHECKS_OWN_PERMISSIONS,
            is_on_demand: T::ON_DEMAND,
            ..Self::new(T::NAME, T::DESCRIPTION, T::ACCESS, T::render, run)
        }
    }
}

impl Toolbox {
    pub(crate) fn empty() -> Self {
        Self {
            tools: Arc::default(),
            mcp_patterns: None,
            declares_found_tools: false,
            web_searcher: Arc::default(),
        }
    }

    /// Adds `tool`, replacing any tool of the same name.
    pub fn with<T: Tool>(self, tool: T) -> Self {
        self.insert(RegisteredTool::from_tool(tool))
    }

    /// Adds a built-in tool. Unless it runs commands, such a tool journals each change before
    /// making it, and so is resumable. A user's tool cannot be assumed to do that.
    pub(crate) fn with_builtin<T: Tool>(self, tool: T) -> Self {
        let is_resumable = T::ACCESS < Access::RunsCommands;
        self.insert(RegisteredTool { is_resumable, ..RegisteredTool::from_tool(tool) })
    }

    /// Adds `function` as a tool, replacing any tool of the same name.
    pub fn with_function<I, V, F>(
        self,
        name: &str,
        description: &str,
        access: Access,
        function: impl Fn(I, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        V: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = Result<V, ToolError>> + Send + 'static,
    {
        let run = move |input, context| {
            function(input, context).map_ok(|value| {
                let summary = text::first_line(&plain_text(&value), 100);
                ToolOutput::new(value, summary)
            })
        };
        self.insert(RegisteredTool::new(name, description, access, |value| plain_text(&value), run))
    }

    fn insert(mut self, tool: RegisteredTool) -> Self {
        let tools = Arc::make_mut(&mut self.tools);
        tools.retain(|existing| existing.name != tool.name);
        tools.push(tool);
        self
    }

    /// Checks that the tool called `name` can be declared to a model.
    pub fn validate(&self, name: &str) -> Result<(), InvalidTool> {
        let problem = if name == SCRIPT || name == JOBS {
            "that name is reserved for the runtime"
        } else if !is_valid_name(name) {
            "a name is a letter, then up to 63 letters, digits and underscores"
        } else if self.find(name).is_some_and(|tool| (tool.input_schema)()["type"] != "object") {
            "its input must be a struct with named fields"
        } else {
            return Ok(());
        };
        Err(InvalidTool { name: name.into(), problem })
    }

    /// A toolbox with only the `allowed` tools, plus `ToolSearch` if it is needed to find them.
    pub fn restricted_to(&self, allowed: &[String]) -> Self {
        let mcp_patterns: Arc<[_]> =
            allowed.iter().filter(|name| name.starts_with(MCP_PREFIX)).cloned().collect();
        let is_allowed = |tool: &RegisteredTool| allowed.iter().any(|name| **name == *tool.name);
        let needs_search = !mcp_patterns.is_empty() || self.on_demand_tools().any(is_allowed);

        let mut tools = Vec::clone(&self.tools);
        tools.retain(|tool| is_allowed(tool) || (needs_search && *tool.name == *TOOL_SEARCH));
        Self { tools: tools.into(), mcp_patterns: Some(mcp_patterns), ..self.clone() }
    }

    /// The same tools, with the descriptions that `profile` gives them.
    pub fn with_descriptions_from(&self, profile: &Profile) -> Result<Self, UnknownTool> {
        const CONTROL_TOOLS: [&str; 3] = [SCRIPT, JOBS, CALL_TOOL];
        let mut described = self.clone();
        for (name, description) in &profile.tool_descriptions {
            let tools = Arc::make_mut(&mut described.tools);
            if let Some(tool) = tools.iter_mut().find(|tool| *tool.name == **name) {
                tool.description = description.trim().into();
            } else if !CONTROL_TOOLS.contains(&name.as_str()) {
                let nearest = text::nearest(name, self.names().chain(CONTROL_TOOLS));
                let hint =
                    nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
                return Err(UnknownTool { name: name.clone(), hint });
            }
        }
        Ok(described)
    }

    /// The tools' names.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.tools.iter().map(|tool| &*tool.name)
    }

    /// The side effects of the tool called `name`, if there is such a tool.
    pub fn access(&self, name: &str) -> Option<Access> {
        self.find(name).map(|tool| tool.access)
    }

    /// Whether a call that a crash interrupted can be resumed without repeating a side effect.
    pub fn is_resumable(&self, name: &str) -> bool {
        self.find(name).is_some_and(|tool| tool.is_resumable)
    }

    /// Whether and how the tool called `name` is offered. Any MCP name counts as on demand, because
    /// only a call can tell whether a server has the tool.
    pub fn availability(&self, name: &str) -> ToolAvailability {
        match self.find(name) {
            Some(tool) if !tool.is_on_demand => ToolAvailability::UpFront,
            None if !name.starts_with(MCP_PREFIX) => ToolAvailability::Unavailable,
            _ => ToolAvailability::OnDemand,
        }
    }

    /// The MCP servers of `workspace` whose tools this toolbox may offer.
    pub fn mcp_servers<'a>(
        &self,
        workspace: &'a Workspace,
    ) -> impl Iterator<Item = &'a dyn Server> {
        workspace.servers.iter().map(Arc::as_ref).filter(|server| self.offers_server(server.name()))
    }

    fn offers_server(&self, name: &str) -> bool {
        let Some(patterns) = &self.mcp_patterns else { return true };
        patterns.iter().any(|pattern| {
            let server_pattern = pattern[MCP_PREFIX.len()..].split("__").next().unwrap_or_default();
            pattern == READ_ONLY_MCP_TOOLS || WildMatch::new(server_pattern).matches(name)
        })
    }

    pub(crate) fn offers_mcp_tool(&self, tool: &ServerTool) -> bool {
        let Some(patterns) = &self.mcp_patterns else { return true };
        let is_included = patterns.iter().any(|pattern| matches_mcp_tool(pattern, tool));
        let mut exclusions =
            patterns.iter().filter_map(|pattern| pattern.strip_prefix(MCP_EXCLUSION_PREFIX));
        is_included && !exclusions.any(|pattern| matches_mcp_tool(pattern, tool))
    }

    /// Takes a call through its hooks and permissions, runs it, and renders its result.
    pub async fn call(&self, input: Value, mut context: Context) -> Output {
        context.toolbox = self.clone();
        dispatch::call(input, InputOrigin::Caller, context).await
    }

    /// Like [`Toolbox::call`], for a call that a crash interrupted after a hook rewrote its
    /// `input`.
    pub async fn call_rewritten(&self, input: Value, mut context: Context) -> Output {
        if input.to_string().contains(Secrets::MASK) {
            let why =
                "Interrupted before it ran, and a hook had put a secret in it. Call it again.";
            return render_error(ToolError::failed(why));
        }
        context.toolbox = self.clone();
        dispatch::call(input, InputOrigin::Hook, context).await
    }

    /// Finishes a file change that a crash interrupted, and returns the result it would have had.
    pub async fn finish_file_change(
        plan: Arc<FilePlan>,
        input: &Value,
        context: Context,
    ) -> Output {
        dispatch::finish_file_change(plan, input, context).await.unwrap_or_else(render_error)
    }

    /// The system prompt and the tool declarations that every request in `mode` starts with.
    pub fn request_prefix(&self, mode: ToolMode, profile: &Profile) -> (String, Vec<ToolSpec>) {
        let description = |name| profile.tool_descriptions.get(name).map(String::as_str);
        let mut specs = Vec::new();
        if mode != ToolMode::Direct {
            specs.push(control::script_spec(&self.typescript_declarations(), description(SCRIPT)));
        }
        if mode != ToolMode::Script {
            specs.extend(self.up_front_tools().map(|tool| self.spec(tool)));
            // If found tools cannot be declared late, the model calls them through CallTool.
            if !self.declares_found_tools
                && self.find(TOOL_SEARCH).is_some()
                && self.find(CALL_TOOL).is_none()
            {
                specs.push(control::call_tool_spec(description(CALL_TOOL)));
            }
        }
        specs.push(control::jobs_spec(description(JOBS)));
        (prompt::system_prompt(mode, profile), specs)
    }

    /// The sections of the built-in prompt and tool descriptions, for `profile` in `mode`.
    pub fn prompt_sections(mode: ToolMode, profile: &Profile) -> Vec<PromptSection> {
        let mut sections = prompt::sections(mode, profile);
        for tool in Self::default().up_front_tools() {
            let source = format!("runtime/tools/src/builtin/{}.md", snake_case(&tool.name));
            sections.push(PromptSection::for_tool(&tool.name, profile, &tool.description, source));
        }
        sections
    }

    /// Declares the up-front tools in TypeScript, for Scripts.
    fn typescript_declarations(&self) -> String {
        let mut declarations = Vec::new();
        for tool in self.up_front_tools() {
            let ToolSpec { name, description, schema, .. } = self.spec(tool);
            let comment = description.replace('\n', "\n// ");
            let input = typescript::type_of(&schema);
            let value = typescript::type_of(&(tool.value_schema)());
            declarations.push(format!("// {comment}\n{name}(a:{input}):Promise<{value}>"));
        }
        declarations.join("\n")
    }

    /// The on-demand tools, each with the TypeScript type of the value that a Script gets.
    pub(crate) fn on_demand_specs(&self) -> impl Iterator<Item = (ToolSpec, String)> {
        self.on_demand_tools()
            .map(|tool| (self.spec(tool), typescript::type_of(&(tool.value_schema)())))
    }

    fn spec(&self, tool: &RegisteredTool) -> ToolSpec {
        let mut description = tool.description.to_string();
        if *tool.name == *TOOL_SEARCH {
            let names: String =
                self.on_demand_tools().map(|tool| format!("{}, ", tool.name)).collect();
            description = description.replace("{names}", &names);
        }
        ToolSpec {
            name: tool.name.to_string(),
            description,
            schema: (tool.input_schema)(),
            text_field: None,
            read_only: matches!(tool.access, Access::Reads | Access::Delegates),
        }
    }

    fn up_front_tools(&self) -> impl Iterator<Item = &RegisteredTool> {
        self.tools.iter().filter(|tool| !tool.is_on_demand)
    }

    fn on_demand_tools(&self) -> impl Iterator<Item = &RegisteredTool> {
        self.tools.iter().filter(|tool| tool.is_on_demand)
    }

    pub(super) fn find(&self, name: &str) -> Option<&RegisteredTool> {
        self.tools.iter().find(|tool| *tool.name == *name)
    }
}

impl ToolCatalog for Toolbox {
    fn tool_names(&self) -> Vec<&str> {
        self.names().collect()
    }

    fn only_reads(&self, name: &str) -> bool {
        self.access(name) == Some(Access::Reads)
    }

    fn writes_files(&self, name: &str) -> bool {
        self.access(name) == Some(Access::WritesFiles)
    }

    fn on_demand_spec(&self, name: &str) -> Option<ToolSpec> {
        self.find(name).filter(|tool| tool.is_on_demand).map(|tool| self.spec(tool))
    }
}

fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// A pattern may name one tool, or a whole server as in `mcp__SERVER`.
fn matches_mcp_tool(pattern: &str, tool: &ServerTool) -> bool {
    if pattern == READ_ONLY_MCP_TOOLS {
        return tool.read_only;
    }
    WildMatch::new(pattern).matches(&tool.full_name)
        || WildMatch::new(&format!("{pattern}__*")).matches(&tool.full_name)
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && snake.ends_with(char::is_lowercase) {
            snake.push('_');
        }
        snake.push(letter);
    }
    snake.to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_prompt_section_matches_its_source_file() {
        let modes = [ToolMode::Direct, ToolMode::Script];
        for section in
            modes.iter().flat_map(|&mode| Toolbox::prompt_sections(mode, &Profile::default()))
        {
            let read = |file| std::fs::read_to_string(format!("../../{file}")).unwrap();
            let text = section.source.map(read).unwrap_or_default();
            assert_eq!(text.trim(), section.text, "{}", section.key);
        }
    }
}
