//! The prompt: from the command line, a file or stdin, with whatever is piped beside it.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use troupe_actors::{Schema, text};

use crate::args::Exec;
use crate::error::CliError;
use crate::output::warn;

/// About the largest window's worth of tokens.
pub(crate) const MAX_BYTES: usize = 4 << 20;
/// A parent process may leave a pipe open and never write to it.
const FIRST_BYTE_WAIT: Duration = Duration::from_secs(2);
const NEXT_BYTE_WAIT: Duration = Duration::from_secs(5);

/// Gives nothing where the session's interrupted run is to be finished instead.
pub(crate) fn prompt(exec: &Exec) -> Result<Option<String>, CliError> {
    let prompt = given(exec)?;
    let takes_up = exec.session_id.is_some() || exec.continue_latest;
    match prompt.trim().is_empty() {
        true if takes_up && exec.prompt.is_none() && exec.file.is_none() => Ok(None),
        true => Err(CliError::Usage(
            "the prompt is empty; give it as an argument, with -f FILE, or on stdin".into(),
        )),
        false => Ok(Some(prompt)),
    }
}

/// The prompt as it is given, which may be not at all.
pub(crate) fn given(exec: &Exec) -> Result<String, CliError> {
    let is_terminal = io::stdin().is_terminal();
    match (exec.prompt.as_deref(), &exec.file) {
        (None, None) if exec.session_id.is_some() || is_terminal => Ok(String::new()),
        (None | Some("-"), None) => read(io::stdin(), "stdin"),
        (_, Some(path)) => with_attachment(read_file(path)?, is_terminal),
        (Some(prompt), None) => with_attachment(prompt.into(), is_terminal),
    }
}

/// The schema in the file called `given`, or `given` itself if that is JSON.
pub(crate) fn schema(given: &str) -> Result<Schema, CliError> {
    let is_inline = given.trim_start().starts_with('{');
    let (name, text) =
        if is_inline { ("", given.into()) } else { (given, read_file(given.as_ref())?) };
    text.parse().map_err(|error| {
        CliError::Usage(format!("{}: {error}", format!("--output-schema {name}").trim_end()))
    })
}

fn with_attachment(prompt: String, is_terminal: bool) -> Result<String, CliError> {
    let piped =
        if is_terminal { String::new() } else { read(Impatient(FIRST_BYTE_WAIT), "stdin")? };
    Ok(if piped.is_empty() { prompt } else { format!("{prompt}\n\n<stdin>\n{piped}\n</stdin>") })
}

fn read_file(path: &Path) -> Result<String, CliError> {
    let name = path.display().to_string();
    read(File::open(path).map_err(|error| unreadable(&name, &error))?, &name)
}

fn read(source: impl Read, name: &str) -> Result<String, CliError> {
    let mut bytes = Vec::new();
    let read = source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| unreadable(name, &error))? > MAX_BYTES {
        return Err(CliError::Usage(format!(
            "{name} is over the prompt's limit of {} MiB; put it in a file and name that in the prompt",
            MAX_BYTES >> 20
        )));
    }
    Ok(text::decode(&bytes).replace("\r\n", "\n").trim_end().to_owned())
}

fn unreadable(name: &str, error: &io::Error) -> CliError {
    CliError::Usage(format!("cannot read {name}: {error}"))
}

/// Stdin, which is taken to have ended when it is idle for this long.
struct Impatient(Duration);

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (stdin, wait) = (io::stdin(), std::mem::replace(&mut self.0, NEXT_BYTE_WAIT));
        let timeout = Timespec::try_from(wait).map_err(io::Error::other)?;
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&timeout))? == 0 {
            warn(format_args!(
                "stdin was idle for {wait:?}, so the run goes on without the rest of it. Skip this \
                 wait with `< /dev/null`; to wait for a slow command, pipe in the prompt too"
            ));
            return Ok(0);
        }
        Ok(rustix::io::read(&stdin, buffer)?)
    }
}
