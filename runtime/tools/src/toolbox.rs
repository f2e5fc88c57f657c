//! The tools of a runtime, and the one path that every call of them takes.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use troupe_core::{Output, ToolSpec, text};

use crate::{Access, Context, Done, Tool, ToolError, builtin, permission, schema};

/// Room for the notes that a tool adds to output which it has capped itself.
const NOTE_CHARS: usize = 1000;

/// A set of tools.
pub struct Toolbox {
    tools: Vec<Entry>,
}

struct Entry {
    name: &'static str,
    access: Access,
    tool: Box<dyn AnyTool>,
}

impl Default for Toolbox {
    /// The built-in tools.
    fn default() -> Self {
        builtin::add_all(Self { tools: Vec::new() })
    }
}

impl Toolbox {
    /// Adds `tool`, in place of any with its name.
    pub fn with<T: Tool>(mut self, tool: T) -> Self {
        self.tools.retain(|entry| entry.name != T::NAME);
        self.tools.push(Entry { name: T::NAME, access: T::ACCESS, tool: Box::new(tool) });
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

    /// Checks the call's rights and input, runs it, and shapes its result for its caller.
    pub async fn call(&self, name: &str, input: Value, context: Context) -> Output {
        let result = async {
            let entry = self.find(name);
            let entry =
                entry.ok_or_else(|| ToolError::Failed(format!("There is no tool {name}.")))?;
            permission::check_tool(name, entry.access, context.workspace.auto)?;
            entry.tool.call(input, context).await
        };
        result.await.unwrap_or_else(|error| Output {
            changed: matches!(error, ToolError::Partial(_)),
            ..Output::error(error.to_string())
        })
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
    format!("{tool} {}", text::first_line(&words, 100))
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
            let Done { value, summary, images, mut seen } =
                self.run(schema::parse(input)?, context.clone()).await?;
            // The journal is JSON, which has no way to spell other paths.
            seen.retain(|version| version.path.to_str().is_some());
            let changed = T::ACCESS >= Access::WritesFiles;
            let output = Output { summary, changed, seen, ..Output::default() };
            if !context.feeds_script() {
                let cap = context.workspace.output_chars + NOTE_CHARS;
                return Ok(Output { text: text::clip(&T::render(value), cap), images, ..output });
            }
            let keep = move |context: &Context| {
                let kept = context.workspace.files.put_value(serde_json::json!(value));
                let lost = |error| format!("It ran, but its result could not be kept: {error}");
                kept.map_err(|error| ToolError::Partial(lost(error)))
            };
            Ok(Output { value: Some(context.blocking(keep).await?), ..output })
        }
        .boxed()
    }
}
