//! The sandbox of one workspace, built on whatever this system offers.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[cfg(target_os = "linux")]
use crate::linux::LinuxSandbox;
use crate::policy::CommandPolicy;
use crate::seatbelt::SeatbeltSandbox;
use crate::spawn::{Child, Program};

/// The kernel features that a sandbox uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SandboxMechanism {
    /// Linux's namespaces, with Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone.
    Landlock,
    /// macOS's Seatbelt.
    Seatbelt,
}

/// Runs commands that can reach each other's servers and processes, and no others. On Linux,
/// dropping the sandbox kills them all.
pub struct Sandbox(Backend);

enum Backend {
    #[cfg(target_os = "linux")]
    Linux(LinuxSandbox),
    #[cfg_attr(
        target_os = "linux",
        expect(dead_code, reason = "it is built here so that it is checked")
    )]
    Seatbelt(SeatbeltSandbox),
}

impl Sandbox {
    /// Why this system cannot confine commands, or `None` if it can. The first call probes the
    /// system.
    pub fn unavailable_reason() -> Option<&'static str> {
        static OBSTACLE: OnceLock<Option<&str>> = OnceLock::new();
        if let Some(known) = OBSTACLE.get() {
            return *known;
        }
        #[cfg(target_os = "linux")]
        let probed = crate::linux::probe();
        #[cfg(not(target_os = "linux"))]
        let probed = crate::seatbelt::probe();
        match probed {
            Ok(obstacle) => *OBSTACLE.get_or_init(|| obstacle),
            // A probe that lacked a thread or descriptor proves nothing, and a start would fail
            // closed.
            Err(_) => None,
        }
    }

    /// Creates a sandbox. `cat` is the path of that program, which runs idle to keep the namespaces
    /// alive. With `shares_network`, commands use the machine's own network, as
    /// [`NetworkPolicy::Open`](crate::NetworkPolicy::Open) requires.
    #[cfg(target_os = "linux")]
    pub fn new(cat: &Path, shares_network: bool) -> io::Result<Self> {
        Ok(Self(Backend::Linux(LinuxSandbox::new(cat, shares_network)?)))
    }

    /// Creates a sandbox. The arguments matter only on Linux.
    #[cfg(not(target_os = "linux"))]
    pub fn new(_cat: &Path, _shares_network: bool) -> io::Result<Self> {
        Ok(Self(Backend::Seatbelt(SeatbeltSandbox::new()?)))
    }

    /// The kernel features that this sandbox uses.
    pub fn mechanism(&self) -> SandboxMechanism {
        match &self.0 {
            #[cfg(target_os = "linux")]
            Backend::Linux(sandbox) if sandbox.has_namespaces() => SandboxMechanism::Namespaces,
            #[cfg(target_os = "linux")]
            Backend::Linux(_) => SandboxMechanism::Landlock,
            Backend::Seatbelt(_) => SandboxMechanism::Seatbelt,
        }
    }

    /// A path to the file system as the sandbox's commands see it, if they have their own mounts.
    pub(crate) fn own_root(&self) -> io::Result<Option<PathBuf>> {
        match &self.0 {
            #[cfg(target_os = "linux")]
            Backend::Linux(sandbox) => sandbox.own_root(),
            Backend::Seatbelt(_) => Ok(None),
        }
    }

    /// Starts `program` under `policy`. The program must start its own session. `streams` are as
    /// for [`Program::start`].
    pub fn start(
        &self,
        program: Program,
        policy: CommandPolicy,
        streams: [Option<OwnedFd>; 3],
    ) -> io::Result<Child> {
        match &self.0 {
            #[cfg(target_os = "linux")]
            Backend::Linux(sandbox) => sandbox.start(program, policy, streams),
            Backend::Seatbelt(sandbox) => sandbox.start(program, &policy, streams),
        }
    }
}
