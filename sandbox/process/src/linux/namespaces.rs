//! The namespaces of one sandbox, which an idle first process keeps alive.

use std::fmt::Write;
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nix::sched::CloneFlags;
use rustix::mount::{MountFlags, mount};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getegid, geteuid, pidfd_getfd, pidfd_open};

use crate::spawn::{NamespaceHandle, OwnedProcess, Program};

pub(super) struct Namespaces {
    /// When this process ends, the kernel kills everything in the namespaces.
    first_process: OwnedProcess,
    kinds: CloneFlags,
}

impl Namespaces {
    pub(super) fn new(cat: &Path, shares_network: bool) -> io::Result<Self> {
        let mut kinds = CloneFlags::CLONE_NEWUSER
            | CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWPID
            | CloneFlags::CLONE_NEWIPC;
        kinds.set(CloneFlags::CLONE_NEWNET, !shares_network);

        let mut program = Program::new(cat, "/".as_ref());
        program.pre_exec.start_session(None)?;
        program.pre_exec.push(mount_own_file_systems);
        program.pre_exec.push(reap_orphans);
        if !shares_network {
            program.pre_exec.push(start_loopback);
        }

        let first_process =
            program.start_in_new_namespaces(lifetime_pipe()?.try_clone()?.into(), kinds)?;
        let namespaces = Self { first_process, kinds };
        namespaces.map_ids()?;
        // A private network is useless unless the broker can copy the sockets in it, so that is
        // tried now.
        pidfd_getfd(&*namespaces.entry()?.pidfd, 0, PidfdGetfdFlags::empty())?;
        Ok(namespaces)
    }

    pub(super) fn entry(&self) -> io::Result<NamespaceHandle> {
        let pidfd = pidfd_open(self.first_process.id()?, PidfdFlags::empty())?;
        Ok(NamespaceHandle { pidfd: Arc::new(pidfd), kinds: self.kinds })
    }

    /// A path to the file system as it is seen inside the namespaces.
    pub(super) fn root(&self) -> io::Result<PathBuf> {
        self.proc_file("root")
    }

    /// Maps every id to itself. Only root may map ids other than its own, and it may need those
    /// users' files.
    fn map_ids(&self) -> io::Result<()> {
        std::fs::write(self.proc_file("setgroups")?, "deny")?;
        for (name, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
            let file = self.proc_file(name)?;
            if !geteuid().is_root() || std::fs::write(&file, identity_map(name)?).is_err() {
                std::fs::write(&file, format!("{own} {own} 1"))?;
            }
        }
        Ok(())
    }

    fn proc_file(&self, name: &str) -> io::Result<PathBuf> {
        Ok(format!("/proc/{}/{name}", self.first_process.id()?.as_raw_pid()).into())
    }
}

/// Maps each id in this process's own map file `name` to itself.
fn identity_map(name: &str) -> io::Result<String> {
    let mut map = String::new();
    for line in std::fs::read_to_string(format!("/proc/self/{name}"))?.lines() {
        if let [first, _, count] = Vec::from_iter(line.split_whitespace())[..] {
            let _ = writeln!(map, "{first} {first} {count}");
        }
    }
    Ok(map)
}

/// A pipe that delivers nothing, and closes when this process ends in any way.
fn lifetime_pipe() -> io::Result<&'static PipeReader> {
    static PIPE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();
    if let Some((reader, _)) = PIPE.get() {
        return Ok(reader);
    }
    let pipe = io::pipe()?;
    Ok(&PIPE.get_or_init(|| pipe).0)
}

/// Mounts a new `/proc` and `/dev/pts`, so that a command sees only the sandbox's processes and
/// cannot open the user's terminals.
fn mount_own_file_systems() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount(c"proc", c"/proc", c"proc", flags | MountFlags::NODEV, None)?;
    Ok(mount(c"devpts", c"/dev/pts", c"devpts", flags, c"ptmxmode=0666,mode=0620")?)
}

/// Ignores SIGCHLD, so that the kernel reaps this process's children. The setting survives an exec.
#[allow(unsafe_code, reason = "signal dispositions have no safe interface")]
fn reap_orphans() -> io::Result<()> {
    use nix::sys::signal::{SigHandler, Signal, signal};
    // SAFETY: no handler is installed, and the child has a table of handlers of its own.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    Ok(())
}

#[allow(unsafe_code, reason = "an interface's flags are set by an ioctl")]
fn start_loopback() -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid request, which outlives the call.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as libc::Ioctl, &request)
    };
    Ok(nix::Error::result(result).map(drop)?)
}
