//! `Script`, `Jobs` and `CallTool`. A supervisor runs these itself, since they start or end other work.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use troupe_core::{CALL_TOOL, JobId, ToolSpec};

use crate::{ToolError, Toolbox, schema};

/// The name of the tool that runs a program.
pub const SCRIPT: &str = "Script";
/// The name of the tool that looks after background work.
pub const JOBS: &str = "Jobs";

pub(crate) const SCRIPT_GUIDE: &str = include_str!("prompt/script_tool.md");
pub(crate) const JOBS_GUIDE: &str = include_str!("prompt/jobs_tool.md");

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
    /// Reads the input, where a first line `// background` stands for the flag.
    pub fn parse(input: Value) -> Result<Self, ToolError> {
        let Self { script, background } = schema::parse(input)?;
        let marked = script.trim_start().lines().next().map(str::trim) == Some("// background");
        Ok(Self { script, background: background || marked })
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

/// What a call of `Jobs` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobsRequest {
    /// How every job stands.
    List,
    /// What a job has printed since it was last read.
    Output(JobId),
    /// The end of this job, or of any, for so long at most.
    Wait(Option<JobId>, Duration),
    /// End a job.
    Stop(JobId),
}

impl JobsRequest {
    /// Reads the input.
    pub fn parse(input: Value) -> Result<Self, ToolError> {
        let JobsInput { action, id, seconds } = schema::parse(input)?;
        let id = id.filter(|id| !id.is_empty() && !matches!(action, Action::List));
        let id = id.map(|id| id.trim().parse::<JobId>()).transpose();
        let id = id.map_err(|error| ToolError::Input(error.to_string()))?;
        let needed = || id.ok_or_else(|| ToolError::Input("this action needs an `id`".into()));
        let seconds = seconds.unwrap_or(DEFAULT_WAIT_SECONDS).clamp(0.0, MAX_WAIT_SECONDS);
        Ok(match action {
            Action::List => Self::List,
            Action::Output => Self::Output(needed()?),
            Action::Wait => Self::Wait(id, Duration::from_secs_f64(seconds)),
            Action::Stop => Self::Stop(needed()?),
        })
    }
}

pub(crate) fn script_spec(toolbox: &Toolbox, guide: Option<&str>) -> ToolSpec {
    let declarations = toolbox.declarations().collect::<Vec<_>>().join("\n");
    let guide = guide.unwrap_or(SCRIPT_GUIDE).trim();
    ToolSpec {
        name: SCRIPT.into(),
        description: format!("{guide}\n\ndeclare const tools:{{\n{declarations}\n}}"),
        schema: schema::of_input::<ScriptInput>(),
        text_field: Some("script".into()),
        read_only: false,
    }
}

pub(crate) fn jobs_spec(description: Option<&str>) -> ToolSpec {
    ToolSpec {
        name: JOBS.into(),
        description: description.unwrap_or(JOBS_GUIDE).trim().into(),
        schema: schema::of_input::<JobsInput>(),
        text_field: None,
        read_only: false,
    }
}

pub(crate) fn call_tool_spec(description: Option<&str>) -> ToolSpec {
    let fields = json!({"name": {"type": "string"}, "input": {"type": "object"}});
    ToolSpec {
        name: CALL_TOOL.into(),
        description: description.unwrap_or(include_str!("prompt/call_tool.md")).trim().into(),
        schema: json!({"type": "object", "properties": fields, "required": ["name", "input"]}),
        text_field: None,
        read_only: false,
    }
}
