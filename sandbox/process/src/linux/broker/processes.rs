//! Which processes a command may act on.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::notification::{Notification, Response};
use super::paths::proc_fd_path;
use crate::lock;
use crate::procfs::{ProcFile, all_processes, session_of};

/// The processes of a sandbox that has no PID namespace, identified by their sessions.
#[derive(Default)]
pub(super) struct SandboxProcesses {
    sessions: Mutex<HashSet<Pid>>,
    has_detached: AtomicBool,
}

impl SandboxProcesses {
    pub(super) fn add_command(&self, leader: Pid) {
        lock(&self.sessions).insert(leader);
    }

    pub(super) fn begin_session(&self, request: &Notification) -> io::Result<Response> {
        lock(&self.sessions).insert(request.process()?);
        self.has_detached.store(true, Ordering::Relaxed);
        Ok(Response::Continue)
    }

    /// Checks a call that acts on `target`, which is a process, or a group if it is negative. The
    /// argument is in a register, so it cannot change after the check.
    pub(super) fn check_target(&self, target: i32) -> io::Result<Response> {
        let Some(id) = Pid::from_raw(target.saturating_abs()) else {
            return Ok(Response::Continue);
        };
        let process = match target {
            -1 => return Err(Errno::PERM.into()),
            ..0 => all_processes().find(|&process| group_of(process) == Some(id)),
            _ => Some(id),
        };
        // As in a PID namespace, processes outside the sandbox appear not to exist.
        if process.is_some_and(|process| self.contains(process)) {
            Ok(Response::Continue)
        } else {
            Err(Errno::SRCH.into())
        }
    }

    /// Kills the processes that have left their command's session, which nothing else would end.
    pub(super) fn kill_detached(&self) {
        if !self.has_detached.load(Ordering::Relaxed) {
            return;
        }
        for process in all_processes().filter(|&process| self.contains(process)) {
            let _ = kill_process(process, Signal::KILL);
        }
    }

    /// A session's id can be reused after it ends, so a member must also have more seccomp filters
    /// than this process.
    fn contains(&self, process: Pid) -> bool {
        let filter_count =
            |process| ProcFile::read(process, "status").ok()?.number::<u32>("Seccomp_filters");
        session_of(process).is_some_and(|session| lock(&self.sessions).contains(&session))
            && filter_count(process) > filter_count(rustix::process::getpid())
    }
}

fn group_of(process: Pid) -> Option<Pid> {
    let process = nix::unistd::Pid::from_raw(process.as_raw_pid());
    Pid::from_raw(nix::unistd::getpgid(Some(process)).ok()?.as_raw())
}

/// Opens `/proc/PID/mem` for a debugger, if `path` is that and the caller is the process or its
/// tracer. Landlock could grant it only with all of `/proc`, where root can write the kernel's
/// settings.
pub(super) fn open_memory(request: &Notification, path: &Path) -> io::Result<Option<OwnedFd>> {
    let Some(inside) = path.strip_prefix("/proc").ok().filter(|inside| inside.ends_with("mem"))
    else {
        return Ok(None);
    };

    // The caller's own `/proc` numbers processes as the caller does.
    let status = request.status()?;
    let caller = status.words("NStgid").last().ok_or(Errno::SRCH)?;
    let target = match Vec::from_iter(inside.iter().filter_map(|name| name.to_str()))[..] {
        ["self", "mem"] => caller,
        [id, "mem"] | [_, "task", id, "mem"] if id.parse::<u32>().is_ok() => id,
        _ => return Ok(None),
    };

    let folder = OwnedFd::from(File::open(request.proc_path(format_args!("root/proc/{target}")))?);
    let memory = openat(&folder, "mem", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
    let target_status = ProcFile::read_path(proc_fd_path(&folder).join("status"))?;
    let is_callers =
        ["Tgid", "TracerPid"].iter().any(|name| target_status.words(name).eq([caller]));
    Ok(memory.ok().filter(|_| is_callers && request.is_pending()))
}
