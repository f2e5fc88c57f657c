//! Putting questions to the factory's own agents. They have no tools, so they know only what they are
//! shown.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use troupe_actors::fleet::{FleetTask, TaskReport, TaskStatus};
use troupe_actors::{Autonomy, ModelName, Schema, ToolMode};

use crate::error::{Error, Result};
use crate::runs::Run;
use crate::work::Work;

/// An answer, a correction of it, and a little slack.
const TURNS: u32 = 4;

/// The agents of one step.
pub(crate) struct Panel<'a> {
    pub(crate) work: &'a Work<'a>,
    pub(crate) run: &'a Run,
    pub(crate) model: &'a Option<ModelName>,
}

impl Panel<'_> {
    /// Each prompt's answer, or why it has none. It is an error if none has one.
    pub(crate) async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        name: &str,
        prompts: Vec<String>,
    ) -> Result<Vec<Result<T, String>>> {
        if prompts.is_empty() {
            return Ok(Vec::new());
        }
        let settings = SchemaSettings::default()
            .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let schema = Schema::new(settings.into_generator().into_root_schema_for::<T>().to_value());
        let schema = schema.map_err(|error| Error::Failed(error.to_string()))?;
        let tasks = prompts.into_iter().enumerate().map(|(index, prompt)| {
            let task =
                FleetTask::new(format!("{name}-{}", index + 1), self.work.runtime.masked(prompt));
            let mut task = task.schema(schema.clone()).auto(Autonomy::ReadOnly);
            (task.model, task.tool_mode) = (self.model.clone(), Some(ToolMode::Direct));
            (task.tools, task.budget.turns) = (Some(Vec::new()), TURNS.try_into().ok());
            task
        });
        let result = self.work.fleet(self.run, name, tasks.collect(), None).await?;
        let answers = Vec::from_iter(result.tasks.iter().map(|it| answer(it)));
        match answers.iter().all(Result::is_err) {
            true => Err(Error::Failed(format!(
                "no agent gave a usable answer: {}",
                answers.into_iter().find_map(Result::err).unwrap_or_default()
            ))),
            false => Ok(answers),
        }
    }
}

fn answer<T: DeserializeOwned>(report: &TaskReport) -> Result<T, String> {
    let value = report.structured.clone().filter(|_| report.status == TaskStatus::Done);
    let value = value.ok_or(report.message().unwrap_or("it gave none"))?;
    serde_json::from_value(value).map_err(|error| error.to_string())
}

/// `text` as a named part of a prompt, which nothing in it can end early.
pub(crate) fn quoted(tag: &str, name: &str, text: &str) -> String {
    let text = text.trim().replace(&format!("</{tag}"), &format!("<\\/{tag}"));
    format!("\n<{tag} name={name:?}>\n{text}\n</{tag}>\n")
}
