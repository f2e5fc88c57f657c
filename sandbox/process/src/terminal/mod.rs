//! A pseudo-terminal for one command.

#[cfg(target_os = "linux")]
mod activity;

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, open};
use rustix::process::Pid;
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sandbox::Sandbox;

/// What the processes on a terminal are doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TerminalActivity {
    /// One is blocked in a read of the terminal, and none computes.
    ReadsInput,
    /// One waits for input among other events, and none computes.
    PollsInput,
    /// One waits for input while another computes.
    ComputesAndAwaitsInput,
    /// None waits for input, and one computes or sleeps for a set time.
    Busy,
    /// They all wait for something else, such as a connection.
    Blocked,
    /// The system does not tell.
    Unknown,
}

/// Both ends of a pseudo-terminal. Dropping this hangs it up.
pub struct PseudoTerminal {
    master: AsyncFd<OwnedFd>,
    /// Kept open, so that the terminal outlasts a program that closes and reopens it.
    slave: OwnedFd,
    path: PathBuf,
}

impl PseudoTerminal {
    /// Opens a terminal that the commands of `sandbox` can also find by its name.
    #[allow(unsafe_code, reason = "Tokio cannot check that a descriptor stays open")]
    pub fn open(sandbox: Option<&Sandbox>, columns: u16, rows: u16) -> io::Result<Self> {
        let own_root = sandbox.map(Sandbox::own_root).transpose()?.flatten();
        let multiplexer = if own_root.is_some() { "dev/pts/ptmx" } else { "dev/ptmx" };
        let root = own_root.unwrap_or("/".into());

        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = open(root.join(multiplexer), flags, Mode::empty())?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let path = PathBuf::from(OsStr::from_bytes(ptsname(&master, [])?.as_bytes()));
        let slave = open(root.join(path.strip_prefix("/").unwrap_or(&path)), flags, Mode::empty())?;

        tcsetwinsize(
            &slave,
            Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 },
        )?;
        let mut modes = tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        // Otherwise a Ctrl-S would freeze the output.
        modes.input_modes -= InputModes::IXON;
        tcsetattr(&slave, OptionalActions::Now, &modes)?;

        rustix::io::ioctl_fionbio(&master, true)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is held.
        let master = unsafe { AsyncFd::register_with_interest(master, interest) }?;
        Ok(Self { master, slave, path })
    }

    /// The terminal's device, as the command sees it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The standard input, output and error for the command.
    pub fn streams(&self) -> io::Result<[Option<OwnedFd>; 3]> {
        let stream = || self.slave.try_clone().map(Some);
        Ok([stream()?, stream()?, stream()?])
    }

    /// Waits for output from the command. This is cancel safe.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.master.async_io(Interest::READABLE, |_| self.try_read(buffer)).await
    }

    /// Reads the output that is there already, or fails with `WouldBlock`.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.master, buffer)?)
    }

    /// Types some of `bytes`, once the terminal has room. This is cancel safe.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.master.async_io(Interest::WRITABLE, |_| self.try_write(bytes)).await
    }

    /// Types as much of `bytes` as there is room for, or fails with `WouldBlock`.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.master, bytes)?)
    }

    /// Whether the kernel collects input into lines, and not the program.
    pub fn is_line_buffered(&self) -> bool {
        tcgetattr(&self.slave).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
    }

    /// What the processes of `session` are doing. This reads files, and so may block briefly.
    #[cfg(target_os = "linux")]
    pub fn activity(&self, session: Pid) -> TerminalActivity {
        activity::inspect(&self.slave, session).unwrap_or(TerminalActivity::Unknown)
    }

    /// What the processes of a session are doing, which only Linux tells.
    #[cfg(not(target_os = "linux"))]
    pub fn activity(&self, _session: Pid) -> TerminalActivity {
        TerminalActivity::Unknown
    }
}
