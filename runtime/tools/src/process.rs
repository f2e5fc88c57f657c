//! A shell command in a session of its own, from its start to the end of all that it started.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use troupe_core::Secrets;
use troupe_process::{Child, Mechanism, MemoryLimit, ProcessTree, Program, open_pipe};

use crate::deadline::timeout;
use crate::sandboxing::{CommandLimits, CommitSigner};
use crate::secrets::CommandEnvironment;
use crate::{Capture, Machine};

/// How long to read on once the shell has exited, if something it started holds the pipe open.
const DRAIN: Duration = Duration::from_millis(50);
/// From asking processes to end to killing it.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// Nobody is there to answer an editor, a pager or a prompt.
pub(crate) const UNATTENDED: [(&str, &str); 12] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// A command, and how it starts.
pub(crate) struct Launch<'a> {
    pub(crate) script: &'a str,
    pub(crate) folder: &'a Path,
    pub(crate) environment: CommandEnvironment<'a>,
    /// What it gets beside that.
    pub(crate) variables: &'a [(String, String)],
    pub(crate) limits: CommandLimits,
    /// Its stdin, which is otherwise empty.
    pub(crate) input: Option<File>,
}

/// Where a command's output goes.
#[derive(Clone)]
pub(crate) enum Sinks {
    /// One stream, in the order written.
    Merged(Capture),
    Apart {
        stdout: Capture,
        stderr: Capture,
    },
}

/// A running command. Dropping it kills all that it started.
pub(crate) struct Process {
    tree: ProcessTree,
    child: Child,
    pipes: Vec<Pipe>,
    _signer: Option<CommitSigner>,
}

impl Process {
    pub(crate) fn spawn(machine: &Machine, launch: Launch<'_>, sinks: Sinks) -> io::Result<Self> {
        let Launch { script, folder, environment, variables, limits, input } = launch;
        let mut pipes = Vec::new();
        let mut open = |capture| {
            let (reader, writer) = open_pipe()?;
            pipes.push(Pipe {
                reader,
                capture,
                secrets: machine.secrets.clone(),
                held: Vec::new(),
                open: true,
            });
            io::Result::Ok(writer)
        };
        let (stdout, stderr) = match sinks {
            Sinks::Merged(both) => {
                open(both).and_then(|writer| Ok((writer.try_clone()?, writer)))?
            }
            Sinks::Apart { stdout, stderr } => (open(stdout)?, open(stderr)?),
        };
        let mut shell = Program::new(&machine.shell, folder);
        shell.arg("-c").arg(script);
        shell.envs(environment).envs(UNATTENDED).envs(variables.iter().cloned());
        let mechanism = limits.confined.as_ref().map(|confined| confined.sandbox.mechanism());
        // In a PID namespace the kernel does the reaper's work.
        let reaper = (mechanism != Some(Mechanism::Namespaces)).then_some(&*machine.reaper);
        shell.pre_exec.leave_terminal(reaper)?;
        shell.pre_exec.yield_memory_first();
        machine.file_limit.iter().for_each(|limit| shell.pre_exec.limit_open_files(*limit));
        let memory_limit = limits
            .memory
            .filter(|_| MemoryLimit::IS_SUPPORTED)
            .map(MemoryLimit::new)
            .transpose()?;
        let streams = [input.map(Into::into), Some(stdout), Some(stderr)];
        let (child, sandbox, signer) = match limits.confined {
            Some(confined) => {
                shell.envs(confined.variables);
                let child = confined.sandbox.start(shell, confined.policy, streams)?;
                (child, Some(confined.sandbox), confined.signer)
            }
            None => (shell.start(streams)?, None, None),
        };
        memory_limit.iter().zip(child.id()).for_each(|(limit, leader)| limit.watch(leader));
        let mut tree = ProcessTree::new(child.id(), machine.reaper.clone());
        tree.sandbox = sandbox;
        tree.memory_limit = memory_limit;
        Ok(Self { tree, child, pipes, _signer: signer })
    }

    /// Whether it was killed for using more than `confinement.memory`.
    pub(crate) fn exceeded_memory(&self) -> bool {
        self.tree.memory_limit.as_ref().is_some_and(MemoryLimit::was_exceeded)
    }

    /// What may outlive its shell: its processes, and the pipes that are still open.
    pub(crate) fn into_remains(self) -> (ProcessTree, Vec<pipe::Receiver>) {
        let open = self.pipes.into_iter().filter(|pipe| pipe.open);
        (self.tree, open.map(|pipe| pipe.reader).collect())
    }

    /// Reads output until the shell exits, and gives its exit code as a shell would.
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        let status = {
            let mut reading = std::pin::pin!(read_to_end(&mut self.pipes));
            tokio::select! {
                status = self.child.wait() => {
                    let _ = timeout(DRAIN, reading).await;
                    status
                }
                () = &mut reading => self.child.wait().await,
            }
        }?;
        self.pipes.iter_mut().for_each(Pipe::flush);
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    /// Gives its exit code, or else stops it once `time` is up. All that it started ends with it.
    pub(crate) async fn finish(mut self, time: Duration) -> Option<io::Result<i32>> {
        let ended = timeout(time, self.wait()).await.ok();
        if ended.is_none() {
            self.stop().await;
        } else if self.exceeded_memory() {
            return Some(Err(io::Error::other(
                "it was killed for using more than confinement.memory",
            )));
        }
        ended
    }

    /// Asks all its processes to end, kills what is left, and reaps the shell.
    pub(crate) async fn stop(mut self) {
        self.tree.signal(Signal::TERM);
        let ended = async { tokio::join!(read_to_end(&mut self.pipes), self.child.wait()) };
        let _ = timeout(GRACE, ended).await;
        self.tree.signal(Signal::KILL);
        let _ = timeout(GRACE, self.child.wait()).await;
        self.pipes.iter_mut().for_each(Pipe::flush);
    }
}

struct Pipe {
    reader: pipe::Receiver,
    capture: Capture,
    secrets: Secrets,
    /// What has been read, and may be the start of a secret.
    held: Vec<u8>,
    open: bool,
}

impl Pipe {
    fn flush(&mut self) {
        self.capture.push(&std::mem::take(&mut self.held));
    }
}

async fn read_to_end(pipes: &mut [Pipe]) {
    let read = pipes.iter_mut().map(|Pipe { reader, capture, secrets, held, open }| async {
        held.reserve(64 * 1024);
        while let Ok(1..) = reader.read_buf(held).await {
            secrets.mask_stream(held, |bytes| capture.push(bytes));
            // A pipe that is never empty must not hold off a timeout or an interrupt.
            tokio::task::yield_now().await;
        }
        *open = false;
    });
    futures_util::future::join_all(read).await;
}
