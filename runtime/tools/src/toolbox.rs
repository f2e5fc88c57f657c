//! The tools of a runtime, and the one path that every call of them takes.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use troupe_core::{FilePlan, Output, ToolSpec, text};

use crate::{Access, Context, Done, Tool, ToolError, builtin, editing, permission, schema};

/// Room for the notes that a tool adds to output which it has capped itself.
const NOTE_CHARS: usize = 1000;

/// A set of tools.
pub struct Toolbox {
    tools: Vec<Entry>,
}

struct Entry {
    name: &'static str,
    access: Access,
    resumable: bool,
    tool: Box<dyn AnyTool>,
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
    pub fn with<T: Tool>(mut self, tool: T) -> Self {
        self.tools.retain(|entry| entry.name != T::NAME);
        let resumable = T::ACCESS == Access::Reads;
        self.tools.push(Entry {
            name: T::NAME,
            access: T::ACCESS,
            resumable,
            tool: Box::new(tool),
        });
        self
    }

    /// The tools' names.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.tools.iter().map(|entry| entry.name)
    }

    /// What the tool called `name` does to the world.
    pub fn access(&self, name: &str) -> Option<Access> {
        self.find(name).map(|entry| entry.access)
    }

    /// Whether a call that a crash cut short can be taken up again without doing anything twice.
    pub fn is_resumable(&self, name: &str) -> bool {
        self.find(name).is_some_and(|entry| entry.resumable)
    }

    /// Checks the call's rights and input, runs it, and shapes its result for its caller.
    pub async fn call(&self, name: &str, input: Value, context: Context) -> Output {
        let result = async {
            let entry = self.find(name);
            let entry =
                entry.ok_or_else(|| ToolError::Failed(format!("There is no tool {name}.")))?;
            permission::check_tool(name, entry.access, context.workspace.auto)?;
            entry.tool.call(input, context).await
        };
        result.await.unwrap_or_else(failed)
    }

    /// Finishes a file change that a crash cut short, and gives the result that it would have had.
    pub async fn finish(plan: Arc<FilePlan>, context: Context) -> Output {
        let result = async {
            let done =
                context.clone().blocking(move |context| editing::finish_plan(&plan, context));
            shape(done.await?, true, std::convert::identity, context).await
        };
        result.await.unwrap_or_else(failed)
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|entry| entry.tool.spec())
    }

    pub(crate) fn declarations(&self) -> impl Iterator<Item = String> {
        self.tools.iter().map(|entry| entry.tool.declaration())
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.tools.iter().find(|entry| entry.name == name)
    }
}

/// A call in a few words: the tool, and the part of its input that says the most.
pub fn call_label(tool: &str, input: &Value) -> String {
    let telling =
        ["command", "pattern", "patterns", "file_path", "directory_path", "action", "script"];
    let Some(value) = telling.iter().find_map(|key| input.get(key)) else { return tool.into() };
    let words = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{tool} {}", text::first_line(words.trim_start_matches("// background"), 100))
}

/// A [`Tool`] with its types erased.
trait AnyTool: Send + Sync {
    fn spec(&self) -> ToolSpec;
    fn declaration(&self) -> String;
    fn call(&self, input: Value, context: Context) -> BoxFuture<'_, Result<Output, ToolError>>;
}

impl<T: Tool> AnyTool for T {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: T::NAME.into(),
            description: T::DESCRIPTION.trim().into(),
            schema: schema::of_input::<T::Input>(),
            text_field: None,
            read_only: T::ACCESS == Access::Reads,
        }
    }

    fn declaration(&self) -> String {
        let input = schema::typescript(&schema::of_input::<T::Input>());
        let value = schema::typescript(&schema::of_output::<T::Value>());
        let comment = T::DESCRIPTION.trim().replace('\n', "\n// ");
        format!("// {comment}\n{}(a:{input}):Promise<{value}>", T::NAME)
    }

    fn call(&self, input: Value, context: Context) -> BoxFuture<'_, Result<Output, ToolError>> {
        async move {
            let done = self.run(schema::parse(input)?, context.clone()).await?;
            shape(done, T::ACCESS >= Access::WritesFiles, T::render, context).await
        }
        .boxed()
    }
}

/// Makes a result into text for the model, or into a value for a Script.
async fn shape<V: Serialize + Send + 'static>(
    Done { value, summary, images, mut seen }: Done<V>,
    changed: bool,
    render: fn(V) -> String,
    context: Context,
) -> Result<Output, ToolError> {
    // The journal is JSON, which has no way to spell other paths.
    seen.retain(|version| version.path.to_str().is_some());
    let output = Output { summary, changed, seen, ..Output::default() };
    if !context.feeds_script() {
        let cap = context.workspace.output_chars + NOTE_CHARS;
        return Ok(Output { text: text::clip(&render(value), cap), images, ..output });
    }
    let keep = move |context: &Context| {
        let kept = context.workspace.files.put_value(serde_json::json!(value));
        let lost = |error| format!("It ran, but its result could not be kept: {error}");
        kept.map_err(|error| ToolError::Partial(lost(error)))
    };
    Ok(Output { value: Some(context.blocking(keep).await?), ..output })
}

fn failed(error: ToolError) -> Output {
    match error {
        ToolError::Unknown(_) => Output::unknown(error.to_string()),
        ToolError::Refused { needs, .. } => {
            Output { needs: Some(needs), ..Output::error(error.to_string()) }
        }
        ToolError::Partial(_) => Output { changed: true, ..Output::error(error.to_string()) },
        _ => Output::error(error.to_string()),
    }
}
