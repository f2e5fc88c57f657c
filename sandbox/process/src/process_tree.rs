//! A command and all that it started.
//!
//! A process group is not enough: `timeout` and shells with job control make groups of their own.
//! They stay in the command's session, whose members `/proc` lists. Where there is no `/proc`, the
//! first group is all that is reached. A process that calls `setsid` ends with its sandbox, if any.

use std::collections::HashSet;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use crate::{MemoryLimit, Reaper, Sandbox};

/// The processes of one session, killed when this is dropped.
pub struct ProcessTree {
    /// The id of the session and of its first group.
    id: Option<Pid>,
    reaper: Arc<Reaper>,
    /// The sandbox that they run in, which must last as long as they do.
    pub sandbox: Option<Arc<Sandbox>>,
    /// The watch on their memory.
    pub memory_limit: Option<MemoryLimit>,
}

impl ProcessTree {
    /// The session that `leader` began.
    pub fn new(leader: Option<Pid>, reaper: Arc<Reaper>) -> Self {
        Self { id: leader, reaper, sandbox: None, memory_limit: None }
    }

    /// Signals them all.
    pub fn signal(&self, signal: Signal) {
        signal_sessions(&self.id.into_iter().collect(), signal);
    }

    /// Leaves them running, for the reaper to end with the runtime.
    pub fn disown(mut self) {
        self.id = None;
    }

    /// Whether anything is left in the first group, which is quick to tell.
    pub fn has_group(&self) -> bool {
        self.id.is_some_and(|id| test_kill_process_group(id).is_ok())
    }

    /// Drops the trees that have died out, since their ids may then be given to others.
    pub fn forget_the_dead(trees: &mut Vec<Self>) {
        let living: HashSet<_> = all_processes().filter_map(session_of).collect();
        let is_dead =
            |tree: &mut Self| !tree.has_group() && tree.id.is_none_or(|id| !living.contains(&id));
        trees.extract_if(.., is_dead).for_each(|mut tree| tree.release());
    }

    /// The same as dropping each, with one look through all processes.
    pub fn kill_all(trees: Vec<Self>) {
        signal_sessions(&trees.iter().filter_map(|tree| tree.id).collect(), Signal::KILL);
        trees.into_iter().for_each(|mut tree| tree.release());
    }

    fn release(&mut self) {
        self.id.take().into_iter().for_each(|id| self.reaper.release(id));
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.release();
    }
}

fn signal_sessions(sessions: &HashSet<Pid>, signal: Signal) {
    if sessions.is_empty() {
        return;
    }
    sessions.iter().for_each(|&id| _ = kill_process_group(id, signal));
    for process in all_processes() {
        if session_of(process).is_some_and(|session| sessions.contains(&session)) {
            let _ = kill_process(process, signal);
        }
    }
}

pub(crate) fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
}

pub(crate) fn session_of(process: Pid) -> Option<Pid> {
    // A kernel thread's session is 0, which rustix's getsid cannot return.
    let process = nix::unistd::Pid::from_raw(process.as_raw_pid());
    Pid::from_raw(nix::unistd::getsid(Some(process)).ok()?.as_raw())
}

/// A file of `Name: value` lines about a process, such as `/proc/PID/status`.
pub(crate) struct ProcFields(String);

impl ProcFields {
    pub(crate) fn read(process: Pid, file: &str) -> std::io::Result<Self> {
        Self::read_path(format!("/proc/{}/{file}", process.as_raw_pid()))
    }

    pub(crate) fn read_path(path: impl AsRef<std::path::Path>) -> std::io::Result<Self> {
        // These files report no size, so a buffer that grows from nothing would take many reads.
        let mut bytes = Vec::with_capacity(4096);
        std::io::Read::read_to_end(&mut std::fs::File::open(path)?, &mut bytes)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into()))
    }

    pub(crate) fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().split_whitespace()
    }

    pub(crate) fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.words(name).next()?.parse().ok()
    }

    pub(crate) fn process(&self, name: &str) -> Option<Pid> {
        Pid::from_raw(self.number(name)?)
    }
}
