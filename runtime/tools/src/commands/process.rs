//! A shell command in its own process session, together with every process that it starts.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use troupe_core::Secrets;
use troupe_process::deadline::timeout;
use troupe_process::{
    Child, MemoryLimit, ProcessTree, Program, PseudoTerminal, SandboxMechanism, open_pipe,
};

use super::OutputCapture;
use super::confinement::{CommandLimits, CommitSigner};
use super::environment::CommandEnvironment;
use super::terminal::{COLUMNS, ROWS};
use crate::host_env::HostEnv;

/// How long to keep reading after the shell exits, if another process holds the pipe open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);
/// The time between SIGTERM and SIGKILL.
pub(crate) const TERMINATION_GRACE: Duration = Duration::from_secs(1);

/// Keeps programs from waiting for an editor, a pager or a prompt that no user will answer.
pub(crate) const NON_INTERACTIVE_VARIABLES: [(&str, &str); 12] = [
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

/// What differs on a terminal, where the model can use an editor and answer a prompt.
const TERMINAL_VARIABLES: [(&str, &str); 7] = [
    ("EDITOR", "vi"),
    ("VISUAL", "vi"),
    ("GIT_EDITOR", "vi"),
    ("GIT_SEQUENCE_EDITOR", "vi"),
    ("GIT_TERMINAL_PROMPT", "1"),
    ("TERM", "xterm"),
    // Python's newer prompt indents by itself, which breaks code that is indented already.
    ("PYTHON_BASIC_REPL", "1"),
];

/// Everything that is needed to start a command.
pub(crate) struct CommandSpec<'a> {
    pub(crate) script: &'a str,
    pub(crate) folder: &'a Path,
    pub(crate) environment: CommandEnvironment<'a>,
    /// Variables that are added to `environment`.
    pub(crate) variables: &'a [(String, String)],
    pub(crate) limits: CommandLimits,
    /// The command's standard input. `None` gives an empty input.
    pub(crate) stdin: Option<File>,
}

/// Where a command's output goes.
#[derive(Clone)]
pub(crate) enum OutputSinks {
    /// Both streams in one capture, in the order written.
    Merged(OutputCapture),
    Separate {
        stdout: OutputCapture,
        stderr: OutputCapture,
    },
}

/// A running command. Dropping this kills every process that the command started.
pub(crate) struct Process {
    tree: ProcessTree,
    child: Child,
    pipes: Vec<Pipe>,
    has_terminal: bool,
    _signer: Option<CommitSigner>,
}

impl Process {
    pub(crate) fn spawn(
        host_env: &HostEnv,
        mut spec: CommandSpec<'_>,
        sinks: OutputSinks,
    ) -> io::Result<Self> {
        let mut pipes = Vec::new();
        let mut open = |capture| {
            let (reader, writer) = open_pipe()?;
            let secrets = host_env.secrets.clone();
            pipes.push(Pipe { reader, capture, secrets, pending: Vec::new(), is_open: true });
            io::Result::Ok(writer)
        };
        let (stdout, stderr) = match sinks {
            OutputSinks::Merged(capture) => {
                let writer = open(capture)?;
                (writer.try_clone()?, writer)
            }
            OutputSinks::Separate { stdout, stderr } => (open(stdout)?, open(stderr)?),
        };

        let streams = [spec.stdin.take().map(Into::into), Some(stdout), Some(stderr)];
        Ok(Self { pipes, ..Self::start(host_env, spec, streams, false)? })
    }

    /// Starts a command on a new terminal, which the caller must read.
    pub(crate) fn spawn_on_terminal(
        host_env: &HostEnv,
        mut spec: CommandSpec<'_>,
    ) -> io::Result<(Self, PseudoTerminal)> {
        let sandbox = spec.limits.confined.as_ref().map(|confined| &*confined.sandbox);
        let terminal = PseudoTerminal::open(sandbox, COLUMNS, ROWS)?;
        // `/dev/stdout` and the like lead to the terminal's device.
        if let Some(confined) = &mut spec.limits.confined {
            confined.policy.files.writable.push(terminal.path().into());
        }
        Ok((Self::start(host_env, spec, terminal.streams()?, true)?, terminal))
    }

    fn start(
        host_env: &HostEnv,
        spec: CommandSpec<'_>,
        streams: [Option<OwnedFd>; 3],
        has_terminal: bool,
    ) -> io::Result<Self> {
        let CommandSpec { script, folder, environment, variables, limits, .. } = spec;
        let mut shell = shell_program(host_env, folder, &limits)?;
        shell.arg("-c").arg(script);
        shell.envs(environment).envs(NON_INTERACTIVE_VARIABLES);
        if has_terminal {
            shell.pre_exec.take_terminal();
            shell.envs(TERMINAL_VARIABLES).env_remove("COLUMNS").env_remove("LINES");
        }
        shell.envs(variables.iter().cloned());
        let memory_limit = match limits.memory {
            Some(bytes) if MemoryLimit::IS_SUPPORTED => Some(MemoryLimit::new(bytes)?),
            _ => None,
        };

        let (child, sandbox, signer) = match limits.confined {
            Some(confined) => {
                shell.envs(confined.variables);
                let child = confined.sandbox.start(shell, confined.policy, streams)?;
                (child, Some(confined.sandbox), confined.signer)
            }
            None => (shell.start(streams)?, None, None),
        };

        if let Some(limit) = &memory_limit
            && let Some(leader) = child.id()
        {
            limit.watch(leader);
        }
        let mut tree = ProcessTree::new(child.id(), host_env.reaper.clone());
        tree.sandbox = sandbox;
        tree.memory_limit = memory_limit;
        Ok(Self { tree, child, pipes: Vec::new(), has_terminal, _signer: signer })
    }

    /// The id of the session that the command's processes are in.
    pub(crate) fn session(&self) -> Option<Pid> {
        self.tree.session()
    }

    /// Whether the command was killed for using more than `confinement.memory`.
    pub(crate) fn exceeded_memory(&self) -> bool {
        self.tree.memory_limit.as_ref().is_some_and(MemoryLimit::was_exceeded)
    }

    /// Returns what may outlive the shell: the process tree, and the pipes that are still open.
    pub(crate) fn into_orphans(self) -> (ProcessTree, Vec<pipe::Receiver>) {
        let open = self.pipes.into_iter().filter(|pipe| pipe.is_open);
        (self.tree, open.map(|pipe| pipe.reader).collect())
    }

    /// Reads output until the shell exits. Returns the exit code, or 128 plus the signal's number.
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        let status = {
            let mut reading = std::pin::pin!(read_to_end(&mut self.pipes));
            tokio::select! {
                status = self.child.wait() => {
                    let _ = timeout(DRAIN_TIMEOUT, reading).await;
                    status
                }
                () = &mut reading => self.child.wait().await,
            }
        }?;
        self.pipes.iter_mut().for_each(Pipe::flush);
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    /// Waits for the exit code, or stops the command and returns `None` after `limit`. Either way,
    /// every process that the command started is killed.
    pub(crate) async fn wait_with_timeout(mut self, limit: Duration) -> Option<io::Result<i32>> {
        let Ok(exit_code) = timeout(limit, self.wait()).await else {
            self.stop().await;
            return None;
        };
        if self.exceeded_memory() {
            let reason = "it was killed for using more than confinement.memory";
            return Some(Err(io::Error::other(reason)));
        }
        Some(exit_code)
    }

    /// Sends SIGTERM to all the command's processes, then SIGKILL, and reaps the shell.
    pub(crate) async fn stop(mut self) {
        self.tree.signal(Signal::TERM);
        // An interactive shell ignores SIGTERM.
        if self.has_terminal {
            self.tree.signal(Signal::HUP);
        }
        let ended = async { tokio::join!(read_to_end(&mut self.pipes), self.child.wait()) };
        let _ = timeout(TERMINATION_GRACE, ended).await;
        self.tree.signal(Signal::KILL);
        let _ = timeout(TERMINATION_GRACE, self.child.wait()).await;
        self.pipes.iter_mut().for_each(Pipe::flush);
    }
}

/// Prepares the shell to run detached from the terminal, under the machine's limits.
fn shell_program(host_env: &HostEnv, folder: &Path, limits: &CommandLimits) -> io::Result<Program> {
    let mut shell = Program::new(&host_env.shell, folder);
    let mechanism = limits.confined.as_ref().map(|confined| confined.sandbox.mechanism());
    // In a PID namespace the kernel does the reaper's work.
    let reaper = (mechanism != Some(SandboxMechanism::Namespaces)).then_some(&*host_env.reaper);
    shell.pre_exec.start_session(reaper)?;
    shell.pre_exec.raise_oom_score();
    if let Some(limit) = host_env.file_limit {
        shell.pre_exec.limit_open_files(limit);
    }
    Ok(shell)
}

/// One output stream of a command.
struct Pipe {
    reader: pipe::Receiver,
    capture: OutputCapture,
    secrets: Secrets,
    /// Bytes that are held back because they may be the start of a secret.
    pending: Vec<u8>,
    is_open: bool,
}

impl Pipe {
    async fn read_to_end(&mut self) {
        self.pending.reserve(64 * 1024);
        while let Ok(1..) = self.reader.read_buf(&mut self.pending).await {
            self.secrets.mask_stream(&mut self.pending, |bytes| self.capture.push(bytes));
            // A pipe that is never empty must not delay a timeout or an interrupt.
            tokio::task::yield_now().await;
        }
        self.is_open = false;
    }

    fn flush(&mut self) {
        self.capture.push(&std::mem::take(&mut self.pending));
    }
}

async fn read_to_end(pipes: &mut [Pipe]) {
    futures_util::future::join_all(pipes.iter_mut().map(Pipe::read_to_end)).await;
}
