//! A shell command in a session of its own, from its start to the end of all that it started.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::reaper::{Enroller, Reaper};
use crate::{Capture, Machine, lock};

/// How long to read on once the shell has exited, if something it started holds the pipe open.
const DRAIN: Duration = Duration::from_millis(50);
/// From asking a group to end to killing it.
const GRACE: Duration = Duration::from_secs(1);

/// Nobody is there to answer an editor, a pager or a prompt.
const UNATTENDED: [(&str, &str); 12] = [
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

/// Where a command's output goes.
pub(crate) enum Sinks {
    /// One stream, in the order written.
    Merged(Capture),
    Apart {
        stdout: Capture,
        stderr: Capture,
    },
}

/// A running command. Dropping it kills its process group.
pub(crate) struct Process {
    child: Child,
    group: Group,
    pipes: Vec<Pipe>,
}

impl Process {
    pub(crate) fn spawn(
        machine: &Machine,
        script: &str,
        folder: &Path,
        sinks: Sinks,
    ) -> io::Result<Self> {
        let mut pipes = Vec::new();
        let mut open = |capture| {
            let (reader, writer) = io::pipe()?;
            pipes.push(Pipe { reader: pipe::Receiver::from_owned_fd(reader.into())?, capture });
            io::Result::Ok(writer)
        };
        let (stdout, stderr) = match sinks {
            Sinks::Merged(both) => {
                open(both).and_then(|writer| Ok((writer.try_clone()?, writer)))?
            }
            Sinks::Apart { stdout, stderr } => (open(stdout)?, open(stderr)?),
        };
        let mut command = Command::new(&machine.shell);
        command.arg("-c").arg(script).current_dir(folder);
        command.env_clear().envs(&machine.env).envs(UNATTENDED);
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        let reaper = machine.reaper.clone();
        leave_terminal(&mut command, reaper.enroller()?);
        let child = command.spawn()?;
        let group = Group { id: child.id().and_then(|id| Pid::from_raw(id as i32)), reaper };
        Ok(Self { child, group, pipes })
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
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    /// Asks the whole group to end, kills what is left, and reaps the shell.
    pub(crate) async fn stop(mut self) {
        self.group.signal(Signal::TERM);
        let ended = async { tokio::join!(read_to_end(&mut self.pipes), self.child.wait()) };
        let _ = timeout(GRACE, ended).await;
        self.group.signal(Signal::KILL);
        let _ = timeout(GRACE, self.child.wait()).await;
    }
}

/// Puts the child in a new session, which is also a new process group. With no controlling
/// terminal, a password prompt fails instead of taking over the user's screen.
#[allow(unsafe_code, reason = "the standard library has no stable call for setsid")]
fn leave_terminal(command: &mut Command, enroller: Enroller) {
    let prepare = move || {
        enroller.enroll(rustix::process::setsid()?);
        Ok(())
    };
    // SAFETY: setsid and write are async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

struct Pipe {
    reader: pipe::Receiver,
    capture: Capture,
}

async fn read_to_end(pipes: &mut [Pipe]) {
    let read = pipes.iter_mut().map(|Pipe { reader, capture }| async {
        let mut buffer = Vec::with_capacity(64 * 1024);
        while let Ok(1..) = reader.read_buf(&mut buffer).await {
            capture.push(&buffer);
            buffer.clear();
            // A pipe that is never empty must not hold off a timeout or an interrupt.
            tokio::task::yield_now().await;
        }
    });
    futures_util::future::join_all(read).await;
}

/// A process group, killed when dropped.
struct Group {
    id: Option<Pid>,
    reaper: Arc<Reaper>,
}

impl Group {
    fn signal(&self, signal: Signal) {
        let _ = self.id.map(|group| kill_process_group(group, signal));
    }

    /// Forgets a group that has emptied, since its number may then be given to another.
    fn is_alive(&mut self) -> bool {
        if let Some(empty) = self.id.take_if(|group| test_kill_process_group(*group).is_err()) {
            self.reaper.release(empty);
        }
        self.id.is_some()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.id.into_iter().for_each(|group| self.reaper.release(group));
    }
}

/// What finished commands left running, such as a server started with `&`. Later commands may
/// need it, so it lives until the run ends.
#[derive(Default)]
pub(crate) struct Leftovers(Mutex<(Vec<Group>, JoinSet<()>)>);

impl Leftovers {
    /// Takes over a process whose shell has exited, and tells whether any of its group is alive.
    pub(crate) fn adopt(&self, Process { mut group, pipes, .. }: Process) -> bool {
        let (groups, drains) = &mut *lock(&self.0);
        groups.retain_mut(Group::is_alive);
        while drains.try_join_next().is_some() {}
        if !group.is_alive() {
            return false;
        }
        groups.push(group);
        // Closing a pipe would kill its writer, and leaving it unread would block it.
        for Pipe { mut reader, .. } in pipes {
            drains.spawn(async move {
                let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
            });
        }
        true
    }

    pub(crate) fn end(&self) {
        *lock(&self.0) = Default::default();
    }
}
