//! The end of a run: the answer or the result object, and the exit code.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use troupe_actors::{Outcome, RefusedCall, RunResult, Spend, StopReason, WorktreeResult};

use super::cache_report::{cache_json, context_json, round_noise};
use super::style::{BAD, paint, printable};
use super::{OutputFormat, console, ignore_closed_pipe, print_json, print_stderr_line};
use crate::error::{CliError, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_STOPPED};

/// Prints the answer or the result object, and returns the exit code.
pub(crate) fn print_result(
    result: &RunResult,
    kept: Option<&WorktreeResult>,
    format: OutputFormat,
) -> Result<ExitCode, CliError> {
    let code = exit_code(&result.outcome);
    let answer = match &result.structured {
        // A program reads this, so it gets the bare JSON, with no fence or prose around it.
        Some(structured) => structured.to_string(),
        None => result.answer.clone(),
    };

    ignore_closed_pipe(match format {
        OutputFormat::Text if answer.is_empty() || code == EXIT_FAILED => Ok(()),
        OutputFormat::Text if io::stdout().is_terminal() => {
            writeln!(console::stdout(), "{}", printable(&answer))
        }
        OutputFormat::Text => writeln!(console::stdout(), "{answer}"),
        OutputFormat::Json | OutputFormat::StreamJson => {
            print_json(&run_json(result, &answer, kept))
        }
    })?;
    Ok(code.into())
}

/// Reports an error that left a command without a result, and returns the exit code.
pub(crate) fn print_error(error: &CliError, format: OutputFormat) -> ExitCode {
    let message = error.to_string();
    print_stderr_line(format_args!("{} {}", paint(BAD, "error:"), printable(&message)));
    if format != OutputFormat::Text {
        let _ = print_json(&result_json(&Outcome::Failed { message }, "", Spend::default(), None));
    }
    error.exit_code().into()
}

pub(crate) fn exit_code(outcome: &Outcome) -> u8 {
    match outcome {
        Outcome::Done => 0,
        Outcome::Stopped { reason: StopReason::Interrupted, .. } => EXIT_INTERRUPTED,
        Outcome::Stopped { .. } => EXIT_STOPPED,
        _ => EXIT_FAILED,
    }
}

fn run_json(result: &RunResult, answer: &str, kept: Option<&WorktreeResult>) -> Value {
    let mut object = result_json(&result.outcome, answer, result.tally, kept);
    object["session_id"] = json!(result.session_id);
    object["duration_ms"] = json!(result.duration.as_millis() as u64);
    object["structured_output"] = json!(result.structured);
    object["files_changed"] = json!(result.files_changed);
    object["refused"] = refused_json(&result.refused);
    object["todos"] = json!(result.todos);
    object["context"] = context_json(&result.context);
    if result.is_suspended {
        object["stop_reason"] = json!("suspended");
    }
    object
}

/// A result object with every field present. The caller fills in the empty fields that it can.
pub(crate) fn result_json(
    outcome: &Outcome,
    answer: &str,
    tally: Spend,
    kept: Option<&WorktreeResult>,
) -> Value {
    let (subtype, reason, message) = match outcome {
        Outcome::Done => ("success", None, None),
        Outcome::Stopped { reason, message } => ("stopped", Some(reason), Some(message.as_str())),
        Outcome::Failed { message } => ("error", None, Some(message.as_str())),
        _ => ("error", None, None),
    };
    let result = match message {
        Some(message) if subtype == "error" || answer.is_empty() => message,
        _ => answer,
    };
    json!({
        "type": "result",
        "subtype": subtype,
        "is_error": subtype != "success",
        "result": result,
        "structured_output": null,
        "session_id": null,
        "num_turns": tally.turns,
        "agent_turns": tally.agent_turns,
        "duration_ms": 0,
        "stop_reason": reason,
        "message": message,
        "files_changed": [],
        "refused": [],
        "todos": [],
        "branch": kept.map(|kept| &kept.branch),
        "worktree": kept.and_then(WorktreeResult::folder).map(Path::to_string_lossy),
        "uncommitted": kept.and_then(|kept| kept.uncommitted.as_ref()),
        "worktree_notes": kept.map_or(&[][..], |kept| &kept.notes),
        "cost_usd": tally.cost_usd.map(round_noise),
        "usage": tally.usage,
        "cache": cache_json(&tally),
        "context": null,
    })
}

pub(crate) fn refused_json(calls: &[RefusedCall]) -> Value {
    let object = |refused: &RefusedCall| {
        json!({
            "tool": refused.tool,
            "label": refused.label,
            "reason": refused.reason,
            "needs": refused.needs,
            "session_id": refused.agent,
            "call": refused.call,
        })
    };
    calls.iter().map(object).collect()
}

/// Tells the user where a worktree's work is. Each line comes with whether it is a warning.
pub(crate) fn kept_work_lines(kept: &WorktreeResult) -> Vec<(bool, String)> {
    let WorktreeResult { branch, uncommitted, notes, .. } = kept;
    let location =
        kept.folder().map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
    let mut lines = vec![(false, format!("The work is on branch {branch}{location}"))];
    lines.push(match uncommitted {
        Some(why) => (true, format!("Some of it is not committed, and only in that folder: {why}")),
        None => (false, format!("To take it: git merge {branch}")),
    });
    lines.extend(notes.iter().map(|note| (true, format!("Note: {note}"))));
    lines
}
