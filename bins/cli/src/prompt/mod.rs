//! Reading the prompt: from the command line, a file or stdin, with any input that is piped in.

mod late_input;
mod stdin;
mod writers;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

pub(crate) use late_input::LateInput;
use troupe_actors::{Schema, text};

use self::stdin::{InputNeed, Stdin};
use crate::error::CliError;
use crate::output::warn;

/// About as much text as the largest context window holds.
pub(crate) const MAX_PROMPT_BYTES: usize = 4 << 20;
const STDIN_STILL_OPEN: &str = "\n(Stdin has not been closed, so this may not be all of it.)";

/// Where the command line says that the prompt is.
pub(crate) enum PromptSource<'a> {
    Argument(&'a str),
    File(&'a Path),
    /// Stdin, which is read to its end.
    Stdin,
    /// Stdin, but only if some process seems to be writing to it.
    OptionalStdin,
    None,
}

/// The prompt, with any piped input attached. It may be empty.
#[derive(Default)]
pub(crate) struct GivenPrompt {
    pub(crate) text: String,
    /// Whether stdin was left open, so that more input may still arrive.
    pub(crate) is_stdin_open: bool,
}

pub(crate) fn read(source: PromptSource<'_>) -> Result<GivenPrompt, CliError> {
    let mut text = match source {
        PromptSource::None => return Ok(GivenPrompt::default()),
        PromptSource::Stdin => return read_stdin(InputNeed::Required),
        PromptSource::OptionalStdin => return read_stdin(InputNeed::Optional),
        PromptSource::File(path) => read_file(path)?,
        PromptSource::Argument(text) => text.into(),
    };
    if io::stdin().is_terminal() {
        return Ok(GivenPrompt { text, is_stdin_open: false });
    }

    let piped = read_stdin(InputNeed::Optional)?;
    if !piped.text.is_empty() {
        text += &format!("\n\n{}", wrap_in_stdin_tags(&piped.text));
        if piped.is_stdin_open {
            text += STDIN_STILL_OPEN;
        }
    }
    Ok(GivenPrompt { text, is_stdin_open: piped.is_stdin_open })
}

/// Reads the value of `--output-schema`, which is either JSON or the name of a file.
pub(crate) fn read_schema(value: &str) -> Result<Schema, CliError> {
    let (label, json) = if value.trim_start().starts_with('{') {
        ("--output-schema".into(), value.into())
    } else {
        (format!("--output-schema {value}"), read_file(value.as_ref())?)
    };
    json.parse().map_err(|error| CliError::usage(format!("{label}: {error}")))
}

fn wrap_in_stdin_tags(piped: &str) -> String {
    format!("<stdin>\n{piped}\n</stdin>")
}

fn read_stdin(need: InputNeed) -> Result<GivenPrompt, CliError> {
    let mut stdin = Stdin::default();
    stdin.read_all(need).map_err(|error| read_error("stdin", &error))?;
    let is_stdin_open = stdin.is_open();
    if is_stdin_open {
        warn(
            "stdin was idle but not closed, so the run starts without waiting for more. Skip this \
             check with `< /dev/null`; to have it wait, pipe in the prompt too",
        );
    }
    Ok(GivenPrompt { text: decode(&stdin.take_bytes(), "stdin")?, is_stdin_open })
}

fn read_file(path: &Path) -> Result<String, CliError> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| read_error(&name, &error))?;
    decode(&bytes, &name)
}

/// `name` says where the bytes came from, for the error about too many.
fn decode(bytes: &[u8], name: &str) -> Result<String, CliError> {
    if bytes.len() > MAX_PROMPT_BYTES {
        return Err(CliError::usage(format!(
            "{name} is over the prompt's limit of {} MiB; put it in a file and name that in the prompt",
            MAX_PROMPT_BYTES >> 20
        )));
    }
    Ok(text::decode(bytes).replace("\r\n", "\n").trim_end().to_owned())
}

fn read_error(name: &str, error: &io::Error) -> CliError {
    CliError::usage(format!("cannot read {name}: {error}"))
}
