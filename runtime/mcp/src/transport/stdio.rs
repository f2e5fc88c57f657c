//! A server that is a child process.

use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncReadExt, Empty, Sink};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::SetOnce;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;
use troupe_core::Secrets;
use troupe_core::text::{self, ClipBuffer};
use troupe_process::deadline::timeout;
use troupe_tools::{HostEnv, ServerProcess};

use crate::McpError;
use crate::config::StdioConfig;

/// How long to wait for a server's last output and exit status, once it has begun to exit.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
/// How much of a server's stderr is quoted.
const TAIL_CHARS: usize = 600;

/// A server's stdin and stdout. Dropping the pipes stops the server.
///
/// rmcp skips a line that is not JSON, but answers other JSON, such as a structured log line, with
/// an error. The server may log that error in turn, without end. So the reader writes to a sink.
pub(crate) struct Pipes {
    reader: AsyncRwTransport<RoleClient, ChildStdout, Sink>,
    writer: AsyncRwTransport<RoleClient, Empty, ChildStdin>,
    close_guard: Option<DropGuard>,
}

/// The exit status and the stderr of a server's process.
pub(crate) struct ProcessStatus {
    stderr: Mutex<ClipBuffer>,
    secrets: Secrets,
    /// Cancelled once the pipes are closed.
    closed: CancellationToken,
    exit: SetOnce<Option<ExitStatus>>,
}

/// Starts the server's program.
pub(crate) async fn start(
    local: &StdioConfig,
    host_env: &HostEnv,
) -> Result<(Pipes, Arc<ProcessStatus>), McpError> {
    let mut command = Command::new(&local.command);
    command.args(&local.args).current_dir(&local.cwd);
    let (child, (stdin, stdout, stderr)) =
        ServerProcess::spawn(host_env, command, &local.env).await.map_err(|error| {
            McpError::Unreachable(if local.cwd.is_dir() {
                format!("cannot run `{}`: {error}", local.command)
            } else {
                format!("its folder {} does not exist", local.cwd.display())
            })
        })?;

    let process = Arc::new(ProcessStatus {
        stderr: ClipBuffer::new(4 * TAIL_CHARS).into(),
        secrets: host_env.secrets.clone(),
        closed: CancellationToken::new(),
        exit: SetOnce::new(),
    });
    tokio::spawn(monitor_process(child, stderr, process.clone()).in_current_span());

    let pipes = Pipes {
        reader: AsyncRwTransport::new(stdout, tokio::io::sink()),
        writer: AsyncRwTransport::new(tokio::io::empty(), stdin),
        close_guard: Some(process.closed.clone().drop_guard()),
    };
    Ok((pipes, process))
}

/// Drains the process's stderr until it exits or its pipes close, and then stops it.
async fn monitor_process(
    mut child: ServerProcess,
    stderr: ChildStderr,
    process: Arc<ProcessStatus>,
) {
    let mut drain_task = tokio::spawn(process.clone().drain(stderr));
    process.closed.run_until_cancelled(child.wait()).await;

    let mut status = None;
    let _ = timeout(DRAIN_TIMEOUT, async {
        status = child.wait().await.ok();
        tokio::join!(process.closed.cancelled(), &mut drain_task)
    })
    .await;

    tracing::debug!(?status, "MCP server process ended");
    let _ = process.exit.set(status);
    child.stop().await;
    drain_task.abort();
}

impl ProcessStatus {
    async fn drain(self: Arc<Self>, mut stderr: ChildStderr) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            self.stderr.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..count]);
        }
    }

    /// Stops the process if it is still running, and reports how it ended.
    pub(crate) async fn stop(&self) -> McpError {
        self.closed.cancel();
        self.wait_for_exit().await
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.exit.initialized()
    }

    /// Waits for the process to end, and reports how it ended.
    pub(crate) async fn wait_for_exit(&self) -> McpError {
        let message = match self.exit.wait().await {
            Some(status) => format!("it ended ({status})"),
            None => "it closed its output".into(),
        };
        McpError::Closed(message + &self.stderr_tail())
    }

    /// The end of the process's stderr, with secrets masked, as a suffix for an error message.
    pub(crate) fn stderr_tail(&self) -> String {
        // More is masked than is quoted, so that no secret is cut in two first.
        let mut stderr =
            self.stderr.lock().unwrap_or_else(PoisonError::into_inner).last_chars(4 * TAIL_CHARS);
        self.secrets.mask(&mut stderr);
        match text::tail(stderr.trim(), TAIL_CHARS) {
            "" => String::new(),
            tail => format!("; its stderr ends: {tail}"),
        }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.writer.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.reader.receive().await;
        if message.is_none() {
            self.close_guard = None;
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.close_guard = None;
        self.writer.close().await
    }
}
