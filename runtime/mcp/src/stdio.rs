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
use troupe_core::Secrets;
use troupe_core::text::{
    Clip, {self},
};
use troupe_process::deadline::timeout;
use troupe_tools::{Machine, ServerProcess};

use crate::Failure;
use crate::config::Local;

/// From the first sign of a server's end, how long to wait for its last output and its exit code.
const DRAIN: Duration = Duration::from_millis(500);
/// How much of its stderr is quoted.
const TAIL_CHARS: usize = 600;

/// A server's stdin and stdout. Dropping them ends it.
///
/// rmcp skips a line that is not JSON, but answers one that is, such as a structured log line, with an
/// error. The server may log that in turn. So the half that reads has nowhere to write.
pub(crate) struct Pipes {
    reading: AsyncRwTransport<RoleClient, ChildStdout, Sink>,
    writing: AsyncRwTransport<RoleClient, Empty, ChildStdin>,
    open: Option<DropGuard>,
}

/// What can be told of a server's process.
pub(crate) struct Vitals {
    stderr: Mutex<Clip>,
    secrets: Secrets,
    /// Cancelled once its pipes are of no more use.
    closed: CancellationToken,
    end: SetOnce<Option<ExitStatus>>,
}

pub(crate) async fn start(
    local: &Local,
    machine: &Machine,
) -> Result<(Pipes, Arc<Vitals>), Failure> {
    let mut command = Command::new(&local.command);
    command.args(&local.args).current_dir(&local.cwd);
    let (process, (stdin, stdout, stderr)) =
        ServerProcess::spawn(machine, command, &local.env).await.map_err(|error| {
            Failure::Unreachable(match local.cwd.is_dir() {
                true => format!("cannot run `{}`: {error}", local.command),
                false => format!("its folder {} does not exist", local.cwd.display()),
            })
        })?;
    let vitals = Arc::new(Vitals {
        stderr: Clip::new(4 * TAIL_CHARS).into(),
        secrets: machine.secrets.clone(),
        closed: CancellationToken::new(),
        end: SetOnce::new(),
    });
    tokio::spawn(attend(process, stderr, vitals.clone()));
    let pipes = Pipes {
        reading: AsyncRwTransport::new(stdout, tokio::io::sink()),
        writing: AsyncRwTransport::new(tokio::io::empty(), stdin),
        open: Some(vitals.closed.clone().drop_guard()),
    };
    Ok((pipes, vitals))
}

/// Drains the process's stderr until it exits or its pipes close, and then clears it away.
async fn attend(mut process: ServerProcess, stderr: ChildStderr, vitals: Arc<Vitals>) {
    let (mut draining, mut status) = (tokio::spawn(vitals.clone().drain(stderr)), None);
    vitals.closed.run_until_cancelled(process.wait()).await;
    let _ = timeout(DRAIN, async {
        status = process.wait().await.ok();
        tokio::join!(vitals.closed.cancelled(), &mut draining)
    })
    .await;
    let _ = vitals.end.set(status);
    process.stop().await;
    draining.abort();
}

impl Vitals {
    async fn drain(self: Arc<Self>, mut stderr: ChildStderr) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            self.stderr.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..count]);
        }
    }

    /// Ends the process, if a broken pipe has not, and says how it ended.
    pub(crate) async fn dismiss(&self) -> Failure {
        self.closed.cancel();
        self.ended().await
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.end.initialized()
    }

    /// Waits for the process to end, and says how it did.
    pub(crate) async fn ended(&self) -> Failure {
        let how = match self.end.wait().await {
            Some(status) => format!("it ended ({status})"),
            None => "it closed its output".into(),
        };
        Failure::Ended(how + &self.last_words())
    }

    /// The end of its stderr, as the end of a sentence.
    pub(crate) fn last_words(&self) -> String {
        // More is masked than is quoted, so that no secret is cut in two first.
        let mut words =
            self.stderr.lock().unwrap_or_else(PoisonError::into_inner).peek(4 * TAIL_CHARS);
        self.secrets.mask(&mut words);
        match text::tail(words.trim(), TAIL_CHARS) {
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
        self.writing.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.reading.receive().await;
        self.open.take_if(|_| message.is_none());
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.open = None;
        self.writing.close().await
    }
}
