//! The sandbox of one workspace, on whatever this system offers.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::OnceLock;

#[cfg(target_os = "linux")]
use crate::linux::LinuxSandbox;
use crate::seatbelt::SeatbeltSandbox;
use crate::{Child, CommandPolicy, Program};

/// What a sandbox is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// Linux's namespaces, with Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone.
    Landlock,
    /// macOS's Seatbelt.
    Seatbelt,
}

/// Holds commands that can reach each other's servers and processes, and nothing else's. On Linux,
/// dropping it kills them all.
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
    /// Why this system cannot confine commands, if it cannot. The first call tries it out.
    pub fn obstacle() -> Option<&'static str> {
        static OBSTACLE: OnceLock<Option<&str>> = OnceLock::new();
        if let Some(known) = OBSTACLE.get() {
            return *known;
        }
        #[cfg(target_os = "linux")]
        let probed = crate::linux::probe();
        #[cfg(not(target_os = "linux"))]
        let probed = crate::seatbelt::probe();
        // A probe that found no thread or descriptor says nothing, and a start would fail closed.
        probed.map_or(None, |obstacle| *OBSTACLE.get_or_init(|| obstacle))
    }

    /// `cat` is that program, which keeps namespaces alive. With `shares_network`, its commands are on
    /// the machine's own network, as [`NetworkPolicy::Open`](crate::NetworkPolicy::Open) needs.
    #[cfg(target_os = "linux")]
    pub fn new(cat: &Path, shares_network: bool) -> io::Result<Self> {
        Ok(Self(Backend::Linux(LinuxSandbox::new(cat, shares_network)?)))
    }

    /// The arguments matter only on Linux.
    #[cfg(not(target_os = "linux"))]
    pub fn new(_cat: &Path, _shares_network: bool) -> io::Result<Self> {
        Ok(Self(Backend::Seatbelt(SeatbeltSandbox::new()?)))
    }

    /// What it is made of.
    pub fn mechanism(&self) -> Mechanism {
        match &self.0 {
            #[cfg(target_os = "linux")]
            Backend::Linux(sandbox) => sandbox.mechanism(),
            Backend::Seatbelt(_) => Mechanism::Seatbelt,
        }
    }

    /// Starts `program`, which must begin a session of its own, as [`Program::start`] does.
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
