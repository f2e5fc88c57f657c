//! The tools of a runtime, and the one path that every call of them takes.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use troupe_core::turn::Offered;
use troupe_core::{FilePlan, Output, Secrets, TOOL_SEARCH, ToolSpec, text};
use troupe_permissions::variant_name;
use wildmatch::WildMatch;

use crate::agent_type::WORKER;
use crate::hooks::InputOrigin;
use crate::journal_sync::{not_run, sync_journal};
use crate::server::{self, Server, ServerTool};
use crate::shaping::{failed, masked, shape};
use crate::tool::plain_text;
use crate::typescript::typescript;
use crate::{
    Access, Context, Done, Tool, ToolError, Workspace, builtin, control, editing, schema,
    server_call,
};

/// A set of tools.
#[derive(Clone)]
pub struct Toolbox {
    tools: Arc<Vec<Entry>>,
    /// The patterns that the names of servers' tools must fit, if it does not offer them all.
    server_tools: Option<Arc<[String]>>,
    /// Whether the tools that a model finds are declared through its API.
    pub declares_late: bool,
}

/// A tool with its types erased.
#[derive(Clone)]
struct Entry {
    name: Arc<str>,
    description: Arc<str>,
    access: Access,
    resumable: bool,
    asks_leave: bool,
    on_demand: bool,
    /// Make the schemas of its input and of its value.
    schemas: [fn() -> Value; 2],
    call: Arc<Call>,
}

type Call = dyn Fn(Value, Context) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync;

/// A tool that no provider would accept.
#[derive(Debug, thiserror::Error)]
#[error("the tool `{name}` cannot be offered: {problem}")]
pub struct UnfitTool {
    name: String,
    problem: &'static str,
}

impl Default for Toolbox {
    /// The built-in tools.
    fn default() -> Self {
        let mut toolbox = builtin::add_all(Self::empty());
        // These journal a change before they make it, which a user's tool cannot be assumed to do.
        toolbox.entries().iter_mut().for_each(|it| it.resumable = it.access < Access::RunsCommands);
        toolbox
    }
}

impl Toolbox {
    pub(crate) fn empty() -> Self {
        Self { tools: Arc::default(), server_tools: None, declares_late: false }
    }

    /// Adds `tool`, in place of any with its name.
    pub fn with<T: Tool>(self, tool: T) -> Self {
        let tool = Arc::new(tool);
        let mut this =
            self.add(T::NAME, T::DESCRIPTION, T::ACCESS, T::render, move |input, context| {
                let tool = tool.clone();
                async move { tool.run(input, context).await }
            });
        if let Some(entry) = this.entries().last_mut() {
            (entry.asks_leave, entry.on_demand) = (T::ASKS_LEAVE, T::ON_DEMAND);
        }
        this
    }

    /// Adds `function` as a tool, in place of any with its name.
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
        self.add(
            name,
            description,
            access,
            |value| plain_text(&value),
            move |input, context| {
                function(input, context).map_ok(|value| {
                    let summary = text::first_line(&plain_text(&value), 100);
                    Done::new(value, summary)
                })
            },
        )
    }

    fn add<I, V, F>(
        mut self,
        name: &str,
        description: &str,
        access: Access,
        render: fn(V) -> String,
        run: impl Fn(I, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        V: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = Result<Done<V>, ToolError>> + Send + 'static,
    {
        let call = move |input, context: Context| {
            let running = schema::parse(input).map(|input| run(input, context.clone()));
            async move { shape(running?.await?, access >= Access::WritesFiles, render, context).await }.boxed()
        };
        self.entries().retain(|entry| *entry.name != *name);
        self.entries().push(Entry {
            name: name.into(),
            description: description.trim().into(),
            access,
            resumable: access == Access::Reads,
            asks_leave: false,
            on_demand: false,
            schemas: [schema::of_input::<I>, schema::of_output::<V>],
            call: Arc::new(call),
        });
        self
    }

    /// Checks that the tool called `name` can be declared to a model.
    pub fn check(&self, name: &str) -> Result<(), UnfitTool> {
        let is_word = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let problem = match self.find(name) {
            _ if [control::SCRIPT, control::JOBS].contains(&name) => "that name is the runtime's",
            _ if !name.starts_with(|it: char| it.is_ascii_alphabetic())
                || !is_word(name)
                || name.len() > 64 =>
            {
                "a name is a letter, then up to 63 letters, digits and underscores"
            }
            Some(entry) if entry.schemas[0]()["type"] != "object" => {
                "its input must be a struct with named fields"
            }
            _ => return Ok(()),
        };
        Err(UnfitTool { name: name.into(), problem })
    }

    /// Those of the tools that `allowed` names, and the means to find them.
    pub fn only(&self, allowed: &[String]) -> Self {
        let patterns = Arc::<[_]>::from_iter(
            allowed.iter().filter(|it| it.starts_with(server::PREFIX)).cloned(),
        );
        let is_allowed = |entry: &Entry| allowed.iter().any(|name| **name == *entry.name);
        let searches =
            !patterns.is_empty() || self.tools.iter().any(|it| it.on_demand && is_allowed(it));
        let kept =
            self.tools.iter().filter(|it| is_allowed(it) || searches && *it.name == *TOOL_SEARCH);
        Self { tools: Arc::new(kept.cloned().collect()), server_tools: Some(patterns), ..*self }
    }

    /// Gives the tool called `name` another description, and tells whether there is one.
    pub(crate) fn describe(&mut self, name: &str, description: &str) -> bool {
        let entry = self.entries().iter_mut().find(|entry| *entry.name == *name);
        entry.map(|entry| entry.description = description.trim().into()).is_some()
    }

    /// The names and descriptions of the tools that are declared up front.
    pub(crate) fn descriptions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tools.iter().filter(|it| !it.on_demand).map(|it| (&*it.name, &*it.description))
    }

    /// Whether and how it offers the tool called `name`. Only a call can tell if a server has it.
    pub fn offered(&self, name: &str) -> Offered {
        match self.find(name) {
            Some(entry) if !entry.on_demand => Offered::UpFront,
            None if !name.starts_with(server::PREFIX) => Offered::Not,
            _ => Offered::OnDemand,
        }
    }

    /// The servers of `workspace` that it may offer tools of.
    pub fn servers<'a>(&self, workspace: &'a Workspace) -> impl Iterator<Item = &'a dyn Server> {
        workspace.servers.iter().map(|it| &**it).filter(|server| {
            self.allows_any(|pattern| {
                let named = pattern[server::PREFIX.len()..].split("__").next().unwrap_or_default();
                pattern == server::ALL_THAT_READ || WildMatch::new(named).matches(server.name())
            })
        })
    }

    pub(crate) fn offers(&self, tool: &ServerTool) -> bool {
        let fits = |pattern: &str| match pattern {
            server::ALL_THAT_READ => tool.read_only,
            _ => [pattern, &format!("{pattern}__*")]
                .iter()
                .any(|it| WildMatch::new(it).matches(&tool.full_name)),
        };
        let patterns = self.server_tools.as_deref().unwrap_or_default().iter();
        let mut excluded = patterns.filter_map(|pattern| pattern.strip_prefix(server::EXCLUDING));
        self.allows_any(fits) && !excluded.any(fits)
    }

    fn allows_any(&self, fits: impl Fn(&str) -> bool) -> bool {
        self.server_tools.as_ref().is_none_or(|patterns| patterns.iter().any(|it| fits(it)))
    }

    /// The tools' names.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.tools.iter().map(|entry| &*entry.name)
    }

    /// What the tool called `name` does to the world.
    pub fn access(&self, name: &str) -> Option<Access> {
        self.find(name).map(|entry| entry.access)
    }

    /// Whether a call that a crash cut short can be taken up again without doing anything twice.
    pub fn is_resumable(&self, name: &str) -> bool {
        self.find(name).is_some_and(|entry| entry.resumable)
    }

    /// Puts a call through its hooks and its permissions, runs it, and shapes its result for its caller.
    pub async fn call(&self, input: Value, context: Context) -> Output {
        self.call_with(input, InputOrigin::Caller, context).await
    }

    /// The same for a call that a crash cut short after a hook had given it this `input`.
    pub async fn call_rewritten(&self, input: Value, context: Context) -> Output {
        if input.to_string().contains(Secrets::MASK) {
            let why =
                "Interrupted before it ran, and a hook had put a secret in it. Call it again.";
            return failed(ToolError::failed(why));
        }
        self.call_with(input, InputOrigin::Hook, context).await
    }

    async fn call_with(&self, input: Value, origin: InputOrigin, mut context: Context) -> Output {
        let (name, workspace) = (context.tool.clone(), context.workspace.clone());
        context.toolbox = self.clone();
        let result = async {
            context.protect_secrets(&input).await?;
            let entry = match self.find(&name) {
                Some(entry) => entry,
                None if name.starts_with(server::PREFIX) => {
                    return Box::pin(server_call::call(input, origin, context)).await;
                }
                None => return Err(ToolError::Failed(format!("There is no tool {name}."))),
            };
            let input = context.before_use(input, origin).await?;
            let rules = &workspace.rights.guard.rules;
            if let Some(variant) =
                variant_of(&name, &input).filter(|variant| rules.restrict_variant(variant))
            {
                let as_variant = context.as_tool(variant.into());
                Box::pin(as_variant.permit(vec![Access::Reads.demand()])).await?;
            }
            if !entry.asks_leave {
                context.permit(vec![entry.access.demand()]).await?;
            }
            context.watch_for_failure(|context| (entry.call)(input, context)).await
        };
        masked(result.await.unwrap_or_else(failed), &workspace.machine.secrets)
    }

    /// Finishes a file change that a crash cut short, and gives the result that it would have had.
    pub async fn finish(plan: Arc<FilePlan>, input: &Value, mut context: Context) -> Output {
        context.expect_use(input);
        let result = async {
            // The crash may have come before the plan was synced.
            sync_journal(&context.workspace.files).await.map_err(not_run)?;
            let done =
                context.clone().blocking(move |context| editing::finish_plan(&plan, context));
            shape(done.await?, true, std::convert::identity, context).await
        };
        result.await.unwrap_or_else(failed)
    }

    /// The tools that are declared up front.
    pub(crate) fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().filter(|it| !it.on_demand).map(|it| self.spec(it))
    }

    /// The same in TypeScript.
    pub(crate) fn declarations(&self) -> impl Iterator<Item = String> {
        self.tools.iter().filter(|it| !it.on_demand).map(|entry| {
            let ToolSpec { name, description, schema, .. } = self.spec(entry);
            let [input, value] = [schema, entry.schemas[1]()].map(|it| typescript(&it));
            format!("// {}\n{name}(a:{input}):Promise<{value}>", description.replace('\n', "\n// "))
        })
    }

    /// The other tools, each with the type of what a Script gets.
    pub(crate) fn on_demand(&self) -> impl Iterator<Item = (ToolSpec, String)> {
        let entries = self.tools.iter().filter(|it| it.on_demand);
        entries.map(|it| (self.spec(it), typescript(&it.schemas[1]())))
    }

    fn spec(&self, entry: &Entry) -> ToolSpec {
        let mut description = entry.description.to_string();
        if *entry.name == *TOOL_SEARCH {
            let names =
                self.tools.iter().filter(|it| it.on_demand).map(|it| format!("{}, ", it.name));
            description = description.replace("{names}", &String::from_iter(names));
        }
        ToolSpec {
            name: entry.name.to_string(),
            description,
            schema: entry.schemas[0](),
            text_field: None,
            read_only: matches!(entry.access, Access::Reads | Access::Delegates),
        }
    }

    fn entries(&mut self) -> &mut Vec<Entry> {
        Arc::make_mut(&mut self.tools)
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.tools.iter().find(|entry| *entry.name == *name)
    }
}

/// What rules such as `Task(explorer)` know a call by, if it starts a sub-agent or loads a skill.
pub(crate) fn variant_of(tool: &str, input: &Value) -> Option<String> {
    let given = |key: &str| input[key].as_str().filter(|text| !text.trim().is_empty());
    let name = match tool {
        "Task" if given("resume").is_none() => given("subagent_type").unwrap_or(WORKER),
        "Skill" => given("name").or(given("skill"))?,
        _ => return None,
    };
    Some(variant_name(tool, name))
}

/// A call in a few words: the tool, and the part of its input that says the most.
pub fn call_label(tool: &str, input: &Value) -> String {
    let telling = [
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
    let Some(value) = telling.iter().find_map(|key| input.get(key)) else { return tool.into() };
    let words = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{tool} {}", text::first_line(words.trim_start_matches("// background"), 100))
}
