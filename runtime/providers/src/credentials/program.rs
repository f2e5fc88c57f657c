//! Runs a program that prints a credential.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Output;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use troupe_core::text;
use troupe_process::{ProcessTree, Program, Reaper, deadline, find_program, open_pipe, resources};

use super::{FetchError, MAX_INPUT_BYTES, SourceContext};

/// Explains why a program that the user's shell finds may not be found.
pub(super) const SEARCH_NOTE: &str = "folders that agents can write are not searched";
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);
/// How long output is read after the exit. A process that the program started may keep a pipe open.
const DRAIN_TIME: Duration = Duration::from_millis(250);
const MAX_STDERR_CHARS: usize = 300;

/// Prepares the program at `path`, with the runtime's environment. It runs in the user's home, and
/// searches no folder that agents can write, so that no project can supply a file that it loads.
pub(super) fn prepare(context: &SourceContext, path: &Path) -> Program {
    let mut program = Program::new(path, working_folder(context));
    program.envs(&environment(context));
    program
}

/// Prepares the program called `name`, if it is on the runtime's `PATH` where no agent can write.
pub(super) fn find(context: &SourceContext, name: &str) -> Option<Program> {
    let search_path = context.env.var("PATH")?;
    let mut found = search_path.split(':').filter_map(|folder| find_program(folder.as_ref(), name));
    let path = found.find(|path| !context.writable_folders.contains(path))?;
    Some(prepare(context, &path))
}

fn working_folder(context: &SourceContext) -> &Path {
    let home = context.env.var("HOME").map(Path::new);
    home.filter(|home| home.is_absolute() && home.is_dir()).unwrap_or(Path::new("/"))
}

fn environment(context: &SourceContext) -> BTreeMap<String, String> {
    let mut env = context.env.0.clone();
    context.writable_folders.remove_from(&mut env, working_folder(context));
    env
}

/// Runs a cloud's own command-line tool, and returns what it printed.
pub(super) async fn run_tool(
    context: &SourceContext,
    program: Program,
) -> Result<Vec<u8>, FetchError> {
    let output = run(program, TIME_LIMIT).await?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let mut stderr = text::decode(&output.stderr).into_owned();
    context.secrets.mask(&mut stderr);
    Err(exit_error(&output, &stderr))
}

/// The error for a program that failed. `stderr` must be free of secrets.
pub(super) fn exit_error(output: &Output, stderr: &str) -> FetchError {
    let stderr = Vec::from_iter(stderr.split_whitespace()).join(" ").replace(char::is_control, "");
    FetchError::new(match text::tail(&stderr, MAX_STDERR_CHARS) {
        "" => format!("it failed ({})", output.status),
        stderr => format!("it failed ({}): {stderr}", output.status),
    })
}

/// Runs `program` without a terminal. What it leaves running is killed, unless that has made itself a daemon.
pub(super) async fn run(program: Program, time_limit: Duration) -> Result<Output, FetchError> {
    match deadline::timeout(time_limit, capture(program)).await {
        Ok(result) => result.map_err(|error| FetchError::new(error.to_string())),
        Err(_) => {
            let limit = humantime::format_duration(time_limit);
            Err(FetchError::new(format!("it did not end within {limit}")))
        }
    }
}

async fn capture(mut program: Program) -> io::Result<Output> {
    let reaper = Arc::new(Reaper::default());
    program.pre_exec.start_session(Some(&reaper))?;
    let (mut child, stdout_pipe, stderr_pipe) = resources::retry(|| {
        let (stdout, to_stdout) = open_pipe()?;
        let (stderr, to_stderr) = open_pipe()?;
        let child = program.clone().start([None, Some(to_stdout), Some(to_stderr)])?;
        Ok((child, stdout, stderr))
    })
    .await?;
    let _tree = ProcessTree::new(child.id(), reaper);

    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let reading =
        async { tokio::try_join!(read(stdout_pipe, &mut stdout), read(stderr_pipe, &mut stderr)) };
    let exited = async {
        let _ = child.wait().await;
        deadline::sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        biased;
        read = reading => drop(read?),
        () = exited => {}
    }
    let status = child.wait().await?;
    Ok(Output { status, stdout, stderr })
}

async fn read(mut pipe: pipe::Receiver, bytes: &mut Vec<u8>) -> io::Result<()> {
    while pipe.read_buf(bytes).await? > 0 {
        if bytes.len() > MAX_INPUT_BYTES {
            return Err(io::Error::other("it printed more than 64 KiB"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_hangs_is_given_up() {
        let mut shell = Program::new("/bin/sh".as_ref(), "/".as_ref());
        shell.args(["-c", "echo key; exec /bin/sleep 600"]);
        let error = run(shell, Duration::from_millis(100)).await.unwrap_err();
        assert_eq!(error.message, "it did not end within 100ms");
    }
}
