//! The process of an MCP server that talks over its standard streams.

use std::io;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use troupe_process::deadline::timeout;
use troupe_process::resources::retry;
use troupe_process::{PreExec, ProcessTree};

use crate::commands::{NON_INTERACTIVE_VARIABLES, TERMINATION_GRACE};
use crate::host_env::HostEnv;

/// A running server. If dropped without being stopped, the server is left to the reaper, which
/// gives it time to save its work without delaying Troupe's exit.
pub struct ServerProcess {
    child: Child,
    tree: Option<ProcessTree>,
}

/// A server's stdin, stdout and stderr.
pub type ServerPipes = (ChildStdin, ChildStdout, ChildStderr);

impl ServerProcess {
    /// Starts `command` with the machine's environment plus `variables`.
    pub async fn spawn(
        host_env: &HostEnv,
        mut command: Command,
        variables: &[(String, String)],
    ) -> io::Result<(Self, ServerPipes)> {
        command
            .env_clear()
            .envs(&host_env.env)
            .envs(NON_INTERACTIVE_VARIABLES)
            .envs(variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let mut pre_exec = PreExec::default();
        retry(|| pre_exec.start_session(Some(&host_env.reaper))).await?;
        if let Some(limit) = host_env.file_limit {
            pre_exec.limit_open_files(limit);
        }
        pre_exec.attach_to(&mut command);

        let mut child = retry(|| command.spawn()).await?;
        let leader = child.id().and_then(|id| Pid::from_raw(id as i32));
        let tree = Some(ProcessTree::new(leader, host_env.reaper.clone()));
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((Self { child, tree }, (stdin, stdout, stderr)))
            }
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// Waits for the server to exit.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Sends SIGTERM to the server's processes, kills any that remain, and reaps the server.
    pub async fn stop(mut self) {
        if let Some(tree) = &self.tree {
            tree.signal(Signal::TERM);
        }
        let _ = timeout(TERMINATION_GRACE, self.child.wait()).await;

        // Dropping the tree kills whatever is left.
        self.tree = None;
        let _ = timeout(TERMINATION_GRACE, self.child.wait()).await;
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        if let Some(tree) = self.tree.take() {
            tree.disown();
        }
    }
}
