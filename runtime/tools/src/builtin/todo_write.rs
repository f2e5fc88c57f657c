use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::{Event, Todo, TodoStatus, text};

use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput};

const MAX_TODOS: usize = 100;
const MAX_CHARS: usize = 1000;

pub(super) struct TodoWrite;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    todos: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    content: String,
    #[schemars(with = "String", extend("enum" = ["pending", "in_progress", "completed"]))]
    status: TodoStatus,
}

impl Tool for TodoWrite {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = "TodoWrite";
    const DESCRIPTION: &'static str = include_str!("todo_write.md");
    const ACCESS: Access = Access::KeepsNotes;

    async fn run(
        &self,
        Input { todos }: Input,
        context: Context,
    ) -> Result<ToolOutput<String>, ToolError> {
        let too_long = |item: &Item| text::head(&item.content, MAX_CHARS) != item.content;
        if todos.len() > MAX_TODOS || todos.iter().any(too_long) {
            let limits =
                format!("a list holds {MAX_TODOS} to-dos of {MAX_CHARS} characters at most");
            return Err(ToolError::Input(limits));
        }

        let done = todos.iter().filter(|item| item.status == TodoStatus::Completed).count();
        let summary = format!("{done} of {} done", text::count(todos.len(), "to-do"));
        let todos = todos.into_iter().map(|Item { content, status }| Todo { content, status });
        context
            .record(Event::Todos { todos: todos.collect() })
            .await
            .or(Err(ToolError::Cancelled))?;
        Ok(ToolOutput::new(summary.clone(), summary))
    }
}
