//! Runs a program and collects its output.

use std::fs::File;
use std::io;
use std::process::Output;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{Program, open_pipe};
use crate::deadline::timeout;
use crate::resources::retry;

/// Runs `program` to its end, and fails if that takes longer than `time_limit`. Each output pipe is
/// closed once it has delivered `max_bytes`.
pub async fn run_and_capture(
    program: Program,
    input: Option<File>,
    max_bytes: u64,
    time_limit: Duration,
) -> io::Result<Output> {
    let (mut child, stdout, stderr) = retry(|| {
        let (stdout, to_stdout) = open_pipe()?;
        let (stderr, to_stderr) = open_pipe()?;
        let stdin = input.as_ref().map(File::try_clone).transpose()?.map(Into::into);
        let child = program.clone().start([stdin, Some(to_stdout), Some(to_stderr)])?;
        Ok((child, stdout, stderr))
    })
    .await?;

    let read = async |pipe: pipe::Receiver| {
        let mut bytes = Vec::new();
        pipe.take(max_bytes).read_to_end(&mut bytes).await.map(|_| bytes)
    };
    let ended = async { tokio::try_join!(read(stdout), read(stderr), child.wait()) };
    let (stdout, stderr, status) = timeout(time_limit, ended).await??;
    Ok(Output { status, stdout, stderr })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn endless_output_is_cut_at_the_limit() {
        let mut shell = Program::new("/bin/sh".as_ref(), "/".as_ref());
        shell.args(["-c", "while echo line; do :; done"]);
        assert_eq!(
            run_and_capture(shell, None, 1000, Duration::MAX).await.unwrap().stdout.len(),
            1000
        );
    }
}
