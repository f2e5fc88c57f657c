use std::fmt::Write;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use troupe_core::limits::Budget;
use troupe_core::{Autonomy, Digest, EXPLORER, Outcome, Schema, StopReason, text};
use troupe_permissions::PermissionRequest;

use crate::error::ToolError;
use crate::schema;
use crate::toolbox::delegate::{SubAgentReport, TASK, TaskAssignment, TaskRequest};
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission, plain_text};

const LISTED_FILES: usize = 50;

pub(super) struct Task;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    prompt: String,
    subagent_type: Option<String>,
    /// PROVIDER/MODEL; yours by default
    model: Option<String>,
    schema: Option<Map<String, Value>>,
    #[schemars(with = "Option<Limits>")]
    budget: Option<Value>,
    worktree: Option<bool>,
    background: Option<bool>,
    resume: Option<String>,
    // Models that know other harnesses send this.
    #[serde(rename = "description")]
    #[schemars(skip)]
    _label: Option<String>,
}

// Zero stands for no limit, since some models fill in every field.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Limits {
    /// US dollars
    #[serde(alias = "max_cost")]
    cost: Option<f64>,
    #[serde(alias = "max_tokens")]
    tokens: Option<u64>,
    #[serde(alias = "max_turns")]
    turns: Option<u32>,
    seconds: Option<f64>,
}

/// In the background the caller gets `{job, session_id}` instead, from the supervisor.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct TaskResult {
    result: Value,
    session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    steered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    take: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    uncommitted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    worktree: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    files_changed: Vec<String>,
}

impl Tool for Task {
    type Input = Input;
    type Value = TaskResult;
    const NAME: &'static str = TASK;
    const DESCRIPTION: &'static str = include_str!("task.md");
    const ACCESS: Access = Access::Delegates;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(
        &self,
        input: Input,
        context: Context,
    ) -> Result<ToolOutput<TaskResult>, ToolError> {
        let is_background = input.background == Some(true);
        let request = input.into_request()?;
        let level = if request.worktree { Autonomy::Low } else { Autonomy::ReadOnly };
        permission::require(&context, vec![PermissionRequest::Level(level)]).await?;

        let may_write = context.workspace.permissions.autonomy() > Autonomy::ReadOnly
            || context.approver.is_some();
        if may_write && !request.worktree && request.agent_type.as_deref() != Some(EXPLORER) {
            context.before_change(false).await?;
        }

        let delegate = context
            .delegate
            .clone()
            .ok_or(ToolError::failed("Sub-agents are not available here."))?;
        let has_schema = request.schema.is_some();
        match delegate.assign(request, context.cancel.clone()).await? {
            TaskAssignment::Steered(agent) => {
                let result = "It was still running, and has been told. Its answer goes to the \
                              call that started it.";
                let answer = TaskResult {
                    result: result.into(),
                    session_id: agent.to_string(),
                    steered: true,
                    ..TaskResult::default()
                };
                Ok(ToolOutput::new(answer, format!("steered {agent}")))
            }
            TaskAssignment::Working(work) => {
                if is_background {
                    context.detach(true, false);
                }
                report_to_result(work.await?, has_schema, &context)
            }
        }
    }

    fn render(answer: TaskResult) -> String {
        format!("{}\n[{}]", plain_text(&answer.result).trim_end(), answer.details())
    }
}

impl Input {
    fn into_request(self) -> Result<TaskRequest, ToolError> {
        if self.prompt.trim().is_empty() {
            return Err(ToolError::Input("`prompt` is empty".into()));
        }

        let limits = match self.budget {
            Some(Value::Number(cost)) => Limits { cost: cost.as_f64(), ..Limits::default() },
            Some(limits) => schema::parse(limits)?,
            None => Limits::default(),
        };
        let budget = limits.into_budget()?;
        let model = match non_empty(self.model) {
            Some(name) if name != "inherit" => Some(name.parse().map_err(invalid_field("model"))?),
            _ => None,
        };
        let schema = match self.schema {
            Some(schema) if !schema.is_empty() => {
                Some(Schema::new(schema.into()).map_err(invalid_field("schema"))?)
            }
            _ => None,
        };

        Ok(TaskRequest {
            prompt: self.prompt,
            agent_type: non_empty(self.subagent_type),
            model,
            schema,
            budget,
            worktree: self.worktree == Some(true),
            resume: non_empty(self.resume),
        })
    }
}

impl Limits {
    fn into_budget(self) -> Result<Budget, ToolError> {
        let mut budget = Budget::default();
        if let Some(cost) = self.cost
            && cost != 0.0
        {
            budget.cost = Some(cost.try_into().map_err(invalid_field("budget.cost"))?);
        }
        if let Some(seconds) = self.seconds
            && seconds != 0.0
        {
            budget.time = Some(
                Duration::try_from_secs_f64(seconds).map_err(invalid_field("budget.seconds"))?,
            );
        }
        budget.tokens = self.tokens.and_then(NonZeroU64::new);
        budget.turns = self.turns.and_then(NonZeroU32::new);
        Ok(budget)
    }
}

fn non_empty(text: Option<String>) -> Option<String> {
    let text = text?.trim().to_owned();
    if text.is_empty() { None } else { Some(text) }
}

fn invalid_field<E: std::fmt::Display>(field: &str) -> impl Fn(E) -> ToolError {
    move |error| ToolError::Input(format!("`{field}`: {error}"))
}

/// Turns the report of a sub-agent's run into the call's result.
fn report_to_result(
    report: SubAgentReport,
    has_schema: bool,
    context: &Context,
) -> Result<ToolOutput<TaskResult>, ToolError> {
    let SubAgentReport {
        agent,
        outcome,
        answer: final_message,
        structured,
        files_changed,
        worktree_result: kept,
        spend: tally,
    } = report;
    let mut answer = TaskResult { session_id: agent.to_string(), ..TaskResult::default() };
    if let Some(kept) = kept {
        answer.worktree = kept.folder().map(|folder| folder.to_string_lossy().into());
        answer.take = kept.take;
        answer.uncommitted = kept.uncommitted;
        answer.note = (!kept.notes.is_empty()).then(|| kept.notes.join("; "));
        answer.branch = Some(kept.branch);
    }
    let names = files_changed.iter().map(|path| context.workspace.relative(path));
    answer.files_changed = names.take(LISTED_FILES).collect();

    let quote = match final_message.trim() {
        "" => String::new(),
        message => {
            format!("\nIts last words: {}", context.clip_error(message))
        }
    };
    let unfinished = |how: &str| {
        ToolError::Partial(format!("Sub-agent {agent} {how}{quote}\n[{}]", answer.details()))
    };
    answer.stopped = match outcome {
        Outcome::Done => None,
        Outcome::Stopped { reason: StopReason::Interrupted, .. } => {
            return Err(unfinished("was interrupted. Task's `resume` goes on with it."));
        }
        // A Script expects `result` to match the schema, so free text goes here instead.
        Outcome::Stopped { message, .. } if has_schema => Some(message + &quote),
        Outcome::Stopped { message, .. } => Some(message),
        Outcome::Failed { message } => return Err(unfinished(&format!("failed: {message}"))),
        _ => return Err(unfinished("failed.")),
    };
    answer.result = if has_schema { structured.unwrap_or_default() } else { final_message.into() };

    let state = match &answer.stopped {
        Some(why) => format!("stopped ({})", text::first_line(why, 100)),
        None => "done".into(),
    };
    let mut summary =
        format!("{agent} {state} after {}", text::count(tally.all_turns() as usize, "turn"));
    if let Some(branch) = &answer.branch {
        summary += &format!(", on branch {branch}");
    }

    // The session id differs on every call, so it is left out of the key.
    let repeat_key = Some(Digest::of(format!("{} {state}", answer.result)));
    // Changes on a branch have not touched the caller's files.
    let files = if answer.branch.is_some() { Vec::new() } else { files_changed };
    Ok(ToolOutput { files, repeat_key, ..ToolOutput::new(answer, summary) })
}

impl TaskResult {
    /// Every field except the result, on one line.
    fn details(&self) -> String {
        let mut line = format!("session_id: {}", self.session_id);
        let files = Some(self.files_changed.join(", ")).filter(|files| !files.is_empty());
        let fields = [
            ("stopped", &self.stopped),
            ("branch", &self.branch),
            ("to take its changes, run", &self.take),
            ("worktree", &self.worktree),
            ("not committed", &self.uncommitted),
            ("note", &self.note),
            ("changed", &files),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                let _ = write!(line, "; {name}: {value}");
            }
        }
        line
    }
}
