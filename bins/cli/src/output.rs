//! What goes to stdout, and how a command's end is told.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};
use troupe_actors::{Outcome, RunResult, SessionId, StopReason, Tally, Update};

use crate::args::Format;
use crate::error::{CliError, FAILED, INTERRUPTED, STOPPED};
use crate::progress::style::{BAD, WARN, paint, printable};

/// Writes one line of JSON, at once.
pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

/// An update as `stream-json` prints it.
pub(crate) fn event_json(update: &Update, session_id: &SessionId) -> Option<Value> {
    let mut event = match update {
        Update::Record(record) => json!(record),
        Update::Text(text) => json!({"type": "text_delta", "text": text}),
        Update::Reasoning(text) => json!({"type": "reasoning_delta", "text": text}),
        _ => return None,
    };
    event["session_id"] = json!(session_id);
    Some(event)
}

/// Prints the answer or the result object, and gives the exit code.
pub(crate) fn finish(result: &RunResult, format: Format) -> Result<ExitCode, CliError> {
    let RunResult { outcome, answer, .. } = result;
    let (subtype, reason, message, code) = match outcome {
        Outcome::Done => ("success", None, None, 0),
        Outcome::Stopped { reason, message } => {
            let code = if *reason == StopReason::Interrupted { INTERRUPTED } else { STOPPED };
            ("stopped", Some(reason), Some(message), code)
        }
        Outcome::Failed { message } => ("error", None, Some(message), FAILED),
        _ => ("error", None, None, FAILED),
    };
    let printed = match format {
        Format::Text if answer.is_empty() || code == FAILED => Ok(()),
        Format::Text if io::stdout().is_terminal() => {
            writeln!(io::stdout(), "{}", printable(answer))
        }
        Format::Text => writeln!(io::stdout(), "{answer}"),
        Format::Json | Format::StreamJson => {
            let text = message.filter(|_| code == FAILED || answer.is_empty()).unwrap_or(answer);
            let mut object = result_json(subtype, text, message.map(String::as_str), result.tally);
            object["session_id"] = json!(result.session_id);
            object["duration_ms"] = json!(result.duration.as_millis() as u64);
            object["stop_reason"] = json!(reason);
            object["files_changed"] = json!(result.files_changed);
            object["todos"] = json!(result.todos);
            print_json(&object)
        }
    };
    ignore_closed_pipe(printed).map(|()| code.into())
}

/// Reports an error that kept a run from beginning, or from giving a result.
pub(crate) fn fail(error: &CliError, format: Format) -> ExitCode {
    let message = error.to_string();
    let _ = writeln!(anstream::stderr(), "{} {}", paint(BAD, "error:"), printable(&message));
    if format != Format::Text {
        let _ = print_json(&result_json("error", &message, Some(&message), Tally::default()));
    }
    error.exit_code().into()
}

pub(crate) fn warn(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{} {message}", paint(WARN, "warning:"));
}

/// A reader that has had enough, such as `head`, is no failure.
pub(crate) fn ignore_closed_pipe(written: io::Result<()>) -> Result<(), CliError> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(CliError::io("cannot write the output")),
    }
}

fn result_json(subtype: &str, text: &str, message: Option<&str>, tally: Tally) -> Value {
    json!({
        "type": "result",
        "subtype": subtype,
        "is_error": subtype != "success",
        "result": text,
        "session_id": null,
        "num_turns": tally.turns,
        "duration_ms": 0,
        "stop_reason": null,
        "message": message,
    "files_changed": [],
    "todos": [],
        // A sum of floats has noise in its last digits.
        "cost_usd": tally.cost_usd.map(|cost| (cost * 1e10).round() / 1e10),
        "usage": tally.usage,
    })
}
