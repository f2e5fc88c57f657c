use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::oneshot;
use troupe_core::{Question, text};

use crate::{Access, Context, Done, Signal, Tool, ToolError};

const MAX_OPTIONS: usize = 8;

pub(super) struct AskUser;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    question: String,
    #[serde(default)]
    options: Vec<String>,
}

impl Tool for AskUser {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = "AskUser";
    const DESCRIPTION: &'static str = include_str!("ask_user.md");
    const ACCESS: Access = Access::Reads;
    const ON_DEMAND: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<String>, ToolError> {
        let Input { question, options } = input;
        let alone = |why| {
            ToolError::Failed(format!("{why}. Take the likeliest reading, go on, and say so."))
        };
        if question.trim().is_empty() {
            return Err(ToolError::Input("`question` is empty".into()));
        } else if options.len() > MAX_OPTIONS {
            return Err(ToolError::Input(format!("give at most {MAX_OPTIONS} options")));
        } else if !context.workspace.has_user {
            return Err(alone("Nobody is there to ask"));
        }
        let (agent, (reply, answer)) = (context.workspace.files.id().clone(), oneshot::channel());
        let question = Question::new(agent, context.call, question, options);
        (context.signal)(Signal::Ask(question.into(), reply));
        let answer =
            context.cancel.run_until_cancelled(answer).await.ok_or(ToolError::Cancelled)?;
        let answer = answer.ok().flatten().ok_or_else(|| alone("The user did not answer"))?;
        let summary = text::first_line(&answer, 100);
        Ok(Done::new(answer, summary))
    }
}
