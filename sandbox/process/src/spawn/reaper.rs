//! Kills commands when the runtime dies without the chance to, as on `kill -9`.
//!
//! One small shell per runtime learns of each command's session through a pipe. However the runtime
//! ends, the pipe closes, and the shell kills the sessions that are still registered.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rustix::process::Pid;
use tokio::process::{Child, Command};

use crate::lock;

/// Kills the registered sessions when this process dies.
#[derive(Default)]
pub struct Reaper(Mutex<Option<ReaperShell>>);

struct ReaperShell {
    child: Child,
    handle: ReaperHandle,
    /// Kept so that a write cannot raise SIGPIPE in a new command.
    _reader: PipeReader,
}

/// Lets a command register itself before it runs, so that it is never unregistered while running.
#[derive(Clone)]
pub(crate) struct ReaperHandle(Arc<PipeWriter>);

impl Reaper {
    /// Starts the shell if it is not running.
    pub(crate) fn handle(&self) -> io::Result<ReaperHandle> {
        let mut shell = lock(&self.0);
        shell.take_if(|shell| !matches!(shell.child.try_wait(), Ok(None)));
        match &*shell {
            Some(shell) => Ok(shell.handle.clone()),
            None => Ok(shell.insert(ReaperShell::start()?).handle.clone()),
        }
    }

    /// Unregisters `session`, which has ended.
    pub(crate) fn release(&self, session: Pid) {
        if let Some(shell) = &*lock(&self.0) {
            shell.handle.send('-', session);
        }
    }
}

impl ReaperShell {
    fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", include_str!("reaper.sh")]).env_clear().current_dir("/");
        // In its own process group, the shell survives a signal to this process's group.
        command
            .process_group(0)
            .stdin(reader.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self { child: command.spawn()?, handle: ReaperHandle(writer.into()), _reader: reader })
    }
}

impl ReaperHandle {
    /// Registers `session`. Safe to call between fork and exec: it neither allocates nor locks.
    pub(crate) fn register(&self, session: Pid) {
        self.send('+', session);
    }

    fn send(&self, sign: char, session: Pid) {
        let mut line = io::Cursor::new([0; 16]);
        let _ = writeln!(line, "{sign} {}", session.as_raw_nonzero());
        let _ = rustix::io::write(&*self.0, &line.get_ref()[..line.position() as usize]);
    }
}
