//! Printing lines of text and of JSON.

use std::fmt::Display;
use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;
use troupe_actors::SessionId;
use troupe_daemon::protocol::Update;

use super::console;
use super::style::{PLAIN, WARN, paint, printable};
use crate::error::CliError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum OutputFormat {
    /// For people
    Text,
    /// One JSON value
    Json,
    /// One JSON object a line
    StreamJson,
}

/// Prints `text` and a newline to stdout, with its control characters replaced.
pub(crate) fn print_line(text: &str) -> Result<(), CliError> {
    ignore_closed_pipe(writeln!(console::stdout(), "{}", printable(text)))
}

/// Prints `text` to stdout, with no newline added. Any untrusted part must have gone through
/// [`paint`] or [`printable`].
pub(crate) fn print_styled(text: &str) -> Result<(), CliError> {
    ignore_closed_pipe(console::styled_stdout().write_all(text.as_bytes()))
}

/// Prints one line of JSON to stdout, in one write.
pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    console::stdout().write_all(&line)
}

/// Prints an update as a line of `stream-json`.
pub(crate) fn print_update(update: &Update, session_id: &SessionId) -> io::Result<()> {
    let mut object = json!(update);
    object["session_id"] = json!(session_id);
    print_json(&object)
}

/// Prints a line, which may be styled, to stderr. There is nowhere to report a failure.
pub(crate) fn print_stderr_line(line: impl Display) {
    let _ = writeln!(console::stderr(), "{line}");
}

pub(crate) fn warn(message: impl Display) {
    print_stderr_line(format_args!("{} {}", paint(WARN, "warning:"), paint(PLAIN, message)));
}

/// Converts the result of a write. A reader that stops early, such as `head`, is not a failure.
pub(crate) fn ignore_closed_pipe(written: io::Result<()>) -> Result<(), CliError> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) if console::was_interrupted(&error) => Err(CliError::Interrupted),
        written => written.map_err(CliError::io("cannot write the output")),
    }
}
