//! The tools of a runtime, and the one path that every call of them takes.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use troupe_core::{FilePlan, Output, Secrets, ToolSpec, text};

use crate::tool::plain_text;
use crate::{Access, Context, Done, Tool, ToolError, builtin, control, editing, schema};

/// Room for the notes that a tool adds to output which it has capped itself.
const NOTE_CHARS: usize = 1000;
const SMALL_BYTES: usize = 1024;

/// A set of tools.
#[derive(Clone)]
pub struct Toolbox {
    tools: Vec<Entry>,
}

/// A tool with its types erased.
#[derive(Clone)]
struct Entry {
    name: Arc<str>,
    description: Arc<str>,
    access: Access,
    resumable: bool,
    asks_leave: bool,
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
        let mut toolbox = builtin::add_all(Self { tools: Vec::new() });
        // These journal a change before they make it, which a user's tool cannot be assumed to do.
        toolbox.tools.iter_mut().for_each(|it| it.resumable = it.access < Access::RunsCommands);
        toolbox
    }
}

impl Toolbox {
    /// Adds `tool`, in place of any with its name.
    pub fn with<T: Tool>(self, tool: T) -> Self {
        let tool = Arc::new(tool);
        let mut this =
            self.add(T::NAME, T::DESCRIPTION, T::ACCESS, T::render, move |input, context| {
                let tool = tool.clone();
                async move { tool.run(input, context).await }
            });
        this.tools.last_mut().into_iter().for_each(|entry| entry.asks_leave = T::ASKS_LEAVE);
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
        self.tools.retain(|entry| *entry.name != *name);
        self.tools.push(Entry {
            name: name.into(),
            description: description.trim().into(),
            access,
            resumable: access == Access::Reads,
            asks_leave: false,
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

    /// Those of the tools that `allowed` names.
    pub fn only(&self, allowed: &[String]) -> Self {
        let kept =
            self.tools.iter().filter(|entry| allowed.iter().any(|name| **name == *entry.name));
        Self { tools: kept.cloned().collect() }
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
    pub async fn call(&self, input: Value, mut context: Context) -> Output {
        let (name, workspace) = (context.tool.clone(), context.workspace.clone());
        let result = async {
            let entry = self
                .find(&name)
                .ok_or_else(|| ToolError::Failed(format!("There is no tool {name}.")))?;
            context.before_use(&input).await?;
            if !entry.asks_leave {
                context.permit(vec![entry.access.demand()]).await?;
            }
            (entry.call)(input, context).await
        };
        masked(result.await.unwrap_or_else(failed), &workspace.machine.secrets)
    }

    /// Finishes a file change that a crash cut short, and gives the result that it would have had.
    pub async fn finish(plan: Arc<FilePlan>, input: &Value, mut context: Context) -> Output {
        context.expect_use(input);
        let result = async {
            let done =
                context.clone().blocking(move |context| editing::finish_plan(&plan, context));
            shape(done.await?, true, std::convert::identity, context).await
        };
        result.await.unwrap_or_else(failed)
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|entry| ToolSpec {
            name: entry.name.to_string(),
            description: entry.description.to_string(),
            schema: entry.schemas[0](),
            text_field: None,
            read_only: matches!(entry.access, Access::Reads | Access::Delegates),
        })
    }

    pub(crate) fn declarations(&self) -> impl Iterator<Item = String> {
        self.tools.iter().map(|Entry { name, description, schemas, .. }| {
            let [input, value] = schemas.map(|make| schema::typescript(&make()));
            format!("// {}\n{name}(a:{input}):Promise<{value}>", description.replace('\n', "\n// "))
        })
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.tools.iter().find(|entry| *entry.name == *name)
    }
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
    ];
    let Some(value) = telling.iter().find_map(|key| input.get(key)) else { return tool.into() };
    let words = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{tool} {}", text::first_line(words.trim_start_matches("// background"), 100))
}

/// Makes a result into text for the model, or into a value for a Script.
async fn shape<V: Serialize + Send + 'static>(
    Done { value, summary, images, mut seen, files, gist }: Done<V>,
    changed: bool,
    render: fn(V) -> String,
    context: Context,
) -> Result<Output, ToolError> {
    if let Some(input) = &context.watched_input {
        let response = masked_json(&value, &context);
        context.after_use(input, response).await;
    }
    // The journal is JSON, which has no way to spell other paths.
    seen.retain(|version| version.path.to_str().is_some());
    let output = Output { summary, changed, seen, files, gist, ..Output::default() };
    if !context.feeds_script() {
        let cap = context.workspace.output_chars + NOTE_CHARS;
        let mut text = render(value);
        // Clipping could leave a part of a key that no longer looks like one.
        context.workspace.machine.secrets.mask(&mut text);
        return Ok(Output { text: text::clip(&text, cap), images, ..output });
    }
    // Most values are small, and not worth the way to another thread and back.
    let is_small = serde_json::to_writer(&mut [0; SMALL_BYTES][..], &value).is_ok();
    let keep = move |context: &Context| {
        let kept = context.workspace.files.put_value(masked_json(&value, context));
        let lost = |error| format!("It ran, but its result could not be kept: {error}");
        kept.map_err(|error| ToolError::Partial(lost(error)))
    };
    let value = if is_small { keep(&context) } else { context.blocking(keep).await };
    Ok(Output { value: Some(value?), ..output })
}

fn masked_json(value: &impl Serialize, context: &Context) -> Value {
    let mut json = serde_json::json!(value);
    context.workspace.machine.secrets.mask_json(&mut json);
    json
}

fn masked(mut output: Output, secrets: &Secrets) -> Output {
    secrets.mask(&mut output.text);
    secrets.mask(&mut output.summary);
    output
}

fn failed(error: ToolError) -> Output {
    match error {
        ToolError::Unknown(_) => Output::unknown(error.to_string()),
        ToolError::Refused { needs, .. } => Output { needs, ..Output::error(error.to_string()) },
        ToolError::Partial(_) => Output { changed: true, ..Output::error(error.to_string()) },
        _ => Output::error(error.to_string()),
    }
}
