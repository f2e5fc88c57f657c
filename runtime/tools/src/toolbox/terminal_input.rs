//! A call of `Jobs` that types into a terminal. Unlike that tool's other actions it has side
//! effects, so it meets hooks and permissions as any call does.

use serde::Serialize;
use serde_json::{Value, json};
use troupe_core::{Output, ended_job_message, text};
use troupe_hooks::InputOrigin;

use super::render_result::render_success;
use super::{CallSignal, Context, ToolOutput, control, hooks, permission};
use crate::error::ToolError;
use crate::secrets::Rescan;

/// How much of the input the user is shown in the call's summary.
const SUMMARY_CHARS: usize = 100;

#[derive(Serialize)]
struct TerminalAnswer {
    status: String,
    output: String,
    #[serde(skip)]
    status_line: String,
}

pub(super) async fn call(
    input: Value,
    origin: InputOrigin,
    mut context: Context,
) -> Result<Output, ToolError> {
    let input = hooks::before_call(&mut context, input, origin).await?;
    hooks::with_failure_hooks(context, async |context| {
        let done = type_input(input, &context).await?;
        context.workspace.update_masks(Vec::new(), Rescan::Always).await;
        let render = |answer: TerminalAnswer| answer.output + &answer.status_line;
        render_success(done, true, render, context).await
    })
    .await
}

async fn type_input(
    input: Value,
    context: &Context,
) -> Result<ToolOutput<TerminalAnswer>, ToolError> {
    let (job, input) = control::parse_terminal_input(input)?;
    let terminal = context.workspace.terminals.of_job(job).ok_or_else(|| {
        ToolError::Failed(format!(
            "Nothing was typed: job {job} has no open terminal. Execute gives a command one with \
             `terminal: true`."
        ))
    })?;

    let turn = context.cancel.run_until_cancelled(terminal.turn()).await;
    let turn = turn.ok_or(ToolError::Cancelled)?;
    // The calls after this one have waited, so that no later input could overtake it.
    (context.signal)(CallSignal::Pause);
    if !input.text.is_empty() {
        if let Some(status) = terminal.final_status() {
            return Err(ToolError::Failed(ended_job_message(job, status)));
        }
        let allowed = permission::require(context, vec![turn.permission_request(&input.text)]);
        // The job cannot end during a turn, so a question to the user must not outlast the command.
        tokio::select! {
            allowed = allowed => allowed?,
            status = terminal.ended() => {
                return Err(ToolError::Failed(ended_job_message(job, status)));
            }
        };
    }

    let report = context.cancel.run_until_cancelled(turn.exchange(&input)).await;
    let report = report.ok_or_else(|| {
        ToolError::Partial("Stopped before the program answered; the input may be typed.".into())
    })?;
    if report.has_ended() {
        (context.signal)(CallSignal::DeliversJob(job));
    }

    let status_line = report.status_line(job);
    let needs_note = context.returns_to_script() && !report.notes.is_empty();
    let note = if needs_note { status_line.clone() } else { String::new() };
    let typed = json!(text::head(&input.text, SUMMARY_CHARS));
    let summary = format!("typed {typed} into {job}: {}", report.status);
    let answer = TerminalAnswer { status: report.status, output: report.output, status_line };
    Ok(ToolOutput { note, ..ToolOutput::new(answer, summary) })
}
