//! A program that serves tools on its standard streams, and ends with the runtime.

use std::io;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use troupe_process::{PreExec, ProcessTree};

use crate::Machine;
use crate::deadline::timeout;
use crate::process::{GRACE, UNATTENDED};
use crate::resources::retry;

/// A running server. One that is dropped without being stopped is left to the reaper, which gives it
/// time to save its work and so holds up no exit.
pub struct ServerProcess {
    child: Child,
    tree: Option<ProcessTree>,
}

/// A server's stdin, stdout and stderr.
pub type ServerPipes = (ChildStdin, ChildStdout, ChildStderr);

impl ServerProcess {
    /// Starts `command` with the environment of commands, and `variables` on top.
    pub async fn spawn(
        machine: &Machine,
        mut command: Command,
        variables: &[(String, String)],
    ) -> io::Result<(Self, ServerPipes)> {
        command.env_clear().envs(&machine.env).envs(UNATTENDED).envs(variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut pre_exec = PreExec::default();
        retry(|| pre_exec.leave_terminal(Some(&machine.reaper))).await?;
        machine.file_limit.iter().for_each(|limit| pre_exec.limit_open_files(*limit));
        pre_exec.attach_to(&mut command);
        let mut child = retry(|| command.spawn()).await?;
        let leader = child.id().and_then(|id| Pid::from_raw(id as i32));
        let tree = Some(ProcessTree::new(leader, machine.reaper.clone()));
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((Self { child, tree }, (stdin, stdout, stderr)))
            }
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// Waits for it to exit.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks it and all that it started to end, kills what is left, and reaps it.
    pub async fn stop(mut self) {
        self.tree.iter().for_each(|tree| tree.signal(Signal::TERM));
        let _ = timeout(GRACE, self.child.wait()).await;
        self.tree = None;
        let _ = timeout(GRACE, self.child.wait()).await;
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.tree.take().into_iter().for_each(ProcessTree::disown);
    }
}
