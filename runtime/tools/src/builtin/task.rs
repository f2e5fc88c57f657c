use std::fmt::Write;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use troupe_core::config::Budget;
use troupe_core::{Autonomy, Digest, Outcome, Schema, StopReason, text};
use troupe_permissions::Demand;

use crate::agent_type::EXPLORER;
use crate::delegate::{Assigned, Errand, Report, TASK};
use crate::tool::plain_text;
use crate::{Access, Context, Done, Tool, ToolError, schema};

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
pub(super) struct Answer {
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
    type Value = Answer;
    const NAME: &'static str = TASK;
    const DESCRIPTION: &'static str = include_str!("task.md");
    const ACCESS: Access = Access::Delegates;
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<Answer>, ToolError> {
        let (background, errand) = (input.background == Some(true), input.errand()?);
        let level = if errand.worktree { Autonomy::Low } else { Autonomy::ReadOnly };
        context.permit(vec![Demand::Level(level)]).await?;
        let may_write =
            context.workspace.rights.auto() > Autonomy::ReadOnly || context.asker.is_some();
        if may_write && !errand.worktree && errand.kind.as_deref() != Some(EXPLORER) {
            context.before_change(false).await?;
        }
        let delegate =
            context.delegate.clone().ok_or(ToolError::failed("Nothing here runs agents."))?;
        let has_schema = errand.schema.is_some();
        match delegate.assign(errand, context.cancel.clone()).await? {
            Assigned::Steered(agent) => {
                let result = "It was still running, and has been told. Its answer goes to the call that started it.";
                let answer = Answer {
                    result: result.into(),
                    session_id: agent.to_string(),
                    steered: true,
                    ..Answer::default()
                };
                Ok(Done::new(answer, format!("steered {agent}")))
            }
            Assigned::Working(work) => {
                if background {
                    context.detach(true, false);
                }
                conclude(work.await?, has_schema, &context)
            }
        }
    }

    fn render(answer: Answer) -> String {
        format!("{}\n[{}]", plain_text(&answer.result).trim_end(), answer.particulars())
    }
}

impl Input {
    fn errand(self) -> Result<Errand, ToolError> {
        let wrong =
            |field, error: &dyn std::error::Error| ToolError::Input(format!("`{field}`: {error}"));
        let given =
            |word: Option<String>| Some(word?.trim().to_owned()).filter(|it| !it.is_empty());
        if self.prompt.trim().is_empty() {
            return Err(ToolError::Input("`prompt` is empty".into()));
        }
        let model = given(self.model).filter(|name| name != "inherit").map(|name| name.parse());
        let schema = self.schema.filter(|it| !it.is_empty()).map(|it| Schema::new(it.into()));
        let limits = match self.budget {
            Some(Value::Number(cost)) => Limits { cost: cost.as_f64(), ..Limits::default() },
            limits => limits.map(schema::parse).transpose()?.unwrap_or_default(),
        };
        let mut budget = Budget::default();
        let cost = limits.cost.filter(|&cost| cost != 0.0).map(TryInto::try_into);
        let time = limits.seconds.filter(|&time| time != 0.0).map(Duration::try_from_secs_f64);
        budget.cost = cost.transpose().map_err(|error| wrong("budget.cost", &error))?;
        budget.time = time.transpose().map_err(|error| wrong("budget.seconds", &error))?;
        budget.tokens = limits.tokens.and_then(NonZeroU64::new);
        budget.turns = limits.turns.and_then(NonZeroU32::new);
        Ok(Errand {
            prompt: self.prompt,
            kind: given(self.subagent_type),
            model: model.transpose().map_err(|error| wrong("model", &error))?,
            schema: schema.transpose().map_err(|error| wrong("schema", &error))?,
            budget,
            worktree: self.worktree == Some(true),
            resume: given(self.resume),
        })
    }
}

fn conclude(
    report: Report,
    has_schema: bool,
    context: &Context,
) -> Result<Done<Answer>, ToolError> {
    let Report { agent, outcome, answer: words, structured, mut files_changed, kept, tally } =
        report;
    let mut answer = Answer { session_id: agent.to_string(), ..Answer::default() };
    if let Some(kept) = kept {
        answer.worktree = kept.folder().map(|folder| folder.to_string_lossy().into());
        answer.take = kept.take;
        answer.uncommitted = kept.uncommitted;
        answer.note = (!kept.notes.is_empty()).then(|| kept.notes.join("; "));
        answer.branch = Some(kept.branch);
    }
    let names = files_changed.iter().map(|path| context.workspace.relative(path));
    answer.files_changed = names.take(LISTED_FILES).collect();
    let so_far = match words.trim() {
        "" => String::new(),
        words => format!("\nIts last words: {}", text::clip(words, context.workspace.output_chars)),
    };
    let broke_off = |how: &str| {
        ToolError::Partial(format!("Sub-agent {agent} {how}{so_far}\n[{}]", answer.particulars()))
    };
    answer.stopped = match outcome {
        Outcome::Done => None,
        Outcome::Stopped { reason: StopReason::Interrupted, .. } => {
            return Err(broke_off("was interrupted. Task's `resume` goes on with it."));
        }
        // What a Script takes for parsed JSON must never be loose words.
        Outcome::Stopped { message, .. } if has_schema => Some(message + &so_far),
        Outcome::Stopped { message, .. } => Some(message),
        Outcome::Failed { message } => return Err(broke_off(&format!("failed: {message}"))),
        _ => return Err(broke_off("failed.")),
    };
    answer.result = if has_schema { structured.unwrap_or_default() } else { words.into() };
    let state = answer
        .stopped
        .as_ref()
        .map_or("done".into(), |why| format!("stopped ({})", text::first_line(why, 100)));
    let turns = text::count(tally.all_turns() as usize, "turn");
    let branch = answer.branch.as_ref().map(|it| format!(", on branch {it}")).unwrap_or_default();
    let gist = Some(Digest::of(format!("{} {state}", answer.result)));
    files_changed.retain(|_| answer.branch.is_none());
    let done = Done::new(answer, format!("{agent} {state} after {turns}{branch}"));
    Ok(Done { files: files_changed, gist, ..done })
}

impl Answer {
    /// All but the result, on a line.
    fn particulars(&self) -> String {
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
            let _ = value.iter().try_for_each(|value| write!(line, "; {name}: {value}"));
        }
        line
    }
}
