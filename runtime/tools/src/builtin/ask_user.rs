use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::oneshot;
use troupe_core::{Question, text};

use crate::error::ToolError;
use crate::toolbox::{Access, CallSignal, Context, Tool, ToolOutput};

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

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<String>, ToolError> {
        let Input { question, options } = input;
        if question.trim().is_empty() {
            return Err(ToolError::Input("`question` is empty".into()));
        }
        if options.len() > MAX_OPTIONS {
            return Err(ToolError::Input(format!("give at most {MAX_OPTIONS} options")));
        }
        if !context.workspace.has_user {
            return Err(unanswered("Nobody is there to ask"));
        }

        let asking = put_question(&context, question, options);
        let reply = context.cancel.run_until_cancelled(asking).await.ok_or(ToolError::Cancelled)?;
        let Some(answer) = reply else { return Err(unanswered("The user did not answer")) };
        let summary = text::first_line(&answer, 100);
        Ok(ToolOutput::new(answer, summary))
    }
}

/// Asks the user for a running call. Dropping the future withdraws the question.
pub(crate) async fn put_question(
    context: &Context,
    question: String,
    options: Vec<String>,
) -> Option<String> {
    let agent = context.workspace.files.id().clone();
    let question = Question::new(agent, context.call, question, options);
    let (sender, receiver) = oneshot::channel();
    (context.signal)(CallSignal::Ask(question.into(), sender));
    receiver.await.ok().flatten()
}

fn unanswered(why: &str) -> ToolError {
    ToolError::Failed(format!("{why}. Take the likeliest reading, go on, and say so."))
}
