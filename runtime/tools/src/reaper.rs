//! Ending commands when the runtime dies without the chance to, as it does on `kill -9`.
//!
//! One small shell per runtime is told of each command's family over a pipe. However the runtime
//! ends, the pipe closes, and the shell ends the families that it still knows of.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rustix::process::Pid;
use tokio::process::{Child, Command};

use crate::lock;

#[derive(Default)]
pub(crate) struct Reaper(Mutex<Option<Shell>>);

struct Shell {
    child: Child,
    enroller: Enroller,
    /// Kept so that a write cannot raise SIGPIPE in a new command.
    _reader: PipeReader,
}

/// Lets a command name itself before it runs, so that no moment is left uncovered.
#[derive(Clone)]
pub(crate) struct Enroller(Arc<PipeWriter>);

impl Reaper {
    /// Starts the shell if it is not running.
    pub(crate) fn enroller(&self) -> io::Result<Enroller> {
        let mut shell = lock(&self.0);
        shell.take_if(|shell| !matches!(shell.child.try_wait(), Ok(None)));
        match &*shell {
            Some(shell) => Ok(shell.enroller.clone()),
            None => Ok(shell.insert(Shell::start()?).enroller.clone()),
        }
    }

    /// Says that `family` is gone.
    pub(crate) fn release(&self, family: Pid) {
        lock(&self.0).iter().for_each(|shell| shell.enroller.send('-', family));
    }
}

impl Shell {
    fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", include_str!("reaper.sh")]).env_clear().current_dir("/");
        // In a group of its own, it is spared what kills ours.
        command
            .process_group(0)
            .stdin(reader.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self { child: command.spawn()?, enroller: Enroller(writer.into()), _reader: reader })
    }
}

impl Enroller {
    /// Safe to call between fork and exec: it neither allocates nor locks.
    pub(crate) fn enroll(&self, family: Pid) {
        self.send('+', family);
    }

    fn send(&self, sign: char, family: Pid) {
        let mut line = io::Cursor::new([0; 16]);
        let _ = writeln!(line, "{sign} {}", family.as_raw_nonzero());
        let _ = rustix::io::write(&*self.0, &line.get_ref()[..line.position() as usize]);
    }
}
