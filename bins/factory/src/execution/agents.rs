//! Asks the factory's own agents questions. The agents have no tools, so they know only their prompt.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use troupe_actors::fleet::{FleetTask, TaskReport, TaskStatus};
use troupe_actors::{Autonomy, ModelName, Schema, ToolMode};

use super::RunContext;
use crate::error::{Error, Result};
use crate::runs::Run;

/// Enough for an answer, a correction of the answer, and two spare turns.
const MAX_TURNS: u32 = 4;

/// The agents that analyse and write for one step.
pub(crate) struct AnalystAgents<'a> {
    pub(crate) context: &'a RunContext<'a>,
    pub(crate) run: &'a Run,
    pub(crate) model: &'a Option<ModelName>,
}

impl AnalystAgents<'_> {
    /// Runs the prompts as the fleet `name`, and returns each answer or why there is none. Fails if
    /// no prompt gets an answer.
    pub(crate) async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        name: &str,
        prompts: Vec<String>,
    ) -> Result<Vec<Result<T, String>>> {
        if prompts.is_empty() {
            return Ok(Vec::new());
        }

        let schema = schema_of::<T>()?;
        let mut tasks = Vec::new();
        for (prompt, number) in prompts.into_iter().zip(1..) {
            let prompt = self.context.runtime.mask_secrets(prompt);
            let mut task = FleetTask::new(format!("{name}-{number}"), prompt)
                .schema(schema.clone())
                .auto(Autonomy::ReadOnly);
            task.model = self.model.clone();
            task.tool_mode = Some(ToolMode::Direct);
            task.tools = Some(Vec::new());
            task.budget.turns = MAX_TURNS.try_into().ok();
            tasks.push(task);
        }

        let result = self.context.run_fleet(self.run, name, tasks, None).await?;
        let answers: Vec<_> = result.tasks.iter().map(|report| parse_answer(report)).collect();
        if answers.iter().all(Result::is_err) {
            let first_error = answers.into_iter().find_map(Result::err).unwrap_or_default();
            return Err(Error::Failed(format!("no agent gave a usable answer: {first_error}")));
        }
        Ok(answers)
    }
}

/// The doc comments of `T` and of its fields become a part of the schema, so the agent reads them.
fn schema_of<T: JsonSchema>() -> Result<Schema> {
    let mut settings = SchemaSettings::default();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let schema = settings.into_generator().into_root_schema_for::<T>();
    Schema::new(schema.to_value()).map_err(|error| Error::Failed(error.to_string()))
}

fn parse_answer<T: DeserializeOwned>(report: &TaskReport) -> Result<T, String> {
    match &report.structured {
        Some(value) if report.status == TaskStatus::Done => {
            serde_json::from_value(value.clone()).map_err(|error| error.to_string())
        }
        _ => Err(report.message().unwrap_or("it gave none").into()),
    }
}

/// Wraps `text` in a named tag for a prompt. Closing tags in `text` are escaped, so that the text
/// cannot end the section early.
pub(crate) fn quote_section(tag: &str, name: &str, text: &str) -> String {
    let text = text.trim().replace(&format!("</{tag}"), &format!("<\\/{tag}"));
    format!("\n<{tag} name={name:?}>\n{text}\n</{tag}>\n")
}
