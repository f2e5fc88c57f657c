//! A call of `Jobs` that types into a terminal. Unlike that tool's other actions it has side
//! effects, so it meets hooks and permissions as any call does.

use std::pin::pin;

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::task::coop::unconstrained;
use troupe_core::{Output, ended_job_message, text};
use troupe_hooks::InputOrigin;

use super::render_result::render_success;
use super::{CallSignal, Context, ToolOutput, control, hooks, permission};
use crate::commands::terminal::TerminalTurn;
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

    // The first poll takes a place in the terminal's queue, which no later input can overtake. So
    // the calls after this one need wait only for that.
    let mut waiting = pin!(unconstrained(terminal.turn()));
    let mut turn = waiting.as_mut().now_or_never();
    (context.signal)(CallSignal::Pause);
    if turn.is_none() {
        turn = context.cancel.run_until_cancelled(waiting).await;
    }
    let mut turn = turn.ok_or(ToolError::Cancelled)?;

    if !input.text.is_empty() {
        if let Some(status) = terminal.final_status() {
            return Err(ToolError::Failed(ended_job_message(job, status)));
        }
        let allowed = Box::pin(require_permission(&mut turn, &input.text, context));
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

/// Waits until the hooks that guard commands, and then the permissions, allow typing `text`.
async fn require_permission(
    turn: &mut TerminalTurn<'_>,
    text: &str,
    context: &Context,
) -> Result<(), ToolError> {
    // The text may be no command at all, so these hooks can block it, but cannot rewrite it.
    let mut as_command = context.with_tool_name("Execute".into());
    as_command.asking_hook = None;
    let command = turn.with_unfinished_command(text).replace("\r\n", "\n").replace('\r', "\n");
    hooks::before_call(&mut as_command, json!({"command": command}), InputOrigin::Hook).await?;

    let mut context = context.clone();
    context.asking_hook = context.asking_hook.or(as_command.asking_hook);
    let verdict = permission::require(&context, vec![turn.permission_request(text)]).await?;
    if let Some(typing) = verdict.typing {
        turn.set_typing(*typing);
    }
    Ok(())
}
