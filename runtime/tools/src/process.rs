//! A shell command in a session of its own, from its start to the end of all that it started.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Resource, Signal};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio::time::timeout;
use troupe_core::Secrets;
use troupe_permissions::Confinement;

use crate::family::Family;
use crate::reaper::Enroller;
use crate::rights::Hold;
use crate::{Capture, FileLimit, Machine, lock};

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
    /// What it gets beside the machine's environment.
    pub(crate) variables: &'a [(String, String)],
    pub(crate) hold: Option<Hold>,
    /// Its stdin, which is otherwise empty.
    pub(crate) input: Option<File>,
}

/// Where a command's output goes.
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
    child: Child,
    family: Family,
    pipes: Vec<Pipe>,
}

impl Process {
    pub(crate) fn spawn(machine: &Machine, launch: Launch<'_>, sinks: Sinks) -> io::Result<Self> {
        let Launch { script, folder, variables, hold, input } = launch;
        let mut pipes = Vec::new();
        let mut open = |capture| {
            let (reader, writer) = io::pipe()?;
            let reader = pipe::Receiver::from_owned_fd(reader.into())?;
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
        let mut command = Command::new(&machine.shell);
        command.arg("-c").arg(script).current_dir(folder);
        command.env_clear().envs(&machine.env).envs(UNATTENDED).envs(variables.iter().cloned());
        command.stdin(input.map_or(Stdio::null(), Stdio::from)).stdout(stdout).stderr(stderr);
        if let Some(Hold { confinement, temporary }) = hold {
            confine(command.env("TMPDIR", temporary), &confinement)?;
        }
        let reaper = machine.reaper.clone();
        leave_terminal(&mut command, reaper.enroller()?, machine.file_limit);
        let child = command.spawn()?;
        let family = Family::new(child.id(), reaper);
        Ok(Self { child, family, pipes })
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
        }
        ended
    }

    /// Asks the whole family to end, kills what is left, and reaps the shell.
    pub(crate) async fn stop(mut self) {
        self.family.signal(Signal::TERM);
        let ended = async { tokio::join!(read_to_end(&mut self.pipes), self.child.wait()) };
        let _ = timeout(GRACE, ended).await;
        self.family.signal(Signal::KILL);
        let _ = timeout(GRACE, self.child.wait()).await;
        self.pipes.iter_mut().for_each(Pipe::flush);
    }
}

/// Has the child enter `confinement` before it runs anything.
#[allow(unsafe_code, reason = "it must be done between fork and exec")]
pub(crate) fn confine(command: &mut Command, confinement: &Confinement) -> io::Result<()> {
    let mut prepared = confinement.prepare()?;
    // SAFETY: `enter` makes bare system calls, and allocates nothing.
    unsafe { command.pre_exec(move || prepared.enter()) };
    Ok(())
}

/// Puts the child in a new session, which is also a new process group. With no controlling
/// terminal, a password prompt fails instead of taking over the user's screen.
#[allow(unsafe_code, reason = "the standard library has no stable call for setsid")]
pub(crate) fn leave_terminal(
    command: &mut Command,
    enroller: Enroller,
    file_limit: Option<FileLimit>,
) {
    let prepare = move || {
        enroller.enroll(rustix::process::setsid()?);
        // Programs that use select(2), or close every descriptor, suffer under a high limit.
        file_limit.iter().try_for_each(|it| rustix::process::setrlimit(Resource::Nofile, it.0))?;
        Ok(())
    };
    // SAFETY: setsid, setrlimit and write are bare system calls, and the closure allocates nothing.
    unsafe { command.pre_exec(prepare) };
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

/// What finished commands left running, such as a server started with `&`. Later commands may
/// need it, so it lives until the run ends.
#[derive(Default)]
pub(crate) struct Leftovers {
    families: Arc<Mutex<Vec<Family>>>,
    drains: Mutex<JoinSet<()>>,
}

impl Leftovers {
    /// Takes over a process whose shell has exited, and tells whether it plainly left something.
    pub(crate) fn adopt(&self, Process { family, mut pipes, .. }: Process) -> bool {
        pipes.retain(|pipe| pipe.open);
        let left_something = !pipes.is_empty() || family.has_group();
        let mut drains = lock(&self.drains);
        while drains.try_join_next().is_some() {}
        // Closing a pipe would kill its writer, and leaving it unread would block it.
        for Pipe { mut reader, .. } in pipes {
            drains.spawn(async move {
                let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
            });
        }
        // Looking through all processes takes too long to do before answering.
        lock(&self.families).push(family);
        let families = self.families.clone();
        drains.spawn_blocking(move || Family::forget_the_dead(&mut lock(&families)));
        left_something
    }

    pub(crate) fn end(&self) {
        lock(&self.families).clear();
        *lock(&self.drains) = JoinSet::new();
    }
}
