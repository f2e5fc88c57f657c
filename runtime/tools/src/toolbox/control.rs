//! The inputs and declarations of `Script`, `Jobs` and `CallTool`. The supervisor runs these tools
//! itself, because they start or stop other work.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use troupe_context::prompt::{CALL_TOOL_DESCRIPTION, JOBS_DESCRIPTION, SCRIPT_DESCRIPTION};
use troupe_core::{CALL_TOOL, JOBS, JobId, JobsRequest, SCRIPT, ToolSpec};

use crate::error::ToolError;
use crate::schema;

const DEFAULT_WAIT_SECONDS: f64 = 300.0;
const MAX_WAIT_SECONDS: f64 = 3600.0;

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
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Output,
    Wait,
    Stop,
}

/// Parses the input of a `Jobs` call.
pub fn parse_jobs_request(input: Value) -> Result<JobsRequest, ToolError> {
    let JobsInput { action, id, seconds } = schema::parse(input)?;
    let id = match id {
        Some(id) if !id.is_empty() && !matches!(action, Action::List) => {
            Some(id.trim().parse::<JobId>().map_err(|error| ToolError::Input(error.to_string()))?)
        }
        _ => None,
    };
    let required_id = || id.ok_or_else(|| ToolError::Input("this action needs an `id`".into()));
    let seconds = seconds.unwrap_or(DEFAULT_WAIT_SECONDS).clamp(0.0, MAX_WAIT_SECONDS);

    Ok(match action {
        Action::List => JobsRequest::List,
        Action::Output => JobsRequest::Output(required_id()?),
        Action::Wait => JobsRequest::Wait(id, Duration::from_secs_f64(seconds)),
        Action::Stop => JobsRequest::Stop(required_id()?),
    })
}

pub(super) fn script_spec(declarations: &str, description: Option<&str>) -> ToolSpec {
    let description = description.unwrap_or(SCRIPT_DESCRIPTION).trim();
    ToolSpec {
        name: SCRIPT.into(),
        description: format!("{description}\n\ndeclare const tools:{{\n{declarations}\n}}"),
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
