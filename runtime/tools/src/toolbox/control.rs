//! The inputs and declarations of `Script`, `Jobs` and `CallTool`. The supervisor runs these tools
//! itself, because they start or stop other work.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use troupe_context::prompt::{CALL_TOOL_DESCRIPTION, JOBS_DESCRIPTION, SCRIPT_DESCRIPTION};
use troupe_core::{CALL_TOOL, JOBS, JobId, JobsRequest, SCRIPT, ToolSpec};

use crate::commands::terminal::TerminalInput;
use crate::error::ToolError;
use crate::schema;

const DEFAULT_WAIT: Duration = Duration::from_secs(300);
const MAX_WAIT_SECONDS: f64 = 3600.0;
const MAX_TERMINAL_INPUT_BYTES: usize = 1 << 20;
/// The input is not spelled out, since the tool `Jobs` is always declared beside `Script`.
const JOBS_DECLARATION: &str = "Jobs(a:JobsToolInput):Promise<{status:string,output:string}>";

/// The input of `Script`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptInput {
    /// JavaScript, then any raw blocks
    pub script: String,
    /// Run it as a job
    #[serde(default)]
    pub background: bool,
}

impl ScriptInput {
    /// Parses the input. A first line of `// background` also sets the flag.
    pub fn parse(input: Value) -> Result<Self, ToolError> {
        let Self { script, background } = schema::parse(input)?;
        let has_marker = script.trim_start().lines().next().map(str::trim) == Some("// background");
        Ok(Self { script, background: background || has_marker })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobsInput {
    action: Action,
    id: Option<String>,
    seconds: Option<f64>,
    until: Option<String>,
    input: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Output,
    Wait,
    Stop,
    Write,
}

impl JobsInput {
    /// Some models fill in every field, so an empty one counts as left out.
    fn parse(input: Value) -> Result<Self, ToolError> {
        let mut input: Self = schema::parse(input)?;
        input.id.take_if(|id| id.is_empty());
        input.until.take_if(|until| until.is_empty());
        Ok(input)
    }

    fn job(&self) -> Result<JobId, ToolError> {
        let id = self.id.as_ref().ok_or(ToolError::Input("this action needs an `id`".into()))?;
        id.trim().parse::<JobId>().map_err(|error| ToolError::Input(error.to_string()))
    }

    fn time_limit(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(self.seconds?.clamp(0.0, MAX_WAIT_SECONDS)))
    }
}

/// Parses the input of a `Jobs` call.
pub fn parse_jobs_request(input: Value) -> Result<JobsRequest, ToolError> {
    let input = JobsInput::parse(input)?;
    let limit = input.time_limit().unwrap_or(DEFAULT_WAIT);
    Ok(match (&input.action, &input.until) {
        (Action::List, _) => JobsRequest::List,
        (Action::Stop, _) => JobsRequest::Stop(input.job()?),
        (Action::Write, _) => JobsRequest::Write(input.job()?),
        (Action::Output | Action::Wait, Some(text)) => {
            JobsRequest::WaitForOutput(input.job()?, text.clone(), limit)
        }
        (Action::Output, None) if input.seconds.is_some_and(|seconds| seconds > 0.0) => {
            JobsRequest::WaitForOutput(input.job()?, String::new(), limit)
        }
        (Action::Output, None) => JobsRequest::Output(input.job()?),
        (Action::Wait, None) if input.id.is_none() => JobsRequest::Wait(None, limit),
        (Action::Wait, None) => JobsRequest::Wait(Some(input.job()?), limit),
    })
}

/// Parses the input of a `Jobs` call whose action is `write`.
pub(super) fn parse_terminal_input(input: Value) -> Result<(JobId, TerminalInput), ToolError> {
    let input = JobsInput::parse(input)?;
    let job = input.job()?;
    let limit = input.time_limit().filter(|limit| !limit.is_zero());
    match input.input {
        None => Err(ToolError::Input("`write` needs `input`, the text to type".into())),
        Some(text) if text.len() > MAX_TERMINAL_INPUT_BYTES => {
            Err(ToolError::Input("`input` is over 1 MiB; Create a file for the program".into()))
        }
        Some(text) => Ok((job, TerminalInput { text, limit, until: input.until })),
    }
}

pub(super) fn script_spec(declarations: &str, description: Option<&str>) -> ToolSpec {
    let description = description.unwrap_or(SCRIPT_DESCRIPTION).trim();
    ToolSpec {
        name: SCRIPT.into(),
        description: format!(
            "{description}\n\ndeclare const tools:{{\n{declarations}\n{JOBS_DECLARATION}\n}}"
        ),
        schema: schema::of_input::<ScriptInput>(),
        text_field: Some("script".into()),
        read_only: false,
    }
}

pub(super) fn jobs_spec(description: Option<&str>) -> ToolSpec {
    ToolSpec {
        name: JOBS.into(),
        description: description.unwrap_or(JOBS_DESCRIPTION).trim().into(),
        schema: schema::of_input::<JobsInput>(),
        text_field: None,
        read_only: false,
    }
}

pub(super) fn call_tool_spec(description: Option<&str>) -> ToolSpec {
    let fields = json!({"name": {"type": "string"}, "input": {"type": "object"}});
    ToolSpec {
        name: CALL_TOOL.into(),
        description: description.unwrap_or(CALL_TOOL_DESCRIPTION).trim().into(),
        schema: json!({"type": "object", "properties": fields, "required": ["name", "input"]}),
        text_field: None,
        read_only: false,
    }
}
