//! What goes to stdout, and how a command's end is told.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};
use troupe_actors::{KeptWork, Outcome, RefusedCall, RunResult, SessionId, StopReason, Tally};
use troupe_daemon::protocol::Update;

use crate::args::Format;
use crate::console;
use crate::economy;
use crate::error::{CliError, FAILED, INTERRUPTED, STOPPED};
use crate::progress::style::{BAD, PLAIN, WARN, paint, printable};

/// Writes one line of JSON, at once.
pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    console::stdout().write_all(&line)
}

/// Writes an update as a line of `stream-json`.
pub(crate) fn print_event(update: &Update, session_id: &SessionId) -> io::Result<()> {
    let mut event = json!(update);
    event["session_id"] = json!(session_id);
    print_json(&event)
}

/// Prints the answer or the result object, and gives the exit code.
pub(crate) fn finish(
    result: &RunResult,
    kept: Option<&KeptWork>,
    format: Format,
) -> Result<ExitCode, CliError> {
    let code = exit_code(&result.outcome);
    // A program reads this, so it gets JSON with no fence or words around it.
    let answer =
        &result.structured.as_ref().map_or_else(|| result.answer.clone(), Value::to_string);
    let printed = match format {
        Format::Text if answer.is_empty() || code == FAILED => Ok(()),
        Format::Text if io::stdout().is_terminal() => {
            writeln!(console::stdout(), "{}", printable(answer))
        }
        Format::Text => writeln!(console::stdout(), "{answer}"),
        Format::Json | Format::StreamJson => {
            let mut object = result_json(&result.outcome, answer, result.tally, kept);
            object["session_id"] = json!(result.session_id);
            object["duration_ms"] = json!(result.duration.as_millis() as u64);
            object["structured_output"] = json!(result.structured);
            object["files_changed"] = json!(result.files_changed);
            object["refused"] = refused_json(&result.refused);
            if result.is_suspended {
                object["stop_reason"] = json!("suspended");
            }
            object["todos"] = json!(result.todos);
            object["context"] = economy::context_json(&result.context);
            print_json(&object)
        }
    };
    ignore_closed_pipe(printed).map(|()| code.into())
}

pub(crate) fn exit_code(outcome: &Outcome) -> u8 {
    match outcome {
        Outcome::Done => 0,
        Outcome::Stopped { reason: StopReason::Interrupted, .. } => INTERRUPTED,
        Outcome::Stopped { .. } => STOPPED,
        _ => FAILED,
    }
}

/// Reports an error that kept a run from beginning, or from giving a result.
pub(crate) fn fail(error: &CliError, format: Format) -> ExitCode {
    let message = error.to_string();
    let _ = writeln!(console::stderr(), "{} {}", paint(BAD, "error:"), printable(&message));
    if format != Format::Text {
        let _ = print_json(&result_json(&Outcome::Failed { message }, "", Tally::default(), None));
    }
    error.exit_code().into()
}

pub(crate) fn warn(message: impl Display) {
    let _ = writeln!(console::stderr(), "{} {}", paint(WARN, "warning:"), paint(PLAIN, message));
}

/// A reader that has had enough, such as `head`, is no failure.
pub(crate) fn ignore_closed_pipe(written: io::Result<()>) -> Result<(), CliError> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) if console::was_interrupted(&error) => Err(CliError::Interrupted),
        written => written.map_err(CliError::io("cannot write the output")),
    }
}

/// A result object, with every field that it ever has.
pub(crate) fn result_json(
    outcome: &Outcome,
    answer: &str,
    tally: Tally,
    kept: Option<&KeptWork>,
) -> Value {
    let (subtype, reason, message) = match outcome {
        Outcome::Done => ("success", None, None),
        Outcome::Stopped { reason, message } => ("stopped", Some(reason), Some(message.as_str())),
        Outcome::Failed { message } => ("error", None, Some(message.as_str())),
        _ => ("error", None, None),
    };
    json!({
        "type": "result",
        "subtype": subtype,
        "is_error": subtype != "success",
        "result": message.filter(|_| subtype == "error" || answer.is_empty()).unwrap_or(answer),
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
        "worktree": kept.and_then(KeptWork::folder).map(Path::to_string_lossy),
        "uncommitted": kept.and_then(|kept| kept.uncommitted.as_ref()),
        "worktree_notes": kept.map_or(&[][..], |kept| &kept.notes),
        "cost_usd": dollars(&tally),
        "usage": tally.usage,
        "cache": economy::cache_json(&tally),
        "context": null,
    })
}

/// Where the work of a worktree is, for people. Each line comes with whether it is a warning.
pub(crate) fn kept_work_lines(kept: &KeptWork) -> Vec<(bool, String)> {
    let KeptWork { branch, uncommitted, notes, .. } = kept;
    let place =
        kept.folder().map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
    let mut lines = vec![(false, format!("The work is on branch {branch}{place}"))];
    lines.push(match uncommitted {
        Some(why) => (true, format!("Some of it is not committed, and only in that folder: {why}")),
        None => (false, format!("To take it: git merge {branch}")),
    });
    lines.extend(notes.iter().map(|note| (true, format!("Note: {note}"))));
    lines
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

pub(crate) fn dollars(tally: &Tally) -> Option<f64> {
    tally.cost_usd.map(rounded)
}

/// A sum of floats has noise in its last digits.
pub(crate) fn rounded(sum: f64) -> f64 {
    (sum * 1e10).round() / 1e10
}
